"""Writes the feature networks' and FID's fixtures, from torchvision and pytorch-fid.

Usage: feature_fixtures.py [--time]. With --time it writes nothing, and prints PyTorch's images per
second, the baseline for FeatureBenchmark.
"""

import json
import math
import sys
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import seeded
import torch
import torchvision
from huggingface_hub import hf_hub_download
from PIL import Image
from pytorch_fid import fid_score, inception
from run_pytorch_fid import compute_sqrtm
from safetensors.torch import load_file
from scipy import linalg
from torchvision import transforms

RESOURCE_DIRECTORY = Path(__file__).parents[2] / "java/core/src/test/resources/adastep"
HUB_MODELS = {
    "inception-torchvision": "timm/inception_v3.tv_in1k",
    "resnet18": "timm/resnet18.a1_in1k",
}
Preprocessor = Callable[[Image.Image], torch.Tensor]


def fill_seeded_weights(model: torch.nn.Module) -> None:
    """Fills `model` with weights that preserve the input signal through a hundred ReLU layers."""
    for name, tensor in model.state_dict().items():
        if tensor.dim() > 0:
            weights = seeded.generate_weights(0, name, tensor.shape)
            gain = math.sqrt(2) if tensor.dim() > 1 else 1
            tensor.copy_(
                weights - 1 if name.endswith("running_mean") else gain * weights
            )


def create_seeded_fid_inception() -> Any:
    with (
        mock.patch.object(inception, "load_state_dict_from_url"),
        mock.patch.object(torch.nn.Module, "load_state_dict"),
    ):
        model = inception.fid_inception_v3()
    fill_seeded_weights(model)
    return model.eval()


def load_network(name: str, pretrained: bool) -> tuple[torch.nn.Module, Preprocessor]:
    """Returns the reference network `name` and its image preprocessor."""
    if name == "inception":
        backbone = create_seeded_fid_inception()
        with mock.patch.object(inception, "fid_inception_v3", return_value=backbone):
            return inception.InceptionV3().eval(), transforms.ToTensor()
    if name == "resnet18":
        model, image_size = torchvision.models.resnet18(), 224
        normalize = transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    else:
        model, image_size = torchvision.models.inception_v3(init_weights=False), 299
        normalize = transforms.Normalize(0.5, 0.5)
    if pretrained:
        state = load_file(hf_hub_download(HUB_MODELS[name], "model.safetensors"))
        missing_keys = model.load_state_dict(state, strict=False).missing_keys
        assert all(key.startswith("AuxLogits.") for key in missing_keys), missing_keys
    else:
        fill_seeded_weights(model)
    model.fc = torch.nn.Identity()
    image_transforms = [
        transforms.Resize(image_size),
        transforms.CenterCrop(image_size),
        transforms.ToTensor(),
        normalize,
    ]
    return model.eval(), transforms.Compose(image_transforms)


def write_features(directory: Path) -> None:
    (directory / "pictures").mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    y, x, channel = np.indices((340, 410, 3))
    pixel_arrays = {
        "colour": rng.integers(256, size=(32, 32, 3)),
        "grey": rng.integers(256, size=(28, 28)),
        "large": (x // 3 * (channel + 1) ^ y // 17 * 40) % 256,
    }
    for name, pixels in pixel_arrays.items():
        Image.fromarray(pixels.astype(np.uint8)).save(
            directory / f"pictures/{name}.png"
        )
    images = [
        Image.open(directory / f"pictures/{name}.png").convert("RGB")
        for name in pixel_arrays
    ]
    for name, pretrained in [(name, False) for name in ["inception", *HUB_MODELS]] + [
        (hub_name, True) for hub_name in HUB_MODELS
    ]:
        model, preprocess = load_network(name, pretrained)
        feature_rows = [model(preprocess(image)[None])[0].flatten() for image in images]
        np.save(
            directory / f"{name}-{'real' if pretrained else 'seeded'}.npy",
            torch.stack(feature_rows).numpy(),
        )


def generate_features(name: str, row_count: int, feature_count: int) -> np.ndarray:
    """Returns correlated, rectified rows."""
    white_noise = (
        seeded.generate_weights(0, name, torch.Size([row_count * (feature_count + 1)]))
        .numpy()
        .reshape(row_count, -1)
    )
    return np.maximum(0, 8 * (white_noise[:, 1:] + white_noise[:, :-1]) - 15).astype(
        np.float64
    )


def compute_kid(a: np.ndarray, b: np.ndarray) -> float:
    def compute_kernel_mean(x: np.ndarray, y: np.ndarray) -> float:
        kernel = (x @ y.T / x.shape[1] + 1) ** 3
        return float(
            kernel[~np.eye(len(x), dtype=bool)].mean() if x is y else kernel.mean()
        )

    return (
        compute_kernel_mean(a, a)
        + compute_kernel_mean(b, b)
        - 2 * compute_kernel_mean(a, b)
    )


def write_distances(directory: Path) -> None:
    directory.mkdir(exist_ok=True)
    cases = []
    for first_count, second_count, feature_count in [
        (700, 300, 96),
        (40, 300, 96),
        (30, 50, 96),
    ]:
        a, b = (
            generate_features("a", first_count, feature_count),
            1.5 * generate_features("b", second_count, feature_count),
        )
        moments = [
            moment for x in (a, b) for moment in (x.mean(0), np.cov(x, rowvar=False))
        ]
        with mock.patch.object(linalg, "sqrtm", compute_sqrtm):
            fid = float(fid_score.calculate_frechet_distance(*moments))
        cases.append(
            {
                "first": first_count,
                "second": second_count,
                "width": feature_count,
                "fid": fid,
                "kid": compute_kid(a, b),
            }
        )
    versions = {
        package: version(package)
        for package in ["torch", "torchvision", "pytorch-fid", "pillow", "scipy"]
    }
    (directory / "distances.json").write_text(
        json.dumps({"versions": versions, "cases": cases}, indent=1) + "\n"
    )
    feature_rows = generate_features("a", 50, 8)
    np.savez_compressed(
        directory / "pytorch-fid.npz",
        mu=feature_rows.mean(0),
        sigma=np.cov(feature_rows, rowvar=False),
    )


def print_throughput(batch_size: int = 16) -> None:
    """Times the networks alone, on resized images, in the faster memory layout."""
    for name, image_size in [("resnet18", 224), ("inception-torchvision", 299)]:
        min_seconds = math.inf
        model = load_network(name, True)[0]
        for layout in (torch.contiguous_format, torch.channels_last):
            model = model.to(memory_format=layout)  # type: ignore[call-overload]
            x = torch.rand(batch_size, 3, image_size, image_size).contiguous(
                memory_format=layout
            )
            for _ in range(3):
                start_time = time.perf_counter()
                model(x)
                min_seconds = min(min_seconds, time.perf_counter() - start_time)
        print(f"{name}: {batch_size / min_seconds:.1f} images/s")


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    if sys.argv[1:] == ["--time"]:
        print_throughput()
    else:
        write_distances(RESOURCE_DIRECTORY / "quality")
        write_features(RESOURCE_DIRECTORY / "features")
