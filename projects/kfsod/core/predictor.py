"""The interface between the search and whatever runs a model."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from .detections import Detections


class Tiling(NamedTuple):
    """The tiles that a predictor takes, in its input's pixels.

    Attributes:
        stride: A tile's sides are multiples of this, the side of a cell.
        largest: The longest side of a tile.
        overlap: Neighbouring tiles share at least this much.
    """

    stride: int
    largest: int
    overlap: int


class Prediction(NamedTuple):
    """What a model sees in one tile.

    Attributes:
        found: Candidates in the tile's pixels. An object may have several.
        heat: How much each place resembles any class, from 0 to 1, on a grid over the tile.
        naming: For each candidate, the log-probability that its content is of its class, by a
            classifier that knows only names. It is zero where there is none.
    """

    found: Detections
    heat: np.ndarray
    naming: np.ndarray

    @classmethod
    def within(
        cls,
        tile: np.ndarray,
        boxes: np.ndarray,
        scores: np.ndarray,
        labels: np.ndarray,
        naming: np.ndarray,
        heat: np.ndarray,
    ) -> Prediction:
        """From a model's raw output, whose boxes may reach beyond `tile`."""
        height, width, _ = tile.shape
        boxes = boxes.clip(0, np.array([width, height] * 2, np.float32))
        rows = np.flatnonzero((boxes[:, 2:] > boxes[:, :2]).all(axis=1))
        return cls(Detections(boxes, scores, labels)[rows], heat, naming[rows])


class Predictor(Protocol):
    """A model with its learnt classes."""

    tiling: Tiling
    #: Two boxes of one class that overlap by more than this are one object.
    nms_iou: float

    def __call__(self, tiles: Sequence[np.ndarray]) -> list[Prediction]:
        """Predict for 8-bit BGR tiles, each of shape (H, W, 3)."""
