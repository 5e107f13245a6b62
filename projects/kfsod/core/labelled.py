"""The one record that every label format is read into."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from unicodedata import normalize

import numpy as np

from kfsod.errors import InputError

from .images import read_image

# Text that is copied from a web page or a spreadsheet brings these along.
_NO_BREAK_SPACES = "\u00a0\u2007\u202f"
_MARKS_OF_NO_WIDTH = "\u00ad\u200b\u200e\u200f\u2060\ufeff"
_UNSEEN = str.maketrans(_NO_BREAK_SPACES, " " * len(_NO_BREAK_SPACES), _MARKS_OF_NO_WIDTH)


@dataclass(frozen=True, eq=False)
class LabelledImage:
    """An image file and its B boxes.

    Attributes:
        path: The image file, which may lie in a zip. Only `read_pixels` is sure to open it.
        size: (width, height) of the upright image.
        boxes: Rows of (x0, y0, x1, y1) in pixels, shape (B, 4). Pixel k spans [k, k + 1).
        names: Each box's class.
        ignored: Difficult objects and crowds, shape (B,): neither examples nor errors.
        complete: Whether every object of the labelled classes has a box.
        decode: Gives the pixels of an image that has no file of its own, such as a video frame.
        complete_for: The classes of which its label file says that every object has a box.
    """

    path: Path
    size: tuple[int, int]
    boxes: np.ndarray
    names: tuple[str, ...]
    ignored: np.ndarray
    complete: bool = True
    decode: Callable[[], np.ndarray] | None = None
    complete_for: frozenset[str] = frozenset()

    def is_plain_file(self) -> bool:
        """Whether any program can open the image by its `path`."""
        return self.decode is None and self.path.is_file()

    def select(self, indices: Sequence[int], complete: bool = False) -> LabelledImage:
        """The same image with only some of its boxes."""
        rows = list(indices)
        names = tuple(self.names[row] for row in rows)
        return replace(
            self, boxes=self.boxes[rows], names=names, ignored=self.ignored[rows], complete=complete
        )

    def only(self, classes: Collection[str]) -> LabelledImage:
        """The same image with only the boxes of `classes`."""
        rows = [row for row, name in enumerate(self.names) if name in classes]
        return self if len(rows) == len(self.names) else self.select(rows, self.complete)

    def usable(self) -> list[tuple[int, str]]:
        """(row, class) of each box that is not ignored."""
        return [(row, name) for row, name in enumerate(self.names) if not self.ignored[row]]

    def labels(self, classes: Sequence[str]) -> np.ndarray:
        """Each box's index in `classes`, which must hold all of its names."""
        return np.array([classes.index(name) for name in self.names], dtype=np.int64)


def count_boxes(images: Iterable[LabelledImage]) -> Counter[str]:
    """The usable boxes of each class."""
    return Counter(name for image in images for _, name in image.usable())


def clean_name(name: str) -> str:
    """A class name without what users cannot see, such as outer spaces and how accents are kept."""
    return normalize("NFC", name.translate(_UNSEEN)).strip()


def class_names(names: str | Iterable[str]) -> tuple[str, ...]:
    """Class names from a config, where ``('person')`` without its comma is one class."""
    return (names,) if isinstance(names, str) else tuple(names)


def require_classes(images: Iterable[LabelledImage], classes: Iterable[str], where: str) -> None:
    """Stop if a class has no usable box in `images`, which the message calls `where`."""
    known = count_boxes(images)
    if absent := [name for name in classes if name not in known]:
        raise InputError(
            f"{where}: no box of {', '.join(map(repr, absent))}. "
            f"Classes with boxes: {', '.join(map(repr, sorted(known))) or 'none'}"
        )


def read_pixels(record: LabelledImage) -> np.ndarray:
    """A record's image, checked against the size that its labels assume."""
    image = record.decode() if record.decode else read_image(record.path)
    require_size(record, (image.shape[1], image.shape[0]))
    return image


def require_size(record: LabelledImage, size: tuple[int, int]) -> None:
    """Stop unless `size`, that of the real image, is the one that the labels assume."""
    if size != record.size:
        cause = "it was resized after labelling"
        if size[::-1] == record.size:
            cause = "the labels ignore its EXIF rotation, or it was turned after labelling"
        raise InputError(
            f"{record.path} is {size[0]} x {size[1]} but its labels say "
            f"{record.size[0]} x {record.size[1]}: {cause}"
        )
