"""The input and result types of a benchmark row in targets.py."""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import baselines
from device_lock import lock_device
from timed_models import ROOT, write_configs


@dataclass(frozen=True)
class Result:
    """Adastep's measurement (`ours`) and its baselines' (`peers`), in `unit`. Lower is better."""

    size: str
    method: str
    unit: str
    ours: float
    peers: dict[str, float] = field(default_factory=dict)
    note: str = ""
    details: Any = None


@dataclass(frozen=True)
class RowContext:
    """The settings of one row. If `device` is "cpu", sizes are reduced for a dry run.

    Rows prepare in parallel, and lock `lock_file` while they use the GPU. Each then calls
    `wait_until_idle` before it measures. All rows' `directory` paths have the same parent.
    """

    device: str
    seconds: float
    directory: Path
    wait_until_idle: Callable[[], None]

    @property
    def lock_file(self) -> Path:
        return self.directory.parent / "device.lock"

    def select_size[T](self, gpu_size: T, dry_run_size: T) -> T:
        return gpu_size if self.device == "cuda" else dry_run_size

    def write_model(self, model_name: str, batch_size: int) -> tuple[Path, int]:
        model_name, batch_size = self.select_size((model_name, batch_size), ("tiny", 2))
        return write_configs(model_name, self.directory), batch_size

    def build_command(self, command: str, *flags: object) -> list[object]:
        return [ROOT / "adastep", command, "--device", self.device, *flags]

    def run_adastep(self, command: str, *flags: object) -> tuple[float, Any]:
        """Returns the wall time of the process in seconds, and its JSON output."""
        seconds, output = time_process(*self.build_command(command, "--json", *flags))
        return seconds, json.loads(output)

    def run_bench(self, part: str, *flags: object, seconds: float | None = None) -> Any:
        timing_flags = ("--parts", part, "--seconds", seconds or self.seconds)
        _, report = self.run_adastep("bench", *timing_flags, *flags)
        if report["skipped"]:
            raise RuntimeError(f"adastep bench skipped {report['skipped']}")
        return report[part]

    def benchmark_model(
        self,
        part: str,
        config_directory: Path,
        batch_size: int,
        seconds: float | None = None,
    ) -> Any:
        flags = ("--model", f"seeded:{config_directory}", "--batch", batch_size)
        return self.run_bench(part, *flags, seconds=seconds)[0]

    def autotune_adastep(self, config_directory: Path, batch_size: int) -> None:
        """Fills Adastep's cache of kernel choices, once per `config_directory` name and `batch_size`."""
        marker_file = (
            self.directory.parent / f"{config_directory.name}-{batch_size}.autotuned"
        )
        with lock_device(self.lock_file):
            if not marker_file.exists():
                self.benchmark_model(
                    "network", config_directory, batch_size, seconds=0.01
                )
                marker_file.touch()

    def time_call(self, call: baselines.Call) -> float:
        return baselines.measure_median_ms(call, self.seconds, self.device)

    def time_baselines(self, peers: baselines.Baselines) -> dict[str, float]:
        return baselines.time_baselines(peers, self.seconds, self.device)


def time_process(*command: object) -> tuple[float, str]:
    """Returns the wall time of `command` in seconds, and its standard output."""
    argv = [str(argument) for argument in command]
    start_time = time.perf_counter()
    process = subprocess.run(argv, capture_output=True, text=True, check=False)
    seconds = time.perf_counter() - start_time
    if process.returncode:
        print(*argv, "\n", process.stdout, process.stderr, file=sys.stderr)
        last_line = process.stderr.strip().rpartition("\n")[2]
        command_name = " ".join(Path(argument).name for argument in argv[:2])
        raise RuntimeError(
            f"{command_name} exited with {process.returncode}: {last_line}"
        )
    return seconds, process.stdout
