"""Running a search over a labelled set, to score it."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from kfsod.core.classes import Classes
from kfsod.core.labelled import LabelledImage, count_boxes, read_pixels
from kfsod.core.progress import Progress, ProgressBars, tracked
from kfsod.core.search import Findings
from kfsod.errors import InputError

from .matching import ImageResult
from .report import Report

logger = logging.getLogger(__name__)


def score_set(
    find: Callable[[np.ndarray, float, Progress], Findings],
    classes: Classes,
    records: Sequence[LabelledImage],
    score_thr: float | None,
    source: str | Path,
) -> Report:
    """Score what `find` gives for `records`, which messages call `source`."""
    names, known = classes.reported, count_boxes(records)
    if not known.keys() & set(names):
        raise InputError(
            f"{source}: has none of the learnt classes ({', '.join(names)}), "
            f"only: {', '.join(sorted(known))}"
        )
    if unscored := sorted(known.keys() ^ set(names)):
        logger.warning("not both learnt and labelled, so not scored: %s", ", ".join(unscored))
    results, progress = [], ProgressBars()
    for record in tracked(records, "Detecting", len(records), progress):
        found, truth = find(read_pixels(record), 0.0, progress).found, record.only(names)
        objects = truth.boxes, truth.labels(names), truth.ignored
        results.append(ImageResult(found.boxes, found.labels, found.scores, *objects))
    thresholds = classes.thresholds if score_thr is None else [score_thr] * len(names)
    return Report.of(results, names, thresholds)
