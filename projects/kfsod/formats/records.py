"""The step from labels as a file states them to checked records of images that exist."""

import gc
import logging
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import accumulate, chain
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

import numpy as np

from kfsod.core.images import image_size
from kfsod.core.labelled import LabelledImage, clean_name
from kfsod.errors import InputError

from .entry import Entry, Notes, Turn, first_few
from .finder import find_images
from .own_files import OwnFiles
from .video import read_frame

logger = logging.getLogger(__name__)

_CONTROL = re.compile(r"[\x00-\x1f\ud800-\udfff]")
_GAPS_AND_LAST_STOP = re.compile(r"(?<=\D)[ _-]+(?=.)|[.,;]$")
#: No corner that is a fraction of the image's size lies beyond this.
LARGEST_FRACTION = 2


class _Image(NamedTuple):
    path: Path
    size: tuple[int, int]
    decode: Callable[[], np.ndarray] | None = None


@contextmanager
def collector_paused() -> Iterator[None]:
    """Seeking cycles among a million boxes, which have none, takes 40% of the time to read them."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@collector_paused()
def to_records(entries: Iterable[Entry], root: Path) -> list[LabelledImage]:
    """Find each entry's image below `root`, and check its boxes. What is left out is logged."""
    notes = Notes()
    records = check_entries(list(entries), root, None, notes)
    for line in notes.summary():
        logger.warning("%s", line)
    return [record for _, record in records]


def check_entries(
    entries: Sequence[Entry], root: Path, image_root: Path | None, notes: Notes
) -> list[tuple[Entry, LabelledImage]]:
    """The entries whose image can be read, each with its record."""
    _refuse_fractions(entries)
    names = _clean_names(entries, notes)
    found, absent, unreadable = [], [], []
    for entry, path in zip(entries, find_images(entries, root, image_root), strict=True):
        try:
            image = _image_of(entry, path)
        except InputError as error:
            unreadable.append(error)
            continue
        if image is None:
            absent.append(entry)
        else:
            found.append((entry, image))
    checked = [
        (entry, _record(entry, image, boxes, names, notes))
        for (entry, image), boxes in zip(found, _pixel_boxes(found), strict=True)
    ]

    references = [entry.references[0] for entry in absent]
    if unreadable and not checked:
        raise unreadable[0]
    if absent and not checked:
        if image_root and OwnFiles().holds_drawn(image_root):
            raise InputError(f"{image_root}: holds drawn pictures; give --images the photos")
        raise InputError(
            f"{absent[0].file}: its images ({first_few(references)}) are not in "
            f"{image_root or root}; say where the photos are with --images"
        )
    notes.add(f"skipped labelled images that are not in {image_root or root}", *references)
    notes.add("skipped images that cannot be read", *unreadable)
    kept = {name for _, record in checked for name in record.names}
    notes.add("classes of which no box is left", *sorted(set(names.values()) - kept))
    return checked


def _refuse_fractions(entries: Sequence[Entry]) -> None:
    """Stop at a file whose format counts in pixels, and whose boxes all lie in the first two."""
    small: dict[Path, list[float]] = defaultdict(list)
    in_pixels = set()
    for entry in entries:
        if not entry.relative and entry.file not in in_pixels:
            values = [value for box in entry.boxes for value in box.corners]
            if all(abs(value) <= LARGEST_FRACTION for value in values):
                small[entry.file] += values
            else:
                in_pixels.add(entry.file)
    for file, values in small.items():
        if file not in in_pixels and any(value % 1 for value in values):
            raise InputError(
                f"{file}: its boxes look like shares of the image (0 to 1), but this format "
                "counts in pixels; multiply them by the image's width and height"
            )


def _clean_names(entries: Sequence[Entry], notes: Notes) -> dict[str, str]:
    """Each class name as it is written, and as it is meant."""
    files = {box.name: entry.file for entry in entries for box in entry.boxes}
    names = {written: clean_name(written) for written in files}
    spellings = defaultdict(set)
    for written, name in names.items():
        if not name or _CONTROL.search(name):
            raise InputError(
                f"{files[written]}: the class name {written!r} is empty or holds control characters"
            )
        spellings[_bare(name)].add(name)
    alike = [" and ".join(map(repr, sorted(one))) for one in spellings.values() if len(one) > 1]
    notes.add("names that are spelt almost alike, kept as separate classes", *alike)
    return names


def _bare(name: str) -> str:
    """A name without the differences that slips make: letter case and width, gaps, a last stop."""
    return _GAPS_AND_LAST_STOP.sub("", normalize("NFKC", name).casefold())


def _image_of(entry: Entry, path: Path | None) -> _Image | None:
    """An entry's image, given the file that was found for it."""
    stated = entry.size if min(entry.size) > 0 else None
    if entry.embedded and (path is None or (stated and not _has_size(path, stated))):
        path, decode = entry.file, entry.embedded
    elif path is None:
        return None
    elif entry.time is not None:
        path, decode = path / f"at {entry.time:.4f} s.jpg", partial(read_frame, path, entry.time)
    else:
        return _Image(path, stated or image_size(path))
    width, height = stated or decode().shape[1::-1]
    return _Image(path, (width, height), decode)


def _has_size(path: Path, size: tuple[int, int]) -> bool:
    try:
        return image_size(path) == size
    except InputError:
        return False


def _pixel_boxes(found: Sequence[tuple[Entry, _Image]]) -> list[np.ndarray]:
    """Each image's boxes: upright, in pixels and clipped. All are done at once, which is faster."""
    boxes = [box for entry, _ in found for box in entry.boxes]
    counts = [len(entry.boxes) for entry, _ in found]
    owners = np.repeat(np.arange(len(found)), counts)
    sizes = np.array([image.size for _, image in found]).reshape(-1, 1, 2)[owners]
    is_relative = np.array([entry.relative for entry, _ in found], bool)[owners]

    values = chain.from_iterable(box.corners for box in boxes)
    corners = np.fromiter(values, float, 4 * len(boxes)).reshape(-1, 2, 2)
    corners[is_relative] *= sizes[is_relative]
    corners.sort(axis=1)  # Some tools keep the corners in the order of the drag.
    for row, box in enumerate(boxes):
        if box.turn:
            corners[row] = _turned_bounds(corners[row], box.turn)
    for row in np.flatnonzero(~np.isfinite(corners).all(axis=(1, 2))).tolist():
        entry, image = found[owners[row]]
        raise InputError(f"{entry.file}: a box of {image.path.name} has a value that is no number")
    clipped = corners.clip(0, sizes).reshape(-1, 4).astype(np.float32)
    return [
        clipped[end - count : end] for count, end in zip(counts, accumulate(counts), strict=True)
    ]


def _record(
    entry: Entry, image: _Image, boxes: np.ndarray, names: dict[str, str], notes: Notes
) -> LabelledImage:
    path, size, decode = image
    labels = tuple([names[box.name] for box in entry.boxes])
    ignored = np.array([box.ignored for box in entry.boxes], bool)
    record = LabelledImage(
        path, size, boxes, labels, ignored, decode=decode, complete_for=entry.complete_for
    )
    for shape in entry.skipped:
        notes.add("skipped shapes that give no box", f"{shape} in {path.name}")
    rows = [row for row, (x0, y0, x1, y1) in enumerate(boxes.tolist()) if x1 > x0 and y1 > y0]
    if len(rows) == len(boxes):
        return record
    for row in sorted(set(range(len(boxes))) - set(rows)):
        notes.add("skipped boxes of no area within their image", f"'{labels[row]}' in {path.name}")
    return record.select(rows, complete=True)


def _turned_bounds(corners: np.ndarray, turn: Turn) -> np.ndarray:
    """The upright box around a turned one. Both have shape (2, 2)."""
    cosine, sine = np.cos(np.radians(turn.degrees)), np.sin(np.radians(turn.degrees))
    matrix = np.array([[cosine, -sine], [sine, cosine]])
    half = (corners[1] - corners[0]) / 2
    centre = corners[0] + (matrix @ half if turn.about_top_left else half)
    axes = matrix * half  # Its columns are the half sides after the turn.
    reach = np.linalg.norm(axes, axis=1) if turn.is_ellipse else np.abs(axes).sum(axis=1)
    return np.array([centre - reach, centre + reach])
