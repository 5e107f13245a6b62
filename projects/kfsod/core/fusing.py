"""Averaging several searches of one image. Their chance errors differ, and the objects do not."""

from collections.abc import Sequence

import numpy as np

from .boxes import box_areas
from .detections import Detections
from .merging import overlaps

# Boxes of a class from two searches are of one object if they overlap by more than this.
_SAME_OBJECT = 0.5


def fuse(searches: Sequence[Detections]) -> Detections:
    """Each object with its mean box, and its mean score, which is 0 in a search that missed it."""
    joined = Detections.join(searches)
    order = np.argsort(-joined.scores, kind="stable")
    found = joined[order]
    origins = np.repeat(np.arange(len(searches)), [len(one) for one in searches])[order]

    better, worse, shared = overlaps(found.boxes)
    areas = box_areas(found.boxes)
    alike = shared > _SAME_OBJECT * (areas[better] + areas[worse] - shared)
    alike &= (found.labels[better] == found.labels[worse]) & (origins[better] != origins[worse])
    # The best box of each object takes the best matching one of every other search.
    leaders, taken = np.arange(len(found)), set()
    for leader, other in sorted(zip(better[alike].tolist(), worse[alike].tolist(), strict=True)):
        both_free = leaders[leader] == leader and leaders[other] == other
        if both_free and (leader, origins[other]) not in taken:
            leaders[other] = leader
            taken.add((leader, origins[other]))

    rows, objects = np.unique(leaders, return_inverse=True)
    totals, boxes = np.zeros(len(rows), np.float32), np.zeros((len(rows), 4), np.float32)
    np.add.at(totals, objects, found.scores)
    np.add.at(boxes, objects, found.boxes * (found.scores / totals[objects])[:, None])
    return Detections(boxes, totals / len(searches), found.labels[rows]).best_first()
