"""How good the boxes above a threshold are, with all classes pooled, at an IoU of 0.5."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .matching import ImageResult, match

_IOU = 0.5


class Counting(NamedTuple):
    """In percent, but for the threshold.

    Attributes:
        precision: Of the reported boxes, those that are right.
        recall: Of the objects, those that are found.
        f1: The harmonic mean of the two.
        count_error: How far each image's count is off, summed, as a share of all objects.
        best_threshold: The single threshold that would have given the highest F1.
        best_f1: That F1.
    """

    precision: float
    recall: float
    f1: float
    count_error: float
    best_threshold: float
    best_f1: float

    @classmethod
    def of(cls, results: Sequence[ImageResult], thresholds: Sequence[float]) -> Counting:
        """Given each label's threshold."""
        right, scores, shown, miscounted = [], [], [], 0
        for result in results:
            is_right, counts = match(result, _IOU)
            right.append(is_right[counts])
            scores.append(result.scores[counts])
            shown.append(result.reaches(thresholds)[counts])
            miscounted += abs(shown[-1].sum() - (~result.ignored).sum())
        objects = max(1, sum(int((~result.ignored).sum()) for result in results))
        is_right, score, is_shown = map(np.concatenate, (right, scores, shown))
        found, reported = int(is_right[is_shown].sum()), int(is_shown.sum())

        order = np.argsort(-score, kind="stable")
        f1_by_rank = 2 * is_right[order].cumsum() / (np.arange(1, len(order) + 1) + objects)
        return cls(
            precision=100 * found / max(1, reported),
            recall=100 * found / objects,
            f1=200 * found / (reported + objects),
            count_error=100 * int(miscounted) / objects,
            best_threshold=float(score[order[f1_by_rank.argmax()]]) if len(order) else 1.0,
            best_f1=100 * float(f1_by_rank.max(initial=0)),
        )
