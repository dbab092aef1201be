"""Runs Adastep's commands for the quality benchmarks, which resume from their output directory."""

import argparse
import json
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any

CIFAR10_MODEL = "google/ddpm-cifar10-32"

type JsonObject = dict[str, Any]


def add_common_arguments(parser: argparse.ArgumentParser, default_count: int) -> None:
    parser.add_argument("--adastep", default="./adastep", help="the launcher")
    parser.add_argument("--device", default="auto")
    parser.add_argument(
        "--out", type=Path, required=True, help="a directory; a rerun resumes"
    )
    parser.add_argument(
        "--count", type=int, default=default_count, help="images per row"
    )
    parser.add_argument(
        "--data-count", type=int, default=50_000, help="maximum data images"
    )
    parser.add_argument("--features", default="inception-torchvision")
    parser.add_argument("--feature-size", type=int, default=299)


def run_command(launcher: str, *arguments: object) -> JsonObject:
    command = [launcher, *map(str, arguments), "--json"]
    result: JsonObject = json.loads(subprocess.check_output(command))
    return result


def compare_schedules(
    options: argparse.Namespace,
    model: str,
    data: str,
    directory_name: str,
    *flags: object,
) -> list[JsonObject]:
    """Returns the rows of `adastep compare`. The last row is the teacher's."""
    rows: list[JsonObject] = run_command(
        options.adastep,
        "compare",
        f"--device={options.device}",
        f"--model={model}",
        f"--data={data}",
        f"--data-count={options.data_count}",
        f"--features={options.features}",
        f"--feature-size={options.feature_size}",
        f"--out={options.out / directory_name}",
        *flags,
    )["rows"]
    return rows


def join_values(values: Iterable[object]) -> str:
    return ",".join(map(str, values))


def format_kid(row: JsonObject) -> str:
    """Formats 1,000 times the KID, with its standard error."""
    return f"{1000 * row['kid']:.1f} +- {1000 * row['kidError']:.1f}"
