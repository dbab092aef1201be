"""Records diffusers' images for tiny seeded latent pipelines, for `PipelineCases`.

pipeline_fixtures.py                        regenerates the committed fixtures
pipeline_fixtures.py --random 20 --out DIR  records 20 random configurations
"""

import argparse
import dataclasses
import json
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

import diffusers
import pipeline_configs
import seeded
import torch
from diffusers.models.autoencoders.vae import DiagonalGaussianDistribution
from pipeline_configs import SEED, TEXT_KINDS, Recipe, Run
from unet_fixtures import ROOT, encode_tensor

FIXTURE_DIRECTORY = (
    ROOT / "java/core/src/test/resources/adastep/pipeline/latent-fixtures"
)


def create_image(width: int, height: int) -> torch.Tensor:
    """Returns the image of `LatentFixture.createImage`, from -1 to 1."""
    indices = torch.arange(3 * height * width, dtype=torch.float64)
    return torch.sin(0.37 * indices).float().reshape(1, 3, height, width)


def create_mask(width: int, height: int) -> torch.Tensor:
    """Returns the mask of `LatentFixture.createMask`, from 0 to 1."""
    indices = torch.arange(height * width)
    return ((indices * 7 % 11) / 11).reshape(1, 1, height, width)


def select_task_pipeline(pipeline: Any, recipe: Recipe, run: Run) -> Any:
    """Returns the image-to-image or inpainting pipeline of `pipeline`'s components."""
    if not run.mask and run.strength is None:
        return pipeline
    prefix = "StableDiffusion" if recipe.kind == "sd" else "StableDiffusionXL"
    task = "Inpaint" if run.mask else "Img2Img"
    options = {
        key: value for key, value in pipeline.config.items() if isinstance(value, bool)
    }
    return getattr(diffusers, f"{prefix}{task}Pipeline")(
        **pipeline.components, **options
    )


def create_arguments(
    recipe: Recipe, run: Run, width: int, height: int
) -> dict[str, Any]:
    arguments: dict[str, Any] = {"num_inference_steps": run.steps, "output_type": "np"}
    if run.guidance is not None:
        arguments["guidance_scale"] = run.guidance
    if run.labels:
        arguments["class_labels"] = run.labels
    if recipe.kind not in TEXT_KINDS:
        return arguments
    count = len(run.prompts)
    arguments["prompt"] = run.prompts
    if run.negative_prompt is not None:
        arguments["negative_prompt"] = [run.negative_prompt] * count
    if run.mask or run.strength is None:
        arguments |= {"width": width, "height": height}
    if run.mask or run.strength is not None:
        arguments["image"] = (
            create_image(width, height).repeat(count, 1, 1, 1) + 1
        ) / 2
        arguments["strength"] = run.strength or 1.0
        # The default must be that of the stored pipeline class, not of the task's.
        arguments.setdefault("guidance_scale", 7.5 if recipe.kind == "sd" else 5.0)
    if run.mask:
        arguments["mask_image"] = create_mask(width, height).repeat(count, 1, 1, 1)
    if run.step_guidance:

        def set_guidance(pipeline: Any, step: int, *_: Any) -> dict[str, Any]:
            # A scale of exactly 1 would change the batch size in the middle of the run.
            scale = run.step_guidance[min(step + 1, run.steps - 1)]
            pipeline._guidance_scale = max(scale, 1 + 1e-9)
            return {}

        arguments["guidance_scale"] = run.step_guidance[0]
        arguments["callback_on_step_end"] = set_guidance
    return arguments


def record_run(pipeline: Any, recipe: Recipe, run: Run, width: int, height: int) -> str:
    """Returns the decoder's unclamped output, for Adastep's noise and the encoder's mean."""
    task_pipeline = select_task_pipeline(pipeline, recipe, run)
    task_pipeline.set_progress_bar_config(disable=True)
    autoencoder = pipeline.vqvae if recipe.kind.startswith("ldm") else pipeline.vae
    outputs = []
    hook = autoencoder.decoder.register_forward_hook(
        lambda _module, _inputs, output: outputs.append(output)
    )
    with (
        mock.patch(
            f"{type(task_pipeline).__module__}.randn_tensor",
            lambda shape, **_: seeded.generate_noise(
                SEED, seeded.START, 0, torch.Size(shape)
            ),
        ),
        mock.patch.object(
            DiagonalGaussianDistribution, "sample", lambda self, *_, **__: self.mode()
        ),
    ):
        task_pipeline(**create_arguments(recipe, run, width, height))
    hook.remove()
    return encode_tensor(outputs[0])


def read_config_files(pipeline: Any, recipe: Recipe) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as directory:
        pipeline.save_pretrained(directory)
        files = {
            str(path.relative_to(directory)): path.read_text()
            for path in sorted(Path(directory).rglob("*.json"))
        }
    # Python writes -Infinity, which a string preserves.
    files = {name: json.dumps(json.loads(text)) for name, text in files.items()}
    if recipe.kind == "sd":
        # Stores the options before the pipeline's constructor corrected them.
        files["scheduler/scheduler_config.json"] = json.dumps(
            {"_class_name": recipe.scheduler}
            | pipeline_configs.BETA_OPTIONS
            | recipe.scheduler_options
        )
    return files


def record_fixture(recipe: Recipe) -> dict[str, Any]:
    pipeline = pipeline_configs.create_pipeline(recipe)
    width, height = (
        side << (recipe.vae_block_count - 1) for side in recipe.latent_size
    )
    return {
        "diffusers": diffusers.__version__,
        "seed": SEED,
        "width": width,
        "height": height,
        "files": read_config_files(pipeline, recipe),
        "runs": [
            dataclasses.asdict(run)
            | {"expected": record_run(pipeline, recipe, run, width, height)}
            for run in recipe.runs
        ],
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--random", type=int)
    parser.add_argument("--out", type=Path, default=FIXTURE_DIRECTORY)
    arguments = parser.parse_args()
    torch.set_grad_enabled(False)
    recipes = pipeline_configs.COMMITTED_RECIPES
    if arguments.random:
        recipes = {
            f"random-{seed}": pipeline_configs.generate_random_recipe(seed)
            for seed in range(arguments.random)
        }
    arguments.out.mkdir(parents=True, exist_ok=True)
    for name, recipe in recipes.items():
        (arguments.out / f"{name}.json").write_text(
            json.dumps(record_fixture(recipe), indent=1) + "\n"
        )


if __name__ == "__main__":
    main()
