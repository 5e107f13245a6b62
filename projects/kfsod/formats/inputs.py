"""Images in the forms that users bring."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageOps

from kfsod.core.images import check_size, is_image, read_image, to_8_bit, walk_files
from kfsod.errors import InputError

#: A file, a PIL image, or an array in BGR order as in MMDetection.
ImageInput = str | Path | Image.Image | np.ndarray


def as_list(one_or_many: Any) -> list:
    single = isinstance(one_or_many, ImageInput | Mapping)
    return [one_or_many] if single else list(one_or_many)


def list_images(inputs: ImageInput | Iterable[ImageInput]) -> list[ImageInput]:
    """The inputs in order, with each folder replaced by the images below it."""
    images: list[ImageInput] = []
    for item in as_list(inputs):
        if not isinstance(item, str | Path):
            images.append(item)
        elif not (path := Path(item)).exists():
            raise InputError(f"{path}: no such file or folder")
        elif not path.is_dir():
            images.append(path)
        elif found := list(filter(is_image, walk_files(path))):
            images += found
        else:
            raise InputError(f"{path}: holds no images")
    return images


def to_pixels(image: ImageInput) -> np.ndarray:
    """Upright 8-bit BGR pixels, shape (H, W, 3)."""
    if isinstance(image, str | Path):
        return read_image(Path(image))
    if isinstance(image, Image.Image):
        check_size(image.size, "a PIL image")
        upright = ImageOps.exif_transpose(image)
        if upright.mode.startswith("I"):  # Converting 16-bit grey to RGB would turn it white.
            return to_pixels(np.asarray(upright).astype(np.uint16))
        return cv2.cvtColor(np.asarray(upright.convert("RGB")), cv2.COLOR_RGB2BGR)
    pixels = np.atleast_3d(image)
    if np.ndim(image) not in (2, 3) or pixels.shape[2] not in (1, 3, 4) or not pixels.size:
        raise InputError(f"an array of shape {np.shape(image)} is not an (H, W, channels) image")
    check_size(pixels.shape[1::-1], "an array")
    return to_8_bit(pixels[..., [0, 1, 2] if pixels.shape[2] > 1 else [0, 0, 0]], "an array")
