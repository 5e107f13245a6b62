"""Reading images. Every image is upright (its EXIF rotation applied), 8-bit and BGR.

A file's first bytes choose its decoder, whatever its name. JPEG and PNG go to OpenCV, since
Pillow refuses aerial photos as too large and cuts 16-bit colour to 8 bits. TIFF goes to tifffile,
HEIC to pi-heif, and the rest to Pillow. No setting of any of them is changed.
"""

import io
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

import cv2
import imagesize
import numpy as np
from PIL import ExifTags, Image, PngImagePlugin, UnidentifiedImageError

from kfsod.errors import InputError

from .file_tree import open_file
from .pixels import as_shown, upright, upright_size

logger = logging.getLogger(__name__)

MAX_PIXELS = 500_000_000
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".tif", ".tiff", ".webp", ".bmp", ".gif"}
    | {".avif", ".heic", ".heif", ".hif", ".jp2", ".pbm", ".pgm", ".ppm", ".pnm", ".tga"}
)
#: The comment in every picture that has boxes drawn on it, by which it is known wherever it goes.
DRAWN_MARK = "Drawn by kfsod"

# The signature and the mark lie within this many bytes.
_HEAD_BYTES = 256
_PILLOW_FORMATS = ("WEBP", "BMP", "GIF", "AVIF", "JPEG2000", "PPM", "TGA")
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
# The most samples that one image may hold: four bands at the limit of pixels.
_MAX_SAMPLES = 4 * MAX_PIXELS


class _Opened(NamedTuple):
    """An image whose header has been read.

    Attributes:
        size: (width, height) as stored.
        orientation: The EXIF orientation that is still to be applied.
        decode: Gives grey or BGR samples of any depth, perhaps with alpha after them.
        left_out: Gives what the file holds beyond those.
    """

    size: tuple[int, int]
    orientation: int
    decode: Callable[[], np.ndarray]
    left_out: Callable[[], list[str]] = list


def is_image(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def check_size(size: Sequence[int], name: str) -> None:
    if size[0] * size[1] > MAX_PIXELS:
        raise InputError(
            f"{name}: {size[0]} x {size[1]} is over the limit of {MAX_PIXELS // 10**6} megapixels"
        )


def image_size(path: Path) -> tuple[int, int]:
    """(width, height) of the upright image, from its header."""
    with _decoding(str(path)), open_file(path) as file:
        opened = _open(file, str(path))
        return upright_size(opened.size, opened.orientation)


def read_image(path: Path) -> np.ndarray:
    """The pixels of a file, shape (H, W, 3)."""
    with _decoding(str(path)), open_file(path) as file:
        return _pixels(_open(file, str(path)), str(path))


def decode_image(content: bytes, name: str) -> np.ndarray:
    """The pixels of a file's `content`, which messages call `name`."""
    with _decoding(name):
        return _pixels(_open(io.BytesIO(content), name), name)


def encode_image(pixels: np.ndarray, suffix: str) -> bytes:
    """The content of a ".png" or a ".jpg" file."""
    return cv2.imencode(suffix, pixels)[1].tobytes()


def from_pillow(image: Image.Image) -> np.ndarray:
    """The pixels of a PIL image, by the same rules as for a file."""
    name = "a PIL image"
    check_size(image.size, name)
    _refuse_drawn(image.info.get("comment") == DRAWN_MARK.encode(), name)
    with _decoding(name):
        samples = _pillow_samples(image)  # Loading a TIFF turns it, and clears its orientation.
        return upright(as_shown(samples), _orientation(image))


@contextmanager
def _decoding(name: str) -> Iterator[None]:
    """Report any failure as one line. Decoders raise all kinds of errors on damaged files."""
    try:
        yield
    except InputError:
        raise
    except UnidentifiedImageError as error:
        raise InputError(f"{name}: not a readable image") from error
    except Exception as error:
        detail = " ".join(str(error).split()) or type(error).__name__
        cause = getattr(error, "strerror", None) or f"the image cannot be decoded ({detail})"
        raise InputError(f"{name}: {cause}") from error


def _refuse_drawn(is_drawn: bool, name: str) -> None:
    if is_drawn:
        raise InputError(f"{name}: is a picture with boxes drawn on it; give the photo itself")


def _open(file: IO[bytes], name: str) -> _Opened:
    head = file.read(_HEAD_BYTES)
    file.seek(0)
    _refuse_drawn(DRAWN_MARK.encode() in head, name)
    if head.startswith(b"\xff\xd8"):
        opened = _open_jpeg(file)
    elif head.startswith(b"\x89PNG"):
        opened = _open_png(file)
    elif head.startswith(_TIFF_SIGNATURES):
        opened = _open_tiff(file)
    elif head[8:12] in _HEIC_BRANDS and b"avif" not in head[:32]:
        from pi_heif import HeifImageFile

        opened = _open_with_pillow(HeifImageFile(file))
    else:
        opened = _open_with_pillow(Image.open(file, formats=_PILLOW_FORMATS))
    if min(opened.size) < 1:
        raise ValueError("its header gives no size")
    check_size(opened.size, name)
    return opened


def _pixels(opened: _Opened, name: str) -> np.ndarray:
    pixels = upright(as_shown(opened.decode()), opened.orientation)
    if left_out := opened.left_out():
        logger.warning("%s: read only %s", name, " and ".join(left_out))
    return pixels


def _open_jpeg(file: IO[bytes]) -> _Opened:
    header = imagesize.get_info(file, dpi=False, colors=False, channels=False)  # type: ignore
    # The header's size is the upright one, and turning is its own inverse for a size.
    size = upright_size((header.width, header.height), header.rotation)
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION
    return _Opened(size, header.rotation, partial(_opencv_samples, file, flags))


def _open_png(file: IO[bytes]) -> _Opened:
    decode = partial(_opencv_samples, file, cv2.IMREAD_UNCHANGED)
    try:
        image = PngImagePlugin.PngImageFile(file)
    except ValueError:  # Pillow refuses the megabytes of editing history that Photoshop adds.
        file.seek(0)
        return _Opened(imagesize.get(file), 1, decode)  # type: ignore
    opened = _open_with_pillow(image)
    has_clear_grey = image.mode in ("1", "L") and image.has_transparency_data  # OpenCV misses it.
    return opened if has_clear_grey else opened._replace(decode=decode)


def _opencv_samples(file: IO[bytes], flags: int) -> np.ndarray:
    file.seek(0)
    samples = cv2.imdecode(np.frombuffer(file.read(), np.uint8), flags)
    if samples is None:
        raise ValueError("it is damaged or cut short")
    return samples


def _open_with_pillow(image: Image.Image) -> _Opened:
    def left_out() -> list[str]:
        return _first_of(getattr(image, "n_frames", 1), "frames")

    return _Opened(image.size, _orientation(image), partial(_pillow_samples, image), left_out)


def _orientation(image: Image.Image) -> int:
    with suppress(Exception):  # Viewers show a photo with damaged EXIF data as it is stored.
        # A PNG's own getexif would decode all the pixels.
        return int(Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1))
    return 1


def _pillow_samples(image: Image.Image) -> np.ndarray:
    if image.mode.startswith(("I", "F")):
        return np.asarray(image)
    if image.has_transparency_data:
        return cv2.cvtColor(np.asarray(image.convert("RGBA")), cv2.COLOR_RGBA2BGRA)
    return cv2.cvtColor(np.asarray(image.convert("RGB")), cv2.COLOR_RGB2BGR)


def _first_of(count: int, things: str) -> list[str]:
    return [f"the first of its {count} {things}"] if count > 1 else []


def _open_tiff(file: IO[bytes]) -> _Opened:
    import tifffile

    tiff = tifffile.TiffFile(file)
    page = tiff.pages.first
    if page.size > _MAX_SAMPLES and page.imagewidth * page.imagelength <= MAX_PIXELS:
        raise ValueError(f"its bands hold over the limit of {_MAX_SAMPLES:,} values")
    colours, alpha = _tiff_bands(page)

    def left_out() -> list[str]:
        # Overviews and masks are no pages of their own.
        pages = sum(not (one.is_reduced or one.is_mask) for one in tiff.pages)  # type: ignore
        some_bands = [f"{colours} of its {page.samplesperpixel} bands"]
        has_more = colours + len(alpha) < page.samplesperpixel
        return _first_of(pages * page.imagedepth, "pages") + (some_bands if has_more else [])

    orientation = int(page.tags.valueof("Orientation", 1))
    size = page.imagewidth, page.imagelength
    return _Opened(size, orientation, partial(_tiff_samples, page), left_out)


def _tiff_bands(page: Any) -> tuple[int, list[int]]:
    """How many of the first bands give the colour, and the alpha band if there is one."""
    first_extra = page.samplesperpixel - len(page.extrasamples)
    alpha = [first_extra + index for index, kind in enumerate(page.extrasamples) if kind][:1]
    if page.photometric.name == "SEPARATED":
        return 4, alpha
    return 3 if min([page.samplesperpixel, *alpha]) >= 3 else 1, alpha


def _tiff_samples(page: Any) -> np.ndarray:
    planes = page.asarray(squeeze=False)[:, 0]  # Shape (planes, H, W, bands of a plane).
    bands = planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, 2)
    colours, alpha = _tiff_bands(page)
    colour = _tiff_colour(page, bands[..., :colours])[..., ::-1]
    if alpha:
        return np.dstack([colour, bands[..., alpha]])
    if "GDAL_NODATA" in page.tags and colour.dtype != np.uint8:  # Maps mark their gaps with -9999.
        return np.dstack([colour, (colour != page.nodata).any(axis=2)])
    return colour


def _tiff_colour(page: Any, bands: np.ndarray) -> np.ndarray:
    """Grey or RGB values, from those of the page's own colour model."""
    model, white = page.photometric.name, 2**page.bitspersample - 1
    if model == "PALETTE":
        return page.colormap.T[bands[..., 0].astype(np.uint16)]
    if model == "SEPARATED":
        inks = bands / np.float32(white)
        return np.rint(255 * (1 - inks[..., :3]) * (1 - inks[..., 3:])).astype(np.uint8)
    is_decoded_to_rgb = model == "YCBCR" and "JPEG" in page.compression.name
    if model not in ("RGB", "MINISBLACK", "MINISWHITE") and not is_decoded_to_rgb:
        raise ValueError(f"its colours are {model}; save it as RGB")
    if page.bitspersample < 8:
        bands, white = bands.astype(np.uint8) * np.uint8(255 // white), 255
    return white - bands if model == "MINISWHITE" else bands
