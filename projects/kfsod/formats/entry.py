"""What the readers share: labels as written, and the step from those to checked records."""

import json
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import ParseError

import numpy as np
from yaml import YAMLError

from kfsod.core.images import image_size
from kfsod.core.labelled import LabelledImage
from kfsod.errors import InputError

from .finder import ImageFinder

logger = logging.getLogger(__name__)

_CONTROL = re.compile(r"[\x00-\x1f]")


class Box(NamedTuple):
    name: str
    corners: Sequence[float]
    ignored: bool = False


class Entry(NamedTuple):
    """One image's labels, as a file states them.

    Attributes:
        file: The label file.
        references: Names for the image, the most trusted first.
        size: (width, height), with zeros where the file gives none.
        boxes: With corners (x0, y0, x1, y1) in pixels.
        relative: The corners are fractions of the image's size instead.
    """

    file: Path
    references: Sequence[str]
    size: tuple[int, int]
    boxes: list[Box]
    relative: bool = False


@contextmanager
def reading(place: Path | str, kind: str) -> Iterator[None]:
    """Report whatever goes wrong while parsing as one line that names the file."""
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{place}: {error.strerror}") from error
    except KeyError as error:
        raise InputError(f"{place}: not valid {kind}: {error} is missing") from error
    except (ValueError, TypeError, LookupError, AttributeError, ParseError, YAMLError) as error:
        raise InputError(f"{place}: not valid {kind}: {' '.join(str(error).split())}") from error


def load_json(file: Path) -> Any:
    with reading(file, "JSON"):
        return json.loads(file.read_bytes())


def as_name(value: object) -> str:
    """A class name from JSON, where it may be a number or null."""
    return "" if value is None else str(value)


def to_records(entries: Iterable[Entry], root: Path) -> list[LabelledImage]:
    """Find each entry's image below `root`, and clip its boxes.

    Absent images and boxes of no area are left out, with one warning each.
    """
    finder = ImageFinder(root)
    records, absent, empty = [], [], []
    for entry in entries:
        path = finder.find(entry.references, entry.file)
        if path is None:
            absent.append(entry)
            continue
        size = entry.size if min(entry.size) > 0 else image_size(path)
        boxes: np.ndarray = np.array([box.corners for box in entry.boxes], np.float32).reshape(
            -1, 2, 2
        )
        names = tuple(box.name for box in entry.boxes)
        if not np.isfinite(boxes).all():
            raise InputError(f"{entry.file}: a box of {path.name} has a corner that is no number")
        if bad := [name for name in set(names) if not name.strip() or _CONTROL.search(name)]:
            raise InputError(
                f"{entry.file}: the class name {bad[0]!r} is empty or holds control characters"
            )
        # Some tools keep the corners in the order of the drag.
        boxes = np.sort(boxes * size if entry.relative else boxes, axis=1).clip(0, size)
        sound = (boxes[:, 1] > boxes[:, 0]).all(axis=1)
        ignored = np.array([box.ignored for box in entry.boxes], bool)
        record = LabelledImage(path, size, boxes.reshape(-1, 4).astype(np.float32), names, ignored)
        if not sound.all():
            empty += [f"'{names[row]}' in {path.name}" for row in np.flatnonzero(~sound)]
            record = record.select(np.flatnonzero(sound).tolist(), complete=True)
        records.append(record)

    if absent:
        _report_absent(absent, records, root)
    if empty:
        logger.warning("skipped %d boxes of no area: %s", len(empty), first_few(empty))
    return records


def first_few(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (", ..." if len(names) > 3 else "")


def _report_absent(absent: list[Entry], records: list[LabelledImage], root: Path) -> None:
    message = (
        f"{absent[0].file}: {len(absent)} labelled images are not in {root} "
        f"({first_few([entry.references[-1] for entry in absent])})"
    )
    if not records:
        raise InputError(message)
    lost = {box.name for entry in absent for box in entry.boxes}
    lost.difference_update(*(record.names for record in records))
    logger.warning("%s%s", message, f"; no box is left of {', '.join(sorted(lost))}" * bool(lost))
