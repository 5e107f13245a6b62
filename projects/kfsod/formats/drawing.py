"""Pictures with their detections drawn."""

import colorsys
from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np
from matplotlib import font_manager, ft2font
from PIL import Image, ImageDraw, ImageFont

from kfsod.core.detections import Detections
from kfsod.core.warping import resize

# A larger picture is drawn at this size. The detections keep their own pixels.
_LONGEST_SIDE = 4096


def draw(image: np.ndarray, found: Detections, names: Sequence[str]) -> Image.Image:
    """Draw `found`, whose labels index `names`, on a copy of a BGR image."""
    picture, zoom = _canvas(image)
    pen, unit = ImageDraw.Draw(picture), max(1.0, min(max(picture.size), 2000) / 800)
    rows = zip(
        (found.boxes * zoom).tolist(), found.labels.tolist(), found.scores.tolist(), strict=True
    )
    for box, label, score in reversed(list(rows)):  # The best boxes end up on top.
        pen.rectangle(box, outline=colour(label), width=round(2 * unit))
        name = " ".join(names[label].split())
        file = font_for(name)
        text = f"{name if file else f'class {label + 1}'} {score:.2f}"
        font = _font(file or font_for(""), round(11 * unit))
        _, _, width, height = pen.textbbox((0, 0), text, font)
        x, y = max(0, min(box[0], picture.width - width - 4)), max(0, box[1] - height - 2)
        pen.rectangle((x, y, x + width + 4, y + height + 2), fill=colour(label))
        pen.text((x + 2, y), text, "black", font)
    return picture


def draw_heat(image: np.ndarray, scores: np.ndarray) -> Image.Image:
    """A grid of `scores`, from dark at 0 to yellow at 1, over a dimmed copy of a BGR image."""
    picture, _ = _canvas(image)
    levels = cv2.resize((255 * scores).astype(np.uint8), picture.size)
    heat, _ = _canvas(cv2.applyColorMap(levels, cv2.COLORMAP_INFERNO))
    return Image.blend(picture.convert("L").convert("RGB"), heat, 0.65)


def _canvas(image: np.ndarray) -> tuple[Image.Image, float]:
    zoom = min(1, _LONGEST_SIDE / max(image.shape))
    if zoom < 1:
        width, height = (max(1, round(side * zoom)) for side in image.shape[1::-1])
        image = resize(image, (width, height))
    return Image.fromarray(cv2.cvtColor(image, cv2.COLOR_BGR2RGB)), zoom


def colour(label: int) -> tuple[int, ...]:
    """A light colour for each class. Steps of the golden ratio keep the hues apart."""
    return tuple(round(255 * c) for c in colorsys.hsv_to_rgb((0.14 + label * 0.618) % 1, 0.65, 1))


@cache
def font_for(text: str) -> str | None:
    """The file of an installed font that has every character of `text`."""
    default = font_manager.findfont("DejaVu Sans")
    fonts = [font for font in font_manager.fontManager.ttflist if "Last Resort" not in font.name]
    for file in [default, *sorted(font.fname for font in fonts)]:
        font = ft2font.FT2Font(file)
        if all(font.get_char_index(ord(character)) for character in text + "0."):
            return str(file)
    return None


@cache
def _font(file: str, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(file, size)
