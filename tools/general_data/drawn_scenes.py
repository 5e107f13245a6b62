"""Drawn scenes, for what public sets seldom have: exact boxes, and dense, thin or nested things."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from kfsod.core.boxes import shares_inside
from kfsod.core.labelled import LabelledImage
from kfsod.core.warping import resize

# OpenCV draws at fractions of a pixel if points are given with this many binary places.
_PLACES = 4
_OUTLINE_POINTS = 48
_THIN_SHARE, _LOOK_ALIKE_SHARE, _TEXTURED_SHARE, _NAMED_CORE_SHARE = 0.2, 0.3, 0.35, 0.3


class Kind(NamedTuple):
    """A class of things.

    Attributes:
        outline: Points of a polygon whose longer side is 1, about the origin.
        colours: Of its body, its core and its mark.
        core: The size of the inner part, as a share of the whole.
        names_core: Whether that part is a class of its own.
        texture: A piece of a photo that is laid over the body, if any.
        length: Its typical longer side, in pixels.
        turns: Whether it lies at any angle.
    """

    outline: np.ndarray
    colours: np.ndarray
    core: float
    names_core: bool
    texture: np.ndarray | None
    length: float
    turns: bool


def draw_set(
    count: int,
    sizes: Sequence[tuple[int, int]],
    photos: Sequence[np.ndarray],
    rng: np.random.Generator,
) -> Iterator[tuple[LabelledImage, np.ndarray]]:
    """`count` scenes that share a few kinds of thing. `photos` lend grounds and textures."""
    usual_length = 2 ** rng.uniform(4.9, 7.2)
    kinds: list[Kind] = []
    for _ in range(rng.integers(3, 7)):
        kind = _new_kind(usual_length, photos, rng)
        if kinds and rng.random() < _LOOK_ALIKE_SHARE:
            kind = kinds[-1]._replace(colours=kind.colours)
        kinds.append(kind)
    for _ in range(count):
        yield _draw_scene(kinds, sizes[int(rng.integers(len(sizes)))], photos, rng)


def _new_kind(usual_length: float, photos: Sequence[np.ndarray], rng: np.random.Generator) -> Kind:
    corners = rng.choice([3, 4, 4, 4, 6, _OUTLINE_POINTS, _OUTLINE_POINTS, _OUTLINE_POINTS])
    angles = (np.arange(corners) + 0.5) * 2 * np.pi / corners
    lobes = rng.choice([0, 0, 0.15, 0.35]) * np.sin(rng.integers(2, 8) * angles + rng.random())
    outline = (1 + lobes)[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    outline /= np.ptp(outline, axis=0)
    length, thin = usual_length * 2 ** rng.uniform(-0.5, 0.8), rng.random() < _THIN_SHARE
    if thin:
        length = rng.uniform(90, 300)
    outline[:, 1] *= rng.uniform(5, 20) / length if thin else min(1, rng.uniform(0.4, 1.3))
    if rng.random() < 0.5:
        outline = outline[:, ::-1]
    texture = _piece_of(photos, (128, 128), rng) if rng.random() < _TEXTURED_SHARE else None
    names_core = not thin and length > 70 and rng.random() < _NAMED_CORE_SHARE
    colours, core = rng.integers(256, size=(3, 3)), rng.uniform(0.4, 0.9)
    return Kind(outline, colours, core, names_core, texture, length, rng.random() < 0.4)


def _draw_scene(
    kinds: Sequence[Kind],
    size: tuple[int, int],
    photos: Sequence[np.ndarray],
    rng: np.random.Generator,
) -> tuple[LabelledImage, np.ndarray]:
    canvas = _ground(size, photos, rng)
    shown = rng.permutation(len(kinds))[: rng.integers(1, len(kinds) + 1)]
    zoom, allowed_overlap = 2 ** rng.uniform(-0.6, 0.6), rng.choice([0, 0.1, 0.3])
    boxes: np.ndarray = np.zeros((0, 4))
    names: list[str] = []
    for _ in range(round(2 ** rng.uniform(1, 9))):  # A crowded scene turns most tries down.
        label = int(rng.choice(shown))
        kind = kinds[label]
        angle = rng.uniform(0, 2 * np.pi) if kind.turns else rng.normal(0, 0.01)
        turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        shape = kind.outline @ turn * kind.length * zoom * 2 ** rng.normal(0, 0.12)
        centre = rng.random(2) * size
        box = _bounds(centre + shape)
        overlaps = np.r_[shares_inside(box, boxes)[0], shares_inside(boxes, box)[:, 0]]
        in_view = shares_inside(box, np.array([[0, 0, *size]])).item()
        if in_view < 0.8 or (overlaps > allowed_overlap).any():
            continue
        _draw_thing(canvas, kind, centre, shape, rng)
        boxes, names = np.r_[boxes, box], [*names, f"thing {label}"]
        if kind.names_core:
            boxes = np.r_[boxes, _bounds(centre + kind.core * shape)]
            names.append(f"core of thing {label}")
    blurred = cv2.GaussianBlur(canvas, (0, 0), rng.uniform(0.3, 1.3))
    noisy = blurred + rng.normal(0, rng.uniform(0, 6), canvas.shape)
    boxes = boxes.clip(0, size * 2).astype(np.float32)
    record = LabelledImage(Path(), size, boxes, tuple(names), np.zeros(len(names), bool))
    return record, noisy.clip(0, 255).astype(np.uint8)


def _ground(
    size: tuple[int, int], photos: Sequence[np.ndarray], rng: np.random.Generator
) -> np.ndarray:
    """A piece of a photo, faded by any amount into a plain colour."""
    share = rng.random() ** 2
    mixed = share * _piece_of(photos, size, rng) + (1 - share) * rng.uniform(20, 235, 3)
    return mixed.astype(np.uint8)


def _draw_thing(
    canvas: np.ndarray, kind: Kind, centre: np.ndarray, shape: np.ndarray, rng: np.random.Generator
) -> None:
    colours = (kind.colours * 2 ** rng.normal(0, 0.12) + rng.normal(0, 5, (3, 3))).clip(0, 255)
    for share, colour in zip((1, kind.core, kind.core / 3), colours.tolist(), strict=True):
        _fill(canvas, centre + share * shape, colour)
    if kind.texture is not None:
        mask = np.zeros(canvas.shape[:2], np.uint8)
        _fill(mask, centre + shape, [255])
        rows, columns = np.nonzero(mask > 127)
        places = (np.column_stack([columns, rows]) - centre) / np.ptp(shape, axis=0).max() + 0.5
        xs, ys = (places.clip(0, 1) * (len(kind.texture) - 1)).astype(int).T
        canvas[rows, columns] = 0.3 * canvas[rows, columns] + 0.7 * kind.texture[ys, xs]


def _fill(canvas: np.ndarray, polygon: np.ndarray, colour: Sequence[float]) -> None:
    # OpenCV counts from pixel centres, and its smoothing widens a shape by half a pixel.
    inward = 0.5 * np.sign(polygon.mean(axis=0) - polygon)
    points = ((polygon + inward - 0.5) * 2**_PLACES).round().astype(np.int32)
    cv2.fillPoly(canvas, [points], colour, cv2.LINE_AA, _PLACES)


def _piece_of(
    photos: Sequence[np.ndarray], size: tuple[int, int], rng: np.random.Generator
) -> np.ndarray:
    photo = photos[int(rng.integers(len(photos)))]
    side = round(min(photo.shape[:2]) * rng.uniform(0.15, 1))
    top, left = rng.integers(np.subtract(photo.shape[:2], side) + 1)
    return resize(photo[top : top + side, left : left + side], size)


def _bounds(polygon: np.ndarray) -> np.ndarray:
    return np.r_[polygon.min(axis=0), polygon.max(axis=0)][None]
