"""Measures Adastep against its GPU targets, and writes targets.md and targets.json.

All rows prepare in parallel, and are then timed serially. Each is saved as it finishes, and a run
without --rows measures only the network, latent and job rows that are still missing.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import fid_rows
import kernel_rows
import latent_rows
import model_rows
import torch
from bare_diffusers import diffusers
from row_context import Result, RowContext
from row_runner import Record, Task, log_message, run_rows
from target_report import format_markdown, format_rows, write_report
from timed_models import ROOT


@dataclass(frozen=True)
class Target:
    """Bounds on the lowest measurement of the peers whose names start with `peer`, divided by Adastep's."""

    peer: str
    goal: float
    minimum: float | None = None

    def evaluate_result(self, result: Result) -> Record:
        min_peer_measurement = min(
            measurement
            for name, measurement in result.peers.items()
            if name.startswith(self.peer)
        )
        ratio = min_peer_measurement / result.ours
        if ratio >= self.goal:
            verdict = "goal met"
        elif self.minimum is not None and ratio >= self.minimum:
            verdict = "minimum met"
        else:
            verdict = "missed"
        return asdict(self) | {
            "peerFigure": min_peer_measurement,
            "ratio": ratio,
            "verdict": verdict,
        }


class Row:
    def __init__(
        self, title: str, measure: Callable[[RowContext], Result], *targets: Target
    ) -> None:
        self.title, self.measure, self.targets = title, measure, targets


TITLES = {"cifar10": "ddpm-cifar10-32", "celebahq": "ddpm-celebahq-256"}

NETWORK_ROWS = {
    f"{model}-{batch_size}": Row(
        f"`{TITLES.get(model, model)}`, batch {batch_size}",
        partial(model_rows.measure_network, model, batch_size),
        Target("compiled", goal, minimum),
    )
    for model, batch_size, goal, minimum in (
        ("cifar10", 512, 2.1, 1.7),
        ("cifar10", 1, 2.2, 1.7),
        ("celebahq", 8, 2.5, 2.0),
        ("mnist", 512, 2.5, 2.0),
        ("adm64", 64, 2.0, 1.6),
        ("butterflies", 16, 2.0, 1.6),
    )
}

LATENT_ROWS = {
    name: Row(
        title,
        partial(latent_rows.measure_component, pipeline_name, part, image_count),
        Target("compiled", 1.5, 1.2),
    )
    for name, title, pipeline_name, part, image_count in (
        ("sd15-2", "the SD 1.5 U-Net at 512x512, batch 2", "sd15", "network", 1),
        ("sdxl-2", "the SDXL U-Net at 1024x1024, batch 2", "sdxl", "network", 1),
        ("dit-2", "DiT-XL/2 at 256x256, batch 2", "dit", "network", 1),
        ("dit-32", "DiT-XL/2 at 256x256, batch 32", "dit", "network", 16),
        ("decoder-1", "the SD 1.5 decoder at 512x512, batch 1", "sd15", "decoder", 1),
    )
}

JOB_ROWS = {
    **{
        f"sample-{name}": Row(
            f"50,000 images to {title}",
            partial(model_rows.measure_sampling, "cifar10", 512, output_name),
            Target("network calls", 0.95, 0.85),
        )
        for name, title, output_name in (
            ("npy", "`.npy`", "samples.npy"),
            ("png", "PNG files", "samples"),
        )
    },
    "fid": Row(
        "`fid` of 50,000 images", fid_rows.measure_fid, Target("pytorch-fid", 3, 2)
    ),
    "fid-float16": Row(
        "`fid`, distance of float16 from float32", fid_rows.measure_float16_distance
    ),
    "start": Row(
        "start to first image",
        partial(model_rows.measure_first_image, "cifar10"),
        Target("compiled", 5),
    ),
    **{
        f"memory-{model}": Row(
            f"peak memory, `{TITLES[model]}`, batch {batch_size}",
            partial(model_rows.measure_memory, model, batch_size),
            Target("eager float16", 2),
        )
        for model, batch_size in (("cifar10", 512), ("celebahq", 8))
    },
    **{
        command_line.split()[0]: Row(
            f"`{command_line}`, `{TITLES['cifar10']}`",
            partial(model_rows.measure_command, "cifar10", command_line),
        )
        for command_line in ("tune", "profile", "compare --steps 10")
    },
}

KERNEL_ROWS = {
    "step": Row(
        "step kernel",
        partial(kernel_rows.measure_step, 1 << 28),
        Target("copy", 0.9),
        Target("compiled", 1),
    ),
    "normal": Row(
        "normal numbers",
        partial(kernel_rows.measure_normal, 1 << 28),
        Target("cuRAND", 1.5),
    ),
    "loss": Row(
        "DAE loss",
        partial(kernel_rows.measure_loss, 1 << 28),
        Target("compiled", 2, 1.7),
    ),
    "path": Row(
        "fused analytic path, 100 steps",
        partial(kernel_rows.measure_path, 1 << 26),
        Target("compiled", 4),
    ),
}

GROUPS = {
    "networks": NETWORK_ROWS,
    "latent": LATENT_ROWS,
    "jobs": JOB_ROWS,
    "kernels": KERNEL_ROWS,
}
ROWS = NETWORK_ROWS | LATENT_ROWS | JOB_ROWS | KERNEL_ROWS


def measure_row(
    name: str,
    arguments: argparse.Namespace,
    directory: Path,
    wait_until_idle: Callable[[], None],
) -> Record:
    torch.set_grad_enabled(False)
    directory.mkdir()
    context = RowContext(
        arguments.device, arguments.seconds, directory, wait_until_idle
    )
    result = ROWS[name].measure(context)
    targets = [target.evaluate_result(result) for target in ROWS[name].targets]
    software = f"PyTorch {torch.__version__}, diffusers {diffusers.__version__}"
    if context.device == "cuda":
        gpu_name = arguments.gpu_name
        software += f", cuDNN {torch.backends.cudnn.version()}"
    else:
        gpu_name = "No GPU"
        targets = [target | {"verdict": "dry run"} for target in targets]
    return {"card": gpu_name, "software": software, "targets": targets} | asdict(result)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--device",
        choices=("cuda", "cpu"),
        default="cuda",
        help="cpu is a dry run at tiny sizes",
    )
    parser.add_argument(
        "--rows",
        nargs="+",
        choices=[*GROUPS, *ROWS],
        help="rows or groups of rows to measure, even if they are saved",
    )
    parser.add_argument(
        "--out", type=Path, default=ROOT / "build/targets", help="the output directory"
    )
    parser.add_argument(
        "--seconds", type=float, default=0.5, help="the duration of each timing"
    )
    parser.add_argument(
        "--jobs",
        type=int,
        default=len(ROWS),
        help="the maximum number of rows that prepare in parallel, and share the GPU's memory",
    )
    parser.add_argument(
        "--prepare-timeout",
        type=float,
        default=480,
        help="seconds after which the rows that are still preparing fail",
    )
    parser.add_argument(
        "--measure-timeout",
        type=float,
        default=120,
        help="seconds after which one row's measurement fails",
    )
    arguments = parser.parse_args()
    if arguments.jobs < 1:
        parser.error(f"--jobs must be at least 1; got {arguments.jobs}")
    if arguments.device == "cuda":
        if not torch.cuda.is_available():
            parser.error("PyTorch found no GPU; --device cpu is a dry run without one")
        arguments.gpu_name = torch.cuda.get_device_name()
    return arguments


def select_rows(arguments: argparse.Namespace, records: dict[str, Record]) -> list[str]:
    if arguments.rows:
        row_names = (row for name in arguments.rows for row in GROUPS.get(name, [name]))
        return list(dict.fromkeys(row_names))
    completed_names = {
        name
        for name, record in records.items()
        if record["device"] == arguments.device and "error" not in record
    }
    return [
        name
        for name in NETWORK_ROWS | LATENT_ROWS | JOB_ROWS
        if name not in completed_names
    ]


def main() -> None:
    start_time = time.monotonic()
    arguments = parse_arguments()
    # Adastep then finds PyTorch's cuDNN, even in an environment that was never activated.
    os.environ["PATH"] += os.pathsep + str(Path(sys.executable).parent)
    # By default each of the parallel compilations would start one worker for each core.
    worker_count = max(1, len(os.sched_getaffinity(0)) // 3)
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", str(worker_count))
    arguments.out.mkdir(parents=True, exist_ok=True)
    json_file = arguments.out / "targets.json"
    records = json.loads(json_file.read_text())["rows"] if json_file.exists() else {}
    row_names = select_rows(arguments, records)
    for start_index in range(0, len(row_names), arguments.jobs):
        with tempfile.TemporaryDirectory(prefix="adastep-targets-") as directory:
            tasks: dict[str, Task] = {
                name: partial(measure_row, name, arguments, Path(directory, name))
                for name in row_names[start_index : start_index + arguments.jobs]
            }
            timeouts = arguments.prepare_timeout, arguments.measure_timeout
            for name, record in run_rows(tasks, *timeouts):
                record |= {"work": ROWS[name].title, "device": arguments.device}
                log_message(
                    f"{time.monotonic() - start_time:4.0f} s {format_rows(record)[0]}"
                )
                records[name] = record
                records = {name: records[name] for name in ROWS if name in records}
                write_report(records, json_file)
    print(format_markdown(records))
    sys.exit(any("error" in records[name] for name in row_names))


if __name__ == "__main__":
    main()
