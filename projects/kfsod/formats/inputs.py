"""Images and videos in the forms that users bring."""

import io
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image

from kfsod.core.file_tree import walk_files
from kfsod.core.images import check_size, decode_image, from_pillow, is_image, read_image
from kfsod.core.pixels import as_shown
from kfsod.errors import InputError

from .entry import first_few
from .own_files import OwnFiles
from .video import is_video

logger = logging.getLogger(__name__)

#: A file, its bytes, an open file, a PIL image, or an array in BGR order as in MMDetection.
ImageInput = str | Path | bytes | IO[bytes] | Image.Image | np.ndarray

_PATHS = (str, os.PathLike)
_BYTES = (bytes, bytearray, memoryview)
# Files that usually lie beside photos, and that nobody takes for one.
_COMPANIONS = frozenset(
    {"", ".txt", ".json", ".xml", ".csv", ".tsv", ".yaml", ".yml", ".md", ".names", ".data"}
    | {".cache", ".db", ".ini", ".xmp", ".aae", ".log", ".py", ".kfsod", ".onnx"}
)


def is_single(value: Any) -> bool:
    """Whether `value` is one input, though text, bytes, arrays and open files can be iterated."""
    single = (*_PATHS, *_BYTES, Image.Image, np.ndarray, Mapping)
    return isinstance(value, single) or hasattr(value, "read") or not isinstance(value, Iterable)


def as_list(one_or_many: Any) -> list:
    return [one_or_many] if is_single(one_or_many) else list(one_or_many)


def list_images(inputs: ImageInput | Iterable[ImageInput]) -> list[ImageInput]:
    """The inputs in order, with each folder replaced by the images below it."""
    return list(_expand(as_list(inputs), is_image, "images"))


def images_and_videos(inputs: Iterable[ImageInput]) -> Iterator[ImageInput]:
    """As `list_images`, but with videos, and taking each input only when it is needed."""
    return _expand(inputs, lambda file: is_image(file) or is_video(file), "images or videos")


def _expand(
    inputs: Iterable[ImageInput], is_wanted: Callable[[Path], bool], wanted: str
) -> Iterator[ImageInput]:
    own_files = OwnFiles()
    for item in inputs:
        if not isinstance(item, _PATHS):
            yield item
        elif not os.path.lexists(path := Path(item)):
            raise InputError(f"{path}: no such file or folder")
        elif path.is_dir():
            yield from _folder_inputs(path, own_files, is_wanted, wanted)
        elif own_files.is_drawn((real := Path(os.path.realpath(path))).parent, real.name):
            raise InputError(f"{path}: is a picture with boxes drawn on it; give the photo itself")
        else:
            yield path


def _folder_inputs(
    folder: Path, own_files: OwnFiles, is_wanted: Callable[[Path], bool], wanted: str
) -> list[Path]:
    files = own_files.other_files(folder)
    found = list(filter(is_wanted, files))
    others = [one for one in files if not is_wanted(one) and one.suffix.lower() not in _COMPANIONS]
    if not found:
        only = "results of kfsod" if len(files) < len(walk_files(folder)) else first_few(others)
        raise InputError(f"{folder}: holds no {wanted}" + (f", only {only}" if only else ""))
    if others:
        logger.warning(
            "skipped files that are no %s of a kind that is read (%d): %s",
            *(wanted, len(others), first_few(others)),
        )
    return found


def to_pixels(image: ImageInput) -> np.ndarray:
    """Upright 8-bit BGR pixels, shape (H, W, 3)."""
    if isinstance(image, _PATHS):
        return read_image(Path(image))
    if isinstance(image, Image.Image):
        return from_pillow(image)
    if isinstance(image, _BYTES):
        return decode_image(bytes(image), "the given bytes")
    if isinstance(image, io.TextIOBase):
        raise InputError(f"{getattr(image, 'name', 'a file')}: is open as text; open it with 'rb'")
    if hasattr(image, "read"):
        if getattr(image, "seekable", bool)():  # A buffer that was just written stands at its end.
            image.seek(0)  # type: ignore[union-attr]
        return decode_image(image.read(), str(getattr(image, "name", "an open file")))
    return _from_array(np.asarray(image))


def _from_array(array: np.ndarray) -> np.ndarray:
    if array.dtype.kind not in "buif":
        raise InputError(f"values of type {array.dtype} are not an image")
    samples = np.atleast_3d(array)
    if array.ndim not in (2, 3) or samples.shape[2] not in (1, 3, 4) or not samples.size:
        raise InputError(f"an array of shape {array.shape} is not an (H, W, channels) image")
    check_size(samples.shape[1::-1], "an array")
    if samples.shape[2] == 4 and not samples[..., 3].any():
        raise InputError("an array is wholly transparent; if it has no alpha, give three channels")
    pixels = as_shown(samples)
    # Its owner, such as a camera, may fill the array again while it is being searched.
    return pixels.copy() if np.may_share_memory(pixels, array) else pixels
