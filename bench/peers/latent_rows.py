"""Benchmark rows that run one network of a latent pipeline: its denoiser or its decoder."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import baselines
import seeded
import torch
from bare_diffusers import diffusers
from device_lock import lock_after_compile, lock_device
from row_context import Result, RowContext
from timed_pipelines import TOKEN_COUNT, write_pipeline

TIME_ID_COUNT = 6


def read_config(directory: Path) -> Any:
    return json.loads((directory / "config.json").read_text())


def load_seeded_component(directory: Path, device: str) -> Any:
    """Returns the float16, channels-last network of `directory`, with Adastep's seeded weights."""
    config = read_config(directory)
    # The default initialisation of a large network takes tens of seconds on a CPU.
    with torch.device(device):
        model = getattr(diffusers, config["_class_name"]).from_config(config).eval()
    seeded.fill_weights(model, 0)
    return model.half().to(device, memory_format=torch.channels_last)


def generate_input(device: str, *shape: int) -> torch.Tensor:
    x = torch.randn(shape, device=device, dtype=torch.float16)
    return x.to(memory_format=torch.channels_last) if x.dim() == 4 else x


def get_denoiser_directory(pipeline_directory: Path) -> Path:
    unet_directory = pipeline_directory / "unet"
    return (
        unet_directory
        if unet_directory.exists()
        else pipeline_directory / "transformer"
    )


def create_denoiser_call(
    pipeline_directory: Path, image_count: int, device: str
) -> baselines.Call:
    """Returns one guided call, which evaluates the network on two samples for each image."""
    model = load_seeded_component(get_denoiser_directory(pipeline_directory), device)
    config, batch_size = model.config, 2 * image_count
    x = generate_input(
        device, batch_size, config.in_channels, config.sample_size, config.sample_size
    )
    timesteps = torch.full((batch_size,), 500, device=device)
    if isinstance(model, diffusers.DiTTransformer2DModel):
        labels = torch.arange(batch_size, device=device)
        return lambda: model(x, timesteps, labels).sample
    context = generate_input(
        device, batch_size, TOKEN_COUNT, config.cross_attention_dim
    )
    added_inputs = None
    if config.addition_embed_type == "text_time":
        pooled_width = (
            config.projection_class_embeddings_input_dim
            - TIME_ID_COUNT * config.addition_time_embed_dim
        )
        added_inputs = {
            "text_embeds": generate_input(device, batch_size, pooled_width),
            "time_ids": generate_input(device, batch_size, TIME_ID_COUNT),
        }
    return lambda: model(x, timesteps, context, added_cond_kwargs=added_inputs).sample


def create_decoder_call(
    pipeline_directory: Path, image_count: int, device: str
) -> baselines.Call:
    model = load_seeded_component(pipeline_directory / "vae", device)
    size = read_config(get_denoiser_directory(pipeline_directory))["sample_size"]
    latents = generate_input(
        device, image_count, model.config.latent_channels, size, size
    )
    return lambda: model.decode(latents).sample


CALL_FACTORIES = {"network": create_denoiser_call, "decoder": create_decoder_call}


def measure_component(
    pipeline_name: str, part: str, image_count: int, context: RowContext
) -> Result:
    """Times `part`, a key of `CALL_FACTORIES` and a part of `adastep bench`."""
    directory = write_pipeline(
        pipeline_name, context.directory, is_tiny=context.select_size(False, True)
    )
    image_count = context.select_size(image_count, 1)
    flags = ["--model", f"seeded:{directory}", "--batch", str(image_count)]
    if part == "network":
        flags.append("--no-operations")

    def autotune_adastep() -> None:
        with lock_device(context.lock_file):
            context.run_bench(part, *flags, seconds=0.01)

    torch.backends.cudnn.benchmark = True
    with ThreadPoolExecutor(1) as executor:
        autotune_future = executor.submit(autotune_adastep)
        call = CALL_FACTORIES[part](directory, image_count, context.device)
        with lock_after_compile(context.lock_file) as backend:
            compiled_call = baselines.compile_call(
                call, context.device, backend=backend
            )
        autotune_future.result()
    context.wait_until_idle()
    measurement = context.run_bench(part, *flags)[0]
    if part == "network" and measurement["evaluations"] != 2 * image_count:
        raise RuntimeError(
            f"expected {2 * image_count} evaluations; got {measurement['evaluations']}"
        )
    return Result(
        f"{directory.name}, {part}, {image_count} images",
        "latent",
        "ms",
        1000 * measurement["seconds"],
        {"compiled": context.time_call(compiled_call)},
        details=measurement,
    )
