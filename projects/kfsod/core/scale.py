"""The working scale: how large to show images, so that objects span a few cells."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .boxes import box_sizes, long_and_short_sides
from .examples import ExampleImage, is_negative
from .sharpness import sharpness_at

# The smaller examples, those at this quantile, are given this many cells a side.
_SMALL_QUANTILE, _SMALL_OBJECT_CELLS = 0.2, 3.5
# An image has this many cells along its longer side, or more in half octaves.
_USUAL_CELLS = 32
# It has only this many, if the narrower examples are then still that many cells across.
_FEW_CELLS, _BROAD_OBJECT_CELLS = 23, 4
# Enlarging pixels further than this adds cost and no detail.
_MOST_CELLS_PER_PIXEL = 3 / 14
# Crops are taken to be cut from photos of this many pixels a side, and to fill at most that share.
_CROPS_PHOTO_SIDE, _CROPS_LARGEST_SHARE = 1000, 0.8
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
        keeps_pixel_size: Whether an example image of a very different size is a larger or smaller
            area, with objects of the same size in pixels, and not a sharper or a coarser photo.
        sharpness: Of the softer examples at this scale; see `sharpness_at`.
        from_crops: Whether `side` is only a guess, since no example showed a whole image.
    """

    cells: float
    side: float
    keeps_pixel_size: bool
    sharpness: float = 0.0
    from_crops: bool = False

    @classmethod
    def from_examples(
        cls, images: Sequence[ExampleImage], cells: float | None = None
    ) -> WorkingScale:
        """The scale that suits `images`, or the one with the given `cells`."""
        objects = [
            (image, image.record.boxes[row])
            for image in images
            for row, name in image.record.usable()
            if not is_negative(name)
        ]
        in_scenes = [(image, box) for image, box in objects if not image.is_crop]
        boxes = np.array([box for _, box in in_scenes or objects])
        if not in_scenes:  # Their size in pixels is all that crops tell of the scene.
            longest = float(long_and_short_sides(boxes).max())
            side = max(_CROPS_PHOTO_SIDE, longest / _CROPS_LARGEST_SHARE)
            return cls(cells or _cells_for(boxes / side, side), side, True, from_crops=True)
        sides = np.array([image.source_side for image, _ in in_scenes])
        shares, side = boxes / sides[:, None], float(np.median(sides))
        cells = cells or _cells_for(shares, side)
        surveyed = bool(np.median(box_sizes(shares)) < _SURVEYED_SHARE)
        return cls(cells, side, surveyed, cls(cells, side, surveyed)._sharpness(in_scenes))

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
        if self.from_crops and side < self.side:
            return min(self.cells, max(_USUAL_CELLS, self.area_cells(side)))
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


def _cells_for(boxes: np.ndarray, side: float) -> int:
    """The cells for `boxes` that are given as shares of an image's longer `side`."""
    narrow = np.quantile(long_and_short_sides(boxes)[:, 1], _SMALL_QUANTILE)
    if narrow * _FEW_CELLS >= _BROAD_OBJECT_CELLS:
        return _FEW_CELLS
    small = float(np.quantile(box_sizes(boxes), _SMALL_QUANTILE))
    wanted = min(_SMALL_OBJECT_CELLS / small, _MOST_CELLS_PER_PIXEL * side)
    half_octaves = max(0, round(2 * np.log2(wanted / _USUAL_CELLS)))
    return round(_USUAL_CELLS * 2 ** (half_octaves / 2))
