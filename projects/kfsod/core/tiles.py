"""Cutting an image into overlapping tiles, and bringing their boxes back."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import product
from math import ceil
from typing import NamedTuple

import numpy as np

from .detections import Detections
from .predictor import Tiling
from .warping import resize


class Tile(NamedTuple):
    """A window of an image, and the size at which a predictor sees it.

    Attributes:
        window: (x0, y0, x1, y1) in the image's pixels.
        size: (width, height) in the predictor's pixels.
        inner_edges: For the left, top, right and bottom, whether the image goes on beyond it.
    """

    window: tuple[int, int, int, int]
    size: tuple[int, int]
    inner_edges: tuple[bool, bool, bool, bool]

    @property
    def zoom(self) -> np.ndarray:
        """From the image's pixels to the predictor's, across and down."""
        x0, y0, x1, y1 = self.window
        return np.divide(self.size, (x1 - x0, y1 - y0))

    def cut(self, image: np.ndarray) -> np.ndarray:
        """Each tile is resized alone, so no enlarged copy of the whole image is ever made."""
        x0, y0, x1, y1 = self.window
        return resize(image[y0:y1, x0:x1], self.size)

    def cuts(self, boxes: np.ndarray, margin: float) -> np.ndarray:
        """Which of the predictor's boxes come within `margin` of an inner edge."""
        gaps = np.abs(boxes - [0, 0, *self.size])
        return ((gaps < margin) & self.inner_edges).any(axis=1)

    def to_image(self, found: Detections) -> Detections:
        """The predictor's boxes in the image's pixels."""
        return replace(found, boxes=found.boxes / np.tile(self.zoom, 2) + self.window[:2] * 2)


def grid_size(size: tuple[int, int], cells: int) -> tuple[int, int]:
    """The columns and rows of an image of `size` that has `cells` along its longer side."""
    columns, rows = (max(1, round(side * cells / max(size))) for side in size)
    return columns, rows


def cover(size: tuple[int, int], cells: int, tiling: Tiling) -> list[Tile]:
    """The fewest equal tiles that show an image of `size` with `cells` along its longer side."""
    across, down = (_spans(count, tiling) for count in grid_size(size, cells))
    return [
        tile_of_cells((left, top, right, bottom), size, cells, tiling)
        for (left, right), (top, bottom) in product(across, down)
    ]


def tile_of_cells(window: Iterable[int], size: tuple[int, int], cells: int, tiling: Tiling) -> Tile:
    """The tile that shows a `window` of the image's grid of cells."""
    left, top, right, bottom = map(int, window)
    columns, rows = grid_size(size, cells)
    x0, x1 = _to_pixels(left, right, size[0], columns)
    y0, y1 = _to_pixels(top, bottom, size[1], rows)
    shown = (right - left) * tiling.stride, (bottom - top) * tiling.stride
    return Tile((x0, y0, x1, y1), shown, (left > 0, top > 0, right < columns, bottom < rows))


def tile_around(
    centre: np.ndarray, sides: np.ndarray, cell: float, size: tuple[int, int], tiling: Tiling
) -> Tile:
    """A tile of `sides` cells, of `cell` pixels each, as near `centre` as the image allows.

    If that is more cells than a tile may have, the cells grow.
    """
    extent = np.minimum(np.ceil(sides * cell), size)
    low = (centre - extent / 2).clip(0, size - extent).astype(int)
    (x0, y0), (x1, y1) = low.tolist(), (low + extent).astype(int).tolist()
    cell = max(cell, extent.max() / (tiling.largest // tiling.stride))
    width, height = (max(1, round(side / cell)) * tiling.stride for side in extent.tolist())
    return Tile((x0, y0, x1, y1), (width, height), (x0 > 0, y0 > 0, x1 < size[0], y1 < size[1]))


def _spans(cells: int, tiling: Tiling) -> list[tuple[int, int]]:
    """The first and the last cell, exclusive, of each tile along one axis."""
    largest, overlap = tiling.largest // tiling.stride, ceil(tiling.overlap / tiling.stride)
    count = max(1, ceil((cells - overlap) / (largest - overlap)))
    length = ceil((cells + (count - 1) * overlap) / count)
    starts = np.linspace(0, cells - length, count).round().astype(int).tolist()
    return [(start, start + length) for start in starts]


def _to_pixels(first: int, last: int, pixels: int, cells: int) -> tuple[int, int]:
    """A span of cells as a span of at least one pixel."""
    low = min(round(first * (pixels / cells)), pixels - 1)
    return low, max(round(last * (pixels / cells)), low + 1)
