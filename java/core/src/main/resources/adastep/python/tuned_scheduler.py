"""An Adastep schedule for diffusers.

Call `use(pipe)` on a loaded pipeline, and then call the pipeline as usual: it runs
these steps, regardless of `num_inference_steps`. Or run `python THIS MODEL [PROMPT]`.
An image-to-image or inpainting pipeline requires the `strength` that was tuned for.
"""

import math
import sys
import warnings
from typing import Any

import torch
from diffusers import DiffusionPipeline, SchedulerMixin
from diffusers.schedulers.scheduling_utils import SchedulerOutput
from diffusers.utils.torch_utils import randn_tensor
from pipeline_inspection import hash_signs, read_alpha_bars, read_options
from stepper import (
    CLIP,
    NETWORK_FINGERPRINT,
    NOISE_SCALE,
    SCALE,
    SOLVER,
    STARTS_FROM_IMAGE,
    STEPS,
    STRENGTH,
    Stepper,
    clip_prediction,
)

FLOW = SCALE == "flow"
PREDICTIONS = {"epsilon": "noise", "sample": "sample", "v_prediction": "v"}
DIT_NULL_LABEL = 1000
# SDXL's inpainting pipeline defaults to 0.9999, which would otherwise drop a step.
FULL_STRENGTH = 0.999


def slice_batch(value: Any, batch_size: int, rows: slice) -> Any:
    """Returns `value` with `rows` of each nested tensor whose length is `batch_size`."""
    if isinstance(value, dict):
        return {key: slice_batch(item, batch_size, rows) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(slice_batch(item, batch_size, rows) for item in value)
    is_batched = isinstance(value, torch.Tensor) and value.shape[:1] == (batch_size,)
    return value[rows] if is_batched else value


def guide_next_call(pipe: Any, scale: float) -> None:
    """Applies the guidance `scale` to the next call of the pipeline's network.

    The call returns the guided output in both halves of its batch, so the pipeline's own
    guidance has no effect. At a scale of 1, only the conditional half is evaluated.
    """
    network = getattr(pipe, "unet", None) or pipe.transformer
    conditional_half = None

    def select_inputs(_: Any, args: Any, options: Any) -> Any:
        nonlocal conditional_half
        input_hook.remove()
        labels = options.get("class_labels")
        if labels is not None and labels[-1] == DIT_NULL_LABEL:
            conditional_half = 0
        elif getattr(pipe, "do_classifier_free_guidance", False):
            conditional_half = 1
        elif scale != 1:
            raise ValueError(
                f"the schedule has the guidance scale {scale}, but {type(pipe).__name__}"
                " has no unconditional batch: pass any guidance_scale above 1"
            )
        if conditional_half is None or scale != 1:
            return None
        count = len(args[0]) // 2
        rows = slice(conditional_half * count, (conditional_half + 1) * count)
        return slice_batch((args, options), 2 * count, rows)

    def combine_outputs(_: Any, args: Any, result: Any) -> Any:
        output_hook.remove()
        if result is None or conditional_half is None:
            return None
        output = result[0]
        if scale != 1:
            halves = output.float().chunk(2)
            guided = halves[1 - conditional_half].lerp(halves[conditional_half], scale)
            output = guided.to(output.dtype)
        output = torch.cat([output, output])
        return (output,) if isinstance(result, tuple) else type(result)(sample=output)

    input_hook = network.register_forward_pre_hook(select_inputs, with_kwargs=True)
    output_hook = network.register_forward_hook(combine_outputs, always_call=True)


def find_first_step(strength: float) -> int:
    """Returns the index of the step at which an image-to-image call starts."""
    if STRENGTH is not None and not math.isclose(strength, STRENGTH, abs_tol=1e-3):
        raise ValueError(
            f"the schedule was tuned for strength={STRENGTH}; got strength={strength}"
        )
    if STARTS_FROM_IMAGE or strength > FULL_STRENGTH:
        return 0
    if SOLVER == "fitted" or any(step.history for step in STEPS):
        raise ValueError(
            f"solver {SOLVER} must run all of its steps; got strength={strength}: pass"
            f" strength=1, or use `adastep tune --image FILE --strength {strength}`"
        )
    step_count = int(len(STEPS) * strength)
    if step_count < 1:
        raise ValueError(f"strength={strength} leaves none of the {len(STEPS)} steps")
    return len(STEPS) - step_count


class TunedScheduler(SchedulerMixin):  # type: ignore[misc]
    order = 1
    init_noise_sigma = 1.0

    def __init__(self, original: Any, pipe: Any) -> None:
        config, options = original.config, read_options(original)
        if FLOW != ("shift" in options or options.get("use_flow_sigmas", False)):
            raise ValueError(
                f"the schedule is for a {'flow-matching' if FLOW else 'discrete-beta'} model;"
                f" got scheduler {type(original).__name__}"
            )
        timestep_type = options.get("timestep_type"), options.get("prediction_type")
        if timestep_type == ("continuous", "v_prediction"):
            raise ValueError(
                "the schedule requires discrete timesteps; got timestep_type='continuous'"
            )
        if not FLOW:
            alpha_bars = read_alpha_bars(original)
            for time, alpha, _ in (step.level for step in STEPS):
                if (
                    time >= len(alpha_bars)
                    or abs(alpha_bars[int(time)] ** 0.5 - alpha) > 1e-4
                ):
                    raise ValueError(
                        f"the model has a different noise level at timestep {time}"
                    )
        self.original, self.pipe = original, pipe
        uses_thresholding = (
            options.get("thresholding") and options["sample_max_value"] > 1
        )
        self.threshold_quantile = (
            options["dynamic_thresholding_ratio"] if uses_thresholding else None
        )
        variance_type = config.get("variance_type") or ""
        if SOLVER == "ddpm" and variance_type.startswith("learned"):
            raise ValueError(
                f"solver ddpm with variance_type={variance_type!r} is unsupported: tune for ddim"
            )
        self.config = config
        self.uses_large_variance = variance_type == "fixed_large"
        self.prediction = "velocity" if FLOW else PREDICTIONS[config["prediction_type"]]
        self.set_timesteps()

    def save_pretrained(self, *args: Any, **options: Any) -> None:
        """Saves the original scheduler. Call `use` again after loading."""
        self.original.save_pretrained(*args, **options)

    def clip_prediction(self, x0: torch.Tensor) -> torch.Tensor:
        if self.threshold_quantile is None or math.isinf(CLIP):
            return clip_prediction(x0)
        threshold = (
            x0.flatten(1)
            .abs()
            .quantile(self.threshold_quantile, 1)
            .clamp(1, max(1, CLIP))
        )
        return (x0 / threshold.view(-1, *[1] * (x0.ndim - 1))).clamp(-1, 1)

    def set_timesteps(
        self, steps: Any = None, device: Any = None, sigmas: Any = None, **_: Any
    ) -> None:
        train_step_count = self.config["num_train_timesteps"]
        times = [
            step.level[2] * train_step_count if FLOW else int(step.level[0])
            for step in STEPS
        ]
        self.timesteps = torch.tensor(times, device=device)
        self.has_noised_image = False
        self.set_begin_index()

    def set_begin_index(self, index: int = 0) -> None:
        if index != 0:
            raise ValueError(f"begin index must be 0; got {index}")
        self.stepper = Stepper(
            self.prediction,
            clip=self.clip_prediction,
            uses_large_variance=self.uses_large_variance,
        )
        self.is_guidance_applied = False

    def scale_model_input(self, sample: torch.Tensor, timestep: Any) -> torch.Tensor:
        """Returns `sample`. Pipelines call this immediately before their network."""
        guidance = STEPS[self.stepper.index % len(STEPS)].guidance
        if guidance is not None and not self.is_guidance_applied:
            guide_next_call(self.pipe, guidance)
            self.is_guidance_applied = True
        return sample

    def add_noise(
        self, image: torch.Tensor, noise: torch.Tensor, timesteps: Any
    ) -> torch.Tensor:
        """Returns `image` noised to the level of the next step, or of a later timestep."""
        timestep = torch.as_tensor(timesteps).flatten()[0]
        distances = (self.timesteps[self.stepper.index :] - float(timestep)).abs()
        index = self.stepper.index + int(distances.argmin())
        _, alpha, sigma = STEPS[index].level
        self.has_noised_image = True
        return alpha * image + sigma * noise

    def scale_noise(
        self, image: torch.Tensor, timesteps: Any, noise: torch.Tensor
    ) -> torch.Tensor:
        """Is `add_noise` with the signature that flow-matching pipelines call."""
        return self.add_noise(image, noise, timesteps)

    def step(
        self,
        output: torch.Tensor,
        timestep: Any,
        sample: torch.Tensor,
        generator: Any = None,
        return_dict: bool = True,
        **_: Any,
    ) -> Any:
        if self.stepper.index == len(STEPS):
            self.set_begin_index()
        expected_timestep = float(self.timesteps[self.stepper.index])
        if float(timestep) != expected_timestep:
            raise ValueError(
                f"steps must run in order: expected timestep {expected_timestep};"
                f" got {float(timestep)}"
            )
        if STEPS[0].guidance is not None and not self.is_guidance_applied:
            raise ValueError(
                f"{type(self.pipe).__name__} cannot apply a guidance scale per step"
            )
        self.is_guidance_applied = False
        next_sample = self.stepper.apply_step(
            sample.float(),
            output[:, : sample.shape[1]].float(),
            lambda: randn_tensor(sample.shape, generator, sample.device),
        ).to(sample.dtype)
        if return_dict:
            return SchedulerOutput(next_sample)
        return next_sample, self.stepper.predicted_sample


def use(pipe: Any) -> Any:
    """Installs this schedule, solver and clipping in `pipe`, and returns `pipe`."""
    original = getattr(pipe.scheduler, "original", pipe.scheduler)
    scheduler = TunedScheduler(original, pipe)
    if NETWORK_FINGERPRINT and hash_signs(pipe) not in ("", NETWORK_FINGERPRINT):
        warnings.warn("the schedule was tuned for another model", stacklevel=2)

    # Pipelines start from unit noise, regardless of the first level, or call add_noise.
    def prepare_latents(*args: Any, **options: Any) -> Any:
        scheduler.has_noised_image = False
        latents = type(pipe).prepare_latents(pipe, *args, **options)
        if pipe.scheduler is not scheduler or scheduler.has_noised_image:
            return latents
        if STARTS_FROM_IMAGE:
            raise ValueError(
                f"the schedule starts from a noised image, but {type(pipe).__name__}"
                " starts from noise with these arguments"
            )
        if isinstance(latents, tuple):
            return (latents[0] * NOISE_SCALE, *latents[1:])
        return latents * NOISE_SCALE

    # Image-to-image pipelines would drop a fraction of num_inference_steps.
    def get_timesteps(*args: Any, **options: Any) -> Any:
        if pipe.scheduler is not scheduler:
            return type(pipe).get_timesteps(pipe, *args, **options)
        if options.get("denoising_start") is not None:
            raise ValueError("denoising_start is unsupported: pass strength")
        index = find_first_step(args[1] if len(args) > 1 else options["strength"])
        scheduler.stepper.index = index
        return scheduler.timesteps[index:], len(STEPS) - index

    if hasattr(pipe, "get_timesteps"):
        pipe.get_timesteps = get_timesteps
    elif STARTS_FROM_IMAGE:
        raise ValueError(
            f"the schedule was tuned for image-to-image; got {type(pipe).__name__}"
        )
    if hasattr(pipe, "prepare_latents"):
        pipe.prepare_latents = prepare_latents
    elif abs(NOISE_SCALE - 1) > 1e-4:
        raise ValueError(
            f"{type(pipe).__name__} cannot scale its noise by {NOISE_SCALE}:"
            " tune with --for diffusers"
        )
    # model_index.json retains registered_class, so that loading does not require this script.
    registered_class = pipe.config["scheduler"]
    pipe.scheduler = scheduler
    pipe.register_to_config(scheduler=registered_class)
    return pipe


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    pipeline = use(DiffusionPipeline.from_pretrained(sys.argv[1]))
    result = pipeline(*sys.argv[2:3], num_inference_steps=len(STEPS))
    result.images[0].save("sample.png")
