"""Where a detector's errors lie, class by class."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from kfsod.core.boxes import box_ious

from .matching import ImageResult, match

OUTCOMES = ("found", "misnamed", "loose", "missed", "false alarms")

_IOU, _LOOSE_IOU = 0.5, 0.1


def diagnose(
    results: Sequence[ImageResult], thresholds: Sequence[float]
) -> dict[int, Counter[str]]:
    """Count each label's `OUTCOMES` among the detections that reach its threshold.

    An object is found, or else misnamed (a good box of another class), loose (a box of its
    class that overlaps it too little) or missed. A false alarm is any other wrong detection.
    """
    counts: dict[int, Counter[str]] = defaultdict(Counter)
    for result in results:
        right, counted = match(result, _IOU)
        shown = result.reaches(thresholds)
        right, spare = right & shown, counted & shown & ~right
        overlaps = box_ious(result.boxes, result.true_boxes)
        same = result.labels[:, None] == result.true_labels
        found = {int((overlaps[row] * same[row]).argmax()) for row in np.flatnonzero(right)}
        for index in np.flatnonzero(~result.ignored).tolist():
            outcome = "found" if index in found else "missed"
            causes = dict(
                misnamed=~same[:, index] & (overlaps[:, index] > _IOU),
                loose=same[:, index] & (overlaps[:, index] > _LOOSE_IOU),
            )
            for cause, explains in causes.items():
                if outcome == "missed" and (explains & spare).any():
                    outcome, spare[(explains & spare).argmax()] = cause, False
            counts[int(result.true_labels[index])][outcome] += 1
        for label in result.labels[spare].tolist():
            counts[label]["false alarms"] += 1
    return counts
