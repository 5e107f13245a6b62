"""What the readers share: labels as a file states them, and notes on what was left out."""

import csv
import json
import ntpath
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import ParseError

import numpy as np
from yaml import YAMLError

from kfsod.core.file_tree import is_file, read_file
from kfsod.core.images import MAX_PIXELS
from kfsod.errors import InputError

#: How every label file that kfsod writes from its detections describes itself.
MODEL_LABELLED = "Model-labelled by kfsod"

_PARSING_ERRORS = (
    *(ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError),
    *(ParseError, YAMLError, csv.Error),
)


class Turn(NamedTuple):
    """A clockwise turn of a box, or of the ellipse that fills it, about its centre."""

    degrees: float
    is_ellipse: bool = False
    about_top_left: bool = False


class Box(NamedTuple):
    name: str
    corners: Sequence[float]
    ignored: bool = False
    turn: Turn | None = None


class Origin(NamedTuple):
    """Where kfsod found an image, as a path from the label file, and that file's size if known."""

    path: str
    file_size: int | None = None


class Entry(NamedTuple):
    """One image's labels, as a file states them.

    Attributes:
        file: The label file.
        references: Paths or stems for the image, the most trusted first.
        size: (width, height), with zeros where the file gives none.
        boxes: With corners (x0, y0, x1, y1) in pixels.
        relative: The corners are fractions of the image's size instead.
        part: "train", "val", "test" or "trainval", if the image belongs to one.
        skipped: The shapes that enclose no object, such as points and lines.
        embedded: Decodes the copy of the image that the label file holds.
        origin: For labels that kfsod wrote.
        time: The image is the frame at so many seconds of the video that `references` name.
        complete_for: The classes of which every object in the image is said to have a box.
    """

    file: Path
    references: Sequence[str]
    size: tuple[int, int]
    boxes: list[Box]
    relative: bool = False
    part: str | None = None
    skipped: Sequence[str] = ()
    embedded: Callable[[], np.ndarray] | None = None
    origin: Origin | None = None
    time: float | None = None
    complete_for: frozenset[str] = frozenset()


class Group(NamedTuple):
    """Labels of one format and part, which are read only if that part is wanted."""

    format: str
    part: str | None
    read: Callable[[], list[Entry]]


class Notes:
    """What a user should know about a label set: for each remark, the things that it concerns."""

    def __init__(self) -> None:
        self.remarks: dict[str, list[str]] = defaultdict(list)

    def add(self, remark: str, *things: object) -> None:
        if things:
            self.remarks[remark] += map(str, things)

    def summary(self) -> list[str]:
        """One line for each remark."""
        return [
            f"{remark} ({len(things)}): {first_few(things)}"
            for remark, things in self.remarks.items()
        ]


def first_few(names: Sequence[object]) -> str:
    return ", ".join(map(str, names[:3])) + (", ..." if len(names) > 3 else "")


@contextmanager
def reading(place: Path | str, kind: str) -> Iterator[None]:
    """Report whatever goes wrong while parsing as one line that names the file."""
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{place}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{place}: line {line} is not UTF-8 text, so its letters are in doubt; "
            "save the file as UTF-8"
        ) from error
    except KeyError as error:
        raise InputError(f"{place}: not valid {kind}: {error} is missing") from error
    except _PARSING_ERRORS as error:
        raise InputError(f"{place}: not valid {kind}: {' '.join(str(error).split())}") from error


def read_text(file: Path, errors: str = "strict") -> str:
    """The text of a file in UTF-8, UTF-16 or UTF-32."""
    with reading(file, "text"):
        content = read_file(file)
        return content.decode(json.detect_encoding(content), errors)


def read_lines(file: Path) -> list[str]:
    """The lines of a file that are not blank, stripped."""
    return [line.strip() for line in read_text(file).splitlines() if line.strip()]


def read_document(file: Path) -> bytes:
    """The content of a JSON or XML file. An empty one is what a failed export or copy leaves."""
    content = read_file(file)
    if not content or content.isspace():
        raise InputError(f"{file}: is empty; export the labels again, or delete the file")
    return content


def load_json(file: Path) -> Any:
    with reading(file, "JSON"):
        return json.loads(read_document(file))


def as_number(value: Any) -> float:
    """A number from a label file, where it may be text."""
    try:
        return float(value)
    except TypeError, ValueError:
        raise ValueError(f"{json.dumps(value, ensure_ascii=False)} is not a number") from None


def as_name(value: object) -> str:
    """A class name from JSON, where it may be a number or null."""
    if isinstance(value, dict | list):
        raise ValueError("a class name is a list or a mapping, not text")
    return "" if value is None else str(value)


def as_size(width: Any, height: Any) -> tuple[int, int]:
    """An image's size from values that may be text, fractional or absent."""
    size = int(float(width or 0)), int(float(height or 0))
    if max(size) > MAX_PIXELS:
        raise ValueError(f"no image is {width} x {height}")
    return size


def bounds(points: Sequence[Sequence[float]]) -> tuple[float, float, float, float]:
    """The upright box around (x, y) points."""
    corners = np.array(points, float).reshape(len(points), 2)
    (x0, y0), (x1, y1) = corners.min(axis=0), corners.max(axis=0)
    return x0, y0, x1, y1


def around(x: float, y: float, width: float, height: float) -> tuple[float, float, float, float]:
    """The corners of a box, from its centre and size."""
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def paired_references(file: Path, stated: str) -> list[str]:
    """References for a label file of one image, which states that image's path.

    Renaming a pair of files leaves the stated path stale, so the label file's name comes first.
    """
    stem = ntpath.splitext(ntpath.basename(stated))[0]
    if stem == file.stem:
        return [stated, file.stem]
    has_own_labels = not stem or is_file(file.parent / f"{stem}{file.suffix}")
    return [file.stem] if has_own_labels else [file.stem, stated]
