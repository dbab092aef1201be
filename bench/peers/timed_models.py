"""The architectures that are timed. Adastep and its peers use the same seeded weights."""

import json
import shutil
from pathlib import Path

from unet_configs import SEEDED_CONFIGS, create_block_config

ROOT = Path(__file__).resolve().parents[2]
MNIST_DIRECTORY = ROOT / "java/core/src/main/resources/adastep/checkpoint/mnist"

ARCHITECTURES = {
    "mnist": json.loads((MNIST_DIRECTORY / "unet/config.json").read_text()),
    "cifar10": SEEDED_CONFIGS["cifar10"][0],
    "celebahq": SEEDED_CONFIGS["celebahq-at-32"][0] | {"sample_size": 256},
    # Based on Dhariwal and Nichol's ADM.
    "adm64": create_block_config("Resnet", "Resnet", "Attn", "Attn")
    | {
        "sample_size": 64,
        "block_out_channels": [96, 192, 288, 384],
        "attention_head_dim": 32,
        "resnet_time_scale_shift": "scale_shift",
        "downsample_type": "resnet",
        "upsample_type": "resnet",
    },
    # The architecture of diffusers' training tutorial. It is held out: tune no kernel on it.
    "butterflies": create_block_config("", "", "", "", "Attn", "")
    | {"sample_size": 128, "block_out_channels": [128, 128, 256, 256, 512, 512]},
    # For dry runs, since a CPU takes minutes to compile any of the others.
    "tiny": create_block_config("")
    | {
        "sample_size": 8,
        "block_out_channels": [16],
        "layers_per_block": 1,
        "norm_num_groups": 4,
    },
}


def write_configs(model_name: str, parent_directory: Path) -> Path:
    """Writes the configs of `model_name`, without weights, and returns their directory."""
    directory = parent_directory / model_name
    directory.mkdir(parents=True, exist_ok=True)
    config = {"_class_name": "UNet2DModel"} | ARCHITECTURES[model_name]
    (directory / "config.json").write_text(json.dumps(config))
    shutil.copy(MNIST_DIRECTORY / "scheduler/scheduler_config.json", directory)
    return directory
