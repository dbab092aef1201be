"""Checks the bridge and the exported scripts against diffusers, and times the bridge.

    python bench/peers/own_model.py [mnist] [overhead] [policy] [sd] [sdxl] [sd3] [flux]

Requires torch, diffusers, transformers and onnxruntime.
"""

import json
import os
import runpy
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

SCRIPT = Path(__file__).resolve()
ROOT = SCRIPT.parents[2]
MNIST_DIRECTORY = ROOT / "java/core/src/main/resources/adastep/checkpoint/mnist"
SOLVERS = "ddim ddpm dpmpp-2m dpmpp-2m-sde dpmpp-3m unipc ipndm fitted".split()
PROMPTS = ["a cat", "red barn", "two owls", "fog", "a kite", "old map"]
GUIDANCE = 3.0
TOLERANCE = 1e-3


def run_adastep(flags: str, *extra_arguments: str) -> str:
    command = [str(ROOT / "adastep"), *flags.split(), *extra_arguments]
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE).stdout


def build_model_flag(*arguments: str) -> str:
    return "--model=exec:" + shlex.join(
        [sys.executable, str(SCRIPT), "serve", *arguments]
    )


def run_sample(flags: str, *extra_arguments: str) -> NDArray[np.float32]:
    run_adastep(f"sample {flags} --out x.npy", *extra_arguments)
    samples: NDArray[np.float32] = np.load("x.npy")
    return samples


def write_noise(*shape: int) -> NDArray[np.float32]:
    z = np.random.default_rng(0).standard_normal(shape, np.float32)
    np.save("z.npy", z)
    return z


def assert_close(label: str, expected: Any, actual: NDArray[np.float32]) -> None:
    """Asserts that max |expected - actual| / max(1, std(actual)) is below TOLERANCE."""
    relative_error = np.abs(np.asarray(expected) - actual).max() / max(1, actual.std())
    print(f"{label}: {relative_error:.1e}", flush=True)
    assert relative_error < TOLERANCE


def export_schedule(schedule: dict[str, Any]) -> Any:
    """Writes `schedule` to s.json, and returns the `use` function of its exported script."""
    Path("s.json").write_text(json.dumps(schedule))
    run_adastep("export s.json --to diffusers --out tuned.py")
    return runpy.run_path("tuned.py")["use"]


def replace_solver(fitted_schedule: dict[str, Any], solver: str) -> dict[str, Any]:
    unweighted_schedule = {
        key: value for key, value in fitted_schedule.items() if key != "weights"
    }
    return (
        fitted_schedule
        if solver == "fitted"
        else {**unweighted_schedule, "solver": solver}
    )


def run_tune(flags: str, *extra_arguments: str) -> dict[str, Any]:
    run_adastep(f"tune {flags} --no-report", *extra_arguments)
    schedule: dict[str, Any] = json.loads(Path("schedule.json").read_text())
    return schedule


def check_mnist() -> None:
    import seeded
    import torch
    from diffusers import DDPMPipeline

    pipe = DDPMPipeline.from_pretrained(MNIST_DIRECTORY)
    pipe.set_progress_bar_config(disable=True)
    z = torch.randn(4, 1, 28, 28, generator=torch.Generator().manual_seed(0))
    np.save("z.npy", z.numpy())
    flags = "--timesteps 800,600,450,200,60,5 --solver ddpm --noise z.npy"
    assert_close(
        "mnist through the bridge",
        run_sample(flags, build_model_flag("mnist")),
        run_sample(flags),
    )
    fitted_schedule = run_tune("--steps 6 --solver fitted --budget 600")
    for solver in SOLVERS:
        apply_schedule = export_schedule(replace_solver(fitted_schedule, solver))
        step_indices = iter(range(6))
        apply_schedule.__globals__["randn_tensor"] = (
            lambda shape, *_, step_indices=step_indices: seeded.generate_noise(
                0, seeded.STEP, next(step_indices), shape
            )
        )
        images = apply_schedule(pipe)(
            4, torch.Generator().manual_seed(0), output_type="np"
        ).images
        actual = run_sample("--schedule s.json --noise z.npy").clip(-1, 1)
        assert_close(f"mnist, {solver}", 2 * images.transpose(0, 3, 1, 2) - 1, actual)


def check_pipeline(model_name: str) -> None:
    import tiny_pipelines
    import torch

    pipe = tiny_pipelines.create_pipeline(model_name)
    pipe.set_progress_bar_config(disable=True)
    options = tiny_pipelines.OPTIONS[model_name]
    shape = pipe("a", num_inference_steps=1, output_type="latent", **options)[0].shape
    z = torch.from_numpy(write_noise(*shape))
    flags = "tune --steps 5 --budget 2000 --for diffusers --no-report --json"
    result = json.loads(run_adastep(flags, build_model_flag(model_name)))
    errors = [
        f"{candidate['origin']} {candidate['error']:.3g}"
        for candidate in result["candidates"]
    ]
    print(f"{model_name}, held-out errors: {', '.join(errors)}")
    assert result["error"] < result["candidates"][0]["error"]
    tuned_schedule = json.loads(Path("schedule.json").read_text())
    # A flow pipeline must scale its initial noise if the first timestep is below 1.
    remaining_levels = {
        key: tuned_schedule[key][1:] for key in ("timesteps", "alphas", "sigmas")
    }
    for schedule in (
        tuned_schedule,
        {**replace_solver(tuned_schedule, "unipc"), **remaining_levels},
    ):
        export_schedule(schedule)(pipe)
        call_options = {
            "guidance_scale": GUIDANCE,
            "latents": z,
            "output_type": "latent",
        }
        expected = pipe(PROMPTS[0], **call_options, **options)[0]
        actual = run_sample(
            "--schedule s.json --noise z.npy", build_model_flag(model_name)
        )
        first_timestep = schedule["timesteps"][0]
        assert_close(
            f"{model_name}, {schedule['solver']} from {first_timestep:.3g}",
            expected,
            actual,
        )


def check_policy() -> None:
    script = ROOT / "examples/python/serve_policy.py"
    model_flag = "--model=exec:" + shlex.join([sys.executable, str(script)])
    run_tune("--steps 5", model_flag)
    held_out_flags = "--seed 7 --first 5000000 --count 1024"
    reference_samples = run_sample(f"{held_out_flags} --steps 1000", model_flag)
    tuned_error, euler_error = (
        np.sqrt(
            (
                (
                    run_sample(f"{held_out_flags} {schedule_flags}", model_flag)
                    - reference_samples
                )
                ** 2
            ).mean((1, 2))
        ).mean()
        for schedule_flags in ("--schedule schedule.json", "--steps 5")
    )
    print(
        f"policy, error on held-out goals: {tuned_error:.4f} tuned, {euler_error:.4f} Euler"
    )
    assert tuned_error <= euler_error / 2


def time_overhead() -> None:
    for sample_count, shape in [
        (1, "16,7"),
        (4, "1,28,28"),
        (1, "4,64,64"),
        (1, "16,128,128"),
    ]:
        run_sample(
            f"--steps 200 --count {sample_count}", build_model_flag("busy", shape)
        )
        intervals_ms = 1e3 * np.load("intervals.npy")
        print(
            f"{sample_count} x ({shape}): {intervals_ms.mean():.2f} ms between calls of 20 ms"
        )


def serve_model(model_name: str, *extra_arguments: str) -> None:
    import adastep_bridge

    if model_name == "busy":
        timestamps: list[float] = []

        def predict_after_delay(x: Any, timestep: float, indices: Any) -> Any:
            timestamps.append(time.perf_counter())
            while time.perf_counter() < timestamps[-1] + 0.02:
                pass
            timestamps.append(time.perf_counter())
            return x

        shape = [int(axis) for axis in extra_arguments[0].split(",")]
        adastep_bridge.serve(
            predict_after_delay, shape=shape, scale="flow", prediction="velocity"
        )
        np.save("intervals.npy", np.diff(timestamps)[1::2])
    elif model_name == "mnist":
        import torch
        from diffusers import DDPMPipeline

        pipe = DDPMPipeline.from_pretrained(MNIST_DIRECTORY)
        torch.set_grad_enabled(False)
        adastep_bridge.serve(
            lambda x, timestep, indices: (
                pipe.unet(torch.from_numpy(x), timestep).sample
            ),
            shape=(1, 28, 28),
            scale="betas",
            prediction="noise",
            alpha_bars=pipe.scheduler.alphas_cumprod,
            clip=1,
        )
    else:
        import tiny_pipelines

        pipe, options = (
            tiny_pipelines.create_pipeline(model_name),
            tiny_pipelines.OPTIONS[model_name],
        )
        adastep_bridge.serve_pipeline(pipe, PROMPTS, GUIDANCE, batch=16, **options)


def main(check_names: list[str]) -> None:
    checks = {"mnist": check_mnist, "policy": check_policy, "overhead": time_overhead}
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        run_adastep("bridge --out adastep_bridge.py")
        os.environ["PYTHONPATH"] = (
            directory + os.pathsep + os.environ.get("PYTHONPATH", "")
        )
        for check_name in check_names or [*checks, "sd", "sdxl", "sd3", "flux"]:
            if check_name in checks:
                checks[check_name]()
            else:
                check_pipeline(check_name)


if __name__ == "__main__":
    if sys.argv[1:2] == ["serve"]:
        serve_model(*sys.argv[2:])
    else:
        main(sys.argv[1:])
