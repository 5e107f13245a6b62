"""A user's examples, pixels included, in the compact form that a class file keeps."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from .boxes import box_areas, box_sizes
from .labelled import LabelledImage
from .warping import MEAN_COLOUR, Pose, resize

#: Boxes of this label, or of one that starts with it and a colon, show what not to find.
NEGATIVE = "not"

# An image keeps its smallest box at this size, or else this many pixels along its longer side.
_KEPT_BOX, _KEPT_SIDE = 128, 1280
# A larger image is kept as windows of about this side around its boxes.
_WINDOW = 2048
_JPEG = [cv2.IMWRITE_JPEG_QUALITY, 95]
# A box of which a frame shows less than this share is neither an object nor background.
_MOSTLY_VISIBLE = 0.7


def is_negative(name: str) -> bool:
    return name.casefold().partition(":")[0].strip() == NEGATIVE


def pixel_hash(pixels: np.ndarray) -> str:
    """An image's identity, which outlasts any renaming, and any change of its metadata."""
    digest = hashlib.sha256(repr(pixels.shape).encode())
    digest.update(np.ascontiguousarray(pixels).data)
    return digest.hexdigest()[:24]


@dataclass(frozen=True, eq=False)
class ExampleImage:
    """A labelled photo, or a window of one.

    Attributes:
        record: Its size and boxes, in the photo's pixels. The path is only a name for messages.
        jpeg: Its pixels, perhaps at a lower resolution.
        source: The `pixel_hash` of the whole photo; empty where that is not known.
        source_side: The longer side of the whole photo.
        origin: The window's top left corner in the photo.
        complete_for: The classes of which every object here has a box.
    """

    record: LabelledImage
    jpeg: bytes
    source: str
    source_side: int
    origin: tuple[int, int] = (0, 0)
    complete_for: frozenset[str] = frozenset()

    @property
    def is_crop(self) -> bool:
        """Whether the picture is one object, with no surroundings."""
        boxes = self.record.boxes
        return len(boxes) == 1 and boxes[0].tolist() == [0, 0, *self.record.size]

    def pixels(self) -> np.ndarray:
        return np.asarray(cv2.imdecode(np.frombuffer(self.jpeg, np.uint8), cv2.IMREAD_COLOR))

    def relabelled(self, photo: LabelledImage) -> ExampleImage:
        """The same window, with those boxes of the whole `photo` that it shows."""
        part = reframe(photo, photo.boxes - self.origin * 2, self.record.size)
        return replace(self, record=part)


def compact(record: LabelledImage, pixels: np.ndarray) -> list[ExampleImage]:
    """Keep what learning can use of a photo: no spare resolution, and no metadata."""
    side, source = max(record.size), pixel_hash(pixels)
    smallest = box_sizes(record.boxes).min(initial=side)
    zoom = min(1.0, max(_KEPT_BOX / float(smallest), _KEPT_SIDE / side))
    plain = LabelledImage(
        Path(record.path.name), record.size, record.boxes, record.names, record.ignored
    )
    kept = []
    for x0, y0, x1, y1 in _windows(record, round(_WINDOW / zoom)):
        size = max(1, round((x1 - x0) * zoom)), max(1, round((y1 - y0) * zoom))
        jpeg = cv2.imencode(".jpg", resize(pixels[y0:y1, x0:x1], size), _JPEG)[1].tobytes()
        window = ExampleImage(replace(plain, size=(x1 - x0, y1 - y0)), jpeg, source, side, (x0, y0))
        kept.append(window.relabelled(plain))
    return kept


def reframe(record: LabelledImage, boxes: np.ndarray, size: tuple[int, int]) -> LabelledImage:
    """`record` with its boxes moved into a new frame. Those cut badly by it become ignored."""
    clipped = boxes.clip(0, size * 2).astype(np.float32)
    visible = box_areas(clipped) / box_areas(boxes)
    ignored = record.ignored | (visible < _MOSTLY_VISIBLE)
    moved = replace(record, size=size, boxes=clipped, ignored=ignored)
    return moved.select(np.flatnonzero(visible > 0).tolist(), record.complete)


def cut_window(
    record: LabelledImage, pixels: np.ndarray, pose: Pose, size: tuple[int, int]
) -> tuple[LabelledImage, np.ndarray]:
    """The labels and the pixels of a window, which may be turned by quarters.

    `pose` is in the record's pixels, though `pixels` may have a lower resolution.
    """
    kept = np.divide(pixels.shape[1::-1], record.size)
    stored_pose = pose._replace(centre=pose.centre * kept, zoom=pose.zoom / kept.mean())
    boxes = pose.move(record.boxes, np.zeros(len(record.boxes)), size)
    return reframe(record, boxes, size), stored_pose.cut(pixels, size, MEAN_COLOUR)


def _windows(record: LabelledImage, side: int) -> Iterator[Sequence[int]]:
    """The whole photo or, if it is very large, windows that together hold each box whole."""
    size = np.array(record.size)
    if size.prod() <= 2 * side**2 or not len(record.boxes):
        yield (0, 0, *record.size)
        return
    waiting = record.boxes
    while len(waiting):
        corner, far_corner = waiting[0].reshape(2, 2)
        extent = np.minimum(np.maximum(side, np.ceil(far_corner - corner) + 2), size)
        low = ((corner + far_corner - extent) / 2).clip(0, size - extent).astype(int)
        high = low + extent.astype(int)
        yield (*low.tolist(), *high.tolist())
        others = waiting[1:]
        waiting = others[~((others[:, :2] >= low) & (others[:, 2:] <= high)).all(axis=1)]
