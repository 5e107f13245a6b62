"""The photos of one folder: their names, their pixels, and pictures of them for a browser."""

import hashlib
import logging
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from threading import Condition

import numpy as np
from cachetools import LRUCache, cached
from PIL.JpegImagePlugin import JpegImageFile

from kfsod.core.file_tree import is_folder
from kfsod.core.images import encode_image, from_pillow, image_size, read_image
from kfsod.core.warping import resize
from kfsod.errors import InputError
from kfsod.formats.entry import first_few
from kfsod.formats.inputs import list_images

logger = logging.getLogger(__name__)

#: A part of a photo, as (x0, y0, x1, y1) in pixels.
Region = tuple[int, int, int, int]

_THUMBNAIL_SIDE = 240
# Room for four photos of 50 megapixels, and for about 5,000 thumbnails.
_PIXEL_BYTES, _THUMBNAIL_BYTES = 620_000_000, 100_000_000
# However small they are, no more photos than this are kept decoded.
_MOST_DECODED = 12


def photo_id(name: str) -> str:
    """What requests call a photo. Unlike a name, it cannot lead to any other file."""
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:12]


class Photos:
    """The images below `folder`. Iterating gives their ids, in the order of their names."""

    def __init__(self, folder: Path) -> None:
        if not is_folder(folder):
            raise InputError(f"{folder}: is no folder; give the folder that holds the photos")
        self.folder = folder.resolve()
        files = [Path(str(file)) for file in list_images(self.folder)]
        if outside := {file for file in files if not self._is_inside(file)}:
            logger.warning(
                "left out links that lead out of the folder (%d): %s",
                *(len(outside), first_few(sorted(outside))),
            )
        names = [file.relative_to(self.folder).as_posix() for file in files if file not in outside]
        if not names:
            raise InputError(f"{folder}: holds only links; give the folder that they lead to")
        self.names = {photo_id(name): name for name in names}
        decoded: LRUCache = LRUCache(_PIXEL_BYTES, _room_taken)
        self.pixels = cached(decoded, condition=Condition())(self.read)
        thumbnails: LRUCache = LRUCache(_THUMBNAIL_BYTES, len)
        self.thumbnail = cached(thumbnails, condition=Condition())(self._make_thumbnail)

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __contains__(self, photo: str) -> bool:
        return photo in self.names

    def path(self, photo: str) -> Path:
        if photo not in self.names:
            raise InputError("there is no such photo in the folder")
        file = self.folder / self.names[photo]
        if not self._is_inside(file):
            raise InputError(f"{file}: has become a link that leads out of the folder")
        return file

    def size(self, photo: str) -> tuple[int, int]:
        return image_size(self.path(photo))

    def read(self, photo: str) -> np.ndarray:
        """As `pixels`, which keeps the latest photos in memory, but without keeping this one."""
        return read_image(self.path(photo))

    def picture(self, photo: str, side: int, region: Region | None = None) -> bytes:
        """A JPEG of the very pixels that the model sees, at most `side` long."""
        pixels = self.pixels(photo)
        if region:
            x0, y0, x1, y1 = region
            pixels = pixels[y0:y1, x0:x1]
        if not pixels.size:
            raise InputError("that region is outside the photo")
        return _to_jpeg(pixels, side)

    def _make_thumbnail(self, photo: str) -> bytes:
        file = self.path(photo)
        # A JPEG can be decoded at an eighth of its size, which is many times as fast.
        with suppress(OSError, SyntaxError, ValueError), JpegImageFile(file) as image:
            image.draft("RGB", (_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
            return _to_jpeg(from_pillow(image), _THUMBNAIL_SIDE)
        return _to_jpeg(self.read(photo), _THUMBNAIL_SIDE)

    def _is_inside(self, file: Path) -> bool:
        return Path(os.path.realpath(file)).is_relative_to(self.folder)


def _room_taken(pixels: np.ndarray) -> int:
    """A photo that is larger than all the room is kept too, alone."""
    return min(max(pixels.nbytes, _PIXEL_BYTES // _MOST_DECODED), _PIXEL_BYTES)


def _to_jpeg(pixels: np.ndarray, side: int) -> bytes:
    height, width = pixels.shape[:2]
    if (zoom := side / max(width, height)) < 1:
        pixels = resize(pixels, (max(1, round(width * zoom)), max(1, round(height * zoom))))
    return encode_image(pixels, ".jpg")
