"""The page's two models, and which of them speaks for a photo."""

from collections.abc import Collection
from functools import lru_cache
from pathlib import Path

import numpy as np

from kfsod.core.examples import compact
from kfsod.core.labelled import LabelledImage
from kfsod.core.progress import Progress, no_progress

from .labels import Box, Labels
from .learners import Learners
from .lessons import Lesson, Lessons
from .start import Start
from .suggestions import Model

#: Boxes of these shares of a photo's longer side are searched at the commonest working scales.
FIRST_BOX_SHARES = (0.25, 0.12, 0.078, 0.055)

# Tuning is of no use once under this share of the boxes that it was given are still there.
_KEPT_SHARE = 2 / 3
# A tuned model beats a quick one on top of it until the examples have grown about this many times.
_MOST_GROWTH = 4


class Models:
    """Learns models, and keeps the latest.

    Attributes:
        quick: Learnt again after every edit, on top of the tuned one's weights.
        tuned: Better, but made in the background, from labels that may have changed since.
    """

    def __init__(self, learners: Learners, lessons: Lessons) -> None:
        self.learners, self.lessons = learners, lessons
        self.quick: Model | None = None
        self.tuned: Model | None = None
        self.still_holds = lru_cache(maxsize=4)(self._still_holds)

    def warm_up(self) -> None:
        """Load the model and use it once, so that the user's first box waits for neither."""
        noise = np.random.default_rng(0).integers(256, size=(96, 128, 3), dtype=np.uint8)
        self.rehearse(noise, FIRST_BOX_SHARES[0], no_progress)

    def rehearse(self, pixels: np.ndarray, share: float, progress: Progress) -> None:
        """Search a photo for a made-up square of this `share` of its longer side.

        The backbone's work is kept, and a real box of about that size then needs little more.
        """
        height, width = pixels.shape[:2]
        side = max(1, min(share * max(width, height), width, height))
        box = np.array([[0, 0, side, side]], np.float32)
        record = LabelledImage(Path(), (width, height), box, ("anything",), np.zeros(1, bool))
        self.learners.learn_at_once(compact(record, pixels), progress).find(pixels, 1, progress)

    def learn_quick(
        self, labels: Labels, progress: Progress, without: Collection[str] = ()
    ) -> Model | None:
        """None if there is no object to learn from."""
        lesson, start = self.lessons.quick(labels, progress, without), self.sound_tuned(labels)
        if not lesson.has_objects:
            return None
        tuned = start.detector if start else None
        detector = self.learners.learn_at_once(lesson.examples, progress, tuned)
        return Model(detector, lesson, lesson.class_ids, is_tuned=False, start=start)

    def learn_fully(
        self, labels: Labels, progress: Progress, without: Collection[str] = ()
    ) -> Model | None:
        """As `learn_quick`, but afresh, from every box, and at the user's effort."""
        lesson = self.lessons.full(labels, progress, without)
        if not lesson.has_objects:
            return None
        detector = self.learners.learn(lesson.examples, progress)
        return Model(detector, lesson, lesson.class_ids, is_tuned=True)

    def load(self, start: Start, labels: Labels, progress: Progress) -> Model:
        """The model of the class file that the page started from, which knows no other label."""
        assert start.class_file is not None
        detector = self.learners.load(start.class_file, progress)
        lesson = Lesson(Labels(labels.classes), start.examples, is_whole=True)
        return Model(detector, lesson, start.class_ids, is_tuned=True)

    def sound_tuned(self, labels: Labels) -> Model | None:
        """The tuned model, unless the user has taken back much of what it has learnt."""
        tuned = self.tuned
        return tuned if tuned and self.still_holds(tuned.lesson.labels, labels) else None

    def in_use(self, labels: Labels) -> Model | None:
        """The tuned model if it has the same classes and enough of the examples."""
        tuned, counts = self.sound_tuned(labels), self.lessons.counts(labels)
        if tuned is None or tuned.known != set(counts):
            return self.quick
        is_outgrown = (
            counts.total() > _MOST_GROWTH * self.lessons.counts(tuned.lesson.labels).total()
        )
        return self.quick if is_outgrown else tuned

    def for_photo(self, photo: str, labels: Labels) -> Model | None:
        """The model in use. But only the quick one can answer a box that has just been drawn."""
        model = self.in_use(labels)
        if model and _drawn(labels, photo) <= _drawn(model.lesson.labels, photo):
            return model
        return self.quick

    def _still_holds(self, then: Labels, now: Labels) -> bool:
        """Whether the user stands by most of the boxes that there were `then`."""
        counts = self.lessons.counts(then)
        lost = sum(counts[key] - then.counts[key] for key in counts if key not in now.classes)
        for key, photo in then.photos.items():
            if (later := now.photos.get(key)) is not photo:
                lost += len(set(photo.objects).difference(later.objects if later else ()))
        return counts.total() - lost >= _KEPT_SHARE * counts.total()


def _drawn(labels: Labels, photo: str) -> set[Box]:
    boxes = labels.photos[photo].boxes if photo in labels.photos else ()
    return {box for box in boxes if box.kind == "drawn"}
