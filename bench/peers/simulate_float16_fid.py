"""Simulates on a CPU how much float16 inference changes the FID between two halves of a set of images.

As in Adastep, batch norms are folded into the weights, sums are float32, and the weights and every
stored tensor are rounded to float16.
"""

import argparse
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import torch
from feature_fixtures import HUB_MODELS, load_network
from PIL import Image
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_weights


def round_to_float16(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.half().float()


def simulate_float16(original_model: nn.Module) -> nn.Module:
    model = deepcopy(original_model)
    layers = list(model.modules())
    for convolution, norm in zip(layers, layers[1:], strict=False):
        if isinstance(norm, nn.BatchNorm2d):
            parameters = (
                norm.running_mean,
                norm.running_var,
                norm.eps,
                *norm.parameters(),
            )
            weight, bias = fuse_conv_bn_weights(convolution.weight, None, *parameters)
            convolution.weight.copy_(round_to_float16(weight))
            convolution.register_forward_pre_hook(lambda _, x: round_to_float16(x[0]))

            def add_bias(sums: torch.Tensor, bias: Any = bias) -> torch.Tensor:
                return round_to_float16(round_to_float16(sums) + bias[:, None, None])

            norm.forward = add_bias
    model.register_forward_hook(lambda _, __, features: round_to_float16(features))
    return model


def compute_fid(first_features: np.ndarray, second_features: np.ndarray) -> float:
    """Uses singular values of the centred rows, which is exact at any rank."""
    a, b = (
        (x - x.mean(0)) / np.sqrt(len(x) - 1) for x in (first_features, second_features)
    )
    mean_term = np.square(first_features.mean(0) - second_features.mean(0)).sum()
    cross_term = np.linalg.svdvals(a @ b.T).sum()
    return float(mean_term + np.square(a).sum() + np.square(b).sum() - 2 * cross_term)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument(
        "--features", choices=HUB_MODELS, default="inception-torchvision"
    )
    parser.add_argument("--count", type=int, default=128, help="images in each half")
    arguments = parser.parse_args()
    torch.set_grad_enabled(False)
    files = sorted(file for file in arguments.directory.rglob("*") if file.is_file())
    indices = np.random.default_rng(0).choice(len(files), 2 * arguments.count, False)
    model, preprocess = load_network(arguments.features, pretrained=True)
    images = [preprocess(Image.open(files[i]).convert("RGB"))[None] for i in indices]
    float32_features, float16_features = (
        torch.cat([variant(image) for image in images]).double().numpy()
        for variant in (model, simulate_float16(model))
    )
    relative_errors = np.linalg.norm(
        float16_features - float32_features, axis=1
    ) / np.linalg.norm(float32_features, axis=1)
    print(
        f"Relative error of features: median {np.median(relative_errors):.1e}, maximum {relative_errors.max():.1e}"
    )
    for name, first_features, second_features in (
        ("float32", float32_features, float32_features),
        ("float16", float16_features, float16_features),
        ("float16 against float32", float16_features, float32_features),
    ):
        fid = compute_fid(
            first_features[: arguments.count], second_features[arguments.count :]
        )
        print(f"FID in {name}: {fid:.4f}")


if __name__ == "__main__":
    main()
