"""Reading images. Every image is upright (its EXIF rotation applied), 8-bit and BGR."""

import os
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image

from kfsod.errors import InputError

MAX_PIXELS = 500_000_000
SUFFIXES = frozenset({".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp"})

# What each EXIF orientation asks for: transpose, then the steps down the rows and the columns.
_ORIENTATIONS = {
    1: (False, 1, 1),
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


def walk_files(folder: Path) -> list[Path]:
    """All files below `folder` in a stable order, less hidden ones and macOS's zip litter."""
    found, seen = [], set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        seen.add(os.path.realpath(parent))
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith((".", "__MACOSX"))
            and os.path.realpath(os.path.join(parent, name)) not in seen
        )
        base = Path(parent)
        found += [base / name for name in sorted(files) if not name.startswith(".")]
    return found


def is_image(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def image_size(path: Path) -> tuple[int, int]:
    """(width, height) of the upright image, from its header."""
    (width, height), (transposed, _, _) = _read_header(path)
    return (height, width) if transposed else (width, height)


def check_size(size: Sequence[int], name: str) -> None:
    if size[0] * size[1] > MAX_PIXELS:
        raise InputError(
            f"{name}: {size[0]} x {size[1]} is over the limit of {MAX_PIXELS // 10**6} megapixels"
        )


def _read_header(path: Path) -> tuple[tuple[int, int], tuple[bool, int, int]]:
    # Pillow's own limit is below the size of aerial photos.
    limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
    try:
        with Image.open(path) as image:
            width, height = image.size
            check_size(image.size, str(path))
            # A PNG's own getexif decodes all the pixels, and TIFF readers turn the image.
            orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
            if orientation not in _ORIENTATIONS or image.format == "TIFF":
                orientation = 1
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or 'not a readable image'}") from error
    finally:
        Image.MAX_IMAGE_PIXELS = limit
    return (width, height), _ORIENTATIONS[orientation]


def read_image(path: Path) -> np.ndarray:
    """The pixels of a file, shape (H, W, 3)."""
    _, (transposed, down, across) = _read_header(path)
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), flags)
    if pixels is None:
        raise InputError(f"{path}: the image is damaged or cut short")
    pixels = (pixels.swapaxes(0, 1) if transposed else pixels)[::down, ::across]
    return to_8_bit(np.ascontiguousarray(pixels), str(path))


def to_8_bit(pixels: np.ndarray, name: str) -> np.ndarray:
    """Scale 16-bit pixels by the depth that they use, since sensors often fill only 12 bits."""
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype != np.uint16:
        raise InputError(f"{name}: pixels of type {pixels.dtype}; use 8 or 16 unsigned bits")
    depth = next(bits for bits in (8, 10, 12, 14, 16) if int(pixels.max()) < 1 << bits)
    return (pixels >> (depth - 8)).astype(np.uint8)
