"""Records diffusers' outputs for single model calls and complete runs, for `DiffusersCases`.

unet_fixtures.py                        regenerates the committed fixtures
unet_fixtures.py --random 50 --out DIR  records 50 random configurations
unet_fixtures.py --model M --out DIR    runs a pipeline directory or a hub name
"""

import argparse
import base64
import json
from pathlib import Path
from typing import Any
from unittest import mock

import diffusers
import seeded
import torch
import unet_configs
from diffusers import DDIMScheduler, DDPMPipeline, DDPMScheduler, UNet2DModel
from unet_configs import Config

ROOT = Path(__file__).resolve().parents[2]
FIXTURE_DIRECTORY = ROOT / "java/core/src/test/resources/adastep/pipeline/fixtures"
SEED = 7


class Recorder:
    """Runs one model on Adastep's noise. Sample i has label i modulo the number of classes."""

    def __init__(self, unet: Any, scheduler: Any, sample_count: int) -> None:
        self.unet = unet.eval()
        self.scheduler = scheduler
        sample_size = unet.config.sample_size
        image_dimensions = (
            [sample_size, sample_size] if isinstance(sample_size, int) else sample_size
        )
        self.shape = torch.Size(
            [sample_count, unet.config.in_channels, *image_dimensions]
        )
        self.initial_noise = seeded.generate_noise(SEED, seeded.START, 0, self.shape)
        class_count = unet.config.num_class_embeds
        self.labels = torch.arange(sample_count) % class_count if class_count else None

    def call_network(self, x: torch.Tensor, timestep: int) -> torch.Tensor:
        output: torch.Tensor = self.unet(x, timestep, self.labels).sample
        return output

    def run_ddim(self, timesteps: list[int], eta: float) -> torch.Tensor:
        ddim = DDIMScheduler(num_train_timesteps=len(self.scheduler.betas))
        for key in ("prediction_type", "clip_sample", "clip_sample_range"):
            ddim.register_to_config(**{key: self.scheduler.config[key]})
        ddim.alphas_cumprod = self.scheduler.alphas_cumprod
        # DDIMScheduler accepts no timestep list, but with one step it always ends on final_alpha_cumprod.
        ddim.num_inference_steps = 1
        next_alpha_bars = [*ddim.alphas_cumprod[timesteps[1:]], torch.tensor(1.0)]
        x = self.initial_noise
        for step, (timestep, next_alpha_bar) in enumerate(
            zip(timesteps, next_alpha_bars, strict=True)
        ):
            ddim.final_alpha_cumprod = next_alpha_bar
            output = self.call_network(x, timestep)[:, : self.shape[1]]
            z = seeded.generate_noise(SEED, seeded.STEP, step, self.shape)
            x = ddim.step(output, timestep, x, eta=eta, variance_noise=z).prev_sample
        return x

    def run_ddpm(self, timesteps: list[int]) -> torch.Tensor:
        self.scheduler.set_timesteps(timesteps=timesteps)
        x = self.initial_noise
        for step, timestep in enumerate(timesteps):
            z = seeded.generate_noise(SEED, seeded.STEP, step, self.shape) * (
                timestep != timesteps[-1]
            )
            with mock.patch(
                "diffusers.schedulers.scheduling_ddpm.randn_tensor", return_value=z
            ):
                x = self.scheduler.step(
                    self.call_network(x, timestep), timestep, x
                ).prev_sample
        return x

    def record_outputs(self, fractions: list[float]) -> Config:
        """Records two model calls, and solver runs whose timesteps are `fractions` of the last timestep."""
        last_timestep = len(self.scheduler.betas) - 1
        timesteps = [round(fraction * last_timestep) for fraction in fractions]
        runs = []
        if timesteps:
            runs = [
                {
                    "solver": "ddim",
                    "eta": 0,
                    "expected": encode_tensor(self.run_ddim(timesteps, 0)),
                },
                {
                    "solver": "ddim",
                    "eta": 0.5,
                    "expected": encode_tensor(self.run_ddim(timesteps, 0.5)),
                },
                {
                    "solver": "ddpm",
                    "eta": 0,
                    "expected": encode_tensor(self.run_ddpm(timesteps)),
                },
            ]
        return {
            "versions": {
                "diffusers": diffusers.__version__,
                "torch": torch.__version__,
            },
            "seed": SEED,
            "count": self.shape[0],
            "alphaBars": {
                t: self.scheduler.alphas_cumprod[t].item()
                for t in (0, 1, last_timestep // 2, last_timestep)
            },
            "calls": {
                t: encode_tensor(self.call_network(self.initial_noise, t))
                for t in (3, last_timestep)
            },
            "timesteps": timesteps,
            "runs": runs,
        }


def encode_tensor(tensor: torch.Tensor) -> str:
    return base64.b64encode(tensor.numpy().astype("<f4").tobytes()).decode()


def record_configs(
    network_config: Config,
    scheduler_config: Config,
    sample_count: int,
    fractions: list[float],
) -> Config:
    unet = UNet2DModel(**network_config)
    seeded.fill_weights(unet, SEED)
    recorder = Recorder(unet, DDPMScheduler(**scheduler_config), sample_count)
    return {
        "network": network_config,
        "scheduler": scheduler_config,
    } | recorder.record_outputs(fractions)


def record_pipeline(source: str, model_name: str) -> Config:
    pipeline = DDPMPipeline.from_pretrained(source, low_cpu_mem_usage=False)
    recorder = Recorder(pipeline.unet.float(), pipeline.scheduler, 2)
    return {"model": model_name} | recorder.record_outputs(
        [0.9, 0.8, 0.65, 0.5, 0.4, 0.3, 0.2, 0.1, 0.04, 0]
    )


def record_committed_fixtures(shared_directory: Path) -> dict[str, Config]:
    uneven_fractions = [0.9, 0.45, 0.2, 0.05]
    run_settings = {
        "cifar10": (1, uneven_fractions),
        "celebahq-at-32": (1, []),
        "odd-sizes": (3, [1, *uneven_fractions]),
    }
    fixtures = {
        name: record_configs(*configs, *run_settings.get(name, (3, uneven_fractions)))
        for name, configs in unet_configs.SEEDED_CONFIGS.items()
    }
    built_in_directory = ROOT / "java/core/src/main/resources/adastep/checkpoint/mnist"
    fixtures["mnist"] = record_pipeline(str(built_in_directory), "mnist")
    undertrained_path = "models/mnist-undertrained"
    fixtures["mnist-undertrained"] = record_pipeline(
        str(shared_directory / undertrained_path), f"../shared/{undertrained_path}"
    )
    return fixtures | record_random_fixtures(3)


def record_random_fixtures(fixture_count: int) -> dict[str, Config]:
    return {
        f"random-{seed}": record_configs(
            *unet_configs.generate_random_configs(seed), 2, [0.9, 0.45, 0.2, 0.05]
        )
        for seed in range(fixture_count)
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--random", type=int)
    parser.add_argument("--model")
    parser.add_argument("--out", type=Path, default=FIXTURE_DIRECTORY)
    parser.add_argument("--shared", type=Path, default=ROOT.parent / "shared")
    arguments = parser.parse_args()
    torch.set_grad_enabled(False)
    if arguments.model:
        fixtures = {
            Path(arguments.model).name: record_pipeline(
                arguments.model, arguments.model
            )
        }
    else:
        fixtures = (
            record_random_fixtures(arguments.random)
            if arguments.random
            else record_committed_fixtures(arguments.shared)
        )
    arguments.out.mkdir(parents=True, exist_ok=True)
    for name, fixture in fixtures.items():
        (arguments.out / f"{name}.json").write_text(
            json.dumps(fixture, indent=1) + "\n"
        )


if __name__ == "__main__":
    main()
