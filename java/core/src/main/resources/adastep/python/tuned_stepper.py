"""An Adastep schedule for any model, which imports only the standard library.

    images = generate_samples(predict, noise, prediction="noise")

To write the loop yourself:

    stepper, x = Stepper("noise"), create_initial_state(noise)
    for step in STEPS:
        x = stepper.apply_step(x, predict(x, step.level[0]))
"""

from collections.abc import Callable
from typing import Any

from stepper import NOISE_SCALE, STARTS_FROM_IMAGE, STEPS, Stepper


def create_initial_state(noise: Any, image: Any = None) -> Any:
    """Returns the input of the first model call, from unit normal `noise`.

    `image` is the clean sample or latent from which an image-to-image schedule starts.
    """
    if STARTS_FROM_IMAGE and image is None:
        raise ValueError("the schedule was tuned for image-to-image: pass image")
    if image is not None and not STARTS_FROM_IMAGE:
        raise ValueError(
            "the schedule starts from noise: omit image, or use `adastep tune --image`"
        )
    x = NOISE_SCALE * noise
    return x if image is None else x + STEPS[0].level[1] * image


def generate_samples(
    predict: Callable[..., Any],
    noise: Any,
    prediction: str,
    *,
    image: Any = None,
    generate_noise: Callable[[], Any] | None = None,
    **options: Any,
) -> Any:
    """Runs every step from unit normal `noise`, and returns the samples.

    The model is called as `predict(x, time)`, or as `predict(x, time, guidance=scale)` if
    the schedule has a guidance scale per step. `prediction` and `options` are the arguments
    of `Stepper`.
    """
    stepper, x = Stepper(prediction, **options), create_initial_state(noise, image)
    for step in STEPS:
        keywords = {} if step.guidance is None else {"guidance": step.guidance}
        output = predict(x, step.level[0], **keywords)
        x = stepper.apply_step(x, output, generate_noise)
    return x
