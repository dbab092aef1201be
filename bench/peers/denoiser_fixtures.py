"""Records one call of diffusers' conditional U-Nets and DiT with seeded weights, for `DiffusersCases`.

denoiser_fixtures.py                                    regenerates the committed fixtures
denoiser_fixtures.py --random 50 --out DIR              records 50 random configurations
denoiser_fixtures.py --config FILE --size 16 --out DIR  records a full-size architecture

The tests read DIR if it is the system property adastep.denoiserFixtures.
"""

import argparse
import json
import random
from pathlib import Path
from typing import Any

import denoiser_configs
import diffusers
import seeded
import torch
from denoiser_configs import Config
from diffusers import DiTTransformer2DModel, UNet2DConditionModel
from diffusers.models.modeling_utils import no_init_weights
from unet_fixtures import FIXTURE_DIRECTORY, SEED, encode_tensor

TIMESTEPS = [981, 20]
TIME_IDS = [[1024, 768, 0, 16, 1024, 768], [512, 512, 8, 0, 640, 512]]
HIDDEN_STATES_STEP, POOLED_TEXT_STEP, IMAGE_STEP = range(3)


def generate_weights_on_demand(model: torch.nn.Module) -> None:
    """Makes each layer hold its seeded weights only during its call, to save memory."""
    names = {parameter: name for name, parameter in model.named_parameters()}

    def fill_layer(layer: torch.nn.Module, *_: Any) -> None:
        for parameter in layer.parameters(recurse=False):
            name = names[parameter]
            parameter.data = seeded.generate_weights(SEED, name, parameter.shape)

    def release_layer(layer: torch.nn.Module, *_: Any) -> None:
        for parameter in layer.parameters(recurse=False):
            parameter.data = torch.zeros(()).expand(parameter.shape)

    for layer in model.modules():
        release_layer(layer)
        layer.register_forward_pre_hook(fill_layer)
        layer.register_forward_hook(release_layer)


def generate_input(purpose: int, step_index: int, *dimensions: int) -> torch.Tensor:
    shape = torch.Size([len(TIMESTEPS), *dimensions])
    return seeded.generate_noise(SEED, purpose, step_index, shape)


def call_unet(
    model: Any, size: list[int], token_count: int, labels: torch.Tensor | None
) -> torch.Tensor:
    config = model.config
    channels = min(config.in_channels, config.out_channels)
    x = generate_input(seeded.START, 0, channels, *size)
    if image_channels := config.in_channels - channels:
        image = generate_input(seeded.STEP, IMAGE_STEP, image_channels, *size)
        x = torch.cat([x, image], dim=1)
    width = config.encoder_hid_dim or config.cross_attention_dim
    hidden_states = generate_input(seeded.STEP, HIDDEN_STATES_STEP, token_count, width)
    added_inputs = None
    if config.addition_embed_type:
        pooled_width = (
            config.projection_class_embeddings_input_dim
            - len(TIME_IDS[0]) * config.addition_time_embed_dim
        )
        added_inputs = {
            "text_embeds": generate_input(seeded.STEP, POOLED_TEXT_STEP, pooled_width),
            "time_ids": torch.tensor(TIME_IDS),
        }
    output: torch.Tensor = model(
        x,
        torch.tensor(TIMESTEPS),
        hidden_states,
        class_labels=labels,
        added_cond_kwargs=added_inputs,
    ).sample
    return output


def record_call(config: Config, size: list[int], token_count: int) -> Config:
    """Runs two samples, each with its own timestep and conditions."""
    is_unet = config["_class_name"] == "UNet2DConditionModel"
    model_class: Any = UNet2DConditionModel if is_unet else DiTTransformer2DModel
    with no_init_weights():
        model = model_class.from_config(config).eval()
    generate_weights_on_demand(model)
    if is_unet:
        class_count = config.get("num_class_embeds")
        labels = [class_count - 1, 0] if class_count else []
        label_tensor = torch.tensor(labels) if labels else None
        output = call_unet(model, size, token_count, label_tensor)
    else:
        # The first label is that of an unconditional sample.
        labels = [model.config.num_embeds_ada_norm, 1]
        x = generate_input(seeded.START, 0, model.config.in_channels, *size)
        output = model(x, torch.tensor(TIMESTEPS), torch.tensor(labels)).sample
    return {
        "versions": {"diffusers": diffusers.__version__, "torch": torch.__version__},
        "network": config,
        "seed": SEED,
        "height": size[0],
        "width": size[1],
        "tokenCount": token_count,
        "timesteps": TIMESTEPS,
        "labels": labels,
        "timeIds": TIME_IDS,
        "expected": encode_tensor(output),
    }


def get_size(config: Config) -> list[int]:
    size = config["sample_size"]
    return [size, size] if isinstance(size, int) else size


def record_random_call(seed: int) -> Config:
    rng = random.Random(seed)
    if seed % 4 == 3:
        return record_call(*denoiser_configs.generate_dit_config(rng), 1)
    token_count = rng.choice([1, 5, 77])
    return record_call(*denoiser_configs.generate_unet_config(rng), token_count)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--random", type=int)
    parser.add_argument("--config", type=Path, help="a pipeline's unet/config.json")
    parser.add_argument("--size", type=int, help="the side of the latents")
    parser.add_argument("--out", type=Path, default=FIXTURE_DIRECTORY / "conditional")
    arguments = parser.parse_args()
    torch.set_grad_enabled(False)
    if arguments.config:
        config = json.loads(arguments.config.read_text())
        size = [arguments.size] * 2 if arguments.size else get_size(config)
        fixtures = {arguments.config.parents[1].name: record_call(config, size, 77)}
    elif arguments.random:
        fixtures = {
            f"random-{seed}": record_random_call(seed)
            for seed in range(arguments.random)
        }
    else:
        fixtures = {
            name: record_call(config, get_size(config), 5)
            for name, config in denoiser_configs.TINY_CONFIGS.items()
        }
    arguments.out.mkdir(parents=True, exist_ok=True)
    for name, fixture in fixtures.items():
        (arguments.out / f"{name}.json").write_text(json.dumps(fixture) + "\n")


if __name__ == "__main__":
    main()
