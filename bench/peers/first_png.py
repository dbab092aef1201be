"""Writes one 10-step DDIM sample with diffusers, in float16 on a GPU."""

import argparse
from contextlib import ExitStack
from pathlib import Path

import torch
from bare_diffusers import diffusers
from device_lock import lock_after_compile

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model")
parser.add_argument("out")
parser.add_argument("--device", default="cpu")
parser.add_argument(
    "--compile",
    type=Path,
    metavar="LOCK_FILE",
    help="compile the network, and hold this device lock while it runs",
)
arguments = parser.parse_args()

pipeline = diffusers.DDIMPipeline.from_pretrained(
    arguments.model,
    torch_dtype=torch.float32 if arguments.device == "cpu" else torch.float16,
).to(arguments.device)
with ExitStack() as stack:
    if arguments.compile:
        # Freezing and CUDA graphs would only delay a first image.
        backend = stack.enter_context(lock_after_compile(arguments.compile))
        pipeline.unet.compile(dynamic=False, backend=backend)
    pipeline(num_inference_steps=10).images[0].save(arguments.out)
