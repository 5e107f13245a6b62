"""Starting from earlier work: a label set or a class file.

Boxes on the page's own photos are copied into its labels, once. Other examples, such as crops and
those in a class file, are learnt from but not shown.
"""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from secrets import token_hex
from typing import NamedTuple

from kfsod.core.examples import NEGATIVE, ExampleImage, compact, is_negative
from kfsod.core.labelled import LabelledImage, clean_name, read_pixels, require_size
from kfsod.errors import InputError
from kfsod.formats.class_file import LearntClasses, is_class_file
from kfsod.formats.label_sets import read_labels

from .edits import Edit, PhotoEdit
from .label_store import LabelStore, TakenSource
from .labels import Box, Kind, Labels, ObjectClass
from .lessons import renamed
from .photos import Photos, photo_id

logger = logging.getLogger(__name__)


class Source(NamedTuple):
    """A label set or a class file; where its photos are; and whether they are done."""

    path: Path
    image_root: Path | None = None
    complete: bool = False


class Start(NamedTuple):
    """What the sources give beyond the page's labels.

    Attributes:
        examples: Those that are not shown, with the ids of the classes in place of their names.
        class_file: The one that holds them all, if one does.
        class_ids: By the names that this file has for its classes.
    """

    examples: list[ExampleImage]
    class_file: Path | None
    class_ids: dict[str, str]


def start_from(sources: Sequence[Source], store: LabelStore, photos: Photos) -> Start:
    """Take those of `sources` that are new to `store`, and gather the examples of all of its."""
    for source in sources:
        if source.path.resolve() in (store.file.resolve(), store.folder):
            continue
        if all(store.relative(source.path) != taken.path for taken in store.sources):
            _take(source, store, photos)
    start = Start([], None, {})
    with_others = [taken for taken in store.sources if taken.has_others]
    for taken in with_others:
        path = (store.folder / taken.path).resolve()
        try:
            examples = _other_examples(path, taken, store, photos)
        except InputError as error:
            logger.warning("going on without the examples that the page started from: %s", error)
            continue
        ids = taken.class_ids
        start.examples.extend(renamed(example, ids) for example in examples)
        if is_class_file(path) and len(with_others) == 1:
            start = start._replace(class_file=path, class_ids=ids)
    return start


def _take(source: Source, store: LabelStore, photos: Photos) -> None:
    image_root = source.image_root
    if is_class_file(source.path):
        records = [example.record for example in LearntClasses.load(source.path).examples]
    else:
        try:
            records = read_labels(source.path, image_root=image_root)
        except InputError:
            if image_root is not None:
                raise
            image_root = photos.folder  # Labels are often kept apart from their photos.
            records = read_labels(source.path, image_root=image_root)
    names = sorted({name for record in records for name in record.names})
    new_classes, class_ids = _classes_for(names, store.labels)
    edits, others, skipped = {}, 0, 0
    for record in records:
        photo = None if is_class_file(source.path) else _photo_of(record, photos)
        if photo is None:
            others += 1
        elif photo in store.labels.photos:
            skipped += 1
        else:
            require_size(record, photos.size(photo))
            edits[photo] = _photo_edit(record, class_ids, source.complete)
    if others and not is_class_file(source.path):
        logger.warning(
            "%s: images outside the folder are learnt from, not shown (%d)", source.path, others
        )
    if skipped:
        logger.warning(
            "%s: left out for photos that have labels already (%d)", source.path, skipped
        )
    root = store.relative(image_root) if image_root else None
    taken = TakenSource(store.relative(source.path), root, source.complete, class_ids, others > 0)
    store.edit(Edit(new_classes, photos=edits), taken)


def _classes_for(names: Iterable[str], labels: Labels) -> tuple[list[ObjectClass], dict[str, str]]:
    """The classes that `labels` lack, and an id for each of `names`."""
    known = {one.name: one.id for one in labels.classes.values()}
    first_number = 1 + max((one.number for one in labels.classes.values()), default=-1)
    new: list[ObjectClass] = []
    ids = {}
    for name in names:
        if not is_negative(name) and clean_name(name) not in known:
            new.append(ObjectClass(token_hex(8), name, first_number + len(new)))
            known[clean_name(name)] = new[-1].id
        ids[name] = NEGATIVE if is_negative(name) else known[clean_name(name)]
    return new, ids


def _photo_of(record: LabelledImage, photos: Photos) -> str | None:
    """Which of the page's photos a record is about, if any."""
    path = record.path.resolve()
    if record.decode or not path.is_relative_to(photos.folder):
        return None
    photo = photo_id(path.relative_to(photos.folder).as_posix())
    return photo if photo in photos else None


def _photo_edit(record: LabelledImage, class_ids: dict[str, str], complete: bool) -> PhotoEdit:
    boxes = []
    for corners, name, ignored in zip(record.boxes, record.names, record.ignored, strict=True):
        kind: Kind = "rejected" if is_negative(name) else "ignored" if ignored else "drawn"
        class_id = None if kind == "rejected" else class_ids[name]
        boxes.append(Box(token_hex(8), tuple(corners.tolist()), class_id, kind))
    done_for = [key for name, key in class_ids.items() if complete or name in record.complete_for]
    return PhotoEdit(boxes, done=bool(done_for), done_for=done_for)


def _other_examples(
    path: Path, taken: TakenSource, store: LabelStore, photos: Photos
) -> list[ExampleImage]:
    if is_class_file(path):
        return LearntClasses.load(path).examples
    image_root = store.folder / taken.image_root if taken.image_root else None
    examples = []
    for record in read_labels(path, image_root=image_root):
        complete_for = frozenset(taken.class_ids) if taken.complete else record.complete_for
        if _photo_of(record, photos) is None and (record.usable() or complete_for):
            windows = compact(record, read_pixels(record))
            examples += [replace(window, complete_for=complete_for) for window in windows]
    return examples
