"""Compares the tuner with an earlier build's by KID, and checks that a larger budget is not worse.

Each MODEL=DATA argument names a model and its training images. "Not worse" allows two standard
errors of the difference. The exit status is 1 if a check fails.
"""

import argparse
import hashlib
import json
import math
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from adastep_runner import (
    JsonObject,
    add_common_arguments,
    compare_schedules,
    format_kid,
    join_values,
    run_command,
)

CHECK_NAMES = ("primary", "independent", "budget", "time")
BUDGET_FACTOR = 4
# The default budget of commit 840744c, relative to the current one.
BASELINE_BUDGET_FACTOR = 2
MAX_TUNING_SECONDS = 40


class Check(NamedTuple):
    passed: bool
    description: str


class Subject:
    """One model, whose schedules and measurements are cached in the output directory."""

    def __init__(self, options: argparse.Namespace, argument: str) -> None:
        self.options = options
        self.model, _, self.data = argument.rpartition("=")
        if not self.model:
            sys.exit(f"Expected MODEL=DATA; got {argument}")
        self.name = f"{Path(self.model).name}-{hashlib.sha256(self.model.encode()).hexdigest()[:6]}"
        self.directory = options.out / self.name
        self.directory.mkdir(parents=True, exist_ok=True)

    def tune_schedule(
        self, build: str, steps: int, budget: int, seed: int = 0
    ) -> JsonObject:
        """Returns the result of `tune`."""
        stem = f"{build}-{steps}-budget{budget}-seed{seed}"
        result_file = self.directory / f"{stem}.result"
        if not result_file.exists():
            result = run_command(
                self.options.baseline if build == "baseline" else self.options.adastep,
                "tune",
                f"--device={self.options.device}",
                f"--model={self.model}",
                f"--steps={steps}",
                f"--budget={budget}",
                f"--seed={seed}",
                f"--out={self.directory / stem}.json",
                "--no-report",
                f"--teacher={self.directory / 'teacher'}",
            )
            result_file.with_suffix(".part").write_text(json.dumps(result))
            result_file.with_suffix(".part").replace(result_file)
        cached_result: JsonObject = json.loads(result_file.read_text())
        return cached_result

    def measure_schedules(self, *tunings: JsonObject) -> list[JsonObject]:
        """Returns one row per tuning, and then the teacher's."""
        return compare_schedules(
            self.options,
            self.model,
            self.data,
            f"{self.name}/comparison",
            f"--count={self.options.count}",
            f"--reference-steps={self.options.teacher_steps}",
            f"--schedules={join_values(tuning['out'] for tuning in tunings)}",
        )

    def compute_budget(self, steps: int) -> int:
        """Returns the default budget of `tune` for unguided images, times --budget-scale."""
        return int(self.options.budget_scale * min(max(1200 * steps, 6000), 30_000))

    def tune_both_builds(self, steps: int) -> tuple[JsonObject, JsonObject]:
        """Returns the current and the baseline result, each at its build's default budget."""
        budget = self.compute_budget(steps)
        return (
            self.tune_schedule("current", steps, budget),
            self.tune_schedule("baseline", steps, BASELINE_BUDGET_FACTOR * budget),
        )

    def check_excess(self, steps: int, max_fraction: float) -> Check:
        current, baseline, teacher = self.measure_schedules(
            *self.tune_both_builds(steps)
        )
        return Check(
            current["kid"] - teacher["kid"]
            <= max_fraction * (baseline["kid"] - teacher["kid"]),
            f"{self.model}, {steps} steps: at most {max_fraction:.2f} of the baseline's excess KID: "
            f"{format_kid(current)} against {format_kid(baseline)}, teacher {format_kid(teacher)}",
        )

    def check_not_worse(
        self, claim: str, actual: JsonObject, reference: JsonObject
    ) -> Check:
        actual_row, reference_row, _ = self.measure_schedules(actual, reference)
        tolerance = 2 * math.hypot(actual_row["kidError"], reference_row["kidError"])
        return Check(
            actual_row["kid"] <= reference_row["kid"] + tolerance,
            f"{self.model}, {actual_row['steps']} steps: {claim}: "
            f"{format_kid(actual_row)} against {format_kid(reference_row)} "
            f"(RMS {actual_row['distance']:.4f} against {reference_row['distance']:.4f})",
        )


def check_primary_model(subject: Subject) -> Iterator[Check]:
    first_steps, *other_step_counts = subject.options.steps
    yield subject.check_excess(first_steps, 1 / 3)
    for steps in other_step_counts:
        yield subject.check_not_worse(
            "not worse than the baseline", *subject.tune_both_builds(steps)
        )


def check_budget(subject: Subject) -> Iterator[Check]:
    for steps in subject.options.budget_steps:
        budget = subject.compute_budget(steps)
        for seed in range(1, subject.options.seed_count + 1):
            yield subject.check_not_worse(
                f"not worse with {BUDGET_FACTOR} times the budget, seed {seed}",
                subject.tune_schedule("current", steps, BUDGET_FACTOR * budget, seed),
                subject.tune_schedule("current", steps, budget, seed),
            )


def check_time(options: argparse.Namespace) -> Check:
    start_time = time.monotonic()
    output_flag = f"--out={options.out / 'timed.json'}"
    run_command(options.adastep, "tune", "--device=cpu", "--threads=2", output_flag)
    seconds = time.monotonic() - start_time
    return Check(
        seconds < MAX_TUNING_SECONDS,
        f"the default tune takes under {MAX_TUNING_SECONDS} s on two threads: {seconds:.1f} s",
    )


def run_checks(options: argparse.Namespace) -> Iterator[Check]:
    subjects = [Subject(options, argument) for argument in options.models]
    if "primary" in options.checks:
        yield from check_primary_model(subjects[0])
    if "independent" in options.checks:
        yield subjects[1].check_excess(options.steps[0], 1 / 2)
    if "budget" in options.checks:
        for subject in subjects:
            yield from check_budget(subject)
    if "time" in options.checks:
        yield check_time(options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "models",
        nargs="+",
        metavar="MODEL=DATA",
        help="the primary model, one that took no part in choosing the loss, and any others",
    )
    add_common_arguments(parser, default_count=1000)
    parser.add_argument("--baseline", help="the launcher of the earlier build")
    parser.add_argument("--checks", nargs="+", choices=CHECK_NAMES, default=CHECK_NAMES)
    parser.add_argument("--steps", type=int, nargs="+", default=[3, 4, 5, 10])
    parser.add_argument("--budget-steps", type=int, nargs="+", default=[3, 10])
    parser.add_argument(
        "--budget-scale", type=float, default=1, help="scales every budget"
    )
    parser.add_argument(
        "--seed-count", type=int, default=3, help="seeds of the budget check"
    )
    parser.add_argument("--teacher-steps", type=int, default=48)
    options = parser.parse_args()
    if not options.baseline and {"primary", "independent"} & {*options.checks}:
        parser.error("the checks primary and independent require --baseline")
    if "independent" in options.checks and len(options.models) < 2:
        parser.error("the check independent requires a second model")
    failure_count = 0
    for check in run_checks(options):
        failure_count += not check.passed
        print("passed" if check.passed else "FAILED", check.description, flush=True)
    sys.exit(failure_count > 0)


if __name__ == "__main__":
    main()
