"""A NumPy port of Adastep's seeded weights and Philox noise, so that fixtures store neither."""

import math
import zlib

import numpy as np
import torch

START, STEP = 0, 1


def generate_weights(seed: int, name: str, shape: torch.Size) -> torch.Tensor:
    """Returns the uniform SplitMix64 tensor that `Checkpoint.seeded` generates for `name`."""
    stream = np.uint64((seed + (zlib.crc32(name.encode()) << 32)) % 2**64)
    z = stream + np.arange(1, shape.numel() + 1, dtype=np.uint64) * np.uint64(
        0x9E3779B97F4A7C15
    )
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    uniform = ((z ^ (z >> np.uint64(31))).view(np.int64) >> 40) * 2.0**-23
    if len(shape) > 1:
        weights = math.sqrt(3.0 * shape[0] / shape.numel()) * uniform
    else:
        weights = (0 if name.endswith(".bias") else 1) + 0.25 * uniform
    return torch.from_numpy(weights.astype(np.float32)).reshape(shape)


def fill_weights(model: torch.nn.Module, seed: int) -> None:
    """Replaces all weights of `model` with seeded values."""
    for name, tensor in model.state_dict().items():
        tensor.copy_(generate_weights(seed, name, tensor.shape))


def generate_noise(
    seed: int, purpose: int, step_index: int, shape: torch.Size
) -> torch.Tensor:
    """Returns the normal noise of samples 0 to shape[0] - 1."""
    element_count = shape[1:].numel()
    sample_index, group_index = np.indices(
        (shape[0], (element_count + 3) // 4), dtype=np.uint64
    )
    words = [
        group_index,
        np.full_like(group_index, purpose << 24 | step_index),
        sample_index,
        np.zeros_like(group_index),
    ]
    low_mask = 0xFFFFFFFF
    for round_index in range(10):
        key0, key1 = (
            (seed + round_index * 0x9E3779B9) & low_mask,
            ((seed >> 32) + round_index * 0xBB67AE85) & low_mask,
        )
        product0, product1 = words[0] * 0xD2511F53, words[2] * 0xCD9E8D57
        words = [
            product1 >> 32 ^ words[1] ^ key0,
            product1 & low_mask,
            product0 >> 32 ^ words[3] ^ key1,
            product0 & low_mask,
        ]
    normals = []
    for radial, angular in (words[:2], words[2:]):
        uniform = (radial >> 1).astype(np.float32) * np.float32(2**-31) + np.float32(
            2**-32
        )
        radius = np.sqrt(-2 * np.log(uniform.astype(np.float64)))
        angle = math.pi * 2**-31 * angular
        normals += [radius * np.cos(angle), radius * np.sin(angle)]
    noise = np.stack(normals, axis=-1).reshape(shape[0], -1)[:, :element_count]
    return torch.from_numpy(noise.astype(np.float32)).reshape(shape)
