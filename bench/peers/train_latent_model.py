"""Trains a tiny text-conditional latent model on MNIST, and saves it as a Stable Diffusion pipeline.

Its prompts are like "a bold digit three". The output directory also gets prompts.txt, with the
30 distinct conditions, and samples.png, with one row for each digit.
"""

import argparse
import gzip
from pathlib import Path
from typing import Any

import numpy as np
import tiny_tokenizer
import torch
from diffusers import (
    AutoencoderKL,
    DDIMScheduler,
    StableDiffusionPipeline,
    UNet2DConditionModel,
)
from torch.nn import functional
from torchvision.utils import save_image
from training_loop import minimize_loss
from transformers import CLIPTextConfig, CLIPTextModel

DIGITS = [
    "zero",
    "one",
    "two",
    "three",
    "four",
    "five",
    "six",
    "seven",
    "eight",
    "nine",
]
STYLES = ["", "thin ", "bold "]
PROMPTS = [f"a {style}digit {digit}" for digit in DIGITS for style in STYLES]
TOKEN_COUNT = 8
TEXT_WIDTH = 32
PROMPT_DROPOUT = 0.1
TEXT_SECONDS = 5


def read_idx(path: Path, header_bytes: int) -> torch.Tensor:
    content = gzip.decompress(path.read_bytes())
    return torch.tensor(np.frombuffer(content, np.uint8, offset=header_bytes))


def check_labels(images: torch.Tensor, labels: torch.Tensor) -> None:
    """Rejects labels in another order. The nearest class mean classifies 82% of MNIST."""
    pixels = images[:, 0].flatten(1)
    means = torch.stack(
        [pixels[labels == digit].mean(0) for digit in range(len(DIGITS))]
    )
    accuracy = (torch.cdist(pixels, means).argmin(1) == labels).float().mean()
    if accuracy < 0.5:
        raise SystemExit(f"--labels does not match --images: accuracy {accuracy:.0%}")


def classify_styles(images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Returns indices into STYLES: thin and bold are each digit's outer thirds by mean intensity."""
    intensities = images.mean((1, 2, 3))
    styles = torch.zeros_like(labels)
    for digit in range(len(DIGITS)):
        is_digit = labels == digit
        styles[is_digit & (intensities < intensities[is_digit].quantile(1 / 3))] = 1
        styles[is_digit & (intensities > intensities[is_digit].quantile(2 / 3))] = 2
    return styles


def train_autoencoder(images: torch.Tensor, seconds: float) -> Any:
    vae = AutoencoderKL(
        down_block_types=["DownEncoderBlock2D"] * 4,
        up_block_types=["UpDecoderBlock2D"] * 4,
        block_out_channels=[8, 16, 32, 32],
        norm_num_groups=4,
        force_upcast=False,
    )

    def compute_loss() -> torch.Tensor:
        batch = images[torch.randint(len(images), (16,))]
        posterior = vae.encode(batch).latent_dist
        error = functional.mse_loss(vae.decode(posterior.sample()).sample, batch)
        loss: torch.Tensor = error + 1e-4 * posterior.kl().mean()
        return loss

    minimize_loss(vae, compute_loss, seconds)
    return vae


@torch.no_grad()
def encode_images(vae: Any, images: torch.Tensor) -> torch.Tensor:
    """Returns latents of unit variance, and stores their scaling factor in the config of `vae`."""
    latents = torch.cat(
        [vae.encode(batch).latent_dist.mean for batch in images.split(64)]
    )
    scaling_factor = round(1 / latents.std().item(), 5)
    vae.register_to_config(scaling_factor=scaling_factor)
    return latents * scaling_factor


def create_pipeline(vae: Any) -> Any:
    tokenizer = tiny_tokenizer.create_tokenizer(" ".join(PROMPTS), TOKEN_COUNT)
    text_config = CLIPTextConfig(
        vocab_size=len(tokenizer),
        hidden_size=TEXT_WIDTH,
        intermediate_size=2 * TEXT_WIDTH,
        num_hidden_layers=1,
        num_attention_heads=2,
        max_position_embeddings=TOKEN_COUNT,
        bos_token_id=tokenizer.bos_token_id,
        eos_token_id=tokenizer.eos_token_id,
    )
    unet = UNet2DConditionModel(
        sample_size=4,
        down_block_types=["CrossAttnDownBlock2D", "DownBlock2D"],
        up_block_types=["UpBlock2D", "CrossAttnUpBlock2D"],
        block_out_channels=[32, 64],
        layers_per_block=1,
        norm_num_groups=4,
        attention_head_dim=2,
        cross_attention_dim=TEXT_WIDTH,
    )
    scheduler = DDIMScheduler(
        beta_start=0.00085,
        beta_end=0.012,
        beta_schedule="scaled_linear",
        clip_sample=False,
        set_alpha_to_one=False,
        steps_offset=1,
    )
    return StableDiffusionPipeline(
        vae=vae,
        text_encoder=CLIPTextModel(text_config),
        tokenizer=tokenizer,
        unet=unet,
        scheduler=scheduler,
        safety_checker=None,
        feature_extractor=None,
        requires_safety_checker=False,
    )


def train_text_encoder(pipeline: Any) -> torch.Tensor:
    """Fits the states from the end token on to random codes of the digit and the style.

    Returns the hidden states of PROMPTS and of the empty prompt.
    """
    token_ids = pipeline.tokenizer(
        [*PROMPTS, ""], padding="max_length", return_tensors="pt"
    ).input_ids
    digit_codes = 0.85 * torch.randn(len(DIGITS), 1, TEXT_WIDTH)
    style_codes = 0.5 * torch.randn(len(STYLES), TEXT_WIDTH)
    codes = torch.cat(
        [(digit_codes + style_codes).flatten(0, 1), torch.zeros(1, TEXT_WIDTH)]
    )
    is_end = token_ids == pipeline.tokenizer.eos_token_id

    def compute_loss() -> torch.Tensor:
        errors: torch.Tensor = pipeline.text_encoder(token_ids)[0] - codes[:, None]
        return errors[is_end].square().mean()

    minimize_loss(pipeline.text_encoder, compute_loss, TEXT_SECONDS)
    contexts: torch.Tensor = pipeline.text_encoder(token_ids)[0].detach()
    return contexts


def train_denoiser(
    pipeline: Any,
    latents: torch.Tensor,
    labels: torch.Tensor,
    styles: torch.Tensor,
    seconds: float,
) -> None:
    contexts = train_text_encoder(pipeline)
    batch_size = 64

    def compute_loss() -> torch.Tensor:
        indices = torch.randint(len(latents), (batch_size,))
        # A prompt without a style describes images of every style.
        has_style = torch.rand(batch_size) < 0.7
        prompt_indices = len(STYLES) * labels[indices] + has_style * styles[indices]
        prompt_indices[torch.rand(batch_size) < PROMPT_DROPOUT] = len(PROMPTS)
        context = contexts[prompt_indices]
        timesteps = torch.randint(1000, (batch_size,))
        noise = torch.randn_like(latents[indices])
        noisy_latents = pipeline.scheduler.add_noise(latents[indices], noise, timesteps)
        errors = (pipeline.unet(noisy_latents, timesteps, context).sample - noise) ** 2
        # The prompt matters at high noise levels, where the unweighted error is small.
        weights = (1 / pipeline.scheduler.alphas_cumprod[timesteps]).clamp(max=10)
        loss: torch.Tensor = (weights * errors.mean((1, 2, 3))).mean()
        return loss

    minimize_loss(pipeline.unet, compute_loss, seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=Path, required=True, help="a gzipped IDX file")
    parser.add_argument("--labels", type=Path, required=True, help="a gzipped IDX file")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seconds", type=float, default=420, help="CPU time to train")
    parser.add_argument(
        "--resume",
        type=Path,
        help="an earlier output: keeps its autoencoder, and continues its U-Net",
    )
    arguments = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    pixels = read_idx(arguments.images, 16).reshape(-1, 1, 28, 28)
    images = (functional.pad(pixels, (2, 2, 2, 2)) / 127.5 - 1).expand(-1, 3, -1, -1)
    labels = read_idx(arguments.labels, 8).long()
    check_labels(images, labels)

    if arguments.resume:
        pipeline = create_pipeline(
            AutoencoderKL.from_pretrained(arguments.resume / "vae")
        )
        pipeline.unet = UNet2DConditionModel.from_pretrained(arguments.resume / "unet")
    else:
        pipeline = create_pipeline(train_autoencoder(images, 0.4 * arguments.seconds))
    latents = encode_images(pipeline.vae, images)
    seconds = arguments.seconds * (1 if arguments.resume else 0.6)
    train_denoiser(pipeline, latents, labels, classify_styles(images, labels), seconds)
    pipeline.save_pretrained(arguments.out)
    (arguments.out / "prompts.txt").write_text("\n".join(PROMPTS) + "\n")
    samples = pipeline(
        PROMPTS,
        num_images_per_prompt=3,
        num_inference_steps=20,
        guidance_scale=3,
        output_type="pt",
    ).images
    save_image(samples, arguments.out / "samples.png", nrow=3 * len(STYLES))


if __name__ == "__main__":
    main()
