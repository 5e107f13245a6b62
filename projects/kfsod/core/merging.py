"""From the candidates of all tiles to one box for each object.

Shapes: D boxes, P pairs of them.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .boxes import box_areas, shared_areas
from .detections import Detections

#: What is left of the score of a box that is probably a part, or a second name, of an object.
DOUBT = 0.35
# Of two boxes of a class, the worse is a duplicate if either lies this far inside the other.
_INSIDE = 0.85
# But a box around a better one is an object of its own if it has this many times the area.
_FAR_LARGER = 10
# Boxes of two classes that overlap this much are one object.
_SAME_OBJECT = 0.7
# Boxes are compared this many at a time, so that memory stays small.
_CHUNK = 256


class Overlaps(NamedTuple):
    """The P pairs of boxes that touch, ordered by their better box."""

    better: np.ndarray
    worse: np.ndarray
    shared: np.ndarray


def merge(
    candidates: Detections, nms_iou: float, companions: Collection[tuple[int, int]] = ()
) -> Detections:
    """One box for each object, best first.

    Close duplicates are dropped. A box that is only probably a duplicate keeps a low score.

    Args:
        candidates: In any order.
        nms_iou: Two boxes of a class that overlap by more than this are one object.
        companions: As in `Classes`.
    """
    found = candidates.best_first()
    better, worse, shared = overlaps(found.boxes)
    areas = box_areas(found.boxes)
    ious = shared / (areas[better] + areas[worse] - shared)
    same_class = found.labels[better] == found.labels[worse]
    close = same_class & (ious > nms_iou)
    kept = _survivors(len(found), better[close], worse[close])

    is_part = shared > _INSIDE * areas[worse]
    is_around = (shared > _INSIDE * areas[better]) & (areas[worse] < _FAR_LARGER * areas[better])
    doubtful = np.where(same_class, is_part | is_around, ious > _SAME_OBJECT)
    for pair in companions:
        labels = np.sort([found.labels[better], found.labels[worse]], axis=0)
        doubtful &= np.not_equal(labels.T, pair).any(axis=1)
    doubtful &= kept[better]
    trusted = _survivors(len(found), better[doubtful], worse[doubtful])

    scores = np.where(trusted, found.scores, DOUBT * found.scores)
    return replace(found, scores=scores)[kept].best_first()


def _survivors(count: int, better: np.ndarray, worse: np.ndarray) -> np.ndarray:
    """Non-maximum suppression: each box that still stands removes the worse ones of its pairs."""
    stands = np.ones(count, bool)
    owners, starts = np.unique(better, return_index=True)
    for owner, rivals in zip(owners, np.split(worse, starts[1:]), strict=False):
        if stands[owner]:
            stands[rivals] = False
    return stands


def overlaps(boxes: np.ndarray) -> Overlaps:
    """The pairs that touch, among `boxes` that are sorted best first."""
    empty = np.zeros(0, int), np.zeros(0, int), np.zeros(0, np.float32)
    better, worse, shared = map(np.concatenate, zip(empty, *_touching(boxes), strict=True))
    order = np.argsort(better, kind="stable")
    return Overlaps(better[order], worse[order], shared[order])


def _touching(boxes: np.ndarray) -> Iterator[Overlaps]:
    # Sorted by their left edges, the boxes of a chunk are near only a few of the others.
    from_left = np.argsort(boxes[:, 0])
    for start in range(0, len(boxes), _CHUNK):
        rows = from_left[start : start + _CHUNK]
        left, right = boxes[rows, 0].min(), boxes[rows, 2].max()
        near = np.flatnonzero((boxes[:, 2] > left) & (boxes[:, 0] < right))
        shared = shared_areas(boxes[rows], boxes[near])
        own, other = np.nonzero((shared > 0) & (rows[:, None] < near))
        yield Overlaps(rows[own], near[other], shared[own, other])
