"""Stable Diffusion 1.5 and DiT-XL/2 with random weights, for the CPU rows of `compare.py`."""

import json
import math
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import baselines
import onnx_peers
import torch
from bare_diffusers import diffusers
from timed_pipelines import TOKEN_COUNT, Config

GUIDED_BATCH_SIZE = 2


@dataclass(frozen=True)
class Workload:
    """One call of the network in directory `component` of `pipeline`."""

    pipeline: str
    component: str
    create_inputs: Callable[[Path], onnx_peers.Inputs]
    call_model: Callable[..., torch.Tensor]


def create_latents(batch_size: int, channel_count: int, size: int) -> torch.Tensor:
    return torch.randn(batch_size, channel_count, size, size)


def create_unet_inputs(directory: Path) -> onnx_peers.Inputs:
    config = read_config(directory, "unet")
    return (
        create_latents(GUIDED_BATCH_SIZE, config["in_channels"], config["sample_size"]),
        torch.tensor([500]),
        torch.randn(GUIDED_BATCH_SIZE, TOKEN_COUNT, config["cross_attention_dim"]),
    )


def create_decoder_inputs(directory: Path) -> onnx_peers.Inputs:
    config = read_config(directory, "unet")
    return (create_latents(1, config["in_channels"], config["sample_size"]),)


def create_dit_inputs(directory: Path) -> onnx_peers.Inputs:
    config = read_config(directory, "transformer")
    return (
        create_latents(GUIDED_BATCH_SIZE, config["in_channels"], config["sample_size"]),
        torch.tensor([500, 500]),
        torch.tensor([0, config["num_embeds_ada_norm"]]),
    )


def call_denoiser(model: Any, *inputs: torch.Tensor) -> torch.Tensor:
    return model(*inputs).sample


def call_decoder(model: Any, latents: torch.Tensor) -> torch.Tensor:
    return model.decode(latents).sample


UNET = Workload("sd15", "unet", create_unet_inputs, call_denoiser)
DECODER = Workload("sd15", "vae", create_decoder_inputs, call_decoder)
DIT = Workload("dit", "transformer", create_dit_inputs, call_denoiser)


class WorkloadModule(torch.nn.Module):
    def __init__(self, workload: Workload, directory: Path) -> None:
        super().__init__()
        config = read_config(directory, workload.component)
        self.call_model = workload.call_model
        self.model = create_random_model(
            lambda: getattr(diffusers, config["_class_name"]).from_config(config)
        )
        self.eval()

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.call_model(self.model, *inputs)


def create_random_model(create_model: Callable[[], Any]) -> Any:
    """Gives the weights the distribution of `seeded.py`, which is too slow for these sizes."""
    from diffusers.models.modeling_utils import no_init_weights

    with no_init_weights():
        model = create_model().requires_grad_(False)
    torch.manual_seed(0)
    for name, tensor in model.named_parameters():
        is_matrix = tensor.dim() > 1
        radius = math.sqrt(3 * len(tensor) / tensor.numel()) if is_matrix else 0.25
        center = 0 if is_matrix or name.endswith(".bias") else 1
        tensor.uniform_(center - radius, center + radius)
    return model


def read_config(directory: Path, component: str) -> Config:
    config: Config = json.loads((directory / component / "config.json").read_text())
    return config


def export_workload(workload: Workload, directory: Path) -> Path:
    """Returns the cached ONNX file of `workload`, whose configs are in pipeline `directory`."""
    return onnx_peers.export_module(
        lambda: WorkloadModule(workload, directory),
        workload.create_inputs(directory),
        directory.with_name(f"{directory.name}-{workload.component}-onnx"),
    )


def create_baselines(workload: Workload, directory: Path) -> baselines.Baselines:
    inputs = workload.create_inputs(directory)
    yield from onnx_peers.create_onnx_baselines(
        export_workload(workload, directory), inputs
    )
    yield from baselines.create_pytorch_baselines(
        WorkloadModule(workload, directory), inputs
    )


def write_checkpoint(directory: Path) -> Path:
    """Returns a cached copy of Stable Diffusion pipeline `directory`, with float16 weights."""
    checkpoint_directory = directory.with_name(f"{directory.name}-checkpoint")
    if checkpoint_directory.exists():
        return checkpoint_directory
    import transformers

    partial_directory = checkpoint_directory.with_suffix(".partial")
    shutil.rmtree(partial_directory, ignore_errors=True)
    shutil.copytree(directory, partial_directory)
    for workload in (UNET, DECODER):
        model = WorkloadModule(workload, directory).model
        model.half().save_pretrained(partial_directory / workload.component)
    text_directory = partial_directory / "text_encoder"
    text_config = transformers.CLIPTextConfig.from_pretrained(text_directory)
    model = create_random_model(lambda: transformers.CLIPTextModel(text_config))
    model.half().save_pretrained(text_directory)
    partial_directory.rename(checkpoint_directory)
    return checkpoint_directory
