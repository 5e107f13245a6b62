"""Measures of upright boxes, given as rows of (x0, y0, x1, y1)."""

import numpy as np

# Keeps boxes of no area from dividing by zero.
_TINY_AREA = 1e-6


def box_sizes(boxes: np.ndarray) -> np.ndarray:
    """The geometric mean of each box's sides."""
    return np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(axis=1))


def box_areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def shared_areas(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The area that each of A boxes shares with each of B others, shape (A, B)."""
    low = np.maximum(first[:, None, :2], second[:, :2])
    high = np.minimum(first[:, None, 2:], second[:, 2:])
    sides = (high - low).clip(min=0)
    return sides[..., 0] * sides[..., 1]


def box_ious(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Intersection over union of each of A boxes with each of B others, shape (A, B)."""
    shared = shared_areas(first, second)
    union = box_areas(first)[:, None] + box_areas(second) - shared
    return shared / union.clip(min=_TINY_AREA)


def shares_inside(inner: np.ndarray, outer: np.ndarray) -> np.ndarray:
    """The share of each of A `inner` boxes that lies in each of B `outer` ones, shape (A, B)."""
    return shared_areas(inner, outer) / box_areas(inner).clip(min=_TINY_AREA)[:, None]


def long_and_short_sides(boxes: np.ndarray) -> np.ndarray:
    """Shape (B, 2). Unlike width and height, they do not change when a box is turned."""
    return np.sort(boxes[:, 2:] - boxes[:, :2], axis=1)[:, ::-1]
