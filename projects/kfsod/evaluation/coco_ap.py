"""COCO's AP per class, by pycocotools."""

import contextlib
import io
import sys
from collections.abc import Sequence

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from .matching import ImageResult


def coco_class_ap(
    results: Sequence[ImageResult], classes: int, max_detections: int | None = None
) -> dict[str, dict[int, float]]:
    """AP, AP50 and AP75 of each label that has objects. Ignored objects act as crowds.

    Only the best `max_detections` of a class in an image count. Default: all of them.
    """
    truth = [(one.true_boxes, one.true_labels, one.ignored) for one in results]
    found = [(one.boxes, one.labels, one.scores) for one in results]
    with contextlib.redirect_stdout(io.StringIO()):
        evaluation = COCOeval(
            _index(truth, "iscrowd", classes), _index(found, "score", classes), "bbox"
        )
        # Only the headline figures are reported: those of all sizes together.
        evaluation.params.areaRng = evaluation.params.areaRng[:1]
        evaluation.params.maxDets = [max_detections or sys.maxsize]
        evaluation.evaluate()
        evaluation.accumulate()
    precision = evaluation.eval["precision"][..., 0, 0].mean(axis=1)  # IoU thresholds x classes
    present = np.flatnonzero(precision[0] >= 0).tolist()
    rows = dict(AP=precision.mean(axis=0), AP50=precision[0], AP75=precision[5])
    return {name: {label: float(row[label]) for label in present} for name, row in rows.items()}


def _index(images: Sequence[tuple[np.ndarray, ...]], field: str, classes: int) -> COCO:
    annotations: list[dict] = []
    for image_id, columns in enumerate(images):
        for (x0, y0, x1, y1), label, value in zip(*(one.tolist() for one in columns), strict=True):
            box = dict(bbox=[x0, y0, x1 - x0, y1 - y0], area=(x1 - x0) * (y1 - y0))
            ids = dict(id=len(annotations) + 1, image_id=image_id, category_id=label)
            annotations.append({**ids, **box, field: value})
    index = COCO()
    index.dataset = dict(
        images=[dict(id=image_id) for image_id in range(len(images))],
        categories=[dict(id=label) for label in range(classes)],
        annotations=annotations,
    )
    index.createIndex()
    return index
