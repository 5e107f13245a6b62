"""Settling each object's name, where a detector gave it candidates of several classes.

A detector's heads are good at finding objects, and less good at telling look-alikes apart. So an
object gets the sum of the scores that all classes gave it, and that is shared out among them again
by the heads' own opinion, the predictor's `naming` and the box's size.

Shapes: D candidates, L classes.
"""

from dataclasses import replace

import numpy as np

from .boxes import box_ious, long_and_short_sides
from .classes import Classes
from .detections import Detections

# Candidates that overlap this much are of one object.
_SAME_OBJECT = 0.6
# Weaker candidates are left as they are.
_WEAKEST = 0.02
# Sizes follow Student's t with so many degrees of freedom, since some objects are half hidden.
_SIZE_FREEDOM = 4


def settle_names(
    found: Detections, naming: np.ndarray, classes: Classes, zoom: float
) -> Detections:
    """`found` with new scores.

    Args:
        found: The candidates of one tile.
        naming: As in `Prediction`.
        classes: The learnt classes.
        zoom: From the boxes' pixels to those of an image like the examples'.
    """
    rows = np.flatnonzero(found.scores >= _WEAKEST)
    boxes, scores, labels = found.boxes[rows], found.scores[rows], found.labels[rows]
    if len(np.unique(labels)) < 2:
        return found
    sizes = size_evidence(zoom * long_and_short_sides(boxes), classes)
    evidence = naming[rows] + classes.size_weight * sizes[np.arange(len(rows)), labels]
    claims = np.log(scores) + evidence

    same_object = box_ious(boxes, boxes) > _SAME_OBJECT
    rivals = same_object & (labels[:, None] != labels)
    for first, second in classes.companions:
        pair = np.isin(labels, (first, second))
        rivals &= ~(pair[:, None] & pair)
    # For each candidate, every other class has its best score for the object, and its best claim.
    total, others = claims.copy(), np.zeros_like(scores)
    for label in np.unique(labels):
        own = labels == label
        total = np.logaddexp(total, np.where(rivals[:, own], claims[own], -np.inf).max(axis=1))
        others += (rivals[:, own] * scores[own]).max(axis=1)
    # A weak duplicate must not overtake the best candidate of its class.
    leader = ((same_object & (labels[:, None] == labels)) * scores).max(axis=1)
    pooled = np.minimum(1, leader + others) * scores / leader
    settled = found.scores.copy()
    settled[rows] = pooled * np.exp(claims - total)
    return replace(found, scores=settled)


def size_evidence(sides: np.ndarray, classes: Classes) -> np.ndarray:
    """The log-likelihood of each class (D, L), given boxes' long and short `sides` (D, 2)."""
    errors = np.log(sides[:, None] / np.array(classes.sizes)) / classes.size_spread
    return -(_SIZE_FREEDOM + 1) / 2 * np.log1p(errors**2 / _SIZE_FREEDOM).sum(axis=2)
