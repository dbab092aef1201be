"""An Adastep schedule for ComfyUI.

Save this file in ComfyUI's custom_nodes directory, and restart ComfyUI. Add the node
"Adastep: NAME", where NAME is this file's name, and connect its sampler and sigmas outputs
to SamplerCustom or SamplerCustomAdvanced.
"""

import math
from pathlib import Path
from typing import Any

import comfy.k_diffusion.sampling
import comfy.model_sampling
import comfy.samplers
import comfy.utils
import torch
from stepper import NOISE_SCALE, SCALE, STARTS_FROM_IMAGE, STEPS, Stepper


def compute_sigmas(model_sampling: Any) -> torch.Tensor:
    """Returns ComfyUI's sigma for each step, then 0. Raises if the model's levels differ."""
    is_flow = isinstance(model_sampling, comfy.model_sampling.CONST)
    if is_flow != (SCALE == "flow"):
        raise ValueError(
            f"the schedule is for the noise scale {SCALE!r},"
            f" but the model {'uses' if is_flow else 'does not use'} flow matching"
        )
    sigmas = []
    for time, alpha, sigma in (step.level for step in STEPS):
        if SCALE == "betas":
            # ComfyUI represents zero SNR by a large finite sigma.
            sigma = float(model_sampling.sigma(torch.tensor(time)))
            if abs(1 / math.hypot(1, sigma) - alpha) > (1e-4 if alpha else 1e-3):
                raise ValueError(
                    f"the model has a different noise level at timestep {time}"
                )
        sigmas.append(sigma)
    return torch.tensor([*sigmas, 0.0])


def compute_state_scale(sigma: torch.Tensor) -> float:
    """Returns ComfyUI's state at `sigma` divided by the solver's state."""
    return math.hypot(1, float(sigma)) if SCALE == "betas" else 1


def call_model(
    model: Any,
    x: torch.Tensor,
    sigma: torch.Tensor,
    guidance: float | None,
    extra_args: dict[str, Any],
) -> Any:
    """Returns the predicted sample. `guidance`, unless None, replaces the guider's cfg."""
    sigmas = sigma.expand(len(x))
    if guidance is None:
        return model(x, sigmas, **extra_args)
    guider = model.inner_model
    if guider.conds.keys() != {"positive", "negative"}:
        raise ValueError(
            "the schedule has a guidance scale per step, which requires SamplerCustom or"
            f" CFGGuider; got {type(guider).__name__}"
        )
    original_guidance, guider.cfg = guider.cfg, guidance
    try:
        return model(x, sigmas, **extra_args)
    finally:
        guider.cfg = original_guidance


@torch.no_grad()
def sample_adastep(
    model: Any,
    x: torch.Tensor,
    sigmas: torch.Tensor,
    extra_args: dict[str, Any],
    callback: Any = None,
    disable: bool | None = None,
) -> torch.Tensor:
    """Runs the schedule, with the signature of a k-diffusion sampler."""
    model_sampling = model.inner_model.inner_model.model_sampling
    expected_sigmas = compute_sigmas(model_sampling)
    if len(sigmas) != len(expected_sigmas) or not torch.allclose(
        sigmas.float().cpu(), expected_sigmas, rtol=1e-4
    ):
        raise ValueError(
            "this sampler requires the sigmas output of its own node,"
            f" {expected_sigmas.tolist()}; got {sigmas.tolist()}"
        )
    if STARTS_FROM_IMAGE and not model.latent_image.any():
        raise ValueError(
            "the schedule was tuned for image-to-image; got an empty latent"
        )
    # ComfyUI has scaled the noise by a factor that may differ from the schedule's.
    noise = model.noise * (NOISE_SCALE / STEPS[0].level[2])
    x = model_sampling.noise_scaling(sigmas[0], noise, model.latent_image, False)
    x = x / compute_state_scale(sigmas[0])
    noise_sampler = comfy.k_diffusion.sampling.default_noise_sampler(
        x, seed=extra_args.get("seed")
    )
    stepper = Stepper("sample")
    for i in comfy.utils.model_trange(len(STEPS), disable=disable):
        model_input = x * compute_state_scale(sigmas[i])
        x0 = call_model(model, model_input, sigmas[i], STEPS[i].guidance, extra_args)
        if callback is not None:
            callback({"x": model_input, "i": i, "sigma": sigmas[i], "denoised": x0})
        x = stepper.apply_step(x, x0, lambda: noise_sampler(None, None))
    # Fitted weights need not sum to 1, so they would alter the region outside the mask.
    mask = extra_args.get("denoise_mask")
    return x if mask is None else torch.where(mask > 0, x, model.latent_image)


class AdastepSampler:
    CATEGORY = "sampling/custom_sampling/samplers"
    DESCRIPTION = f"A tuned schedule of {len(STEPS)} steps. Connect both outputs."
    FUNCTION = "create_sampler"
    RETURN_TYPES = ("SAMPLER", "SIGMAS")

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        return {"required": {"model": ("MODEL",)}}

    def create_sampler(self, model: Any) -> tuple[Any, torch.Tensor]:
        sigmas = compute_sigmas(model.get_model_object("model_sampling"))
        return comfy.samplers.KSAMPLER(sample_adastep), sigmas


# The file's name distinguishes the nodes of several schedules.
NODE_NAME = Path(__file__).stem
NODE_CLASS_MAPPINGS = {f"Adastep_{NODE_NAME}": AdastepSampler}
NODE_DISPLAY_NAME_MAPPINGS = {f"Adastep_{NODE_NAME}": f"Adastep: {NODE_NAME}"}
