"""The working scale: how large to show images, so that objects span a few cells."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .boxes import box_sizes
from .examples import ExampleImage, is_negative
from .sharpness import sharpness_at

# The smaller examples, those at this quantile, are given this many cells a side.
_SMALL_QUANTILE, _SMALL_OBJECT_CELLS = 0.2, 3.5
# An image has at least this many cells along its longer side, and more in half octaves.
_USUAL_CELLS = 32
# Enlarging pixels further than this adds cost and no detail.
_MOST_CELLS_PER_PIXEL = 3 / 14
# A crop is taken for an object of this many cells in a usual image.
_CROP_CELLS = 8
# Objects under this share of their image's side tend to be surveyed from a fixed distance.
_SURVEYED_SHARE = 1 / 8
# The sharpness of the examples is read around at most this many boxes.
_SHARPNESS_SAMPLES = 24


@dataclass(frozen=True)
class WorkingScale:
    """What the examples say about the sizes to search.

    Attributes:
        cells: The cells along the longer side of an image like the examples'.
        side: That side, in pixels.
        largest: The longer side of the largest example, in cells.
        keeps_pixel_size: Whether an example image of a very different size is a larger or smaller
            area, with objects of the same size in pixels, and not a sharper or a coarser photo.
        sharpness: Of the softer examples at this scale; see `sharpness_at`.
    """

    cells: float
    side: float
    largest: float
    keeps_pixel_size: bool
    sharpness: float = 0.0

    @classmethod
    def from_examples(
        cls, images: Sequence[ExampleImage], cells: float | None = None
    ) -> "WorkingScale":
        """The scale that suits `images`, or the one with the given `cells`."""
        objects = [
            (image, image.record.boxes[row])
            for image in images
            for row, name in image.record.usable()
            if not is_negative(name)
        ]
        in_scenes = [(image, box) for image, box in objects if not image.is_crop]
        boxes = np.array([box for _, box in in_scenes or objects])
        extents = (boxes[:, 2:] - boxes[:, :2]).max(axis=1)
        if not in_scenes:  # Their size in pixels is all that crops tell of the scene.
            side = float(np.median(extents)) * _USUAL_CELLS / _CROP_CELLS
            return cls(cells or _USUAL_CELLS, side, _USUAL_CELLS, True)
        sides = np.array([image.source_side for image, _ in in_scenes])
        shares, side = box_sizes(boxes) / sides, float(np.median(sides))
        cells = cells or _cells_for(float(np.quantile(shares, _SMALL_QUANTILE)), side)
        largest = float((extents / sides).max()) * cells
        surveyed = bool(np.median(shares) < _SURVEYED_SHARE)
        scale = cls(cells, side, largest, surveyed)
        return cls(cells, side, largest, surveyed, scale._sharpness(in_scenes))

    def example_cells(self, side: int) -> float:
        """The cells along an example image whose longer side has `side` pixels."""
        differs = not 0.5 < side / self.side < 2
        return self.area_cells(side) if differs and self.keeps_pixel_size else self.cells

    def area_cells(self, side: int) -> float:
        """The cells along an image whose objects have the examples' size in pixels."""
        return self.cells * side / self.side

    def photo_cells(self, side: int) -> float:
        """The cells along an image that shows a scene like the examples', at any resolution.

        If that would leave the objects too few pixels, it can only be a smaller area.
        """
        legible = self.cells <= max(_USUAL_CELLS, 2 * _MOST_CELLS_PER_PIXEL * side)
        return self.cells if legible else max(_USUAL_CELLS, self.area_cells(side))

    def _sharpness(self, objects: Sequence[tuple[ExampleImage, np.ndarray]]) -> float:
        values = []
        for image, box in objects[:: 1 + len(objects) // _SHARPNESS_SAMPLES]:
            pixels = image.pixels()
            kept = max(pixels.shape[:2]) / max(image.record.size)
            cell = kept * image.source_side / self.example_cells(image.source_side)
            values.append(sharpness_at(pixels, kept * (box[:2] + box[2:]) / 2, cell))
        return float(np.quantile(values, _SMALL_QUANTILE))


def _cells_for(small_share: float, side: float) -> int:
    wanted = min(_SMALL_OBJECT_CELLS / small_share, _MOST_CELLS_PER_PIXEL * side)
    half_octaves = max(0, round(2 * np.log2(wanted / _USUAL_CELLS)))
    return round(_USUAL_CELLS * 2 ** (half_octaves / 2))
