"""From the samples that a decoder gives to the 8-bit BGR pixels that everything else takes."""

from math import ceil, sqrt

import cv2
import numpy as np

# What white is in float images, and in sensors of 8, 10, 12, 14 and 16 bits.
_WHITES = (1, 255, 1023, 4095, 16383, 65535)
# This share of the pixels at either end of the range may be hot or dead, and at least so many.
_OUTLIER_SHARE, _FEWEST_OUTLIERS = 1e-4, 10
# The range and the brightness of a larger image are judged on a grid of about so many pixels.
_JUDGED_PIXELS = 4_000_000
# A shape whose darkest channel is this bright would vanish on white.
_NEARLY_WHITE = 230
# Large images are converted in bands of this many rows, so that no float copy of one is made.
_BAND_ROWS = 256

# What each EXIF orientation asks for: transpose, then the steps down the rows and the columns.
_ORIENTATIONS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}
_AS_STORED = (False, 1, 1)


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Apply an EXIF orientation."""
    transposed, down, across = _ORIENTATIONS.get(orientation, _AS_STORED)
    return np.ascontiguousarray((pixels.swapaxes(0, 1) if transposed else pixels)[::down, ::across])


def upright_size(size: tuple[int, int], orientation: int) -> tuple[int, int]:
    transposed, _, _ = _ORIENTATIONS.get(orientation, _AS_STORED)
    return (size[1], size[0]) if transposed else size


def as_shown(samples: np.ndarray) -> np.ndarray:
    """8-bit BGR pixels from grey or BGR samples of any depth, with or without alpha after them."""
    samples = np.atleast_3d(samples)
    has_alpha = samples.shape[2] in (2, 4)
    colour, alpha = (samples[..., :-1], samples[..., -1]) if has_alpha else (samples, None)
    if alpha is not None and alpha.dtype != np.uint8:
        alpha = _rescale(alpha, 0, _white(float(np.nanmax(alpha))))
    if colour.dtype != np.uint8:
        colour = _to_8_bit(colour, alpha)
    if alpha is not None and alpha.min() < 255:
        colour = _flatten(colour, alpha)
    return cv2.cvtColor(colour, cv2.COLOR_GRAY2BGR) if colour.shape[2] == 1 else colour


def _to_8_bit(colour: np.ndarray, alpha: np.ndarray | None) -> np.ndarray:
    """Scale by the depth in use, or stretch the values if they span under half of that depth."""
    judged = _thinned(colour)
    counted = np.isfinite(judged).all(axis=2)
    if alpha is not None:
        counted &= _thinned(alpha) > 0
    if not counted.any():
        return np.zeros(colour.shape, np.uint8)
    low, high = _range_without_outliers(judged[counted])
    white = _white(high)
    fills_its_depth = low >= 0 and white in _WHITES and high - low >= white / 2
    if fills_its_depth or low == high:
        low, high = 0, white
    return _rescale(colour, low, high)


def _range_without_outliers(values: np.ndarray) -> tuple[float, float]:
    """The range of N pixels' values, shape (N, channels)."""
    count = len(values)
    outliers = max(int(count * _OUTLIER_SHARE), min(_FEWEST_OUTLIERS, count // 100))
    darkest, brightest = np.sort(values.min(axis=1)), np.sort(values.max(axis=1))
    if darkest[outliers] == brightest[-1 - outliers]:  # The outliers are all that there is to see.
        outliers = 0
    return float(darkest[outliers]), float(brightest[-1 - outliers])


def _white(brightest: float) -> float:
    return next((white for white in _WHITES if brightest <= white), brightest)


def _rescale(values: np.ndarray, black: float, white: float) -> np.ndarray:
    """Divide the range into 256 equal steps."""
    result = np.empty(values.shape, np.uint8)
    for top in range(0, len(values), _BAND_ROWS):
        band = values[top : top + _BAND_ROWS].astype(np.float64).clip(black, white)
        levels = np.nan_to_num(band - black) * (256 / (white - black))
        result[top : top + _BAND_ROWS] = levels.clip(max=255)
    return result


def _flatten(colour: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Lay an image on white, as viewers do, or on black if it is white itself."""
    weights = _thinned(alpha).astype(np.float64)
    is_white = (_thinned(colour).min(axis=2) * weights).sum() > _NEARLY_WHITE * weights.sum()
    backdrop = 0 if is_white else 255
    result = np.empty(colour.shape, np.uint8)
    for top in range(0, len(colour), _BAND_ROWS):
        rows = slice(top, top + _BAND_ROWS)
        cover = alpha[rows, :, None] / np.float32(255)
        result[rows] = np.rint(colour[rows] * cover + backdrop * (1 - cover))
    return result


def _thinned(image: np.ndarray) -> np.ndarray:
    step = ceil(sqrt(image.shape[0] * image.shape[1] / _JUDGED_PIXELS))
    return image[::step, ::step]
