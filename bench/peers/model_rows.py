"""Benchmark rows that run a U-Net: forward passes, peak memory and end-to-end commands."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from functools import partial
from pathlib import Path

import baselines
import torch
from bare_diffusers import diffusers
from device_lock import lock_after_compile
from row_context import Result, RowContext, time_process

STEP_COUNT = 10
SCHEDULE_FLAGS = ("--solver", "ddim", "--steps", STEP_COUNT)


def measure_network(model_name: str, batch_size: int, context: RowContext) -> Result:
    config_directory, batch_size = context.write_model(model_name, batch_size)
    torch.backends.cudnn.benchmark = True
    with ThreadPoolExecutor(1) as executor:
        autotune_future = executor.submit(
            context.autotune_adastep, config_directory, batch_size
        )
        model = (
            baselines.load_seeded_network(config_directory).half().to(context.device)
        )
        call = baselines.create_network_call(model, batch_size, torch.channels_last)
        with lock_after_compile(context.lock_file) as backend:
            compiled_call = baselines.compile_call(
                call, context.device, backend=backend
            )
        autotune_future.result()
    context.wait_until_idle()
    measurement = context.benchmark_model("network", config_directory, batch_size)
    peers = {"compiled": context.time_call(compiled_call)}
    size_label = f"{config_directory.name}, batch {batch_size}"
    return Result(
        size_label,
        "timed",
        "ms",
        1000 * measurement["seconds"],
        peers,
        details=measurement,
    )


def measure_sampling(
    model_name: str, batch_size: int, output_name: str, context: RowContext
) -> Result:
    config_directory, batch_size = context.write_model(model_name, batch_size)
    total_count = context.select_size(50_000, 201)
    context.autotune_adastep(config_directory, batch_size)
    context.wait_until_idle()

    def time_sample_command(image_count: int) -> float:
        flags = (
            "--model",
            f"seeded:{config_directory}",
            "--batch",
            batch_size,
            *SCHEDULE_FLAGS,
        )
        output = context.directory / f"{image_count}-{output_name}"
        return context.run_adastep(
            "sample", *flags, "--count", image_count, "--out", output
        )[0]

    one_batch_seconds = time_sample_command(batch_size)
    seconds = time_sample_command(total_count)
    # Timed immediately after the job, at the clock rate of a loaded GPU.
    call_seconds = context.benchmark_model("network", config_directory, batch_size)[
        "seconds"
    ]
    image_seconds = STEP_COUNT * call_seconds / batch_size
    rate_fraction = (
        (total_count - batch_size) * image_seconds / (seconds - one_batch_seconds)
    )
    return Result(
        f"{config_directory.name}, {total_count:,} images, batch {batch_size}",
        "sample",
        "s",
        seconds,
        {"network calls": total_count * image_seconds},
        f"a command for one batch takes {one_batch_seconds:.2f} s;"
        f" the other batches run at {rate_fraction:.1%} of the network's rate",
    )


def measure_first_image(model_name: str, context: RowContext) -> Result:
    config_directory, _ = context.write_model(model_name, 1)
    pipeline_directory, output_file = (
        context.directory / "pipeline",
        context.directory / "first.png",
    )
    diffusers.DDIMPipeline(
        baselines.load_seeded_network(config_directory),
        diffusers.DDIMScheduler.from_pretrained(config_directory),
    ).save_pretrained(pipeline_directory)

    # Enables the peer's bytecode cache, even if the host disables it or is read-only.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ.setdefault("PYTHONPYCACHEPREFIX", str(context.directory / "bytecode"))

    def time_command(*command: object) -> float:
        seconds, _ = time_process(*command)
        output_file.unlink()
        return seconds

    script = Path(__file__).with_name("first_png.py")
    peer_command = (
        sys.executable,
        script,
        pipeline_directory,
        output_file,
        "--device",
        context.device,
    )
    time_compiled_peer = partial(
        time_command, *peer_command, "--compile", context.lock_file
    )
    time_compiled_peer()
    context.autotune_adastep(config_directory, 1)
    context.wait_until_idle()
    flags = (
        "--model",
        pipeline_directory,
        *SCHEDULE_FLAGS,
        "--count",
        1,
        "--out",
        output_file,
    )
    adastep_seconds = time_command(*context.build_command("sample", *flags))
    return Result(
        config_directory.name,
        "start",
        "s",
        adastep_seconds,
        {"compiled": time_compiled_peer()},
    )


def measure_memory(model_name: str, batch_size: int, context: RowContext) -> Result:
    config_directory, batch_size = context.write_model(model_name, batch_size)
    host_model = baselines.load_seeded_network(config_directory).half()
    # An autotuning run also holds the workspaces of the engines that it times.
    context.autotune_adastep(config_directory, batch_size)
    context.wait_until_idle()
    peak_bytes = context.benchmark_model(
        "sampling", config_directory, batch_size, seconds=0.01
    )["peakBytes"]

    def load_and_call(layout: torch.memory_format) -> None:
        model = deepcopy(host_model).to(context.device)
        baselines.create_network_call(model, batch_size, layout)()

    peers = {
        f"eager float16{suffix}": baselines.measure_peak_bytes(
            partial(load_and_call, layout), context.device
        )
        / 2**20
        for suffix, layout in baselines.LAYOUTS.items()
    }
    size_label = f"{config_directory.name}, batch {batch_size}"
    return Result(size_label, "memory", "MiB", peak_bytes / 2**20, peers)


def measure_command(model_name: str, command_line: str, context: RowContext) -> Result:
    config_directory, _ = context.write_model(model_name, 1)
    context.wait_until_idle()
    os.chdir(context.directory)  # Receives the command's default output files.
    seconds, report = context.run_adastep(
        *command_line.split(), "--model", f"seeded:{config_directory}"
    )
    return Result(config_directory.name, "command", "s", seconds, details=report)
