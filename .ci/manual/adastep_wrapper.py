#!/usr/bin/env python3
"""Runs adastep for the manual's commands, with flags that reduce each to seconds."""

import os
import sys
from pathlib import Path

# REDUCED_COUNT replaces an existing --count. FLAG_OVERRIDES are always set.
REDUCED_COUNT = "4"
FLAG_OVERRIDES = {
    "tune": {"--budget": "500"},
    "profile": {"--count": "2"},
    "bench": {"--seconds": "0.01", "--sizes": "1000", "--batch": "1"},
    "paper": {"--count": "2"},
    "compare": {"--count": REDUCED_COUNT, "--steps": "3", "--schedules": "leading,gc"},
}

arguments = sys.argv[1:]
count_override = {"--count": REDUCED_COUNT} if "--count" in arguments else {}
if "--parts" in arguments:
    # bench rejects a flag that none of its parts reads.
    parts = arguments[arguments.index("--parts") + 1].split(",")
    if "kernels" not in parts:
        del FLAG_OVERRIDES["bench"]["--sizes"]
    if not {"network", "sampling"} & set(parts):
        del FLAG_OVERRIDES["bench"]["--batch"]
for flag, value in (count_override | FLAG_OVERRIDES.get(arguments[0], {})).items():
    if flag in arguments:
        arguments[arguments.index(flag) + 1] = value
    else:
        arguments += [flag, value]
launcher = str(Path(__file__).resolve().parents[2] / "adastep")
os.execv(launcher, [launcher, *arguments])
