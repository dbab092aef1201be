"""Saves one tiny seeded U-Net in each PyTorch and diffusers format, for the checkpoint tests."""

import argparse
import shutil
import tempfile
from collections import OrderedDict
from pathlib import Path

import diffusers
import numpy as np
import safetensors
import seeded
import torch
from diffusers import DDPMScheduler, UNet2DModel
from unet_configs import create_block_config

OUTPUT_DIRECTORY = (
    Path(__file__).resolve().parents[2]
    / "java/core/src/test/resources/adastep/checkpoint/saved"
)
SEED = 7
LEGACY_NAMES = {
    "to_q": "query",
    "to_k": "key",
    "to_v": "value",
    "to_out.0": "proj_attn",
}


def create_tiny_unet() -> UNet2DModel:
    unet = UNet2DModel(
        sample_size=4,
        block_out_channels=[4],
        layers_per_block=1,
        norm_num_groups=2,
        attention_head_dim=None,
        time_embedding_dim=4,
        **create_block_config(""),
    )
    seeded.fill_weights(unet, SEED)
    return unet


def to_legacy_name(name: str) -> str:
    for current_name, legacy_name in LEGACY_NAMES.items():
        name = name.replace(current_name, legacy_name)
    return name


def create_shared_storage_views(unet: UNet2DModel) -> dict[str, torch.Tensor]:
    """Returns the parameters as views of one flat tensor, as some training frameworks save them."""
    state_dict = unet.state_dict()
    flat_tensor = torch.cat([tensor.flatten() for tensor in state_dict.values()])
    parts = flat_tensor.split([tensor.numel() for tensor in state_dict.values()])
    return {
        name: torch.nn.Parameter(part.view(tensor.shape))
        for (name, tensor), part in zip(state_dict.items(), parts, strict=True)
    }


def save_training_checkpoints() -> None:
    """Saves the seeded weights as the EMA copy, with trained weights and training state."""
    trained_unet = create_tiny_unet()
    optimizer = torch.optim.Adam(trained_unet.parameters())
    lr_scheduler = torch.optim.lr_scheduler.MultiStepLR(optimizer, [5])
    trained_unet(torch.ones(1, 3, 4, 4), 0).sample.sum().backward()
    optimizer.step()
    training_state = {
        "optimizer": optimizer.state_dict(),
        "lr_scheduler": lr_scheduler.state_dict(),
        "args": argparse.Namespace(output_directory=Path("run")),
        "loss": np.float64(0.5),
        "rng_state": torch.zeros(8, dtype=torch.uint8),
    }
    modules = torch.nn.ModuleDict(
        {
            "unet": trained_unet,
            "ema": torch.optim.swa_utils.AveragedModel(create_tiny_unet()),
        }
    )
    torch.save(
        training_state | {"state_dict": modules.state_dict()},
        OUTPUT_DIRECTORY / "lightning.ckpt",
    )
    torch.save(
        training_state
        | {
            "model": trained_unet.state_dict(),
            "model_ema": create_tiny_unet().state_dict(),
        },
        OUTPUT_DIRECTORY / "training-legacy.pth",
        _use_new_zipfile_serialization=False,
    )


def main() -> None:
    shutil.rmtree(OUTPUT_DIRECTORY, ignore_errors=True)
    create_tiny_unet().save_pretrained(OUTPUT_DIRECTORY)
    DDPMScheduler().save_pretrained(OUTPUT_DIRECTORY)
    with tempfile.TemporaryDirectory() as directory:
        create_tiny_unet().half().save_pretrained(
            directory, variant="fp16", max_shard_size="4KB"
        )
        for shard in Path(directory).glob("diffusion*"):
            shutil.copy(shard, OUTPUT_DIRECTORY)
    torch.save(
        create_tiny_unet().to(memory_format=torch.channels_last).state_dict(),
        OUTPUT_DIRECTORY / "channels-last.bin",
    )
    torch.save(
        create_shared_storage_views(create_tiny_unet()),
        OUTPUT_DIRECTORY / "views.bin",
        pickle_protocol=4,
    )
    legacy_state = OrderedDict(
        (to_legacy_name(name), tensor)
        for name, tensor in create_tiny_unet().state_dict().items()
    )
    torch.save(
        legacy_state,
        OUTPUT_DIRECTORY / "legacy.bin",
        _use_new_zipfile_serialization=False,
    )
    torch.save(
        create_tiny_unet().bfloat16().state_dict(), OUTPUT_DIRECTORY / "bf16.bin"
    )
    save_training_checkpoints()
    versions = ", ".join(
        f"{module.__name__} {module.__version__}"
        for module in (torch, diffusers, safetensors)
    )
    (OUTPUT_DIRECTORY / "README.md").write_text(
        f"Written by `bench/peers/checkpoint_files.py`: {versions}.\n"
    )


if __name__ == "__main__":
    main()
