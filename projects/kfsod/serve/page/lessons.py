"""From the labels to the examples that a model learns from."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np

from kfsod.core.examples import NEGATIVE, ExampleImage, compact
from kfsod.core.labelled import LabelledImage, count_boxes, require_size
from kfsod.core.progress import Progress, tracked
from kfsod.errors import InputError

from .labels import Labels, PhotoLabels
from .photos import Photos

# The quick model is learnt again after every edit, so it learns from about this many boxes,
# however many there are. Tuning, and all that is saved or exported, takes every box.
_QUICK_BOXES = 240
_FEWEST_OF_A_CLASS, _MOST_OF_A_CLASS = 10, 50
# Of a class's share, so much goes to the latest boxes that the model missed or had wrong.
_CORRECTIONS_SHARE = 1 / 3


@dataclass(frozen=True, eq=False)
class Lesson:
    """What a model learns from.

    Attributes:
        labels: As they were at the time.
        examples: With the names that the classes had then.
        photos: Those of the page's photos that they are from.
        unreadable: Why each labelled photo that is missing from them could not be read.
        is_whole: Whether they hold all of the labels.
    """

    labels: Labels
    examples: list[ExampleImage]
    photos: frozenset[str] = frozenset()
    unreadable: Sequence[str] = ()
    is_whole: bool = False

    @property
    def class_ids(self) -> dict[str, str]:
        """By the names that the examples have."""
        return {name: key for key, name in self.labels.names.items()}

    @property
    def has_objects(self) -> bool:
        return bool(count_boxes(example.record for example in self.examples).keys() - {NEGATIVE})


def renamed(example: ExampleImage, names: Mapping[str, str]) -> ExampleImage:
    """`example` under other `names`, without the boxes of classes that have none."""
    record = example.record.only(names)
    return replace(
        example,
        record=replace(record, names=tuple(names[name] for name in record.names)),
        complete_for=frozenset(names[name] for name in example.complete_for if name in names),
    )


class Lessons:
    """Makes lessons from `photos`, and from `others`, which name classes by their ids."""

    def __init__(self, photos: Photos, others: Sequence[ExampleImage] = ()) -> None:
        self._photos, self._others = photos, others
        self._other_counts = count_boxes(example.record for example in others)
        self._windows: WeakKeyDictionary[PhotoLabels, list[ExampleImage]] = WeakKeyDictionary()

    def counts(self, labels: Labels) -> Counter[str]:
        """The examples of each class, by its id."""
        return +Counter(
            {key: labels.counts[key] + self._other_counts[key] for key in labels.classes}
        )

    def _windows_of(self, photo: str, labelled: PhotoLabels) -> list[ExampleImage]:
        """A photo as examples. It is read once for each state of its labels."""
        if labelled not in self._windows:
            pixels = self._photos.pixels(photo)
            require_size(labelled.record, (pixels.shape[1], pixels.shape[0]))
            self._windows[labelled] = compact(labelled.record, pixels)
        return self._windows[labelled]

    def full(self, labels: Labels, progress: Progress, without: Collection[str] = ()) -> Lesson:
        """Every box, but for those of the photos that it is to go `without`."""
        records = {key: one.record for key, one in labels.photos.items() if key not in without}
        return replace(self._lesson(labels, records, self._others, progress), is_whole=not without)

    def quick(self, labels: Labels, progress: Progress, without: Collection[str] = ()) -> Lesson:
        """A choice of the boxes, which changes little from one edit to the next.

        The backbone then has few new views to read. Boxes that are not chosen become ignored.
        """
        photos = {key: one for key, one in labels.photos.items() if key not in without}
        records = [one.record for one in self._others] + [one.record for one in photos.values()]
        corrections = [
            (place, row)
            for place, photo in enumerate(photos.values(), start=len(self._others))
            for row, box in enumerate(photo.boxes)
            if box.kind != "accepted"
        ]
        chosen = _choose(records, corrections)
        others = [
            replace(example, record=chosen[place])
            for place, example in enumerate(self._others)
            if place in chosen
        ]
        places = enumerate(photos, start=len(self._others))
        own = {key: chosen[place] for place, key in places if place in chosen}
        return self._lesson(labels, own, others, progress)

    def _lesson(
        self,
        labels: Labels,
        records: dict[str, LabelledImage],
        others: Sequence[ExampleImage],
        progress: Progress,
    ) -> Lesson:
        examples, unreadable = list(others), []
        for photo, record in tracked(records.items(), "Reading photos", len(records), progress):
            try:
                windows = self._windows_of(photo, labels.photos[photo])
            except InputError as error:
                known = photo in self._photos
                unreadable.append(str(error) if known else f"{record.path}: is not in the folder")
                continue
            done_for = record.complete_for
            examples += [replace(one.relabelled(record), complete_for=done_for) for one in windows]
        named = [renamed(example, labels.names) for example in examples]
        useful = [example for example in named if example.record.usable() or example.complete_for]
        return Lesson(labels, useful, frozenset(records), unreadable)


def _choose(
    records: Sequence[LabelledImage], corrections: Sequence[tuple[int, int]]
) -> dict[int, LabelledImage]:
    """By their places, the records that hold a chosen box. A box is a place and a row."""
    by_class, corrected = defaultdict(list), set(corrections)
    for place, record in enumerate(records):
        for row, name in record.usable():
            by_class[name].append((place, row))
    share = int(
        np.clip(_QUICK_BOXES // max(1, len(by_class)), _FEWEST_OF_A_CLASS, _MOST_OF_A_CLASS)
    )

    def lot(box: tuple[int, int]) -> int:
        """A random number that a box keeps for as long as it stays where it is."""
        return zlib.crc32(records[box[0]].boxes[box[1]].tobytes())

    ignored: dict[int, np.ndarray] = {}
    for boxes in by_class.values():
        latest = [box for box in boxes if box in corrected][-round(_CORRECTIONS_SHARE * share) :]
        for place, row in list(dict.fromkeys([*latest, *sorted(boxes, key=lot)]))[:share]:
            ignored.setdefault(place, np.ones_like(records[place].ignored))[row] = False
    return {place: replace(records[place], ignored=mask) for place, mask in ignored.items()}
