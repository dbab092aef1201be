"""Trains a small U-Net that predicts v for colour images, and saves it as a DDPM pipeline.

The output directory also gets train.npy, with the images at the model's size.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import torch
from diffusers import DDPMPipeline, DDPMScheduler, UNet2DModel
from torch.nn import functional
from training_loop import minimize_loss

SIDE_LENGTH = 16
BATCH_SIZE = 32


def create_pipeline() -> Any:
    unet = UNet2DModel(
        sample_size=SIDE_LENGTH,
        down_block_types=("DownBlock2D", "DownBlock2D", "AttnDownBlock2D"),
        up_block_types=("AttnUpBlock2D", "UpBlock2D", "UpBlock2D"),
        block_out_channels=(32, 48, 64),
        layers_per_block=1,
        norm_num_groups=8,
        attention_head_dim=32,
    )
    return DDPMPipeline(unet, DDPMScheduler(prediction_type="v_prediction"))


def train_denoiser(pipeline: Any, images: torch.Tensor, seconds: float) -> None:
    def compute_loss() -> torch.Tensor:
        batch = images[torch.randint(len(images), (BATCH_SIZE,))]
        timesteps = torch.randint(1000, (BATCH_SIZE,))
        noise = torch.randn_like(batch)
        noisy_batch = pipeline.scheduler.add_noise(batch, noise, timesteps)
        return functional.mse_loss(
            pipeline.unet(noisy_batch, timesteps).sample,
            pipeline.scheduler.get_velocity(batch, noise, timesteps),
        )

    minimize_loss(pipeline.unet, compute_loss, seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--images", type=Path, required=True, help="a uint8 .npy of shape (N, H, W, 3)"
    )
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seconds", type=float, default=720, help="CPU time to train")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    pixels = torch.from_numpy(np.load(arguments.images)).permute(0, 3, 1, 2)
    pixels = functional.adaptive_avg_pool2d(pixels.float(), SIDE_LENGTH).round()

    pipeline = create_pipeline()
    train_denoiser(pipeline, pixels / 127.5 - 1, arguments.seconds)
    pipeline.save_pretrained(arguments.out)
    np.save(arguments.out / "train.npy", pixels.permute(0, 2, 3, 1).byte().numpy())


if __name__ == "__main__":
    main()
