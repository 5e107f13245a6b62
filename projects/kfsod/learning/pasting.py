"""Giving crops the surroundings that they lack. On a bare backdrop, any edge would be an object.

All that crops show of the background lies in their corners, so the ground is made of those.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from kfsod.core.examples import ExampleImage
from kfsod.core.warping import resize

# A corner is this share of a crop's sides. Those of at most so many crops are kept.
_CORNER_SHARE, _MOST_CROPS = 0.18, 200
# The ground is a patchwork with this many patches a side, at the least and at the most.
_PATCHES = (3, 10)
# A crop's own edge colours fade into the ground over this many cells.
_FADE_CELLS = 1.5


class Ground:
    """Draws backdrops from the corners of `crops`, for views with `stride` pixels per cell."""

    def __init__(
        self, crops: Sequence[ExampleImage], stride: int, rng: np.random.Generator
    ) -> None:
        self.stride, self.rng = stride, rng
        self._corners = []
        for crop in crops[:: 1 + len(crops) // _MOST_CROPS]:
            pixels = crop.pixels()
            height, width = (max(1, round(_CORNER_SHARE * side)) for side in pixels.shape[:2])
            for rows in (slice(height), slice(-height, None)):
                for columns in (slice(width), slice(-width, None)):
                    self._corners.append(resize(pixels[rows, columns], (stride, stride)))

    def around(self, window: np.ndarray, box: np.ndarray) -> np.ndarray:
        """A square `window` with ground in the place of everything outside `box`."""
        side = len(window)
        x0, y0 = np.ceil(box[:2]).astype(int).clip(0, side - 1)
        x1, y1 = np.maximum(box[2:].astype(int), (x0 + 1, y0 + 1)).clip(max=side)
        inside = window[y0:y1, x0:x1]
        margins = (y0, side - y1), (x0, side - x1), (0, 0)
        drawn_out = cv2.GaussianBlur(np.pad(inside, margins, "edge"), (0, 0), self.stride / 3)
        outside = np.pad(np.zeros(inside.shape[:2], np.uint8), margins[:2], constant_values=1)
        distances = cv2.distanceTransform(outside, cv2.DIST_L2, 3)[..., None]
        own = np.exp(-distances / (_FADE_CELLS * self.stride))
        scene = (own * drawn_out + (1 - own) * self._patchwork(side)).astype(np.uint8)
        scene[y0:y1, x0:x1] = inside
        return scene

    def _patchwork(self, side: int) -> np.ndarray:
        """Corners at random, each mirrored over and over to fill its patch, with soft seams."""
        count = int(self.rng.integers(*_PATCHES))
        rows = np.arange(side) % (2 * self.stride)
        mirrored = np.minimum(rows, 2 * self.stride - 1 - rows)
        chosen = self.rng.integers(len(self._corners), size=(count, count))
        ground = np.zeros((side, side, 3), np.float32)
        for corner in np.unique(chosen):
            share = cv2.resize(np.float32(chosen == corner), (side, side))[..., None]
            ground += share * self._corners[corner][mirrored][:, mirrored]
        return ground
