"""Settling each object's name, where a detector gave it candidates of several classes.

A detector's heads are good at finding objects, and less good at telling look-alikes apart. So an
object keeps the best score that any class gave it, and that score is shared out among the classes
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
# The powers of the heads' score and of the other evidence, in a class's claim to an object.
_HEAD_POWER, _EVIDENCE_POWER = 1.0, 1.0
# Of a class's share, this power counts. Below 1, a doubtful name lowers a score less.
_SHARE_POWER = 1.0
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
    claims = _HEAD_POWER * np.log(scores) + _EVIDENCE_POWER * evidence

    rivals = (box_ious(boxes, boxes) > _SAME_OBJECT) & (labels[:, None] != labels)
    for first, second in classes.companions:
        pair = np.isin(labels, (first, second))
        rivals &= ~(pair[:, None] & pair)
    # For each candidate, every other class makes its best claim to the same object.
    total = claims.copy()
    for label in np.unique(labels):
        own = labels == label
        total = np.logaddexp(total, np.where(rivals[:, own], claims[own], -np.inf).max(axis=1))
    # A weak duplicate must not overtake the best candidate of its class.
    alike = (box_ious(boxes, boxes) > _SAME_OBJECT) & (labels[:, None] == labels)
    standing = scores / (alike * scores).max(axis=1)
    best = np.maximum(scores, standing * (rivals * scores).max(axis=1))
    settled = found.scores.copy()
    settled[rows] = best * np.exp(_SHARE_POWER * (claims - total))
    return replace(found, scores=settled)


def size_evidence(sides: np.ndarray, classes: Classes) -> np.ndarray:
    """The log-likelihood of each class (D, L), given boxes' long and short `sides` (D, 2)."""
    errors = np.log(sides[:, None] / np.array(classes.sizes)) / classes.size_spread
    return -(_SIZE_FREEDOM + 1) / 2 * np.log1p(errors**2 / _SIZE_FREEDOM).sum(axis=2)
