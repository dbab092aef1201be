"""Formats the records of targets.py as Markdown and JSON."""

import json
from pathlib import Path

from row_runner import Record

METHODS = {
    "timed": "the median over timings of back-to-back calls, by CUDA events, after a warm-up."
    " Adastep's are from `adastep bench`. A compiled peer is `torch.compile`, replayed as one CUDA graph."
    " Networks are float16 with the same seeded weights; the peer's is frozen and channels last.",
    "latent": "the median time of a float16 call on the same seeded weights, by CUDA events, against frozen, channels-last"
    " `torch.compile` replayed as one CUDA graph."
    " A denoiser's batch has two samples for each guided image. Adastep reads the time embedding"
    " and the cross-attention keys and values from its cache, as it does when it samples, and its time includes the guidance.",
    "sample": "the wall time of `adastep sample` with 10 DDIM steps, start-up included, against the time"
    " of its network calls by `adastep bench`. Kernel choices are cached.",
    "fid": "the wall time of a process that compares a directory of synthetic images with saved statistics,"
    " on the same seeded Inception weights. pytorch-fid has batches of 500, up to 16 loader processes"
    " and TF32 convolutions. Adastep's kernel choices are cached.",
    "precision": "the relative difference of the FID between two sets of 2,500 synthetic images,"
    " on seeded Inception weights.",
    "start": "the wall time of a process that writes one PNG by 10 DDIM steps, from float32 safetensors,"
    " after an earlier process has filled each program's caches on disk.",
    "memory": "the peak bytes allocated on the device, with weights and workspaces, without the driver's context."
    " Adastep's is over a whole sampling run with cached kernel choices, and PyTorch's over one call without cuDNN autotuning.",
    "command": "the wall time of one process on seeded weights, with the autotuning of any batch size that is not cached.",
}


def format_rows(record: Record) -> list[str]:
    """Returns one table row for each target of `record`, or one row if it has none."""
    if "error" in record:
        return [f"| {record['work']} | | | | | | failed |"]
    prefix = f"| {record['work']} | {record['ours']:.4g} {record['unit']} |"
    return [
        f"{prefix} {target['peer']} {target['peerFigure']:.4g} | {target['ratio']:.2f}"
        f" | {target['goal']} | {target['minimum'] or ''} | {target['verdict']} |"
        for target in record["targets"]
    ] or [f"{prefix} | | | | |"]


def format_markdown(records: dict[str, Record]) -> str:
    lines = [
        "A ratio is the lowest measurement of the named peer divided by Adastep's, so higher is better.\n",
        "| workload | Adastep | peer | ratio | goal | minimum | verdict |",
        "|---|---|---|---|---|---|---|",
        *(line for record in records.values() for line in format_rows(record)),
        "",
    ]
    for name, record in records.items():
        if text := record.get("error") or record["note"]:
            lines.append(f"- `{name}`: {text}")
    measured_records = {
        name: row for name, row in records.items() if "error" not in row
    }
    for method, text in METHODS.items():
        if names := [
            name
            for name in measured_records
            if measured_records[name]["method"] == method
        ]:
            lines.append(f"- Method of `{'`, `'.join(names)}`: {text}")
    lines += sorted(
        {f"- {row['card']}; {row['software']}." for row in measured_records.values()}
    )
    return "\n".join(lines) + "\n"


def write_report(records: dict[str, Record], json_file: Path) -> None:
    """Atomically replaces `json_file` and the Markdown file of the same stem."""
    for file, text in (
        (json_file, json.dumps({"methods": METHODS, "rows": records}, indent=2)),
        (json_file.with_suffix(".md"), format_markdown(records)),
    ):
        temporary_file = file.with_suffix(".part")
        temporary_file.write_text(text)
        temporary_file.replace(file)
