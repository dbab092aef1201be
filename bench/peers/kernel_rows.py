"""Benchmark rows that time one of Adastep's kernels and its baselines."""

import math
from typing import Any

import baselines
import curand
import paper_baselines
import torch
from row_context import Result, RowContext


def benchmark_kernel(
    kernel_name: str, element_count: int, context: RowContext
) -> tuple[Any, baselines.Shape]:
    """Returns Adastep's measurement of `kernel_name`, and the shape of its arrays.

    Starts the measurement phase first, since the kernel baselines compile in seconds.
    """
    context.wait_until_idle()
    selected_count = context.select_size(element_count, 1 << 16)
    flags = ("--kernels", kernel_name, "--sizes", selected_count, "--cache", "warm")
    measurement = context.run_bench("kernels", *flags)[-1]
    return measurement, (
        measurement["samples"],
        measurement["elements"] // measurement["samples"],
    )


def create_result(measurement: Any, peers: dict[str, float]) -> Result:
    size_label = f"{measurement['elements']:,} floats"
    return Result(size_label, "timed", "ms", 1000 * measurement["seconds"], peers)


def measure_step(element_count: int, context: RowContext) -> Result:
    """Times the step kernel. Copy timings are scaled to the bytes that a step reads and writes."""
    measurement, shape = benchmark_kernel("step", element_count, context)
    peers = context.time_baselines(
        baselines.create_kernel_baselines("step", shape, context.device)
    )
    copy_ms = context.time_call(baselines.create_copy_call(shape, context.device))
    peers["copy, PyTorch's"] = copy_ms * measurement["bytes"] / (8 * math.prod(shape))
    peers["copy, Adastep's"] = (
        1000 * measurement["seconds"] * measurement["shareOfCopy"]
    )
    return create_result(measurement, peers)


def measure_normal(element_count: int, context: RowContext) -> Result:
    measurement, shape = benchmark_kernel("normal", element_count, context)
    peers = context.time_baselines(
        curand.create_normal_baselines(torch.empty(shape, device=context.device))
    )
    peers |= context.time_baselines(
        baselines.create_kernel_baselines("normal", shape, context.device)
    )
    return create_result(measurement, peers)


def measure_loss(element_count: int, context: RowContext) -> Result:
    measurement, shape = benchmark_kernel("loss", element_count, context)
    peers: dict[str, float] = {}
    for kernel_name, noise_source in (
        ("loss", "regenerated"),
        ("stored-loss", "stored"),
    ):
        times = context.time_baselines(
            baselines.create_kernel_baselines(kernel_name, shape, context.device)
        )
        peers |= {f"{name}, noise {noise_source}": ms for name, ms in times.items()}
    return create_result(measurement, peers)


def measure_path(path_count: int, context: RowContext) -> Result:
    measurement, _ = benchmark_kernel("path", path_count, context)
    compiled_call = paper_baselines.compile_path_steps(
        measurement["elements"], context.device
    )
    return create_result(measurement, {"compiled": context.time_call(compiled_call)})
