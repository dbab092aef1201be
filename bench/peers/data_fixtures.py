"""Writes the images for Adastep's data tests, and the arrays that PIL decodes from them.

The expected arrays follow diffusers' train_unconditional.py: Exif rotation (as the datasets
library applies it), mode conversion, torchvision's Resize and CenterCrop, and scaling to [-1, 1].
The committed files were written with Pillow 13.1.0.

    python bench/peers/data_fixtures.py java/core/src/test/resources/adastep/data
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

IMAGE_SIZE = 8
EXIF_ORIENTATION_TAG = 0x0112


def preprocess_image(path: Path, mode: str, image_size: int) -> np.ndarray:
    image = ImageOps.exif_transpose(Image.open(path))
    if image.mode == "I;16":
        # PIL would clip 16-bit grey at 255, though it keeps the high byte of 16-bit colour.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    shorter_side = min(image.size)
    width, height = (int(image_size * side / shorter_side) for side in image.size)
    image = image.convert(mode).resize((width, height), Image.Resampling.BILINEAR)
    left, top = round((width - image_size) / 2), round((height - image_size) / 2)
    pixels = np.atleast_3d(np.asarray(image, np.float32))
    pixels = pixels[top : top + image_size, left : left + image_size]
    return np.asarray((pixels / 255 - 0.5) / 0.5).transpose(2, 0, 1)


def write_images(directory: Path) -> None:
    rng = np.random.default_rng(0)

    def create_noise_image(height: int, width: int, channels: int = 3) -> Image.Image:
        return Image.fromarray(
            rng.integers(0, 256, (height, width, channels), np.uint8)
        )

    create_noise_image(8, 8).save(directory / "exact.png")
    create_noise_image(5, 7).save(directory / "small.png")
    create_noise_image(13, 22).save(directory / "wide.png")
    create_noise_image(19, 11, 4).save(directory / "alpha.png")
    create_noise_image(12, 12).convert("L").save(directory / "grey.png")
    create_noise_image(9, 12, 2).save(directory / "grey-alpha.png")
    create_noise_image(10, 14).quantize(13).save(directory / "palette.png")
    create_noise_image(10, 14).convert("1").save(directory / "one-bit.png")
    Image.fromarray(rng.integers(0, 65536, (9, 10), np.uint16)).save(
        directory / "grey16.png"
    )
    create_noise_image(9, 9).save(directory / "bitmap.bmp")
    create_noise_image(16, 16).convert("L").save(directory / "grey.jpg", optimize=True)
    create_noise_image(16, 16).convert("CMYK").save(
        directory / "cmyk.jpg", optimize=True
    )
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[EXIF_ORIENTATION_TAG] = orientation
        create_noise_image(8, 12).save(
            directory / f"held-{orientation}.jpg",
            exif=exif,
            subsampling=0,
            optimize=True,
        )


def write_formats(directory: Path) -> None:
    """Stores the pixels of upright.png in other formats, depths and orientations."""
    directory.mkdir(parents=True, exist_ok=True)
    pixels = np.random.default_rng(1).integers(
        0, 256, (IMAGE_SIZE, IMAGE_SIZE), np.uint8
    )
    upright_image = Image.fromarray(pixels)
    upright_image.save(directory / "upright.png")
    upright_image.save(directory / "grey.pgm")
    upright_image.convert("RGB").save(directory / "colour.ppm")
    upright_image.save(directory / "lossless.webp", lossless=True)
    Image.fromarray((pixels / 255).astype(np.float32)).save(directory / "float.tif")
    twelve_bit_pixels = np.rint(pixels * (4095 / 255)).astype(np.uint16)
    Image.fromarray(twelve_bit_pixels).save(directory / "twelve-bit.png")
    exif = Image.Exif()
    exif[EXIF_ORIENTATION_TAG] = 6
    rotated_image = upright_image.transpose(Image.Transpose.ROTATE_90)
    for extension in ("png", "tif", "webp"):
        rotated_image.save(directory / f"rotated.{extension}", exif=exif, lossless=True)


def main(output_directory: Path) -> None:
    write_formats(output_directory / "formats")
    directory = output_directory / "pictures"
    directory.mkdir(parents=True, exist_ok=True)
    write_images(directory)
    for name, mode in (("colour", "RGB"), ("grey", "L")):
        preprocessed_images = [
            preprocess_image(path, mode, IMAGE_SIZE)
            for path in sorted(directory.iterdir())
        ]
        np.save(
            output_directory / f"fitted-{name}.npy",
            np.ascontiguousarray(np.stack(preprocessed_images)),
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
