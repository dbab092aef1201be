"""Reads the properties of a diffusers pipeline that a schedule depends on."""

import inspect
import zlib
from typing import Any


def hash_signs(pipe: Any) -> str:
    """Returns Adastep's `network_fingerprint`, or "" if the weights are not in memory."""
    network = getattr(pipe, "unet", None) or getattr(pipe, "transformer", None)
    tensors = {} if network is None else network.state_dict()
    if not tensors or any(tensor.is_meta for tensor in tensors.values()):
        return ""
    checksum = 0
    for name in sorted(tensors):
        values = tensors[name].flatten()
        indices = [i * len(values) // 32 for i in range(32)]
        checksum = zlib.crc32(
            bytes(values[indices].float().signbit().tolist()), checksum
        )
    return f"{checksum:08x}"


def read_options(scheduler: Any) -> dict[str, Any]:
    """Returns the config without the keys that `from_config` copied from another class."""
    parameters = inspect.signature(type(scheduler).__init__).parameters
    return {key: scheduler.config[key] for key in parameters if key in scheduler.config}


def read_alpha_bars(scheduler: Any) -> list[float]:
    """Returns `scheduler.alphas_cumprod`, with an exact zero for zero terminal SNR."""
    if not hasattr(scheduler, "alphas_cumprod"):
        raise ValueError(
            f"{type(scheduler).__name__} has neither alphas_cumprod nor flow sigmas"
        )
    alpha_bars: list[float] = scheduler.alphas_cumprod.tolist()
    if read_options(scheduler).get("rescale_betas_zero_snr"):
        alpha_bars[-1] = 0.0
    return alpha_bars
