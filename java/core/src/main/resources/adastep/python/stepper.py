"""Applies a schedule's table of solver weights to NumPy, PyTorch or JAX arrays."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple


class Step(NamedTuple):
    # The timestep, alpha and sigma of the model call, at which x = alpha x0 + sigma z.
    level: list[float]
    # The weights of the state, the predicted sample and the clipped prediction.
    weights: list[float]
    # The weights of the previous steps' history records, in reverse step order.
    history: list[float]
    # The weights of the state and the clipped prediction in this step's history record.
    record: list[float]
    # The noise standard deviations for variance_type fixed_small and fixed_large.
    noise: list[float]
    # The classifier-free guidance scale, or None if the caller selects it.
    guidance: float | None = None


# The schedule.
SOLVER = "ddim"
SCALE = "betas"
CLIP = math.inf
NOISE_SCALE = 1.0
STARTS_FROM_IMAGE = False
STRENGTH: float | None = None
NETWORK_FINGERPRINT = ""
STEPS: list[Step] = []
# End of the schedule.


def clip_prediction(x0: Any) -> Any:
    return x0 if math.isinf(CLIP) else x0.clip(-CLIP, CLIP)


class Stepper:
    """Runs the solver on one batch, with one call of `apply_step` per model call.

    `prediction` is the model's output: "noise", "sample", "v" (alpha z - sigma x0),
    "velocity" (z - x0) or "score". `clip` maps a predicted sample to its clipped value.
    `uses_large_variance` selects the fixed_large noise of the solver ddpm.
    """

    def __init__(
        self,
        prediction: str,
        *,
        clip: Callable[[Any], Any] = clip_prediction,
        uses_large_variance: bool = False,
    ) -> None:
        predictions = ["noise", "sample", "v", "velocity", "score"]
        if prediction not in predictions:
            raise ValueError(f"prediction must be in {predictions}; got {prediction!r}")
        self.prediction = prediction
        self.clip = clip
        self.uses_large_variance = uses_large_variance
        # The index in STEPS of the next step.
        self.index = 0
        # The clipped predicted sample of the last step.
        self.predicted_sample: Any = None
        self.history_records: list[Any] = []

    def apply_step(
        self, x: Any, output: Any, generate_noise: Callable[[], Any] | None = None
    ) -> Any:
        """Returns the state that follows `x`, given the model's `output` for it.

        A stochastic solver requires `generate_noise`, which returns unit normal noise.
        """
        if tuple(output.shape) != tuple(x.shape):
            raise ValueError(
                f"output must have the shape of x, {tuple(x.shape)}; got {tuple(output.shape)}"
            )
        step = STEPS[self.index]
        x0 = self.convert_output(x, output, *step.level[1:])
        clipped_x0 = self.clip(x0)
        terms = zip(
            step.weights + step.history,
            [x, x0, clipped_x0, *self.history_records],
            strict=False,
        )
        next_x = sum(weight * term for weight, term in terms)
        if noise_std := step.noise[self.uses_large_variance]:
            if generate_noise is None:
                raise ValueError(f"solver {SOLVER} adds noise: pass generate_noise")
            next_x = next_x + noise_std * generate_noise()
        record = step.record[0] * x + step.record[1] * clipped_x0
        self.history_records = [record, *self.history_records[:3]]
        self.predicted_sample = clipped_x0
        self.index += 1
        return next_x

    def convert_output(self, x: Any, output: Any, alpha: float, sigma: float) -> Any:
        """Returns the clean sample that `output` predicts."""
        if self.prediction == "sample":
            return output
        # output = sample_weight x0 + noise_weight z, and x = alpha x0 + sigma z.
        sample_weight, noise_weight = {
            "noise": (0, 1),
            "v": (-sigma, alpha),
            "velocity": (-1, 1),
            "score": (0, -1 / sigma),
        }[self.prediction]
        determinant = alpha * noise_weight - sigma * sample_weight
        if determinant == 0:
            raise ValueError(
                f"prediction={self.prediction!r} does not determine the sample at alpha=0"
            )
        return (noise_weight * x - sigma * output) / determinant
