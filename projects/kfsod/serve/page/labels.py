"""What the user has said about the photos. These values never change: an edit makes new ones."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from kfsod.core.boxes import box_ious, shares_inside
from kfsod.core.examples import NEGATIVE
from kfsod.core.labelled import LabelledImage

Corners = tuple[float, float, float, float]
#: A box was "drawn" by the user, or is a suggestion that was "accepted" or "rejected". An
#: "ignored" one is a crowd or a difficult object, from labels that the page started from.
Kind = Literal["drawn", "accepted", "rejected", "ignored"]

# A rejected box that overlaps an object this much, or lies this far inside one, shows that object.
_ON_OBJECT_IOU, _ON_OBJECT_SHARE = 0.2, 0.6


@dataclass(frozen=True)
class ObjectClass:
    """A class. Its `id` outlasts renaming, and its `number` gives its place and its colour."""

    id: str
    name: str
    number: int


@dataclass(frozen=True)
class Box:
    """A box in a photo's pixels. A rejected one has the class it was suggested as, if any."""

    id: str
    corners: Corners
    class_id: str | None
    kind: Kind

    @property
    def is_object(self) -> bool:
        return self.kind in ("drawn", "accepted")


def corners_of(boxes: Sequence[Any]) -> np.ndarray:
    """The `corners` of B boxes or suggestions, shape (B, 4)."""
    return np.array([box.corners for box in boxes], np.float32).reshape(-1, 4)


@dataclass(frozen=True, eq=False)
class PhotoLabels:
    """One photo's labels.

    Attributes:
        name: Its path from the folder of photos.
        size: (width, height).
        boxes: The latest last.
        done_for: If it is done, the ids of the classes that there were at the time. Nobody has
            looked in it for those that came later.
    """

    name: str
    size: tuple[int, int]
    boxes: tuple[Box, ...] = ()
    done_for: frozenset[str] | None = None

    @property
    def is_done(self) -> bool:
        return self.done_for is not None

    @cached_property
    def objects(self) -> list[Box]:
        return [box for box in self.boxes if box.is_object]

    @cached_property
    def record(self) -> LabelledImage:
        """As learning takes it, but with the ids of the classes in place of their names.

        A rejected box is a negative example, unless it is a second or a loose box on an object:
        that would teach that such objects are not wanted.
        """
        corners, objects = corners_of(self.boxes), corners_of(self.objects)
        on_object = box_ious(corners, objects) > _ON_OBJECT_IOU
        on_object |= shares_inside(corners, objects) > _ON_OBJECT_SHARE
        kinds = np.array([box.kind for box in self.boxes], str)
        ignored = (kinds == "ignored") | ((kinds == "rejected") & on_object.any(axis=1))
        names = [NEGATIVE if box.kind == "rejected" else str(box.class_id) for box in self.boxes]
        done_for = self.done_for or frozenset()
        return LabelledImage(
            Path(self.name), self.size, corners, tuple(names), ignored, complete_for=done_for
        )


@dataclass(frozen=True, eq=False)
class Labels:
    """All the labels at one moment.

    Attributes:
        classes: By id, in the order of their numbers.
        photos: By id, the one that was edited last at the end. Only those with any label.
        revision: Counts the edits.
    """

    classes: dict[str, ObjectClass] = field(default_factory=dict)
    photos: dict[str, PhotoLabels] = field(default_factory=dict)
    revision: int = 0

    @cached_property
    def names(self) -> dict[str, str]:
        """What learning calls each class, by its id. The negative examples have one too."""
        return {one.id: one.name for one in self.classes.values()} | {NEGATIVE: NEGATIVE}

    @cached_property
    def counts(self) -> Counter[str | None]:
        """The objects of each class, by its id."""
        return Counter(box.class_id for photo in self.photos.values() for box in photo.objects)

    @cached_property
    def done(self) -> list[str]:
        return [key for key, photo in self.photos.items() if photo.is_done]
