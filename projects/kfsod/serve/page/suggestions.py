"""What a model finds in a photo, and which of that is news to the user."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from kfsod.core.boxes import box_ious, shares_inside
from kfsod.core.progress import Progress

from .labels import Corners, Labels, PhotoLabels, corners_of
from .lessons import Lesson

if TYPE_CHECKING:
    from kfsod.apis import FewShotInferencer

#: The lowest threshold that the page offers.
LOWEST_SCORE = 0.05

# A suggestion is answered by a box that it overlaps this much, whatever that box's class;
_ANSWERED_IOU = 0.5
# and by a confirmed box of its own class that holds this share of it, or overlaps it that much.
_PART_SHARE, _LOOSE_IOU = 0.85, 0.35


class Suggestion(NamedTuple):
    """A found box. `threshold` is the score that the model has learnt to ask of its class."""

    id: str
    corners: Corners
    class_id: str
    score: float
    threshold: float

    def reaches(self, threshold: float | None) -> bool:
        return self.score >= (self.threshold if threshold is None else threshold)


class Found(NamedTuple):
    """A photo's suggestions, best first; the serial number of their model; and what to add."""

    suggestions: list[Suggestion]
    serial: int
    remark: str = ""


@dataclass(frozen=True, eq=False)
class Model:
    """A detector, with what it has learnt from.

    Attributes:
        detector: It does not change any more.
        lesson: Its examples, and the labels that they were taken from.
        class_ids: By the detector's names for its classes.
        is_tuned: False for one that was learnt at once.
        start: The tuned model on whose weights it was learnt, if any.
        serial: Higher for a later model.
    """

    detector: FewShotInferencer
    lesson: Lesson
    class_ids: dict[str, str]
    is_tuned: bool
    start: Model | None = None
    serial: int = field(default_factory=count().__next__)

    @cached_property
    def sources(self) -> set[str]:
        """The hashes of the photos that it has learnt from."""
        own = {example.source for example in self.lesson.examples}
        return own | self.start.sources if self.start else own

    @cached_property
    def known(self) -> set[str]:
        """The ids of the classes that it finds."""
        return {self.class_ids[name] for name in self.detector.classes}

    def has_learnt_all(self, labels: Labels) -> bool:
        """Whether learning from all of `labels` would give this model again."""
        same_names = all(labels.names.get(key) == name for name, key in self.class_ids.items())
        return self.lesson.is_whole and self.lesson.labels.photos == labels.photos and same_names

    def suggest(self, pixels: np.ndarray, progress: Progress) -> Found:
        names, thresholds = self.detector.classes, self.detector.learnt_classes.thresholds
        found, _, remark = self.detector.find(pixels, min(LOWEST_SCORE, *thresholds), progress)
        boxes = found.boxes.astype(float).clip(0, pixels.shape[1::-1] * 2).round(2).tolist()
        suggestions = []
        for box, label, score in zip(boxes, found.labels, found.scores.tolist(), strict=True):
            x0, y0, x1, y1 = box
            class_id = self.class_ids[names[label]]
            key = hashlib.sha256(f"{box} {class_id}".encode()).hexdigest()[:16]
            if x0 < x1 and y0 < y1:
                suggestions.append(
                    Suggestion(key, (x0, y0, x1, y1), class_id, score, thresholds[label])
                )
        return Found(suggestions, self.serial, remark)


def unanswered(suggestions: list[Suggestion], photo: PhotoLabels | None) -> list[Suggestion]:
    """Those about which the user has said nothing, by a box or by marking the photo as done."""
    if photo is None:
        return suggestions
    taken = {box.id for box in photo.boxes}
    left = [
        one
        for one in suggestions
        if one.id not in taken and one.class_id not in (photo.done_for or ())
    ]
    own = corners_of(left)
    boxes = corners_of(photo.boxes)
    classes = np.array([box.class_id if box.kind != "rejected" else "" for box in photo.boxes], str)
    same_class = np.array([one.class_id for one in left], str)[:, None] == classes
    ious = box_ious(own, boxes)
    is_repeat = same_class & ((ious > _LOOSE_IOU) | (shares_inside(own, boxes) > _PART_SHARE))
    is_answered = ((ious > _ANSWERED_IOU) | is_repeat).any(axis=1)
    return [one for one, answered in zip(left, is_answered, strict=True) if not answered]
