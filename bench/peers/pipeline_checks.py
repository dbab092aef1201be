"""Checks how `serve_pipeline` and the exported script handle diffusers' schedulers.

    python bench/peers/pipeline_checks.py

Requires torch, diffusers and transformers.
"""

import functools
import json
import os
import runpy
import sys
import tempfile
import unittest
import warnings
from pathlib import Path
from typing import Any
from unittest import mock

import diffusers
import numpy as np
import tiny_pipelines
import torch
from own_model import (
    GUIDANCE,
    MNIST_DIRECTORY,
    PROMPTS,
    ROOT,
    export_schedule,
    run_tune,
)

MODULE_DIRECTORY = ROOT / "java/core/src/main/resources/adastep/python"


def capture_serve_arguments(pipe: Any, **options: Any) -> tuple[Any, dict[str, Any]]:
    """Returns the `predict` function and the keyword arguments that `serve_pipeline` passes to `serve`."""
    with mock.patch.object(sys, "path", [*sys.path, str(MODULE_DIRECTORY)]):
        bridge = runpy.run_path(str(MODULE_DIRECTORY / "adastep_bridge.py"))
    serve_pipeline = bridge["serve_pipeline"]
    serve = serve_pipeline.__globals__["serve"] = mock.Mock()
    serve_pipeline(pipe, PROMPTS, GUIDANCE, **options)
    return serve.call_args.args[0], dict(serve.call_args.kwargs)


def create_sd_pipeline(scheduler: Any) -> Any:
    pipe = tiny_pipelines.create_pipeline("sd")
    pipe.scheduler = scheduler
    pipe.set_progress_bar_config(disable=True)
    return pipe


def create_schedule(scheduler: Any) -> dict[str, Any]:
    alpha_bars = scheduler.alphas_cumprod[[900, 500]].double()
    return {
        "format_version": 1,
        "timesteps": [900, 500],
        "solver": "ddim",
        "eta": 0,
        "clip": None,
        "alphas": alpha_bars.sqrt().tolist(),
        "sigmas": (1 - alpha_bars).sqrt().tolist(),
        "model_fingerprint": "",
    }


def record_latents(
    destination: list[Any], _pipe: Any, _index: int, _time: Any, tensors: dict[str, Any]
) -> Any:
    destination.append(tensors["latents"].numpy())
    return tensors


class BridgeTest(unittest.TestCase):
    def test_uses_scheduler_levels(self) -> None:
        _, serve_options = capture_serve_arguments(
            create_sd_pipeline(diffusers.LCMScheduler())
        )
        self.assertAlmostEqual(serve_options["alpha_bars"][500], 0.276, places=3)
        self.assertTrue(serve_options["latent"])

    def test_euler_ignores_inherited_clipping(self) -> None:
        config = diffusers.DDIMScheduler(clip_sample=True, thresholding=True).config
        pipe = create_sd_pipeline(diffusers.EulerDiscreteScheduler.from_config(config))
        self.assertFalse(capture_serve_arguments(pipe)[1]["clip"])

    def test_continuous_timesteps_match_the_pipeline(self) -> None:
        pipe = create_sd_pipeline(
            diffusers.EulerDiscreteScheduler(
                timestep_type="continuous",
                prediction_type="v_prediction",
                timestep_spacing="trailing",
                use_karras_sigmas=True,
                sigma_min=0.002,
                sigma_max=3.0,
            )
        )
        noise = torch.randn(1, 4, 8, 8)
        expected = self.run_one_step(pipe, noise)
        predict, serve_options = capture_serve_arguments(pipe)
        self.assertEqual(
            (serve_options["scale"], serve_options["span"]), ("sigmas", (0.002, 3.0))
        )
        actual = predict(3 * noise.numpy(), 3.0, np.arange(1))
        np.testing.assert_allclose(actual, expected, atol=1e-4)

    def test_flux2_klein_matches_the_pipeline(self) -> None:
        pipe = tiny_pipelines.create_pipeline("flux2-klein")
        options = tiny_pipelines.OPTIONS["flux2-klein"]
        noise = torch.randn(1, 4, 4, 4)
        expected = self.run_one_step(pipe, noise, **options)
        predict, _ = capture_serve_arguments(pipe, **options)
        x = noise.flatten(2).transpose(1, 2).numpy()
        np.testing.assert_allclose(
            x - predict(x, 1.0, np.arange(1)), expected, atol=1e-4
        )

    def test_decodes_as_the_pipeline_does(self) -> None:
        for model_name, options in tiny_pipelines.OPTIONS.items():
            with self.subTest(model_name):
                pipe = tiny_pipelines.create_pipeline(model_name)
                pipe.vae.eval().register_to_config(shift_factor=0.25)
                recorded_latents: list[Any] = []
                expected = pipe(
                    prompt=PROMPTS[0],
                    num_inference_steps=2,
                    output_type="pt",
                    callback_on_step_end=functools.partial(
                        record_latents, recorded_latents
                    ),
                    **options,
                )[0]
                _, serve_options = capture_serve_arguments(pipe, **options)
                self.assertEqual(serve_options["image_shape"], expected.shape[1:])
                actual = serve_options["decode"](recorded_latents[-1])
                np.testing.assert_allclose(actual, 2 * expected.numpy() - 1, atol=1e-5)
                captions = serve_options["captions"](np.array([1, 1_000_000]))
                self.assertEqual(captions, [PROMPTS[1], PROMPTS[4]])

    def test_errors_identify_unsupported_component(self) -> None:
        with self.assertRaisesRegex(ValueError, "ScoreSdeVeScheduler has neither"):
            capture_serve_arguments(create_sd_pipeline(diffusers.ScoreSdeVeScheduler()))
        with self.assertRaisesRegex(
            ValueError, "DDPMPipeline has no `prompt` parameter"
        ):
            capture_serve_arguments(
                diffusers.DDPMPipeline.from_pretrained(MNIST_DIRECTORY)
            )
        with self.assertRaisesRegex(
            ValueError, "FluxPipeline with the options.*hieght"
        ):
            capture_serve_arguments(tiny_pipelines.create_pipeline("flux"), hieght=8)

    def run_one_step(self, pipe: Any, noise: torch.Tensor, **options: Any) -> Any:
        """Returns the latents after the step, in the scheduler's layout."""
        recorded_latents: list[Any] = []
        pipe(
            prompt=PROMPTS[0],
            guidance_scale=GUIDANCE,
            latents=noise,
            num_inference_steps=1,
            output_type="latent",
            callback_on_step_end=functools.partial(record_latents, recorded_latents),
            **options,
        )
        return recorded_latents[0]


class ExportedScriptTest(unittest.TestCase):
    def setUp(self) -> None:
        self.addCleanup(os.chdir, Path.cwd())
        os.chdir(self.enterContext(tempfile.TemporaryDirectory()))

    def test_rejects_different_scheduler_levels(self) -> None:
        apply_schedule = export_schedule(create_schedule(diffusers.LCMScheduler()))
        pipe = apply_schedule(create_sd_pipeline(diffusers.LCMScheduler()))
        self.assertEqual(pipe.scheduler.timesteps.tolist(), [900, 500])
        with self.assertRaisesRegex(
            ValueError, "different noise level at timestep 900"
        ):
            apply_schedule(create_sd_pipeline(diffusers.DDPMScheduler()))

    def test_saved_pipeline_keeps_its_scheduler(self) -> None:
        pipe = diffusers.DDPMPipeline.from_pretrained(MNIST_DIRECTORY)
        apply_schedule = export_schedule(create_schedule(pipe.scheduler))
        apply_schedule(apply_schedule(pipe)).save_pretrained("saved")
        model_index = json.loads(Path("saved/model_index.json").read_text())
        self.assertEqual(model_index["scheduler"], ["diffusers", "DDPMScheduler"])
        loaded_pipeline = apply_schedule(
            diffusers.DiffusionPipeline.from_pretrained("saved")
        )
        self.assertEqual(loaded_pipeline.scheduler.timesteps.tolist(), [900, 500])

    def test_warns_about_different_weights(self) -> None:
        apply_schedule = export_schedule(
            run_tune("--steps 2 --method gc --theoretical-loss")
        )
        pipe = diffusers.DDPMPipeline.from_pretrained(MNIST_DIRECTORY)
        with warnings.catch_warnings(action="error"):
            apply_schedule(pipe)
            pipe.unet.bfloat16()
            apply_schedule(pipe)
        pipe.unet.conv_in.reset_parameters()
        with self.assertWarnsRegex(UserWarning, "tuned for another model"):
            apply_schedule(pipe)


if __name__ == "__main__":
    unittest.main()
