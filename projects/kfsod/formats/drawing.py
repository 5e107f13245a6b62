"""Pictures with their detections drawn."""

import colorsys
import io
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from math import ceil
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw

from kfsod.core.boxes import box_sizes
from kfsod.core.detections import Detections
from kfsod.core.images import DRAWN_MARK
from kfsod.core.warping import resize

from .fonts import Font, font_for, load_font

__all__ = ["colour", "draw", "draw_heat", "font_for", "to_jpeg"]

# A larger picture is drawn at this size. The detections keep their own pixels.
_LONGEST_SIDE = 4096
_JPEG_QUALITY = 90
# Lines and letters have these sizes on a picture of `_UNIT_SIDE`, and grow up to `_LARGEST_UNIT`.
_LINE, _LETTER, _MARGIN = 2, 11, 2
_UNIT_SIDE, _LARGEST_UNIT = 800, 2.5
# A box of fewer lines of text than this across is small: a caption would hide much of it.
_SMALL_BOX = 6
# Where most boxes are under this many lines of text across, all get thinner lines.
_TINY_BOX = 1
# With more small boxes of a class than this, their captions would hide the missed objects.
_CROWD = 20


class _Caption(NamedTuple):
    text: str
    font: Font
    colour: tuple[int, ...]
    width: int


def draw(
    image: np.ndarray, found: Detections, names: Sequence[str], show_scores: bool = True
) -> Image.Image:
    """Draw `found`, whose labels index `names`, on a copy of a BGR image.

    No caption covers a small box or another caption. A legend names the classes of the boxes
    that are left without one.
    """
    picture, zoom = _canvas(image)
    unit = min(max(1.0, max(picture.size) / _UNIT_SIDE), _LARGEST_UNIT)
    captions = _Captions(picture, names, unit)
    boxes, labels = found.boxes * zoom, found.labels.tolist()
    is_small = box_sizes(boxes) < _SMALL_BOX * captions.height
    are_tiny = len(boxes) > 0 and np.median(box_sizes(boxes)) < _TINY_BOX * captions.height
    pen, width = ImageDraw.Draw(picture), round(unit if are_tiny else _LINE * unit)
    for row in reversed(range(len(found))):  # The best boxes end up on top.
        pen.rectangle(boxes[row].tolist(), outline=colour(labels[row]), width=width)
        if found.outlines is not None and len(found.outlines[row]) > 1:
            points = (found.outlines[row] * zoom).ravel().tolist()
            pen.line(points + points[:2], colour(labels[row]), round(unit))

    captions.keep_clear(boxes[is_small])
    small_counts, unnamed = Counter(found.labels[is_small].tolist()), set()
    for row, (label, score) in enumerate(zip(labels, found.scores.tolist(), strict=True)):
        detail = f" {score:.2f}" if show_scores else ""
        is_in_crowd = is_small[row] and small_counts[label] > _CROWD
        if is_in_crowd or not captions.add(boxes[row], label, detail):
            unnamed.add(label)
    counts = Counter(labels)
    for label in sorted(unnamed):
        captions.add_to_legend(label, f" ({counts[label]})")
    return picture


class _Captions:
    """Writes on a picture, wherever there is still room."""

    def __init__(self, picture: Image.Image, names: Sequence[str], unit: float) -> None:
        self._pen, self._size, self._names = ImageDraw.Draw(picture), picture.size, names
        self._letter = round(_LETTER * unit)
        self.height = round(1.2 * self._letter) + _MARGIN
        self._is_taken = np.zeros(picture.size[::-1], bool)

    def keep_clear(self, boxes: np.ndarray) -> None:
        for x0, y0, x1, y1 in boxes.clip(min=0).tolist():
            self._is_taken[int(y0) : ceil(y1), int(x0) : ceil(x1)] = True

    def add(self, box: np.ndarray, label: int, detail: str) -> bool:
        """Write above, within or below a box. Say whether there was room."""
        caption = self._caption(label, detail)
        x0, y0, x1, y1 = int(box[0]), int(box[1]), ceil(box[2]), ceil(box[3])
        tops = y0 - self.height, y0, y1, y1 - self.height
        lefts = [max(0, min(x, self._size[0] - caption.width)) for x in (x0, x1 - caption.width)]
        return self._write(caption, ((left, top) for top in tops for left in lefts))

    def add_to_legend(self, label: int, detail: str) -> None:
        caption = self._caption(label, detail)
        self._write(caption, self._places_along_edges(caption.width))

    def _places_along_edges(self, width: int) -> Iterator[tuple[int, int]]:
        right, bottom = max(0, self._size[0] - width), self._size[1] - self.height
        for left in (0, right):
            yield from ((left, top) for top in range(0, bottom + 1, self.height))
        for top in (0, bottom):
            yield from ((left, top) for left in range(0, right, self.height))

    def _caption(self, label: int, detail: str) -> _Caption:
        name = " ".join(self._names[label].split())
        if (font := load_font(name, self._letter)) is None:
            name, font = f"class {label + 1}", load_font("", self._letter)
        assert font is not None
        width = ceil(font.getlength(name + detail)) + 2 * _MARGIN
        return _Caption(name + detail, font, colour(label), width)

    def _write(self, caption: _Caption, places: Iterable[tuple[int, int]]) -> bool:
        for left, top in places:
            right, bottom = left + caption.width, top + self.height
            area = self._is_taken[top:bottom, left:right]
            if top >= 0 and bottom <= self._size[1] and not area.any():
                area[:] = True
                self._pen.rectangle((left, top, right - 1, bottom - 1), fill=caption.colour)
                self._pen.text((left + _MARGIN, top), caption.text, "black", caption.font)
                return True
        return False


def draw_heat(image: np.ndarray, scores: np.ndarray) -> Image.Image:
    """A grid of `scores`, from dark at 0 to yellow at 1, over a dimmed copy of a BGR image."""
    picture, _ = _canvas(image)
    levels = cv2.resize((255 * scores).astype(np.uint8), picture.size)
    heat, _ = _canvas(cv2.applyColorMap(levels, cv2.COLORMAP_INFERNO))
    return Image.blend(picture.convert("L").convert("RGB"), heat, 0.65)


def to_jpeg(picture: Image.Image) -> bytes:
    """The file of a drawn picture, marked so that it is never taken for a photo."""
    content = io.BytesIO()
    # Colour keeps its full resolution, or thin lines would lose theirs.
    picture.save(content, "JPEG", quality=_JPEG_QUALITY, subsampling="4:4:4", comment=DRAWN_MARK)
    return content.getvalue()


def _canvas(image: np.ndarray) -> tuple[Image.Image, float]:
    zoom = min(1, _LONGEST_SIDE / max(image.shape))
    if zoom < 1:
        width, height = (max(1, round(side * zoom)) for side in image.shape[1::-1])
        image = resize(image, (width, height))
    return Image.fromarray(cv2.cvtColor(image, cv2.COLOR_BGR2RGB)), zoom


def colour(label: int) -> tuple[int, ...]:
    """A light colour for each class. Steps of the golden ratio keep the hues apart."""
    return tuple(round(255 * c) for c in colorsys.hsv_to_rgb((0.14 + label * 0.618) % 1, 0.65, 1))
