"""PASCAL VOC's matching of detections to objects, and the curves that follow from it.

Shapes: D detections, G objects.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kfsod.core.boxes import box_ious


@dataclass
class ImageResult:
    """One image's detections, best first, and its objects. Boxes are in original pixels."""

    boxes: np.ndarray
    labels: np.ndarray
    scores: np.ndarray
    true_boxes: np.ndarray
    true_labels: np.ndarray
    ignored: np.ndarray
    task: int = 0

    def reaches(self, thresholds: Sequence[float]) -> np.ndarray:
        """Which detections reach their label's threshold."""
        return self.scores >= np.take(thresholds, self.labels)

    @classmethod
    def from_sample(cls, sample: Mapping[str, Any]) -> ImageResult:
        """From a data sample in the dict form that MMEngine gives to metrics."""
        found = {key: value.cpu().numpy() for key, value in sample["pred_instances"].items()}
        order = np.argsort(-found["scores"], kind="stable")
        truth = sample["gt_instances"], sample["ignored_instances"]
        return cls(
            found["bboxes"][order],
            found["labels"][order],
            found["scores"][order],
            np.concatenate([part["bboxes"].cpu().numpy() for part in truth]),
            np.concatenate([part["labels"].cpu().numpy() for part in truth]),
            np.repeat([False, True], [len(part["labels"]) for part in truth]),
            sample.get("task", 0),
        )


class Curve(NamedTuple):
    """Precision and recall after each detection of one class, best first."""

    precision: np.ndarray
    recall: np.ndarray

    def eleven_point(self) -> float:
        """VOC 2007's AP."""
        levels = np.linspace(0, 1, 11)
        return float(np.mean([self.precision[self.recall >= at].max(initial=0) for at in levels]))

    def break_even(self) -> float:
        """Where precision equals recall: the recall after as many detections as objects."""
        return float(self.recall[self.recall <= self.precision].max(initial=0))

    def area(self) -> float:
        """The all-point AP of VOC 2010 and later."""
        envelope = np.maximum.accumulate(self.precision[::-1])[::-1]
        return float(np.diff(self.recall, prepend=0) @ envelope)


def match(result: ImageResult, iou_thr: float) -> tuple[np.ndarray, np.ndarray]:
    """Which detections are right, and which count at all; each of shape (D,).

    A detection is right if it is the first to overlap its closest object of the class by more
    than `iou_thr`. If that object is ignored, the detection does not count.
    """
    right = np.zeros(len(result.boxes), bool)
    if not (len(right) and len(result.true_boxes)):
        return right, ~right
    overlaps = box_ious(result.boxes, result.true_boxes)
    overlaps *= result.labels[:, None] == result.true_labels
    closest, hit = overlaps.argmax(axis=1), overlaps.max(axis=1) > iou_thr
    right[np.flatnonzero(hit)[np.unique(closest[hit], return_index=True)[1]]] = True
    counts = ~(hit & result.ignored[closest])
    return right & counts, counts


def class_curves(results: Sequence[ImageResult], iou_thr: float) -> dict[int, Curve]:
    """The curve of each label that has objects."""
    matches = [match(result, iou_thr) for result in results]
    right, counts = map(np.concatenate, zip(*matches, strict=True))
    order = np.argsort(-np.concatenate([result.scores for result in results]), kind="stable")
    order = order[counts[order]]
    right, labels = right[order], np.concatenate([result.labels for result in results])[order]
    objects = np.concatenate([result.true_labels[~result.ignored] for result in results])
    curves = {}
    for label, total in zip(*np.unique(objects, return_counts=True), strict=True):
        found = right[labels == label].cumsum()
        curves[int(label)] = Curve(found / np.arange(1, len(found) + 1), found / total)
    return curves
