"""The one type in which found objects travel."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Detections:
    """D boxes in one image.

    Attributes:
        boxes: Rows of (x0, y0, x1, y1) in pixels, shape (D, 4).
        scores: From 0 to 1, shape (D,).
        labels: Indices into a list of class names, shape (D,).
        outlines: If they were asked for, each object's polygon of (x, y) points, shape (any, 2).
    """

    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    outlines: tuple[np.ndarray, ...] | None = None

    @classmethod
    def empty(cls) -> Detections:
        return cls(np.zeros((0, 4), np.float32), np.zeros(0, np.float32), np.zeros(0, np.int64))

    @classmethod
    def join(cls, parts: Iterable[Detections]) -> Detections:
        """All the boxes of `parts`, without their outlines."""
        parts = [cls.empty(), *parts]
        return cls(
            np.concatenate([part.boxes for part in parts], dtype=np.float32),
            np.concatenate([part.scores for part in parts], dtype=np.float32),
            np.concatenate([part.labels for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: np.ndarray | slice) -> Detections:
        """Some of the boxes, by a mask, by indices or by a slice."""
        outlines = self.outlines
        if outlines is not None:
            outlines = tuple(outlines[row] for row in np.arange(len(self))[rows])
        return Detections(self.boxes[rows], self.scores[rows], self.labels[rows], outlines)

    def best_first(self) -> Detections:
        return self[np.argsort(-self.scores, kind="stable")]
