"""How good a model is, judged on done photos that it has not learnt from."""

from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from kfsod.core.examples import pixel_hash
from kfsod.core.labelled import count_boxes, require_size
from kfsod.core.progress import Progress
from kfsod.errors import InputError
from kfsod.evaluation.counting import Counting
from kfsod.evaluation.matching import ImageResult

from .labels import Labels, PhotoLabels, corners_of
from .models import Models
from .photos import Photos
from .suggestions import Model, Suggestion

# With less than this to judge by, nothing is said.
_FEWEST_PHOTOS, _FEWEST_OBJECTS = 2, 10
# No more photos than this are searched for a judgement.
_MOST_PHOTOS = 20

# Of the done photos, one in so many is set aside, starting with the second.
_SPACING = 4
# Others stand in until this share of the done photos is set aside.
_LARGEST_SHARE = 0.4


class Quality(NamedTuple):
    """The shares, in percent, of the objects that are found and of the boxes that are right."""

    photos: int
    objects: int
    recall: float
    precision: float | None
    is_tuned: bool


def set_aside(labels: Labels, examples: Counter[str]) -> list[str]:
    """The done photos to judge by, if there are enough.

    They leave each class at least half of its `examples`. If those whose turn it is are too few
    for that, others stand in.
    """
    spacing = max(_SPACING, len(labels.done) // _MOST_PHOTOS)
    in_turn = labels.done[1::spacing][:_MOST_PHOTOS]
    others = [key for key in labels.done if key not in in_turn and labels.photos[key].objects]
    aside: dict[str, PhotoLabels] = {}
    taken: Counter[str] = Counter()
    for key in [*in_turn, *others]:
        is_full = _is_enough(aside.values()) or len(aside) + 1 > _LARGEST_SHARE * len(labels.done)
        if key not in in_turn and is_full:
            break
        own = Counter(str(box.class_id) for box in labels.photos[key].objects)
        if all(2 * (taken[name] + count) <= examples[name] for name, count in own.items()):
            aside[key] = labels.photos[key]
            taken += own
    return list(aside) if _is_enough(aside.values()) else []


def judge(labels: Labels, models: Models, photos: Photos, progress: Progress) -> Judgement | None:
    """Judge the model in use. None until there is enough to judge by.

    The quick model learns from all photos, so a twin stands in for it that has gone without some.
    """
    model, tuned = models.in_use(labels), models.sound_tuned(labels)
    is_quick = model is not tuned
    unseen = set_aside(labels, models.lessons.counts(labels)) if is_quick else labels.done
    unseen = [photo for photo in unseen if not (tuned and photo in tuned.lesson.photos)]
    if model is None or not _is_enough([labels.photos[photo] for photo in unseen]):
        return None
    if is_quick and (model := models.learn_quick(labels, progress, without=unseen)) is None:
        return None
    assert model is not None
    searched = []
    for photo in unseen[:_MOST_PHOTOS]:
        with suppress(InputError):
            pixels, labelled = photos.read(photo), labels.photos[photo]
            require_size(labelled.record, (pixels.shape[1], pixels.shape[0]))
            if pixel_hash(pixels) not in model.sources:  # It may be a copy of an example.
                searched.append((labelled, model.suggest(pixels, progress).suggestions))
    return Judgement(model, searched) if _is_enough([one for one, _ in searched]) else None


def _is_enough(photos: Collection[PhotoLabels]) -> bool:
    objects = sum(len(photo.objects) for photo in photos)
    return len(photos) >= _FEWEST_PHOTOS and objects >= _FEWEST_OBJECTS


class Judgement:
    """What `model` found in some done photos, beside what is there."""

    def __init__(
        self, model: Model, photos: Sequence[tuple[PhotoLabels, list[Suggestion]]]
    ) -> None:
        self._is_tuned = model.is_tuned
        truths = count_boxes(photo.record for photo, _ in photos)
        self._classes = sorted(model.known | set(truths))
        self._learnt = {one.class_id: one.threshold for _, found in photos for one in found}
        self._results = [self._result(photo, found) for photo, found in photos]

    def at(self, threshold: float | None) -> Quality:
        """None means each class's learnt threshold."""
        learnt = [self._learnt.get(key, 1.0) for key in self._classes]
        thresholds = learnt if threshold is None else [threshold] * len(learnt)
        counting = Counting.of(self._results, thresholds)
        has_boxes = any(result.reaches(thresholds).any() for result in self._results)
        objects = sum(int((~result.ignored).sum()) for result in self._results)
        precision = counting.precision if has_boxes else None
        return Quality(len(self._results), objects, counting.recall, precision, self._is_tuned)

    def _result(self, photo: PhotoLabels, suggestions: list[Suggestion]) -> ImageResult:
        """Only the classes for which the photo is done are judged."""
        judged = photo.record.complete_for.intersection(self._classes)
        truth = photo.record.only(judged)
        found = [one for one in suggestions if one.class_id in judged]
        return ImageResult(
            corners_of(found),
            np.array([self._classes.index(one.class_id) for one in found], np.int64),
            np.array([one.score for one in found]),
            truth.boxes,
            truth.labels(self._classes),
            truth.ignored,
        )
