"""Baselines that Adastep is timed against, each in its fastest configuration, on `cpu` or `cuda`."""

import itertools
import math
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import onnx_peers
import seeded
import torch
import torch._inductor.config
from bare_diffusers import diffusers

Call = Callable[[], object]
Baselines = Iterator[tuple[str, Call]]
Shape = tuple[int, int]

STEP_SIZE = 0.01
LAYOUTS = {"": torch.contiguous_format, ", channels last": torch.channels_last}

# The duration of one GPU timing, which makes the latency of its first launch negligible.
GPU_TIMING_SECONDS = 0.02


def time_baselines(
    peers: Baselines, min_seconds: float, device: str = "cpu"
) -> dict[str, float]:
    """Returns the median milliseconds of each peer. Compiled peers are skipped if Dynamo is disabled."""
    milliseconds = {}
    for name, call in peers:
        if not (torch._dynamo.config.disable and name.startswith("compiled")):
            milliseconds[name] = measure_median_ms(call, min_seconds, device)
        del call  # Frees this peer's weights before the next peer loads its own.
    return milliseconds


def measure_median_ms(call: Call, min_seconds: float, device: str = "cpu") -> float:
    """Warms up `call`, then times it at least once and for at least `min_seconds`."""
    first_call_seconds = measure_seconds(call, 1, "cpu")
    is_warm = device == "cpu" and first_call_seconds > min_seconds
    call_count = 1
    for duration in (min_seconds,) if is_warm else (min_seconds / 2, min_seconds):
        call_seconds: list[float] = []
        while not call_seconds or call_count * sum(call_seconds) < duration:
            call_seconds.append(measure_seconds(call, call_count, device) / call_count)
        if device == "cuda":
            call_count = math.ceil(GPU_TIMING_SECONDS / statistics.median(call_seconds))
    return 1000 * statistics.median(call_seconds)


def measure_seconds(call: Call, call_count: int, device: str) -> float:
    """Returns the duration of `call_count` calls, measured by CUDA events on a GPU."""
    if device == "cpu":
        start_time = time.perf_counter()
        for _ in range(call_count):
            call()
        return time.perf_counter() - start_time
    start_event, end_event = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start_event.record()
    for _ in range(call_count):
        call()
    end_event.record()
    end_event.synchronize()
    return start_event.elapsed_time(end_event) / 1000


def create_copy_call(shape: Shape, device: str = "cpu") -> Call:
    source, target = (torch.randn(shape, device=device) for _ in range(2))
    return lambda: target.copy_(source)


def create_kernel_baselines(name: str, shape: Shape, device: str = "cpu") -> Baselines:
    """Yields the baselines of kernel `name`. Like Adastep, they write to preallocated memory."""
    # Views of one tensor would alias, and Inductor would then not write its result in place.
    x, output, out, z = (torch.randn(shape, device=device) for _ in range(4))
    h = STEP_SIZE

    def run_eager_step() -> torch.Tensor:
        return (
            out.normal_(0, math.sqrt(2 * h))
            .add_(x, alpha=1 + h)
            .add_(output, alpha=2 * h)
        )

    def run_step() -> None:
        out.copy_(x + h * (x + 2 * output) + math.sqrt(2 * h) * torch.randn_like(x))

    def compute_loss(noise: torch.Tensor) -> torch.Tensor:
        return (output - noise).square().mean(dim=1)

    def compute_eager_loss(noise: torch.Tensor) -> torch.Tensor:
        return torch.sub(output, noise, out=out).square_().mean(dim=1)

    implementations: dict[str, tuple[Call, Call]] = {
        "normal": (out.normal_, lambda: out.copy_(torch.randn_like(out))),
        "step": (run_eager_step, run_step),
        "loss": (
            lambda: compute_eager_loss(z.normal_()),
            lambda: compute_loss(torch.randn_like(z)),
        ),
        "stored-loss": (lambda: compute_eager_loss(z), lambda: compute_loss(z)),
    }
    eager_call, compilable_call = implementations[name]
    yield "PyTorch", eager_call
    yield "compiled", compile_call(compilable_call, device)


def load_seeded_network(directory: Path) -> Any:
    """Returns a U-Net with the weights that Adastep generates for `seeded:directory`."""
    config = diffusers.UNet2DModel.load_config(directory)
    model = diffusers.UNet2DModel.from_config(config).eval()
    seeded.fill_weights(model, 0)
    return model


def create_network_inputs(
    model: Any, batch_size: int
) -> tuple[torch.Tensor, torch.Tensor]:
    image_size = model.config.sample_size
    x = torch.randn(batch_size, model.config.in_channels, image_size, image_size)
    return x.to(model.device, model.dtype), torch.tensor([500], device=model.device)


def create_network_call(
    model: Any, batch_size: int, layout: torch.memory_format
) -> Call:
    model.to(memory_format=layout)
    x, timestep = create_network_inputs(model, batch_size)
    x = x.to(memory_format=layout)
    return lambda: model(x, timestep).sample


def export_network(
    directory: Path, batch_size: int
) -> tuple[Any, onnx_peers.Inputs, Path]:
    """Returns the seeded U-Net of `directory`, its inputs and its cached ONNX file."""
    model = load_seeded_network(directory)
    inputs = create_network_inputs(model, batch_size)
    export_directory = directory / f"batch-{batch_size}"
    return (
        model,
        inputs,
        onnx_peers.export_module(lambda: model, inputs, export_directory),
    )


def create_cpu_network_baselines(directory: Path, batch_size: int) -> Baselines:
    model, inputs, model_file = export_network(directory, batch_size)
    yield from onnx_peers.create_onnx_baselines(model_file, inputs)
    yield from create_pytorch_baselines(model, inputs)


def create_pytorch_baselines(model: Any, inputs: onnx_peers.Inputs) -> Baselines:
    """Yields the CPU baselines of `model`, whose first input is a batch of images."""
    for suffix, layout in LAYOUTS.items():
        model.to(memory_format=layout)
        call = partial(model, inputs[0].to(memory_format=layout), *inputs[1:])
        yield f"PyTorch{suffix}", call
        if not torch._dynamo.config.disable:
            yield f"compiled{suffix}", compile_call(call, "cpu")


def compile_call(call: Call, device: str, **options: Any) -> Call:
    """Compiles `call` with frozen weights. `options` are passed to `torch.compile`."""
    torch.compiler.reset()
    # As an option of torch.compile it would apply after tracing, and freeze nothing.
    torch._inductor.config.freezing = True
    return capture_graph(torch.compile(call, dynamic=False, **options), device)


def capture_graph(call: Call, device: str) -> Call:
    """Warms up `call`, and on a GPU captures it as one CUDA graph.

    Unlike the mode "reduce-overhead", this runs no guards, and has no silent fallback.
    """
    call()
    if device == "cpu":
        return call
    capture_stream = torch.cuda.Stream()
    capture_stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(capture_stream):
        for _ in range(3):
            call()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=capture_stream):
        call()

    # A graph holds only addresses, so a reference to `call` keeps its tensors alive.
    def replay_graph(_retained_call: Call = call) -> None:
        graph.replay()

    return replay_graph


def measure_peak_bytes(call: Call, device: str) -> int:
    """Returns the peak total size of the tensors that `call` allocates."""
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        initial_bytes = torch.cuda.memory_allocated()
        call()
        return torch.cuda.max_memory_allocated() - initial_bytes
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        call()
    events = sorted(profile.kineto_results.events(), key=lambda e: e.start_ns())
    return max(itertools.accumulate(event.nbytes() for event in events))
