"""Writes one guided sample of a Stable Diffusion checkpoint with diffusers, on a CPU."""

import argparse

import diffusers
import torch

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model")
parser.add_argument("prompt")
parser.add_argument("steps", type=int)
parser.add_argument("size", type=int)
parser.add_argument("out")
arguments = parser.parse_args()

pipeline = diffusers.StableDiffusionPipeline.from_pretrained(
    arguments.model,
    torch_dtype=torch.float32,
    local_files_only=True,
    safety_checker=None,
    feature_extractor=None,
)
result = pipeline(
    arguments.prompt,
    height=arguments.size,
    width=arguments.size,
    num_inference_steps=arguments.steps,
)
result.images[0].save(arguments.out)
