"""Builds the tiny seeded latent pipelines of `pipeline_fixtures.py`."""

import random
from dataclasses import dataclass, field
from typing import Any

import diffusers
import seeded
import tiny_pipelines
import torch
import transformers

SEED = 7
BETA_OPTIONS = {
    "beta_schedule": "scaled_linear",
    "beta_start": 0.00085,
    "beta_end": 0.012,
}
TEXT_KINDS = ("sd", "sdxl", "refiner")
PROMPTS = ["a cat", "two red birds on a very long branch", ""]


@dataclass
class Run:
    """One call of a pipeline. Sample i has entry i of `prompts` or `labels`."""

    steps: int = 3
    prompts: list[str] = field(default_factory=list)
    labels: list[int] = field(default_factory=list)
    negative_prompt: str | None = None
    guidance: float | None = None
    step_guidance: list[float] = field(default_factory=list)
    strength: float | None = None
    mask: bool = False


@dataclass
class Recipe:
    """The architecture of a pipeline. `kind` is sd, sdxl, refiner, dit, ldm-kl or ldm-vq."""

    kind: str
    scheduler: str
    runs: list[Run]
    scheduler_options: dict[str, Any] = field(default_factory=dict)
    latent_size: tuple[int, int] = (4, 4)
    vae_block_count: int = 2
    channel_count: int = 8
    token_count: int = 12
    has_mask_input: bool = False
    uses_linear_projection: bool = False
    zeroes_negative_prompt: bool = True


COMMITTED_RECIPES = {
    # The constructor replaces DDIM's default steps_offset and clip_sample.
    "sd": Recipe(
        "sd",
        "DDIMScheduler",
        [
            Run(prompts=PROMPTS),
            Run(prompts=["a cat"], negative_prompt="blur", step_guidance=[4, 1, 2]),
            Run(5, ["a cat"], guidance=3, strength=0.5),
            Run(prompts=["a cat"], guidance=1, mask=True),
        ],
        {"set_alpha_to_one": False},
        latent_size=(8, 4),
    ),
    "sd-inpainting": Recipe(
        "sd",
        "DPMSolverMultistepScheduler",
        [Run(4, ["a cat", "a dog"], strength=0.8, mask=True)],
        {"prediction_type": "v_prediction"},
        has_mask_input=True,
        uses_linear_projection=True,
    ),
    "sdxl": Recipe(
        "sdxl",
        "EulerDiscreteScheduler",
        [
            Run(prompts=["a cat"]),
            Run(5, ["a cat"], negative_prompt="blur", strength=0.6, mask=True),
        ],
        latent_size=(4, 8),
        uses_linear_projection=True,
    ),
    "sdxl-refiner": Recipe(
        "refiner",
        "UniPCMultistepScheduler",
        [Run(8, ["a cat"], strength=0.3)],
        zeroes_negative_prompt=False,
    ),
    "dit": Recipe(
        "dit",
        "DDIMScheduler",
        [Run(labels=[3, 999]), Run(labels=[5], guidance=1)],
        {"clip_sample": False},
    ),
    "ldm-kl": Recipe("ldm-kl", "EulerDiscreteScheduler", [Run()]),
    "ldm-vq": Recipe("ldm-vq", "DDIMScheduler", [Run()]),
}


def generate_random_recipe(seed: int) -> Recipe:
    generator = random.Random(seed)
    kind = generator.choice(["sd", "sdxl", *TEXT_KINDS, "dit", "ldm-kl", "ldm-vq"])
    schedulers = ["DDIM", "DPMSolverMultistep", "UniPCMultistep", "DEISMultistep"]
    # DiTPipeline scales the state in place, which is wrong for Euler.
    scheduler = generator.choice(schedulers + ["EulerDiscrete"] * (kind != "dit"))
    options: dict[str, Any] = {
        "prediction_type": generator.choice(["epsilon", "v_prediction"]),
        "timestep_spacing": generator.choice(["leading", "trailing", "linspace"]),
    }
    if scheduler == "DDIM":
        # With other spacings, DDIMScheduler's steps do not end on the next timestep.
        options |= {"timestep_spacing": "leading", "clip_sample": False}
    elif scheduler != "DEISMultistep":
        options["use_karras_sigmas"] = generator.random() < 0.3
    is_text = kind in TEXT_KINDS
    has_mask_input = kind in ("sd", "sdxl") and generator.random() < 0.25
    run = Run(generator.randint(3, 6))
    if is_text or kind == "dit":
        run.guidance = generator.choice([None, 0, 1, 2.5, 9])
    if kind == "dit":
        run.labels = [generator.randrange(1000) for _ in range(3)]
    if is_text:
        run.prompts = generator.sample(PROMPTS, generator.randint(1, 3))
        run.negative_prompt = generator.choice([None, "", "blur"])
        run.mask = has_mask_input or generator.random() < 0.3
        if kind == "refiner" or generator.random() < 0.5:
            run.strength = generator.choice([0.4, 0.75, 0.9])
    side = generator.choice([4, 6, 8])
    vae_block_count = generator.randint(1, 4)
    # The text pipelines require sides that are multiples of 8 pixels.
    side_multiple = 8 >> (vae_block_count - 1)
    width, height = (
        max(side_multiple, 2) * generator.randint(1, 2) + (side_multiple == 1) * 3
        for _ in range(2)
    )
    return Recipe(
        kind,
        scheduler + "Scheduler",
        [run],
        options,
        (width, height) if is_text else (side, side),
        vae_block_count,
        channel_count=generator.choice([8, 16]),
        token_count=generator.choice([8, 20, 77]),
        has_mask_input=has_mask_input,
        uses_linear_projection=generator.random() < 0.5,
        zeroes_negative_prompt=generator.random() < 0.5,
    )


def create_autoencoder(recipe: Recipe) -> Any:
    options = {
        "down_block_types": ("DownEncoderBlock2D",) * recipe.vae_block_count,
        "up_block_types": ("UpDecoderBlock2D",) * recipe.vae_block_count,
        "block_out_channels": (8,) * recipe.vae_block_count,
        "norm_num_groups": 2,
        "latent_channels": 4,
    }
    if recipe.kind == "ldm-vq":
        return diffusers.VQModel(**options, num_vq_embeddings=16, scaling_factor=2.0)
    return diffusers.AutoencoderKL(**options)


def create_text_pipeline(recipe: Recipe, components: dict[str, Any]) -> Any:
    def create_tokenizer() -> Any:
        tokenizer = tiny_pipelines.create_tokenizer()
        tokenizer.model_max_length = recipe.token_count
        return tokenizer

    hidden_size = tiny_pipelines.HIDDEN_SIZE
    added_options = {
        "addition_embed_type": "text_time",
        "addition_time_embed_dim": 4,
        "projection_class_embeddings_input_dim": hidden_size
        + 4 * (5 if recipe.kind == "refiner" else 6),
    }
    components["unet"] = diffusers.UNet2DConditionModel(
        sample_size=8,
        in_channels=9 if recipe.has_mask_input else 4,
        block_out_channels=(recipe.channel_count, 16),
        layers_per_block=1,
        down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
        attention_head_dim=2,
        norm_num_groups=2,
        use_linear_projection=recipe.uses_linear_projection,
        cross_attention_dim=hidden_size * (2 if recipe.kind == "sdxl" else 1),
        **({} if recipe.kind == "sd" else added_options),
    )
    components["tokenizer"] = create_tokenizer()
    components["text_encoder"] = tiny_pipelines.create_clip_encoder(
        transformers.CLIPTextModel
    )
    if recipe.kind == "sd":
        return diffusers.StableDiffusionPipeline(
            **components,
            safety_checker=None,
            feature_extractor=None,
            requires_safety_checker=False,
        )
    components["tokenizer_2"] = create_tokenizer()
    components["text_encoder_2"] = tiny_pipelines.create_clip_encoder()
    components["force_zeros_for_empty_prompt"] = recipe.zeroes_negative_prompt
    if recipe.kind == "sdxl":
        return diffusers.StableDiffusionXLPipeline(**components)
    return diffusers.StableDiffusionXLImg2ImgPipeline(
        **components | {"tokenizer": None, "text_encoder": None},
        requires_aesthetics_score=True,
    )


def create_pipeline(recipe: Recipe) -> Any:
    """Returns the pipeline of `recipe`, with the weights of `Checkpoint.seeded`."""
    scheduler = getattr(diffusers, recipe.scheduler)(
        **BETA_OPTIONS, **recipe.scheduler_options
    )
    vae = create_autoencoder(recipe)
    if recipe.kind in TEXT_KINDS:
        pipeline = create_text_pipeline(recipe, {"vae": vae, "scheduler": scheduler})
    elif recipe.kind == "dit":
        transformer = diffusers.DiTTransformer2DModel(
            num_attention_heads=2,
            attention_head_dim=recipe.channel_count,
            out_channels=8,
            num_layers=2,
            sample_size=recipe.latent_size[0],
        )
        pipeline = diffusers.DiTPipeline(transformer, vae, scheduler)
    else:
        unet = diffusers.UNet2DModel(
            sample_size=recipe.latent_size[0],
            in_channels=4,
            out_channels=4,
            block_out_channels=(recipe.channel_count,),
            layers_per_block=1,
            down_block_types=("DownBlock2D",),
            up_block_types=("UpBlock2D",),
            norm_num_groups=2,
        )
        pipeline = diffusers.LDMPipeline(vae, unet, scheduler)
    for component in pipeline.components.values():
        if isinstance(component, torch.nn.Module):
            fill_weights(component.eval())
    return pipeline


def fill_weights(module: torch.nn.Module) -> None:
    # The tensor names of CLIPTextModel's files have a prefix that its state dict may lack.
    is_clip = isinstance(module, transformers.CLIPTextModel)
    for name, tensor in module.state_dict().items():
        stored_name = (
            "text_model." + name.removeprefix("text_model.") if is_clip else name
        )
        tensor.copy_(seeded.generate_weights(SEED, stored_name, tensor.shape))
