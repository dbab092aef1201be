"""Benchmark rows that run `adastep fid`, on synthetic images and a seeded Inception network."""

import os
import sys
from pathlib import Path

import numpy as np
import torch
from device_lock import lock_device
from feature_fixtures import create_seeded_fid_inception
from PIL import Image
from row_context import Result, RowContext, time_process

IMAGE_SIZE = 32
PEER_BATCH_SIZE = 500


def generate_images(image_count: int, seed: int, grid_size: int) -> np.ndarray:
    """Returns NHWC bytes: random colours on a square grid of `grid_size`, interpolated, plus noise."""
    generator = torch.Generator().manual_seed(seed)
    grid = torch.rand(image_count, 3, grid_size, grid_size, generator=generator)
    images = torch.nn.functional.interpolate(grid, IMAGE_SIZE, mode="bilinear")
    images += 0.02 * torch.randn(images.shape, generator=generator)
    return images.clamp(0, 1).mul(255).byte().permute(0, 2, 3, 1).contiguous().numpy()


def write_weights(file: Path) -> None:
    """Writes to `file` seeded weights whose features have a covariance of full rank, like trained weights."""
    model = create_seeded_fid_inception()
    # Otherwise many features are 0 for every image. A singular covariance slows both programs.
    for name, module in model.Mixed_7c.named_modules():
        if name.endswith(".bn"):
            module.momentum = 1
            module.train()
    images = torch.from_numpy(generate_images(8, 0, 6)).permute(0, 3, 1, 2)
    model(torch.nn.functional.interpolate(images / 127.5 - 1, 299, mode="bilinear"))
    torch.save(model.state_dict(), file)


def measure_fid(context: RowContext) -> Result:
    image_count, reference_count = context.select_size((50_000, 5_000), (8, 6))
    directory = context.directory
    weights_file, image_directory = directory / "inception.pth", directory / "images"
    reference_file, statistics_file = (
        directory / "reference.npy",
        directory / "reference.npz",
    )
    write_weights(weights_file)
    np.save(reference_file, generate_images(reference_count, 1, 7))
    with lock_device(context.lock_file):
        context.run_adastep(
            "fid", reference_file, "--weights", weights_file, "--save", statistics_file
        )
    # Without the stored features Adastep computes no KID, which pytorch-fid lacks.
    with np.load(statistics_file) as arrays:
        moments = {name: arrays[name] for name in ("mu", "sigma")}
    np.savez(statistics_file, **moments)
    image_directory.mkdir()
    for index, pixels in enumerate(generate_images(image_count, 2, 6)):
        Image.fromarray(pixels).save(image_directory / f"{index:06}.png")
    peer_command = (
        sys.executable,
        Path(__file__).with_name("run_pytorch_fid.py"),
        weights_file,
    )
    time_process(*peer_command, "--help")  # Fills Python's bytecode cache.
    context.wait_until_idle()

    adastep_seconds, report = context.run_adastep(
        "fid", image_directory, statistics_file, "--weights", weights_file
    )
    flags = ["--device", context.device, "--batch-size", PEER_BATCH_SIZE]
    flags += ["--num-workers", min(16, len(os.sched_getaffinity(0)))]
    peer_seconds, output = time_process(
        *peer_command, image_directory, statistics_file, *flags
    )
    return Result(
        f"{image_count:,} PNG files of {IMAGE_SIZE}x{IMAGE_SIZE}",
        "fid",
        "s",
        adastep_seconds,
        {"pytorch-fid": peer_seconds},
        f"FID {report['fid']:.4f}; pytorch-fid's {float(output.split()[-1]):.4f}",
    )


def measure_float16_distance(context: RowContext) -> Result:
    image_count = context.select_size(2_500, 4)
    weights_file = context.directory / "inception.pth"
    write_weights(weights_file)
    image_files = [context.directory / f"{name}.npy" for name in ("first", "second")]
    for index, file in enumerate(image_files):
        np.save(file, generate_images(image_count, 1 + index, 6 + index))
    context.wait_until_idle()
    default_fid, float32_fid = (
        context.run_adastep("fid", *image_files, "--weights", weights_file, *flags)[1][
            "fid"
        ]
        for flags in ((), ("--precision", "float32"))
    )
    return Result(
        f"two sets of {image_count:,} images",
        "precision",
        "%",
        100 * abs(default_fid - float32_fid) / float32_fid,
        note=f"FID {default_fid:.4f} by default, and {float32_fid:.4f} in float32",
    )
