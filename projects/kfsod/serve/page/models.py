"""The page's two models, and which of them speaks for a photo."""

from collections.abc import Collection
from functools import lru_cache
from pathlib import Path

import numpy as np

from kfsod.core.examples import compact
from kfsod.core.labelled import LabelledImage
from kfsod.core.progress import Progress, no_progress
from kfsod.core.settings import Effort

from .labels import Box, Labels
from .learners import Learners
from .lessons import Lesson, Lessons
from .start import Start
from .suggestions import Model

# A tuned model is used while the examples that it was made from are this share of today's.
_FRESH_SHARE = 2 / 3


class Models:
    """Learns models, and keeps the latest.

    Attributes:
        quick: Learnt again after every edit.
        tuned: Better, but made in the background, from labels that may have changed since.
    """

    def __init__(self, learners: Learners, lessons: Lessons) -> None:
        self.learners, self.lessons = learners, lessons
        self.quick: Model | None = None
        self.tuned: Model | None = None
        self.is_fresh = lru_cache(maxsize=4)(self._is_fresh)

    @property
    def tunes(self) -> bool:
        return self.learners.settings.effort != "quick"

    def warm_up(self) -> None:
        """Load the model and use it once, so that the user's first box waits for neither."""
        pixels = np.random.default_rng(0).integers(256, size=(96, 128, 3), dtype=np.uint8)
        box = np.array([[32, 24, 72, 64]], np.float32)
        record = LabelledImage(Path(), (128, 96), box, ("noise",), np.zeros(1, bool))
        detector = self.learners.learn(compact(record, pixels), "quick", no_progress)
        detector.find(pixels, None, no_progress)

    def learn_quick(
        self, labels: Labels, progress: Progress, without: Collection[str] = ()
    ) -> Model | None:
        """None if there is no object to learn from."""
        return self._learn(self.lessons.quick(labels, progress, without), "quick", progress)

    def learn_fully(
        self, labels: Labels, progress: Progress, without: Collection[str] = ()
    ) -> Model | None:
        """As `learn_quick`, but from every box and at the user's effort."""
        lesson = self.lessons.full(labels, progress, without)
        return self._learn(lesson, self.learners.settings.effort, progress)

    def load(self, start: Start, labels: Labels, progress: Progress) -> Model:
        """The model of the class file that the page started from, which knows no other label."""
        assert start.class_file is not None
        detector = self.learners.load(start.class_file, progress)
        lesson = Lesson(Labels(labels.classes), start.examples, is_whole=True)
        return Model(detector, lesson, start.class_ids, self.tunes)

    def in_use(self, labels: Labels) -> Model | None:
        tuned = self.tuned
        is_current = tuned is not None and tuned.known == set(self.lessons.counts(labels))
        if tuned and is_current and self.is_fresh(tuned.lesson.labels, labels):
            return tuned
        return self.quick

    def for_photo(self, photo: str, labels: Labels) -> Model | None:
        """The model in use. But only the quick one can answer a box that has just been drawn."""
        model = self.in_use(labels)
        if model and _drawn(labels, photo) <= _drawn(model.lesson.labels, photo):
            return model
        return self.quick

    def _learn(self, lesson: Lesson, effort: Effort, progress: Progress) -> Model | None:
        if not lesson.has_objects:
            return None
        detector = self.learners.learn(lesson.examples, effort, progress)
        class_ids = {name: key for key, name in lesson.labels.names.items()}
        return Model(detector, lesson, class_ids, is_tuned=effort != "quick")

    def _is_fresh(self, then: Labels, now: Labels) -> bool:
        """Whether tuning on the labels as they were `then` is still of use."""
        counts_then, counts_now = self.lessons.counts(then), self.lessons.counts(now)
        lost = sum(
            len(set(photo.objects).difference(now.photos[key].objects if key in now.photos else ()))
            for key, photo in then.photos.items()
            if now.photos.get(key) is not photo
        )
        shared, most = counts_then.total() - lost, max(counts_then.total(), counts_now.total())
        return counts_then.keys() == counts_now.keys() and shared >= _FRESH_SHARE * most


def _drawn(labels: Labels, photo: str) -> set[Box]:
    boxes = labels.photos[photo].boxes if photo in labels.photos else ()
    return {box for box in boxes if box.kind == "drawn"}
