"""Drawing L-way Z-shot episodes. This module chooses boxes; it loads no pixels."""

from collections import defaultdict
from collections.abc import Sequence
from math import sqrt
from typing import NamedTuple

import numpy as np

from kfsod.core.labelled import LabelledImage

from .shots import BoxRef, boxes_by_class


class Draw(NamedTuple):
    """An episode's classes, their examples, and query images that hold some of them."""

    classes: tuple[str, ...]
    examples: list[BoxRef]
    queries: list[LabelledImage]


class EpisodeDrawer:
    """Draws episodes from one set of images.

    Args:
        images: With at least one usable box among them.
        ways: L. Each query brings one of its classes, and classes that the queries lack fill
            the rest. Given several values, each episode picks one.
        shots: Z, likewise. Examples come from other images than the queries where they can.
        queries: The most query images in an episode. They have about the same shape.
        balance: 0 makes all (image, class) pairs equally likely, and 1 all classes.
        min_example_size: Boxes with a smaller geometric mean of their sides, in pixels, serve
            as examples only in a class that has too few others.
    """

    def __init__(
        self,
        images: Sequence[LabelledImage],
        ways: int | Sequence[int] = 2,
        shots: int | Sequence[int] = 10,
        queries: int = 1,
        balance: float = 0.0,
        min_example_size: float = 0.0,
    ) -> None:
        self.ways, self.shots, self.queries = np.ravel(ways), np.ravel(shots), queries
        boxes = boxes_by_class(images)
        self.classes = sorted(boxes)
        self.examples = {}
        self.pairs: list[tuple[LabelledImage, str]] = []
        weights = []
        for name in self.classes:
            large = [b for b in boxes[name] if not min_example_size or _size(b) >= min_example_size]
            self.examples[name] = large if len(large) > self.shots.max() else boxes[name]
            holders = dict.fromkeys(image for image, _ in boxes[name])
            self.pairs += [(image, name) for image in holders]
            weights += [len(holders) ** -balance] * len(holders)
        self.weights = np.array(weights)
        self.cumulative = self.weights.cumsum()
        shapes, by_shape = {image: _shape(image) for image in images}, defaultdict(list)
        for index, (image, _) in enumerate(self.pairs):
            by_shape[shapes[image]].append(index)
        self.by_shape = {shape: np.array(indices) for shape, indices in by_shape.items()}

        #: The classes with too few boxes to fill an episode beside its query.
        self.scarce = [name for name in self.classes if len(boxes[name]) <= self.shots.min()]

    def draw(self, rng: np.random.Generator) -> Draw:
        pairs = [self.pairs[index] for index in self._draw_pairs(rng)]
        queries = list(dict.fromkeys(image for image, _ in pairs))
        classes = list(dict.fromkeys(name for _, name in pairs))
        present = {name for image in queries for name in image.names}
        others = [name for name in rng.permutation(self.classes).tolist() if name not in classes]
        if len(queries) == 1:  # Among several queries, a class is a negative for the others.
            others.sort(key=lambda name: name in present)
        classes += others[: max(0, rng.choice(self.ways) - len(classes))]
        shots = int(rng.choice(self.shots))
        examples = [
            box for name in classes for box in self._draw_examples(name, shots, queries, rng)
        ]
        return Draw(tuple(classes), examples, queries)

    def _draw_pairs(self, rng: np.random.Generator) -> list[int]:
        first = int(self.cumulative.searchsorted(rng.random() * self.cumulative[-1]))
        if self.queries == 1:
            return [first]
        alike = self.by_shape[_shape(self.pairs[first][0])]
        weights = self.weights[alike] / self.weights[alike].sum()
        return rng.choice(alike, min(self.queries, len(alike)), replace=False, p=weights).tolist()

    def _draw_examples(
        self, name: str, shots: int, queries: list[LabelledImage], rng: np.random.Generator
    ) -> list[BoxRef]:
        boxes = self.examples[name]
        # Enough spares that dropping the queries' own boxes leaves `shots`, if the class has them.
        wanted = shots + sum(image.names.count(name) for image in queries)
        drawn = [boxes[i] for i in rng.choice(len(boxes), min(wanted, len(boxes)), replace=False)]
        return ([box for box in drawn if box[0] not in queries] or drawn)[:shots]


def _size(box: BoxRef) -> float:
    x0, y0, x1, y1 = box[0].boxes[box[1]].tolist()
    return sqrt((x1 - x0) * (y1 - y0))


def _shape(image: LabelledImage) -> tuple[int, int]:
    """Images of one shape resize to the same grid, and so run as one batch."""
    width, height = image.size
    return round(32 * width / max(image.size)), round(32 * height / max(image.size))
