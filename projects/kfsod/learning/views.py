"""Augmented windows around a user's examples, at the working scale."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from kfsod.core.examples import ExampleImage, reframe
from kfsod.core.labelled import LabelledImage
from kfsod.core.scale import WorkingScale
from kfsod.core.warping import resize
from kfsod.datasets.shots import BoxRef

_FILL = (104, 116, 124)
# This share of the views lies anywhere in an image, to show its background.
_BACKGROUND_SHARE = 0.15
# This share is turned by quarters. Most things are upright, and those seen from above are not.
_TURNED_SHARE = 0.3
# Past the budget of views, this many boxes of a class are still used.
_MOST_BOXES = 50


class View(NamedTuple):
    """A window's labels and pixels. A plain view also says which example it `shows`."""

    record: LabelledImage
    pixels: np.ndarray
    shows: BoxRef | None


def window_cells(scale: WorkingScale) -> int:
    """The side of a view: room for a large object, and no more, since cost goes by area."""
    return int(np.clip(1.3 * scale.largest, 16, 22))


def draw_views(
    images: Sequence[ExampleImage],
    scale: WorkingScale,
    count: int,
    stride: int,
    mirror: bool,
    rng: np.random.Generator,
) -> Iterator[View]:
    """About `count` views, shared evenly among the classes and then among their boxes.

    Each box, up to a limit per class, gets at least one plain view.
    Each view's path is unique.
    """
    by_class = defaultdict(list)
    for index, image in enumerate(images):
        for row, name in image.record.usable():
            by_class[name].append((index, row))
    plans: dict[int, list[tuple[int | None, bool]]] = defaultdict(list)
    for boxes in by_class.values():
        share = round(count * (1 - _BACKGROUND_SHARE) / len(by_class))
        order = rng.permutation(len(boxes)) if len(boxes) > _MOST_BOXES else range(len(boxes))
        for turn in range(max(share, min(len(boxes), _MOST_BOXES))):
            index, row = boxes[order[turn % len(boxes)]]
            plans[index].append((row, turn < len(boxes)))
    scenes = [index for index, image in enumerate(images) if not image.is_crop]
    empty = [index for index in scenes if not images[index].record.usable()]
    if scenes:
        for index in [*rng.choice(scenes, round(count * _BACKGROUND_SHARE)).tolist(), *empty * 2]:
            plans[index].append((None, False))

    for index in sorted(plans):
        pixels = images[index].pixels()
        for number, (focus, plain) in enumerate(plans[index]):
            record, view = _view(images[index], pixels, focus, plain, scale, stride, rng)
            if mirror and not plain:
                record, view = _reorient(record, view, rng)
            shows = (images[index].record, focus) if plain and focus is not None else None
            yield View(replace(record, path=Path(f"{index}-{number}")), view, shows)


def _view(
    image: ExampleImage,
    pixels: np.ndarray,
    focus: int | None,
    plain: bool,
    scale: WorkingScale,
    stride: int,
    rng: np.random.Generator,
) -> tuple[LabelledImage, np.ndarray]:
    record, side = image.record, window_cells(scale) * stride
    size = np.array(record.size)
    low, high = (rng.random(2) * size,) * 2 if focus is None else record.boxes[focus].reshape(2, 2)
    extent = (high - low).max()

    zoom = stride * scale.example_cells(image.source_side) / image.source_side
    if image.is_crop:
        zoom = 0.45 * side / extent
    if not plain:
        zoom *= 2 ** rng.uniform(-0.5, 0.4)
        # A search also runs at half the scale, where large objects are found.
        zoom /= 2 if extent * zoom > 6 * stride and rng.random() < 0.3 else 1
    if extent * zoom > 0.9 * side:
        zoom = side * rng.uniform(0.55, 0.9) / extent

    # The window holds the box, and stays inside the image where that is large enough.
    span = side / zoom
    origin = high - span + (0.5 if plain else rng.uniform(0.1, 0.9, 2)) * (span - (high - low))
    origin = origin.clip(np.minimum(0, size - span), np.maximum(0, size - span))
    view = _cut(pixels, origin / size, (origin + span) / size, side)
    if not plain:
        gains = 2 ** (rng.uniform(-0.35, 0.25) + rng.uniform(-0.06, 0.06, 3))
        view = (view * gains.astype(np.float32)).clip(0, 255).astype(np.uint8)
    if focus is not None:  # The box that a view is for comes first.
        others = [row for row in range(len(record.names)) if row != focus]
        record = record.select([focus, *others], record.complete)
    return reframe(record, (record.boxes - np.tile(origin, 2)) * zoom, (side, side)), view


def _cut(pixels: np.ndarray, low: np.ndarray, high: np.ndarray, side: int) -> np.ndarray:
    """The square between two corners, given as fractions of the image, at `side` pixels."""
    zooms = side / (high - low) / pixels.shape[1::-1]
    if zooms.min() < 0.7:  # A warp samples points, and would alias.
        size = np.maximum(1, side / (high - low)).round().astype(int)
        pixels = resize(pixels, (int(size[0]), int(size[1])))
        zooms = side / (high - low) / size
    shift = -low * side / (high - low) + (zooms - 1) / 2  # OpenCV counts from pixel centres.
    matrix = np.column_stack([np.diag(zooms), shift])
    return cv2.warpAffine(pixels, matrix, (side, side), flags=cv2.INTER_CUBIC, borderValue=_FILL)


def _reorient(
    record: LabelledImage, view: np.ndarray, rng: np.random.Generator
) -> tuple[LabelledImage, np.ndarray]:
    corners: np.ndarray = record.boxes.reshape(-1, 2, 2).copy()
    side = len(view)
    turned = rng.random() < _TURNED_SHARE
    if turned and rng.random() < 2 / 3:
        view, corners = view.swapaxes(0, 1), corners[..., ::-1].copy()
    for axis in (0, 1) if turned else (0,):
        if rng.random() < 0.5:
            view = np.flip(view, 1 - axis)
            corners[..., axis] = side - corners[:, ::-1, axis]
    return replace(record, boxes=corners.reshape(-1, 4)), np.ascontiguousarray(view)
