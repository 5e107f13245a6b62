"""Gathering examples from several sources, in which one photo may come more than once."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import cv2
import numpy as np

from .boxes import box_ious
from .examples import ExampleImage, compact, pixel_hash
from .labelled import LabelledImage

# A later box that overlaps an earlier one this much is the same box, redrawn or renamed.
_REDRAWN_IOU = 0.7
# A stored JPEG shows a photo if no pixel of their thumbnails, of this side, differs by more.
_THUMBNAIL, _JPEG_NOISE = (64, 64), 4


class ExampleSet:
    """Keeps each photo once, with the boxes of all its sources. A later box replaces an earlier."""

    def __init__(self) -> None:
        self._windows: dict[str, list[ExampleImage]] = {}
        self._unknown: dict[str, np.ndarray] = {}

    @property
    def images(self) -> list[ExampleImage]:
        return [window for windows in self._windows.values() for window in windows]

    def has_boxes(self, pixels: np.ndarray) -> bool:
        return any(one.record.names for one in self._windows.get(self._key(pixels), []))

    def add_photo(self, record: LabelledImage, pixels: np.ndarray) -> str:
        """Add a photo, and return its hash."""
        earlier = self._windows.pop(self._key(pixels), [])
        windows = _keep_completeness(compact(_merge(earlier, record), pixels), earlier)
        self._windows[windows[0].source] = windows
        return windows[0].source

    def add_stored(self, examples: Sequence[ExampleImage]) -> None:
        """Add the examples of a class file."""
        by_photo: dict[str, list[ExampleImage]] = {}
        for example in examples:
            key = example.source or pixel_hash(example.pixels())
            by_photo.setdefault(key, []).append(example)
            if not example.source:
                self._unknown[key] = _thumbnail(example.pixels())
        for key, windows in by_photo.items():
            if earlier := self._windows.get(key):
                labels = _merge(earlier, _photo_labels(windows))
                frames = {(one.origin, one.record.size): one for one in earlier + windows}
                relabelled = [window.relabelled(labels) for window in frames.values()]
                windows = _keep_completeness(relabelled, earlier + windows)
            self._windows[key] = windows

    def mark_complete(self, source: str, classes: Collection[str]) -> None:
        """Say that in the photo with this hash, every object of `classes` has a box."""
        self._windows[source] = [
            replace(window, complete_for=window.complete_for | set(classes))
            for window in self._windows[source]
        ]

    def _key(self, pixels: np.ndarray) -> str:
        """Where a photo is kept. Examples that were stored without a hash are known by sight."""
        alike = [key for key in self._unknown if key in self._windows]
        alike = [key for key in alike if self._windows[key][0].record.size == pixels.shape[1::-1]]
        if alike:
            own = _thumbnail(pixels)
            differences = {key: cv2.absdiff(self._unknown[key], own).max() for key in alike}
            if min(differences.values()) <= _JPEG_NOISE:
                return min(differences, key=differences.__getitem__)
        return pixel_hash(pixels)


def _thumbnail(pixels: np.ndarray) -> np.ndarray:
    return cv2.resize(pixels, _THUMBNAIL, interpolation=cv2.INTER_AREA)


def _keep_completeness(
    windows: Sequence[ExampleImage], earlier: Sequence[ExampleImage]
) -> list[ExampleImage]:
    classes: frozenset[str] = frozenset().union(*(window.complete_for for window in earlier))
    return [replace(window, complete_for=classes) for window in windows]


def _photo_labels(windows: Sequence[ExampleImage]) -> LabelledImage:
    """The boxes of all `windows` in their photo's pixels, each once and as whole as it is kept."""
    placed = [replace(one.record, boxes=one.record.boxes + one.origin * 2) for one in windows]
    if len(placed) == 1:
        return placed[0]
    labels = placed[0].select([])
    for record in placed:
        labels = _join(labels, record.select([row for row, _ in record.usable()]))
    return labels


def _merge(earlier: Sequence[ExampleImage], later: LabelledImage) -> LabelledImage:
    return _join(_photo_labels(earlier), later) if earlier else later


def _join(old: LabelledImage, new: LabelledImage) -> LabelledImage:
    """The new boxes, and those of the old ones that they do not redraw or rename.

    A new box replaces one old box at most: one of its own class if it can, or else the closest.
    So of a tablet and its screen, drawing one again leaves the other.
    """
    ious = box_ious(new.boxes, old.boxes)
    same_name = np.array(new.names, object)[:, None] == np.array(old.names, object)
    preference = np.where(ious >= _REDRAWN_IOU, ious + same_name, 0)
    replaced = {int(row.argmax()) for row in preference if row.any()}
    kept = old.select([row for row in range(len(old.names)) if row not in replaced])
    return replace(
        new,
        boxes=np.concatenate([kept.boxes, new.boxes], dtype=np.float32),
        names=kept.names + new.names,
        ignored=np.concatenate([kept.ignored, new.ignored]),
    )
