"""Changing the labels.

An edit names only what it changes, so the edits of two tabs merge, and one that arrives twice
does no harm. Applying an edit also gives the edit that undoes it.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from kfsod.core.examples import NEGATIVE, is_negative
from kfsod.core.labelled import clean_name
from kfsod.errors import InputError

from .labels import Box, Labels, ObjectClass, PhotoLabels

MAX_NAME_LENGTH = 200
MAX_BOXES_IN_PHOTO = 99_999

_ID = re.compile(r"[0-9a-f]{8,32}")


@dataclass(frozen=True)
class PhotoEdit:
    """A change to one photo.

    Attributes:
        put: Boxes to add. Each replaces any box of its id.
        drop: The ids of boxes to remove.
        done: Whether the photo is done now. None leaves that as it is.
        done_for: For which classes it is done. Default: all that there are.
    """

    put: list[Box] = field(default_factory=list)
    drop: list[str] = field(default_factory=list)
    done: bool | None = None
    done_for: list[str] | None = None


@dataclass(frozen=True)
class Edit:
    """One step that can be undone. Dropping a class drops its boxes from every photo."""

    put_classes: list[ObjectClass] = field(default_factory=list)
    drop_classes: list[str] = field(default_factory=list)
    photos: dict[str, PhotoEdit] = field(default_factory=dict)


def apply(labels: Labels, edit: Edit, blank: Callable[[str], PhotoLabels]) -> tuple[Labels, Edit]:
    """The labels after `edit`, and its undoing. `blank` gives a photo that has no labels yet."""
    classes, photos = _edit_classes(labels.classes, edit), dict(labels.photos)
    touched = dict.fromkeys(labels.photos if edit.drop_classes else [], PhotoEdit()) | edit.photos
    undoing = {}
    for key, change in touched.items():
        before = labels.photos.get(key) or blank(key)
        after = _edit_photo(before, change, classes)
        if (after.boxes, after.done_for) != (before.boxes, before.done_for):
            undoing[key] = _difference(after, before)
            photos.pop(key, None)
            if after.boxes or after.is_done:
                photos[key] = after
    undo = Edit(
        [one for one in labels.classes.values() if classes.get(one.id) != one],
        [key for key in classes if key not in labels.classes],
        undoing,
    )
    return Labels(classes, photos, labels.revision + 1), undo


def _edit_classes(earlier: dict[str, ObjectClass], edit: Edit) -> dict[str, ObjectClass]:
    classes = {key: one for key, one in earlier.items() if key not in edit.drop_classes}
    for one in edit.put_classes:
        name = _checked_name(one.name)
        if any(other.name == name and other.id != one.id for other in classes.values()):
            raise InputError(f"there is a class named “{name}” already")
        classes[_checked_id(one.id)] = replace(one, name=name)
    return dict(sorted(classes.items(), key=lambda item: (item[1].number, item[0])))


def _checked_name(typed: str) -> str:
    name = clean_name(typed)
    if not name or re.search(r"[\x00-\x1f\ud800-\udfff]", name):
        raise InputError("a class needs a name, without control characters")
    if len(name) > MAX_NAME_LENGTH:
        raise InputError(f"a class's name can have at most {MAX_NAME_LENGTH} characters")
    if is_negative(name):
        raise InputError(f"the name “{NEGATIVE}” is kept for rejected boxes")
    return name


def _checked_id(text: str) -> str:
    if not _ID.fullmatch(text):
        raise InputError("an id must be 8 to 32 hexadecimal digits")
    return text


def _edit_photo(
    photo: PhotoLabels, change: PhotoEdit, classes: dict[str, ObjectClass]
) -> PhotoLabels:
    put = {box.id: _checked_box(box, photo.size, classes) for box in change.put}
    gone = {*change.drop, *put}
    kept = [
        box
        for box in photo.boxes
        if box.id not in gone and (box.class_id is None or box.class_id in classes)
    ]
    if len(kept) + len(put) > MAX_BOXES_IN_PHOTO:
        raise InputError(f"a photo can have at most {MAX_BOXES_IN_PHOTO:,} boxes")
    done_for = photo.done_for if change.done is None else None
    if change.done:
        done_for = frozenset(classes if change.done_for is None else change.done_for)
    if done_for is not None:
        done_for = done_for.intersection(classes)
    return replace(photo, boxes=(*kept, *put.values()), done_for=done_for)


def _checked_box(box: Box, size: tuple[int, int], classes: dict[str, ObjectClass]) -> Box:
    if box.class_id not in classes and (box.class_id, box.kind) != (None, "rejected"):
        raise InputError("that box's class has been removed")
    x0, y0, x1, y1 = np.clip(box.corners, 0, size * 2).round(2).tolist()
    if not (x0 < x1 and y0 < y1):
        raise InputError("a box must cover a part of its photo")
    return replace(box, id=_checked_id(box.id), corners=(x0, y0, x1, y1))


def _difference(now: PhotoLabels, wanted: PhotoLabels) -> PhotoEdit:
    present, wanted_ids = set(now.boxes), {box.id for box in wanted.boxes}
    put = [box for box in wanted.boxes if box not in present]
    drop = [box.id for box in now.boxes if box.id not in wanted_ids]
    if now.done_for == wanted.done_for:
        return PhotoEdit(put, drop)
    return PhotoEdit(put, drop, wanted.is_done, sorted(wanted.done_for or ()))
