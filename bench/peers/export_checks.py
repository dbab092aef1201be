"""Checks the exported Python files against `adastep sample`, on tiny seeded pipelines.

    python bench/peers/export_checks.py [COMFYUI_DIRECTORY]

Requires torch, diffusers and transformers. With a ComfyUI checkout and its requirements,
the exported node runs in ComfyUI's own sampling code.
"""

import json
import os
import runpy
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import diffusers
import numpy as np
import tiny_pipelines
import torch
from own_model import GUIDANCE, assert_close, run_adastep, run_sample, write_noise
from PIL import Image

PROMPT = "a cat"
TIMESTEPS = [900, 650, 400, 150]
# Like tuned weights, no row sums to that of a stock solver.
WEIGHTS = [[0.9, 0.2], [0.8, 0.5, -0.1], [0.5, 0.7, -0.2, 0.05], [0.1, 1.1, -0.2]]
STEP_GUIDANCE = [2.0, 1.0, 4.5, 0.5]
STRENGTH = 0.6
SIZE = 8


def create_schedule(pipe: Any, solver: str, **fields: Any) -> dict[str, Any]:
    alpha_bars = pipe.scheduler.alphas_cumprod[TIMESTEPS].double()
    return {
        "format_version": 2,
        "timesteps": TIMESTEPS,
        "solver": solver,
        "eta": 0,
        "clip": None,
        "alphas": alpha_bars.sqrt().tolist(),
        "sigmas": (1 - alpha_bars).sqrt().tolist(),
        "initial_state": "noise",
        "final_alpha": 1,
        "final_sigma": 0,
        "model_fingerprint": "",
        **({"weights": WEIGHTS} if solver == "fitted" else {}),
        **fields,
    }


def export_module(target: str) -> dict[str, Any]:
    run_adastep(f"export s.json --to {target} --out tuned.py")
    return runpy.run_path("tuned.py")


def write_images() -> tuple[Image.Image, Image.Image]:
    pixels = np.random.default_rng(1).integers(0, 256, (SIZE, SIZE, 3), np.uint8)
    mask_pixels = np.zeros((SIZE, SIZE), np.uint8)
    mask_pixels[2:7, 1:5] = 255
    image, mask = Image.fromarray(pixels), Image.fromarray(mask_pixels)
    image.save("image.png")
    mask.save("mask.png")
    return image, mask


def encode_image(pipe: Any, image: Image.Image) -> torch.Tensor:
    latents = pipe.vae.encode(pipe.image_processor.preprocess(image)).latent_dist.mean
    return pipe.vae.config.scaling_factor * latents


def run_diffusers(pipe: Any, z: torch.Tensor, **options: Any) -> Any:
    """Runs the pipeline that `options` select, with `z` and the encoder's mean."""
    pipeline_class = (
        diffusers.AutoPipelineForInpainting
        if "mask_image" in options
        else diffusers.AutoPipelineForImage2Image
        if "image" in options
        else diffusers.AutoPipelineForText2Image
    )
    converted_pipe = export_module("diffusers")["use"](pipeline_class.from_pipe(pipe))
    converted_pipe.set_progress_bar_config(disable=True)
    pipeline_module: Any = sys.modules[type(converted_pipe).__module__]
    pipeline_module.randn_tensor = lambda *_, **__: z
    pipeline_module.retrieve_latents = lambda result, **_: result.latent_dist.mean
    return converted_pipe(
        PROMPT, guidance_scale=GUIDANCE, output_type="latent", **options
    )[0]


def encode_prompts(pipe: Any) -> Any:
    """Returns the embeddings of the prompt and of the empty prompt."""
    return pipe.encode_prompt(PROMPT, "cpu", 1, True)


def run_stepper(pipe: Any, z: torch.Tensor, latents: Any) -> Any:
    def predict(x: Any, time: int, guidance: float = GUIDANCE) -> Any:
        positive, negative = (
            pipe.unet(x, time, context).sample for context in encode_prompts(pipe)
        )
        return negative + guidance * (positive - negative)

    return export_module("python")["generate_samples"](
        predict, z, "noise", image=latents
    )


def create_comfyui_model(network: Callable[..., Any], model_type: str) -> Any:
    import comfy.model_base
    import comfy.model_patcher
    import comfy.supported_models_base

    class Adapter(torch.nn.Module):
        dtype = torch.float32

        def forward(self, x: Any, time: Any, context: Any, **_: Any) -> Any:
            return network(x, time, context)

    config = comfy.supported_models_base.BASE({"disable_unet_model_creation": True})
    model = comfy.model_base.BaseModel(config, comfy.model_base.ModelType[model_type])
    model.diffusion_model = Adapter()
    cpu = torch.device("cpu")
    return comfy.model_patcher.ModelPatcher(model, cpu, cpu)


def run_comfyui(model: Any, contexts: Any, z: Any, latents: Any, mask: Any) -> Any:
    """Calls the node, and then the function that SamplerCustom calls."""
    import comfy.sample

    (node_class,) = export_module("comfyui")["NODE_CLASS_MAPPINGS"].values()
    sampler, sigmas = getattr(node_class(), node_class.FUNCTION)(model)
    return comfy.sample.sample_custom(
        model,
        z,
        GUIDANCE,
        sampler,
        sigmas,
        *([[context, {}]] for context in contexts),
        torch.zeros_like(z) if latents is None else latents,
        noise_mask=mask,
        disable_pbar=True,
        seed=0,
    )


def check_pipeline(model_name: str, has_comfyui: bool) -> None:
    pipe = tiny_pipelines.create_pipeline(model_name)
    pipe.save_pretrained(model_name)
    z = torch.from_numpy(write_noise(1, 4, SIZE, SIZE))
    image, mask = write_images()
    from_image = {"initial_state": "noised-sample", "strength": STRENGTH}
    image_options = {"image": image, "strength": STRENGTH}
    tuned_for_images = create_schedule(
        pipe, "fitted", guidance=STEP_GUIDANCE, **from_image
    )
    cases: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
        "fitted": (create_schedule(pipe, "fitted", clip=2), {}),
        "unipc from sigma to a final level": (
            create_schedule(
                pipe,
                "unipc",
                initial_state="sigma-noise",
                final_alpha=0.96,
                final_sigma=0.28,
            ),
            {},
        ),
        "guidance": (create_schedule(pipe, "fitted", guidance=STEP_GUIDANCE), {}),
        "image-to-image": (tuned_for_images, image_options),
        "inpainting": (tuned_for_images, {**image_options, "mask_image": mask}),
        "ddim cut to the strength": (create_schedule(pipe, "ddim"), image_options),
        "inpainting from noise": (
            create_schedule(pipe, "fitted"),
            {"image": image, "mask_image": mask, "strength": 1.0},
        ),
    }
    for case_name, (schedule, options) in cases.items():
        Path("s.json").write_text(json.dumps(schedule))
        flags = f"--model {model_name} --schedule s.json --noise z.npy --latents"
        flags += "" if "guidance" in schedule else f" --guidance {GUIDANCE}"
        flags += " --mask mask.png" if "mask_image" in options else ""
        if "image" in options:
            flags += f" --image image.png --strength {options['strength']}"
        expected = run_sample(flags, "--prompt", PROMPT)
        label = f"{model_name}, {case_name}"
        actual = run_diffusers(pipe, z, height=SIZE, width=SIZE, **options)
        assert_close(f"{label}, diffusers", actual, expected)
        if model_name != "sd" or ("image" in options) != ("strength" in schedule):
            continue
        latents = encode_image(pipe, image) if "image" in options else None
        mask_values = None
        if "mask_image" in options:
            mask_values = torch.from_numpy(np.asarray(mask) / np.float32(255))
        else:
            assert_close(f"{label}, python", run_stepper(pipe, z, latents), expected)
        if has_comfyui:
            model = create_comfyui_model(lambda *args: pipe.unet(*args).sample, "EPS")
            actual = run_comfyui(model, encode_prompts(pipe), z, latents, mask_values)
            assert_close(f"{label}, comfyui", actual, expected)


def check_dit() -> None:
    torch.manual_seed(0)
    pipe = diffusers.DiTPipeline(
        diffusers.DiTTransformer2DModel(
            num_attention_heads=2,
            attention_head_dim=8,
            out_channels=8,
            num_layers=1,
            sample_size=SIZE,
        ).eval(),
        diffusers.AutoencoderKL(block_out_channels=(4,), norm_num_groups=2),
        diffusers.DDIMScheduler(clip_sample=False),
    )
    pipe.save_pretrained("dit")
    schedule = create_schedule(pipe, "fitted", guidance=STEP_GUIDANCE)
    Path("s.json").write_text(json.dumps(schedule))
    z = torch.from_numpy(write_noise(2, 4, SIZE, SIZE))
    expected = run_sample("--model dit --schedule s.json --noise z.npy").clip(-1, 1)
    with mock.patch(f"{type(pipe).__module__}.randn_tensor", return_value=z):
        images = export_module("diffusers")["use"](pipe)([0, 1], output_type="pt")[0]
    assert_close("dit, guidance, diffusers", 2 * images - 1, expected)


def write_flow_schedule(**fields: Any) -> None:
    times = [0.9, 0.7, 0.4, 0.2]
    schedule = create_schedule(tiny_pipelines.create_pipeline("sd"), "fitted", **fields)
    schedule |= {"timesteps": times, "sigmas": times, "alphas": [1 - t for t in times]}
    Path("s.json").write_text(json.dumps(schedule))


def check_flow_image_to_image() -> None:
    """Compares the scheduler with the stepper, which .ci/bridge compares with Adastep."""
    write_flow_schedule(initial_state="noised-sample", strength=STRENGTH)
    pipe = tiny_pipelines.create_pipeline("sd3")
    pipe.vae.register_to_config(shift_factor=0.0)
    z = torch.from_numpy(write_noise(1, 4, SIZE, SIZE))
    image, _ = write_images()
    embeddings = pipe.encode_prompt(PROMPT, None, None, "cpu")

    def predict(x: Any, time: float) -> Any:
        positive, negative = (
            pipe.transformer(
                x, embeddings[i], embeddings[i + 2], torch.tensor([1000 * time])
            ).sample
            for i in range(2)
        )
        return negative + GUIDANCE * (positive - negative)

    expected = export_module("python")["generate_samples"](
        predict, z, "velocity", image=encode_image(pipe, image)
    )
    actual = run_diffusers(
        pipe, z, image=image, strength=STRENGTH, height=SIZE, width=SIZE
    )
    assert_close("sd3, image-to-image, diffusers", actual, expected.numpy())


def check_comfyui_flow() -> None:
    """Compares the node with the stepper."""
    write_flow_schedule()
    z = torch.from_numpy(write_noise(1, 4, SIZE, SIZE))
    expected = export_module("python")["generate_samples"](
        lambda x, time: torch.tanh(x * time), z, "velocity"
    )
    model = create_comfyui_model(
        lambda x, time, _: torch.tanh(x * time.view(-1, 1, 1, 1) / 1000), "FLOW"
    )
    actual = run_comfyui(model, [torch.zeros(1, 1, 1)] * 2, z, None, None)
    assert_close("flow, comfyui", actual, expected.numpy())


def main(comfyui_directories: list[str]) -> None:
    torch.set_grad_enabled(False)
    sys.path += map(os.path.abspath, comfyui_directories)
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        if comfyui_directories:
            import comfy.cli_args

            comfy.cli_args.args.cpu = True
            check_comfyui_flow()
        check_dit()
        check_flow_image_to_image()
        for model_name in ("sd", "sdxl"):
            check_pipeline(model_name, bool(comfyui_directories))


if __name__ == "__main__":
    main(sys.argv[1:])
