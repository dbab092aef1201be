"""Records ten DDIM steps of a trained hub model, for `HubModelTest`."""

import numpy as np
import seeded
import torch
from diffusers import DDIMPipeline
from unet_fixtures import ROOT, SEED

MODEL_NAME = "google/ddpm-cifar10-32"
OUTPUT_FILE = ROOT / "java/cli/src/test/resources/adastep/cli/ddpm-cifar10-32.npy"


def main() -> None:
    torch.set_grad_enabled(False)
    pipe = DDIMPipeline.from_pretrained(MODEL_NAME)
    pipe.scheduler.set_timesteps(10)
    x = seeded.generate_noise(SEED, seeded.START, 0, torch.Size([1, 3, 32, 32]))
    for timestep in pipe.scheduler.timesteps:
        x = pipe.scheduler.step(pipe.unet(x, timestep).sample, timestep, x).prev_sample
    np.save(OUTPUT_FILE, x.numpy())


if __name__ == "__main__":
    main()
