"""A user's examples, pixels included, in the compact form that a class file keeps."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from kfsod.core.boxes import box_sizes
from kfsod.core.labelled import LabelledImage
from kfsod.core.warping import resize

#: Boxes of this label, or of one that starts with it and a colon, show what not to find.
NEGATIVE = "not"

# An image keeps its smallest box at this size, or else this many pixels along its longer side.
_KEPT_BOX, _KEPT_SIDE = 128, 1280
# A larger image is kept as windows of about this side around its boxes.
_WINDOW = 2048
_JPEG = [cv2.IMWRITE_JPEG_QUALITY, 95]


def is_negative(name: str) -> bool:
    return name.casefold().partition(":")[0].strip() == NEGATIVE


@dataclass(frozen=True, eq=False)
class ExampleImage:
    """A labelled image, or a window of one.

    Attributes:
        record: Its size and boxes in the source image's pixels. The path is only a name.
        jpeg: Its pixels, perhaps at a lower resolution.
        source_side: The longer side of the whole source image.
    """

    record: LabelledImage
    jpeg: bytes
    source_side: int

    @property
    def is_crop(self) -> bool:
        """Whether the picture is one object, with no surroundings."""
        boxes = self.record.boxes
        return len(boxes) == 1 and boxes[0].tolist() == [0, 0, *self.record.size]

    def pixels(self) -> np.ndarray:
        return np.asarray(cv2.imdecode(np.frombuffer(self.jpeg, np.uint8), cv2.IMREAD_COLOR))


def compact(record: LabelledImage, pixels: np.ndarray) -> list[ExampleImage]:
    """Keep what learning can use of an image: no spare resolution, and no metadata."""
    side = max(record.size)
    smallest = box_sizes(record.boxes).min(initial=side)
    scale = min(1.0, max(_KEPT_BOX / float(smallest), _KEPT_SIDE / side))
    kept = []
    for x0, y0, x1, y1 in _windows(record, round(_WINDOW / scale)):
        size = max(1, round((x1 - x0) * scale)), max(1, round((y1 - y0) * scale))
        jpeg = cv2.imencode(".jpg", resize(pixels[y0:y1, x0:x1], size), _JPEG)[1].tobytes()
        part = reframe(record, record.boxes - [x0, y0, x0, y0], (x1 - x0, y1 - y0))
        kept.append(ExampleImage(replace(part, path=Path(record.path.name)), jpeg, side))
    return kept


def reframe(record: LabelledImage, boxes: np.ndarray, size: tuple[int, int]) -> LabelledImage:
    """`record` with its boxes moved into a new frame. Those cut badly by it become ignored."""
    clipped = boxes.clip(0, size * 2).astype(np.float32)
    visible = (box_sizes(clipped) / box_sizes(boxes)) ** 2
    moved = replace(record, size=size, boxes=clipped, ignored=record.ignored | (visible < 0.7))
    return moved.select(np.flatnonzero(visible > 0).tolist(), record.complete)


def _windows(record: LabelledImage, side: int) -> Iterator[Sequence[int]]:
    size = np.array(record.size)
    if size.prod() <= 2 * side**2 or not len(record.boxes):
        yield (0, 0, *record.size)
        return
    left = record.boxes
    while len(left):
        extent = np.minimum(np.maximum(side, np.ceil(left[0, 2:] - left[0, :2]) + 2), size)
        low = ((left[0, :2] + left[0, 2:] - extent) / 2).clip(0, size - extent).astype(int)
        high = low + extent.astype(int)
        yield (*low.tolist(), *high.tolist())
        left = left[1:][~((left[1:, :2] >= low) & (left[1:, 2:] <= high)).all(axis=1)]
