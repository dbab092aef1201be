"""Records diffusers' multistep solvers on an analytic model, for `SolversTest`."""

import itertools
import json
from typing import Any

import diffusers
import seeded
import torch
from diffusers import (
    DDPMScheduler,
    DPMSolverMultistepScheduler,
    UniPCMultistepScheduler,
)
from unet_fixtures import ROOT, SEED, encode_tensor

OUTPUT_FILE = ROOT / "java/core/src/test/resources/adastep/solver/diffusers.json"
SHAPE = torch.Size([2, 1, 2, 4])
SOLVERS: dict[str, tuple[Any, dict[str, Any]]] = {
    "dpmpp-2m": (DPMSolverMultistepScheduler, {}),
    "dpmpp-3m": (DPMSolverMultistepScheduler, {"solver_order": 3}),
    "dpmpp-2m-sde": (
        DPMSolverMultistepScheduler,
        {"algorithm_type": "sde-dpmsolver++"},
    ),
    "unipc": (UniPCMultistepScheduler, {}),
}
SCALES: dict[str, dict[str, Any]] = {
    "noise": {"prediction_type": "epsilon"},
    "v": {"prediction_type": "v_prediction", "rescale_betas_zero_snr": True},
}
TIMESTEP_LISTS = [
    [800, 450, 200, 60, 5],
    [999, 908, 817, 726, 635, 544, 454, 363, 272, 181, 90],
    list(range(950, -1, -50)),
]


def predict_output(
    x: torch.Tensor, alpha_bar: torch.Tensor, prediction: str
) -> torch.Tensor:
    """Denoises `x` towards -1.2 or 1.2, so that clipping takes effect."""
    alpha, sigma = alpha_bar.sqrt(), (1 - alpha_bar).sqrt()
    x0 = 1.2 * torch.tanh(alpha * x / (sigma**2 + 0.5 * alpha**2))
    noise = (x - alpha * x0) / sigma
    return noise if prediction == "noise" else alpha * noise - sigma * x0


def run_solver(
    solver: str, prediction: str, timesteps: list[int], clip: bool
) -> torch.Tensor:
    scheduler_class, options = SOLVERS[solver]
    scheduler = scheduler_class(
        **options, **SCALES[prediction], thresholding=clip, sample_max_value=1
    )
    scheduler.set_timesteps(len(timesteps))
    # UniPC accepts no timestep list, so it is assigned directly in both classes.
    step_alpha_bars = scheduler.alphas_cumprod[timesteps]
    scheduler.timesteps = torch.tensor(timesteps)
    scheduler.sigmas = torch.cat(
        [((1 - step_alpha_bars) / step_alpha_bars).sqrt(), torch.zeros(1)]
    )
    alpha_bars = DDPMScheduler(**SCALES[prediction]).alphas_cumprod
    x = seeded.generate_noise(SEED, seeded.START, 0, SHAPE)
    for step, timestep in enumerate(timesteps):
        z = seeded.generate_noise(SEED, seeded.STEP, step, SHAPE)
        noise_options = {"variance_noise": z} if solver.endswith("sde") else {}
        x = scheduler.step(
            predict_output(x, alpha_bars[timestep], prediction),
            timestep,
            x,
            **noise_options,
        ).prev_sample
    return x


def main() -> None:
    cases = [
        {
            "solver": solver,
            "prediction": prediction,
            "clip": clip,
            "timesteps": timesteps,
            "expected": encode_tensor(run_solver(solver, prediction, timesteps, clip)),
        }
        for solver, prediction, timesteps, clip in itertools.product(
            SOLVERS, SCALES, TIMESTEP_LISTS, (True, False)
        )
    ]
    fixture = {
        "versions": {"diffusers": diffusers.__version__, "torch": torch.__version__},
        "seed": SEED,
        "alphaBars": {
            name: encode_tensor(DDPMScheduler(**config).alphas_cumprod)
            for name, config in SCALES.items()
        },
        "cases": cases,
    }
    OUTPUT_FILE.parent.mkdir(parents=True, exist_ok=True)
    OUTPUT_FILE.write_text(json.dumps(fixture) + "\n")


if __name__ == "__main__":
    main()
