"""Augmented windows around a user's examples, at the scales that a search will use."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kfsod.core.classes import example_zoom
from kfsod.core.examples import ExampleImage, cut_window, is_negative
from kfsod.core.labelled import LabelledImage
from kfsod.core.scale import WorkingScale
from kfsod.core.warping import Pose

from .pasting import Ground, crowd

#: An example: the index of its image, and the row of its box.
ExampleId = tuple[int, int]

# A window is a little larger than its object.
_ROOM = 1.15
# Changes of brightness, and of each colour's, in octaves.
_BRIGHTNESS, _TINT = (-0.35, 0.25), 0.06
# An object of more cells than this is also found at half the scale.
_LARGE_CELLS = 6
# A crop does not say how much of its photo it filled, so it is also shown this much larger.
_CROP_OCTAVES = 1.0
# An object of this many cells across is surely seen at half the scale.
_VISIBLE_CELLS = 4


@dataclass(frozen=True)
class ViewPlan:
    """Which views to draw.

    Attributes:
        cells: The cells of all views together, though every class gets its plain views.
        views_per_box: No more views than this many for each example.
        plain_per_class: The most examples of a class that get a plain view.
        sides: A view has the first of these sides, in cells, that holds its object.
        background_share: Of the views, those that lie anywhere in an image.
        zoom_range: Of the other augmented views, in octaves.
        halved_share: Of those of large objects, the views at half the scale.
        enlarged_share: Of all augmented views, those that their object fills. They keep a model
            from forgetting objects larger than the examples.
        turned_share: Those turned by quarters. Most things are upright; from above, none are.
        crowded_share: Of the views of an example, those that are shown again with a crowd of it.
    """

    cells: int
    views_per_box: int
    plain_per_class: int
    sides: Sequence[int]
    background_share: float = 0.0
    zoom_range: tuple[float, float] = (0.0, 0.0)
    halved_share: float = 0.0
    enlarged_share: float = 0.0
    turned_share: float = 0.0
    crowded_share: float = 0.0


class View(NamedTuple):
    """A window's labels. Its path is a name that no other view has.

    Attributes:
        record: Its size and boxes.
        examples: Which example each of its boxes is.
        plain: Whether it shows its first box unchanged.
        upright: Whether it is neither mirrored nor turned.
        complete_for: The classes of which every object in it has a box.
        zoom: To its pixels, from those of an image of the examples' usual size.
        crowded: Whether some of its objects are pasted copies.
    """

    record: LabelledImage
    examples: Sequence[ExampleId]
    plain: bool
    upright: bool
    complete_for: frozenset[str]
    zoom: float
    crowded: bool = False


class _Wanted(NamedTuple):
    """A view to draw of some image: around the box in `row`, or anywhere if that is None."""

    row: int | None
    plain: bool = False
    zoom: float = 1.0


class ViewDrawer:
    """Draws the views of a `ViewPlan`, shared evenly among the classes, then among their boxes.

    Args:
        images: The examples.
        scale: The working scale.
        plan: Which views to draw.
        stride: Pixels per cell.
        mirror: Whether views may be mirrored and turned.
        rng: Decides everything.
    """

    def __init__(
        self,
        images: Sequence[ExampleImage],
        scale: WorkingScale,
        plan: ViewPlan,
        stride: int,
        mirror: bool,
        rng: np.random.Generator,
    ) -> None:
        self.images, self.scale, self.plan = images, scale, plan
        self.stride, self.mirror, self.rng = stride, mirror, rng
        self._ground = Ground([image for image in images if image.is_crop], stride, rng)
        self._wanted = self._share_out()

    def __len__(self) -> int:
        return sum(map(len, self._wanted.values()))

    def __iter__(self) -> Iterator[list[tuple[View, np.ndarray]]]:
        """Each view with its pixels, followed by its crowded twin if it has one."""
        (crowd_rng,) = self.rng.spawn(1)
        for index in sorted(self._wanted):
            pixels = self.images[index].pixels()
            for number, wanted in enumerate(self._wanted[index]):
                view, window = self._draw(index, pixels, wanted, Path(f"{index}-{number}"))
                if wanted.row is not None and crowd_rng.random() < self.plan.crowded_share:
                    yield [(view, window), *_crowded(view, window, crowd_rng)]
                else:
                    yield [(view, window)]

    def halved(self, most: int) -> Iterator[tuple[View, np.ndarray]]:
        """Plain views at half the working scale, of up to `most` of the narrowest examples."""
        widths = {
            (index, row): self._sides(index, row).min()
            for index, image in enumerate(self.images)
            for row, name in image.record.usable()
            if not is_negative(name)
        }
        for index, row in sorted(widths, key=widths.__getitem__)[:most]:
            if widths[index, row] < _VISIBLE_CELLS:
                wanted = _Wanted(row, plain=True, zoom=0.5)
                yield self._draw(index, self.images[index].pixels(), wanted, Path("halved"))

    def _share_out(self) -> dict[int, list[_Wanted]]:
        plan, by_class = self.plan, defaultdict(list)
        for index, image in enumerate(self.images):
            for row, name in image.record.usable():
                by_class[name].append((index, row))
        examples = [example for own in by_class.values() for example in own]
        mean_cells = np.mean([self._side(self._extent(*example)) ** 2 for example in examples])
        count = min(plan.views_per_box * len(examples), plan.cells / float(mean_cells))
        per_class = round(count * (1 - plan.background_share) / len(by_class))

        wanted: dict[int, list[_Wanted]] = defaultdict(list)
        for own in by_class.values():
            order, plain = self.rng.permutation(len(own)), min(len(own), plan.plain_per_class)
            for turn in range(max(per_class, plain)):
                index, row = own[order[turn % len(own)]]
                wanted[index].append(_Wanted(row, plain=turn < plain))
        scenes = [index for index, image in enumerate(self.images) if not image.is_crop]
        if scenes and plan.background_share:
            empty = [index for index in scenes if not self.images[index].record.usable()]
            budget = round(count * plan.background_share)
            drawn = self.rng.choice(scenes, budget).tolist()
            for index in drawn + self.rng.permutation(empty * 2)[: max(2, 2 * budget)].tolist():
                wanted[index].append(_Wanted(None))
        return wanted

    def _zoom(self, index: int) -> float:
        """From an image's pixels to a view's, at the working scale."""
        image = self.images[index]
        if image.is_crop:
            return self.stride * self.scale.cells / self.scale.side
        return self.stride * self.scale.example_cells(image.source_side) / image.source_side

    def _sides(self, index: int, row: int) -> np.ndarray:
        """An example's width and height, in cells at the working scale."""
        box = self.images[index].record.boxes[row].astype(float)
        return (box[2:] - box[:2]) * self._zoom(index) / self.stride

    def _extent(self, index: int, row: int) -> float:
        return float(self._sides(index, row).max())

    def _side(self, extent: float) -> int:
        sides = self.plan.sides
        return next((side for side in sides if side >= _ROOM * extent), sides[-1])

    def _draw(
        self, index: int, pixels: np.ndarray, wanted: _Wanted, name: Path
    ) -> tuple[View, np.ndarray]:
        image, rng = self.images[index], self.rng
        pose, side = self._place(index, wanted)
        if self.mirror and not wanted.plain:
            turns = int(rng.integers(4)) if rng.random() < self.plan.turned_share else 0
            pose = pose._replace(degrees=90 * turns, mirror=rng.random() < 0.5)
        # The box that a view is for comes first. Names carry each box's row through the cut.
        rows = sorted(range(len(image.record.names)), key=lambda row: row != wanted.row)
        numbered = replace(image.record.select(rows), names=tuple(map(str, rows)))
        record, window = cut_window(numbered, pixels, pose, (side, side))
        rows = list(map(int, record.names))
        record = replace(record, path=name, names=tuple(image.record.names[row] for row in rows))
        if image.is_crop:
            window = self._ground.around(window, record.boxes[0])
        if not wanted.plain:
            gains = 2 ** (rng.uniform(*_BRIGHTNESS) + rng.uniform(-_TINT, _TINT, 3))
            window = (window * gains.astype(np.float32)).clip(0, 255).astype(np.uint8)
        upright = not (pose.mirror or pose.degrees)
        examples = [(index, row) for row in rows]
        zoom = pose.zoom / example_zoom(image, self.scale)
        return View(record, examples, wanted.plain, upright, image.complete_for, zoom), window

    def _place(self, index: int, wanted: _Wanted) -> tuple[Pose, int]:
        """A view's centre and zoom, and its side in pixels."""
        record, plan, rng = self.images[index].record, self.plan, self.rng
        size = np.array(record.size)
        if wanted.row is None:
            extent, low = 0.0, rng.random(2) * size
            high = low
        else:
            extent, (low, high) = (
                self._extent(index, wanted.row),
                record.boxes[wanted.row].reshape(2, 2),
            )
        change = wanted.zoom if wanted.plain else 2 ** rng.uniform(*plan.zoom_range)
        if self.images[index].is_crop and not wanted.plain:
            change *= 2 ** rng.uniform(0, _CROP_OCTAVES)
        if not wanted.plain and extent and rng.random() < plan.enlarged_share:
            change = plan.sides[1] * rng.uniform(0.6, 0.85) / extent
        elif not wanted.plain and extent > _LARGE_CELLS and rng.random() < plan.halved_share:
            change /= 2
        side = self._side(extent * change)
        while extent * change > side:
            change *= 0.5 if wanted.plain else rng.uniform(0.6, 0.9)
        zoom = self._zoom(index) * change

        # The window holds the box, and stays inside the image where that is large enough.
        span = side * self.stride / zoom
        corner = (
            high
            - span
            + (0.5 if wanted.plain else rng.uniform(0.1, 0.9, 2)) * (span - (high - low))
        )
        corner = corner.clip(np.minimum(0, size - span), np.maximum(0, size - span))
        return Pose(corner + span / 2, zoom), side * self.stride


def _crowded(
    view: View, window: np.ndarray, rng: np.random.Generator
) -> Iterator[tuple[View, np.ndarray]]:
    """`view` with copies of its first object pasted in, unless there is no room for one."""
    record = view.record
    scene, copies = crowd(window, record.boxes, rng)
    if count := len(copies):
        record = replace(
            record,
            path=record.path.with_suffix(".crowded"),
            boxes=np.r_[record.boxes, copies],
            names=record.names + record.names[:1] * count,
            ignored=np.r_[record.ignored, np.zeros(count, bool)],
        )
        examples = [*view.examples, *[view.examples[0]] * count]
        yield view._replace(record=record, examples=examples, plain=False, crowded=True), scene
