"""Measures of upright boxes, given as rows of (x0, y0, x1, y1)."""

import numpy as np


def box_sizes(boxes: np.ndarray) -> np.ndarray:
    """The geometric mean of each box's sides."""
    return np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(axis=1))
