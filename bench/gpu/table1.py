"""Measures the paper's Table 1 with the best fixed schedule, `auto` and the teacher beside it."""

import argparse

from adastep_runner import (
    CIFAR10_MODEL,
    JsonObject,
    add_common_arguments,
    compare_schedules,
    format_kid,
    join_values,
)

SPACINGS = "leading,trailing,linspace,quadratic,logsnr,karras,uniform,linear,cosine"
SOLVERS = "ddim,dpmpp-2m,unipc,ipndm"

# Screening has its own seed, so that the selection does not bias the final rows.
SCREENING_SEED = 1


def parse_step_counts(text: str) -> list[int]:
    return [int(count) for count in text.split(",") if count]


def measure_rows(options: argparse.Namespace) -> list[JsonObject]:
    def compare(count: int, step_counts: list[int], *flags: str) -> list[JsonObject]:
        # One directory and one reference for all runs, so that they share their cache.
        return compare_schedules(
            options,
            options.model,
            options.data,
            "comparison",
            f"--count={count}",
            f"--steps={join_values(step_counts)}",
            f"--reference-steps={options.teacher_steps}",
            "--clip=on",
            *flags,
        )

    rows = []
    if options.paper_steps:
        rows += compare(options.count, options.paper_steps, "--paper")[:-1]
    screened_rows = compare(
        min(options.count, options.screening_count),
        options.steps,
        f"--seed={SCREENING_SEED}",
        f"--schedules={options.spacings}",
        f"--solvers={options.solvers}",
    )[:-1]
    for steps in options.steps:
        best_row = min(
            (row for row in screened_rows if row["steps"] == steps),
            key=lambda row: row["kid"],
        )
        spacing = best_row["schedule"].split(":")[0]
        *new_rows, teacher_row = compare(
            options.count, [steps], f"--schedules={spacing}:{best_row['solver']},auto"
        )
        rows += new_rows
    return [*sorted(rows, key=lambda row: row["steps"]), teacher_row]


def format_table(rows: list[JsonObject]) -> str:
    lines = [
        "| schedule | solver | steps | FID | the paper's FID | 1000 KID | timesteps |",
        "|---" * 7 + "|",
    ]
    for row in rows:
        cells = [row["schedule"], row["solver"], row["steps"], f"{row['fid']:.2f}"]
        cells += [row.get("paperFid") or "", format_kid(row)]
        cells.append("" if row is rows[-1] else row["timesteps"])
        lines.append("| " + " | ".join(map(str, cells)) + " |")
    return (
        "\n".join(lines)
        + f"\n\n{rows[0]['count']} images a row; {rows[0]['features']}.\n"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_common_arguments(parser, default_count=50_000)
    parser.add_argument("--data", required=True, help="CIFAR-10's training images")
    parser.add_argument("--model", default=CIFAR10_MODEL)
    parser.add_argument("--steps", type=parse_step_counts, default="3,4,5,10")
    parser.add_argument(
        "--paper-steps",
        type=parse_step_counts,
        default="5,10,20",
        help="empty for no such rows",
    )
    parser.add_argument("--teacher-steps", type=int, default=48)
    parser.add_argument("--spacings", default=SPACINGS)
    parser.add_argument("--solvers", default=SOLVERS)
    parser.add_argument(
        "--screening-count",
        type=int,
        default=1000,
        help="images per spacing and solver",
    )
    options = parser.parse_args()
    if not options.steps:
        parser.error("--steps must contain at least one step count")
    options.out.mkdir(parents=True, exist_ok=True)
    table = format_table(measure_rows(options))
    (options.out / "table1.md").write_text(table)
    print(table)


if __name__ == "__main__":
    main()
