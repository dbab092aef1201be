"""Records the timesteps and complete runs of each supported scheduler, for `SchedulersTest`.

The model is an analytic denoiser that depends on its timestep argument. Each
difference from diffusers that docs/models.md lists is applied in a separate function.
"""

import itertools
import json
import sys
import warnings
from collections.abc import Iterator
from typing import Any
from unittest import mock

import diffusers
import seeded
import torch
from diffusers import DDIMScheduler, UNet2DModel
from unet_configs import create_block_config
from unet_fixtures import ROOT, SEED, encode_tensor

OUTPUT_FILE = ROOT / "java/core/src/test/resources/adastep/pipeline/schedulers.json"
SHAPE = torch.Size([2, 1, 2, 2])
STEP_COUNTS = [1, 4, 5, 10, 13]
SPACINGS = ["leading", "trailing", "linspace"]
DDIM_SCHEDULERS = ["DDPM", "DDPMParallel", "DDIM", "DDIMParallel", "PNDM"]
MULTISTEP_SCHEDULERS = [
    "DPMSolverMultistep",
    "DPMSolverSinglestep",
    "UniPCMultistep",
    "DEISMultistep",
]
EULER_SCHEDULERS = [
    "EulerDiscrete",
    "EulerAncestralDiscrete",
    "LMSDiscrete",
    "HeunDiscrete",
]
SCHEDULER_NAMES = DDIM_SCHEDULERS + MULTISTEP_SCHEDULERS + EULER_SCHEDULERS
V_PREDICTION = {"prediction_type": "v_prediction"}
# Each class reads some of these keys and must ignore the others.
INHERITED_KEYS: list[dict[str, Any]] = [
    {"clip_sample": True, "clip_sample_range": 0.8, "use_karras_sigmas": True},
    {"set_alpha_to_one": False, "steps_offset": 1, "timestep_spacing": "leading"},
    {"final_sigmas_type": "sigma_min", "lambda_min_clipped": -4.0},
    {"final_sigmas_type": "sigma_min", "use_karras_sigmas": True},
    {"use_exponential_sigmas": True, "variance_type": "fixed_large_log"},
    {"use_beta_sigmas": True, "timestep_type": "continuous"},
    {"use_lu_lambdas": True, "clip_sample": False},
    {"use_karras_sigmas": True, "sigma_min": 0.05, "sigma_max": 40.0},
    {"thresholding": True, "sample_max_value": 1.1, "dynamic_thresholding_ratio": 0.6},
    {"rescale_betas_zero_snr": True, "timestep_spacing": "trailing", **V_PREDICTION},
    {"beta_schedule": "squaredcos_cap_v2", "use_karras_sigmas": True, **V_PREDICTION},
]
CLASS_OPTIONS: list[tuple[str, dict[str, Any]]] = [
    ("DDPM", {"beta_schedule": "laplace"}),
    ("HeunDiscrete", {"beta_schedule": "exp", **V_PREDICTION}),
    ("DPMSolverMultistep", {"solver_order": 1}),
    ("DPMSolverMultistep", {"solver_order": 3}),
    ("DPMSolverMultistep", {"solver_order": 3, "final_sigmas_type": "sigma_min"}),
    ("DPMSolverMultistep", {"algorithm_type": "sde-dpmsolver++"}),
    ("DPMSolverMultistep", {"algorithm_type": "sde-dpmsolver++", "solver_order": 1}),
    ("DPMSolverMultistep", {"timestep_spacing": "trailing", "lambda_min_clipped": -5}),
]
CONSISTENCY_NETWORK = {
    "sample_size": 2,
    "in_channels": 1,
    "out_channels": 1,
    "block_out_channels": [8],
    "layers_per_block": 1,
    "norm_num_groups": 2,
    **create_block_config(""),
}


def predict_output(x: torch.Tensor, timestep: float, prediction: str) -> torch.Tensor:
    """Denoises `x` towards -1.2 or 1.2, with log(alpha) quadratic in `timestep`."""
    log_alpha = -0.0001 - 5 * (timestep / 999) ** 2
    alpha = torch.tensor(log_alpha, dtype=torch.float64).exp()
    sigma = (1 - alpha**2).sqrt()
    x0 = 1.2 * torch.tanh(alpha * x / (sigma**2 + 0.5 * alpha**2))
    noise = (x - alpha * x0) / (sigma + 0.01)
    return noise if prediction == "epsilon" else alpha * noise - sigma * x0


def create_scheduler(
    scheduler_name: str, config: dict[str, Any], step_count: int
) -> Any:
    if step_count == 1 and scheduler_name not in MULTISTEP_SCHEDULERS:
        # Difference: a single step starts at the highest timestep.
        config = config | {"timestep_spacing": "trailing"}
    return getattr(diffusers, f"{scheduler_name}Scheduler").from_config(config)


def replace_with_ddim(scheduler_name: str, scheduler: Any, step_count: int) -> Any:
    """Difference: DDPM and PNDM configs run DDIM on their own timesteps and levels."""
    if scheduler_name.startswith("DDIM"):
        scheduler.set_timesteps(step_count)
        return scheduler
    ddim = DDIMScheduler(prediction_type=scheduler.config.prediction_type)
    ddim.alphas_cumprod = scheduler.alphas_cumprod
    if scheduler_name == "PNDM":
        scheduler.register_to_config(skip_prk_steps=True)
        ddim.register_to_config(clip_sample=False)
        ddim.final_alpha_cumprod = scheduler.final_alpha_cumprod
        ddim.num_inference_steps = step_count
    else:
        ddim.register_to_config(**scheduler.config)
        ddim.num_inference_steps = 1
    scheduler.set_timesteps(step_count)
    ddim.timesteps = scheduler.timesteps.unique_consecutive()
    return ddim


def step_ddim(ddim: Any, step_index: int, output: torch.Tensor, x: torch.Tensor) -> Any:
    """Difference: each step except the last ends on the next timestep, not on timestep - stride."""
    timestep = ddim.timesteps[step_index]
    if step_index + 1 == len(ddim.timesteps):
        return ddim.step(output, timestep, x)
    next_alpha_bar = ddim.alphas_cumprod[ddim.timesteps[step_index + 1]]
    with mock.patch.multiple(
        ddim, num_inference_steps=1, final_alpha_cumprod=next_alpha_bar
    ):
        return ddim.step(output, timestep, x)


def remove_corrector(heun: Any) -> None:
    """Difference: Heun's corrector, a second model call for each step, is omitted."""
    heun.timesteps = heun.timesteps[::2]
    heun.sigmas = torch.cat([heun.sigmas[:-1:2], heun.sigmas[-1:]])


def run_scheduler(
    scheduler_name: str, config: dict[str, Any], step_count: int
) -> list[Any]:
    """Returns the timesteps and the encoded samples."""
    scheduler = create_scheduler(scheduler_name, config, step_count)
    if scheduler_name in DDIM_SCHEDULERS:
        scheduler = replace_with_ddim(scheduler_name, scheduler, step_count)
    else:
        scheduler.set_timesteps(step_count)
        # Without this, a repeated first timestep makes diffusers skip a sigma.
        scheduler.set_begin_index(0)
    if scheduler_name == "HeunDiscrete":
        remove_corrector(scheduler)
    # Steps run in float64: in float32, a step from a sigma of thousands cancels most digits.
    if scheduler_name not in DDIM_SCHEDULERS:
        scheduler.sigmas = scheduler.sigmas.double()
    x = (
        seeded.generate_noise(SEED, seeded.START, 0, SHAPE).double()
        * scheduler.init_noise_sigma
    )
    for step_index, timestep in enumerate(scheduler.timesteps):
        scaled_input = scheduler.scale_model_input(x, timestep)
        output = predict_output(
            scaled_input, float(timestep), scheduler.config.prediction_type
        )
        with (
            patch_noise(scheduler, step_index),
            mock.patch("torch.float32", torch.float64),
        ):
            if scheduler_name in DDIM_SCHEDULERS:
                x = step_ddim(scheduler, step_index, output, x).prev_sample
            else:
                x = scheduler.step(output, timestep, x).prev_sample
        if scheduler_name == "HeunDiscrete":
            scheduler.dt = None
    return [encode_tensor(scheduler.timesteps.float()), encode_tensor(x)]


def patch_noise(scheduler: Any, step_index: int) -> Any:
    noise = seeded.generate_noise(SEED, seeded.STEP, step_index, SHAPE)
    module = sys.modules[type(scheduler).__module__]
    return mock.patch.object(module, "randn_tensor", return_value=noise, create=True)


def run_consistency_model(config: dict[str, Any], step_count: int) -> list[Any]:
    unet = UNet2DModel(**CONSISTENCY_NETWORK)
    seeded.fill_weights(unet, SEED)
    scheduler = diffusers.CMStochasticIterativeScheduler.from_config(config)
    scheduler.set_timesteps(step_count)
    x = seeded.generate_noise(SEED, seeded.START, 0, SHAPE) * scheduler.init_noise_sigma
    for step_index, timestep in enumerate(scheduler.timesteps):
        output = unet(scheduler.scale_model_input(x, timestep), timestep).sample
        with patch_noise(scheduler, step_index):
            x = scheduler.step(output, timestep, x).prev_sample
    return [encode_tensor(scheduler.sigmas[:-1]), encode_tensor(x)]


def record_cases() -> Iterator[dict[str, Any]]:
    spacings = [{"timestep_spacing": spacing} for spacing in SPACINGS]
    options = [{}, *spacings, *INHERITED_KEYS]
    for scheduler_name, config in [
        *itertools.product(SCHEDULER_NAMES, options),
        *CLASS_OPTIONS,
    ]:
        if scheduler_name == "DEISMultistep" and "beta_schedule" in config:
            # From the cosine table's sigma of 20,291, DEIS amplifies float32 rounding: at 4
            # steps, diffusers in float32 is 4e-3 from its own result in float64.
            config = config | {"sigma_max": 157.0}
        # For step_count >= 15, diffusers does not lower the order of the last steps.
        step_counts = (
            [*STEP_COUNTS, 16]
            if scheduler_name in MULTISTEP_SCHEDULERS
            else STEP_COUNTS
        )
        yield {
            "config": {"_class_name": f"{scheduler_name}Scheduler", **config},
            "runs": {
                step_count: run_scheduler(scheduler_name, config, step_count)
                for step_count in step_counts
            },
        }
    for config in [{}, {"clip_denoised": False, "sigma_data": 1.0, "rho": 5.0}]:
        yield {
            "config": {"_class_name": "CMStochasticIterativeScheduler", **config},
            "runs": {
                step_count: run_consistency_model(config, step_count)
                for step_count in STEP_COUNTS
            },
        }


def main() -> None:
    torch.set_grad_enabled(False)
    warnings.simplefilter("ignore")
    diffusers.logging.set_verbosity_error()
    header = {
        "versions": {"diffusers": diffusers.__version__, "torch": torch.__version__},
        "seed": SEED,
        "network": CONSISTENCY_NETWORK,
    }
    cases = ",\n".join(json.dumps(case) for case in record_cases())
    OUTPUT_FILE.write_text(f'{json.dumps(header)[:-1]}, "cases": [\n{cases}\n]}}\n')


if __name__ == "__main__":
    main()
