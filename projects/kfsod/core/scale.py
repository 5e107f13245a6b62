"""The working scale: how large to show images, so that objects span a few cells."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kfsod.core.boxes import box_sizes
from kfsod.core.examples import ExampleImage, is_negative

# Small examples are given this many cells a side, in steps of half an octave from the usual size.
_SMALL_OBJECT_CELLS, _USUAL_CELLS = 3.5, 32
# Enlarging pixels further than this adds cost and no detail.
_MOST_CELLS_PER_PIXEL = 3 / 14
_CROP_CELLS = 8


@dataclass(frozen=True)
class WorkingScale:
    """What the examples say about the sizes to search.

    Attributes:
        cells: The cells along the longer side of an image like the examples'.
        side: That side, in pixels.
        largest: The longer side of a large object, in cells.
        keeps_pixel_size: Whether an image of another size may also show objects of the same
            size in pixels, as a larger survey area does.
    """

    cells: float
    side: float
    largest: float
    keeps_pixel_size: bool

    @classmethod
    def from_examples(cls, images: Sequence[ExampleImage]) -> "WorkingScale":
        rows = [
            (image.record.boxes[row], image.source_side, image.is_crop)
            for image in images
            for row, name in image.record.usable()
            if not is_negative(name)
        ]
        boxes, sides, crops = map(np.array, zip(*rows, strict=True))
        extents = (boxes[:, 2:] - boxes[:, :2]).max(axis=1)
        if crops.all():  # Their size in pixels is all that crops tell of the scene.
            side = float(np.median(extents)) * _USUAL_CELLS / _CROP_CELLS
            return cls(_USUAL_CELLS, side, _USUAL_CELLS, True)
        shares, side = (box_sizes(boxes) / sides)[~crops], float(np.median(sides[~crops]))
        wanted = min(_SMALL_OBJECT_CELLS / np.quantile(shares, 0.2), _MOST_CELLS_PER_PIXEL * side)
        cells = round(_USUAL_CELLS * 2 ** (max(0, round(2 * np.log2(wanted / _USUAL_CELLS))) / 2))
        largest = float((extents / sides)[~crops].max()) * cells
        return cls(cells, side, largest, bool(np.median(shares) < 1 / 8))

    def example_cells(self, side: int) -> float:
        """The cells along an example image whose longer side has `side` pixels."""
        return self.cells * side / self.side if self._differs(side) else self.cells

    def levels(self, side: int) -> list[int]:
        """The cells along the longer side of an image, for each pass of a search, finest first."""
        starts = [self.cells]
        if self._differs(side):
            starts.append(self.cells * side / self.side)
            # In a mosaic far larger than the examples, the relative scale would see only specks.
            starts = starts[1:] if side > 8 * self.side else starts
        levels: list[int] = []
        for cells in starts:
            largest = self.largest
            levels.append(round(cells))
            # Large objects outgrow the heads' reach and straddle tiles, so halve until they fit.
            while cells > 1.5 * _USUAL_CELLS and largest > 6:
                cells, largest = cells / 2, largest / 2
                levels.append(round(cells))
        distinct: list[int] = []
        for level in sorted(levels, reverse=True):
            if not distinct or level < distinct[-1] / 1.3:
                distinct.append(max(1, level))
        return distinct

    def _differs(self, side: int) -> bool:
        return self.keeps_pixel_size and not 0.5 < side / self.side < 2
