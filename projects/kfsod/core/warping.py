"""Resizing images, and turning and zooming a part of one together with its upright boxes.

Shapes: B boxes. Points are (x, y), and pixel k spans [k, k + 1).
"""

from math import cos, radians, sin
from typing import NamedTuple

import cv2
import numpy as np

#: Blue, green and red, from 0 to 255.
Colour = tuple[int, int, int]
#: ImageNet's mean, which a backbone sees as zero.
MEAN_COLOUR = (104, 116, 124)

_STEEPEST_SLANT = 0.85


def resize(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Resize to (width, height), averaging where cubic interpolation would alias."""
    shrinks = size[0] < 0.75 * image.shape[1]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC)


class Pose(NamedTuple):
    """A mirroring, then a turn about `centre`, then a zoom."""

    centre: np.ndarray
    zoom: float = 1.0
    degrees: float = 0.0
    mirror: bool = False

    @property
    def matrix(self) -> np.ndarray:
        c, s = cos(radians(self.degrees)), sin(radians(self.degrees))
        return self.zoom * np.array([[c, -s], [s, c]]) * [-1 if self.mirror else 1, 1]

    def cut(
        self, pixels: np.ndarray, size: tuple[int, int], fill: Colour | None = None
    ) -> np.ndarray:
        """A window of `size` with the centre in its middle.

        Beyond the image it has the colour `fill`, or else the image's edge is drawn out.
        """
        reach, full = np.hypot(*size) / 2 / self.zoom + 2, np.array(pixels.shape[1::-1])
        low = (self.centre - reach).clip(0, full - 1).astype(int)
        high = (self.centre + reach).clip(low + 1, full).astype(int)
        part = pixels[low[1] : high[1], low[0] : high[0]]
        small = np.maximum(1, (high - low) * min(1, self.zoom)).round().astype(int)
        part = cv2.resize(part, small.tolist(), interpolation=cv2.INTER_AREA)  # Warps would alias.
        matrix = self.matrix * (high - low) / small
        shift = self.matrix @ (low - self.centre) + np.divide(size, 2)
        shift += matrix.sum(axis=1) / 2 - 0.5  # OpenCV counts from pixel centres.
        warp = np.column_stack([matrix, shift])
        border = cv2.BORDER_CONSTANT if fill else cv2.BORDER_REPLICATE
        return cv2.warpAffine(part, warp, size, None, cv2.INTER_CUBIC, border, fill or (0,))

    def move(self, boxes: np.ndarray, slants: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """Boxes (B, 4) in that window. Each object is taken for an ellipse that fills its box."""
        centres = ((boxes[:, :2] + boxes[:, 2:]) / 2 - self.centre) @ self.matrix.T
        across, down = ((boxes[:, 2:] - boxes[:, :2]).T[..., None] / 2) * self.matrix.T[:, None]
        radii = np.sqrt(across**2 + down**2 + 2 * slants[:, None] * across * down)
        return np.hstack([centres - radii, centres + radii]) + np.tile(size, 2) / 2


def box_slants(pixels: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """How far each object lies along a diagonal of its box: from -1 (rising) to 1, shape (B,).

    A square box may hold a disc or a thin slanting ship, and turning treats them differently.
    The slant is the correlation of x and y in the object's ellipse, read from its gradients.
    """
    slants = []
    for corners in boxes.reshape(-1, 2, 2):
        (x0, y0), (x1, y1) = np.floor(corners[0]).astype(int), np.ceil(corners[1]).astype(int)
        # In a square, any ellipse that fills the box has the diagonals for its axes.
        square = cv2.resize(pixels[y0:y1, x0:x1], (24, 24), interpolation=cv2.INTER_AREA)
        down, across = np.gradient(square.astype(float), axis=(0, 1))
        slants.append(-2 * (across * down).sum() / ((across**2 + down**2).sum() + 1e-6))
    return np.clip(1.4 * np.array(slants), -_STEEPEST_SLANT, _STEEPEST_SLANT)
