"""From the candidates of all tiles to one box for each object."""

from dataclasses import replace

import numpy as np

from .boxes import box_ious, shares_inside
from .detections import Detections

#: What is left of the score of a box that is probably a part, or a second name, of an object.
PART_PENALTY = 0.4
# A box that lies this far inside a better one of its class is likely a part of it.
_INSIDE = 0.9
# Boxes of two classes that overlap this much are one object.
_SAME_OBJECT = 0.7


def merge(candidates: Detections, nms_iou: float, score_thr: float) -> Detections:
    """Drop duplicates, score down likely parts, and sort the rest, best first."""
    found = candidates[candidates.scores >= score_thr].best_first()
    kept, redundant = np.ones(len(found), bool), np.zeros(len(found), bool)
    for row in range(len(found)):
        if not kept[row]:
            continue
        box, weaker = found.boxes[[row]], slice(row + 1, None)
        same_class = found.labels[weaker] == found.labels[row]
        ious = box_ious(found.boxes[weaker], box)[:, 0]
        inside = shares_inside(found.boxes[weaker], box)[:, 0] > _INSIDE
        kept[weaker] &= ~(same_class & (ious > nms_iou))
        redundant[weaker] |= same_class & inside | (ious > _SAME_OBJECT)
    found = replace(found, scores=np.where(redundant, PART_PENALTY * found.scores, found.scores))
    return found[kept & (found.scores >= score_thr)].best_first()
