"""What data sets hand to models, and what the stages of a model hand to each other.

They are named tuples, so MMEngine moves their tensors between devices.

Shapes: S examples, L classes, P (image, class) pairs, R proposals of one pair.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from mmdet.structures import DetDataSample
from torch import Tensor


class Examples(NamedTuple):
    """Support crops, each with the box of one object.

    Attributes:
        names: The L class names. A label is an index into them.
        inputs: S crops of one size.
        boxes: In each crop's pixels, shape (S, 4).
        labels: Shape (S,). Every class has at least one example.
        zooms: Each crop's pixels per pixel of its image, where a pipeline says so.
    """

    names: tuple[str, ...]
    inputs: list[Tensor]
    boxes: Tensor
    labels: Tensor
    zooms: Sequence[float] = ()


class Episode(NamedTuple):
    """Examples of a few classes, and query images labelled for those classes.

    Its `source` is the index of the training set that it comes from.
    """

    examples: Examples
    inputs: list[Tensor]
    data_samples: list[DetDataSample]
    source: int = 0


class ClassBank(NamedTuple):
    """All that a detector knows of its classes, valid for the weights that computed it.

    Attributes:
        names: The L class names.
        shots: The examples behind each class, shape (L,).
        features: For KFSOD, means over each class's examples, each of shape (L, ...).
    """

    names: tuple[str, ...]
    shots: Tensor
    features: dict[str, Tensor]


class Pairs(NamedTuple):
    """Which class is sought in which image of a batch: two index tensors of shape (P,)."""

    images: Tensor
    classes: Tensor

    @classmethod
    def every(cls, images: int, classes: int, device: torch.device) -> Pairs:
        index = torch.arange(images * classes, device=device)
        return cls(index // classes, index % classes)

    def each(self) -> list[tuple[int, int]]:
        return list(zip(self.images.tolist(), self.classes.tolist(), strict=True))


class Proposals(NamedTuple):
    """An RPN's candidates for each pair.

    Attributes:
        pairs: The P pairs.
        boxes: For each pair, shape (R, 4), in input pixels.
        scores: For each pair, shape (R,).
        maps: The RPN's class-conditioned features, for a head that reads them.
        heat: In a search of one image, the best score of any class at each cell, shape (H, W).
    """

    pairs: Pairs
    boxes: Sequence[Tensor] | Tensor
    scores: Sequence[Tensor] | Tensor
    maps: Tensor | None = None
    heat: Tensor | None = None


class Sighting(NamedTuple):
    """What a detector finds in one tile: the fields of `Detections` and `Prediction`."""

    boxes: Tensor
    scores: Tensor
    labels: Tensor
    naming: Tensor
    heat: Tensor


class Candidates(NamedTuple):
    """Scored boxes of a whole batch, before NMS. Every field has one row per box."""

    images: Tensor
    labels: Tensor
    boxes: Tensor
    scores: Tensor
