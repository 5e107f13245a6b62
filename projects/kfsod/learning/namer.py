"""Fitting the classifier that names found objects, with held-back examples deciding its parts.

Each cue (see `naming_cues`), and the boxes' size, helps with some classes and misleads with
others. So each is weighted by how well it names examples that it was not fitted to.

Shapes: S boxes in views, L classes, K cues, D numbers of a cue.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from kfsod.core.boxes import long_and_short_sides
from kfsod.core.classes import Classes, example_zoom
from kfsod.core.examples import ExampleImage
from kfsod.core.naming import size_evidence
from kfsod.models import TokenBackbone
from kfsod.ops.naming_cues import naming_cues

from .view_store import ViewStore

_FOLDS = 5
# Added to the variances within classes, as a multiple of their mean.
_SHRINKAGE = 0.3
# Those variances are read from at most this many boxes, and a class's mean from that many.
_SCATTER_BOXES, _CLASS_BOXES = 800, 200
# Holds the weights down where few examples are held back, or none is ever misnamed.
_CAUTION = 0.5


class Namer(NamedTuple):
    """A linear classifier on all cues side by side, and the weight of `size_evidence`."""

    weights: Tensor
    bias: Tensor
    size_weight: float


class _Samples(NamedTuple):
    """The boxes of all views. `examples` numbers the example that each shows."""

    cues: list[Tensor]
    labels: Tensor
    upright: Tensor
    examples: Tensor
    folds: Tensor
    sides: np.ndarray


@torch.no_grad()
def fit_namer(
    backbone: TokenBackbone, store: ViewStore, images: Sequence[ExampleImage], classes: Classes
) -> Namer:
    samples, count = _gather(backbone, store, images, classes), len(classes.names)
    # The layout is fitted to upright views only, so that it can tell left from right.
    usable = [torch.ones_like(samples.upright)] * (len(samples.cues) - 1) + [samples.upright]

    def fit_all(rows: Tensor) -> list[tuple[Tensor, Tensor]]:
        return [
            _discriminant(cue[rows & own], samples.labels[rows & own], count)
            for cue, own in zip(samples.cues, usable, strict=True)
        ]

    # A class's only example cannot be held back.
    logits, held_rows = [], []
    for fold in range(_FOLDS):
        kept = samples.folds != fold
        known = torch.zeros(count, dtype=torch.bool).index_fill(
            0, samples.labels[kept & samples.upright], True
        )
        held = ~kept & samples.upright & known[samples.labels]
        if held.any() and known.sum() > 1:
            fitted = zip(samples.cues, fit_all(kept), strict=True)
            own = [cue[held] @ weights.T + bias for cue, (weights, bias) in fitted]
            own.append(
                torch.from_numpy(size_evidence(samples.sides[held.numpy()], classes)).float()
            )
            logits.append(torch.stack(own, dim=2))
            held_rows.append(held.nonzero()[:, 0])
    trust = torch.zeros(len(samples.cues) + 1)
    if logits:
        rows = torch.cat(held_rows)
        trust = _weigh(torch.cat(logits), samples.labels[rows], samples.examples[rows])
    weights, biases = zip(*fit_all(torch.ones_like(samples.upright)), strict=True)
    return Namer(
        torch.cat([share * own for share, own in zip(trust, weights, strict=False)], dim=1),
        trust[:-1] @ torch.stack(biases),
        float(trust[-1]),
    )


def _gather(
    backbone: TokenBackbone, store: ViewStore, images: Sequence[ExampleImage], classes: Classes
) -> _Samples:
    cues, labels, upright, shown = [], [], [], []
    taken = dict.fromkeys(classes.names, 0)
    for view in sorted(store.views, key=lambda view: not view.plain):
        usable = [(row, name) for row, name in view.record.usable() if taken[name] < _CLASS_BOXES]
        rows = [row for row, _ in usable]
        maps = [one.float() for one in backbone.maps(store.tokens(view.record))]
        boxes = torch.from_numpy(view.record.boxes[rows]).to(maps[0]) / backbone.stride
        cues.append([cue.cpu() for cue in naming_cues(maps, boxes)])
        for row, name in usable:
            taken[name] += 1
            labels.append(classes.names.index(name))
            upright.append(view.upright)
            shown.append(view.examples[row])
    distinct, first, examples = np.unique(shown, axis=0, return_index=True, return_inverse=True)
    sides = np.concatenate(
        [
            example_zoom(images[index], classes.scale)
            * long_and_short_sides(images[index].record.boxes[[row]])
            for index, row in distinct
        ]
    )
    folds = _folds(distinct[:, 0], np.take(labels, first))
    return _Samples(
        [torch.cat(column) for column in zip(*cues, strict=True)],
        torch.tensor(labels),
        torch.tensor(upright),
        torch.from_numpy(examples.ravel()),
        torch.from_numpy(folds[examples.ravel()]),
        sides[examples.ravel()],
    )


def _folds(images: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A fold for each example. Those of one image share it, unless their class has no other."""
    folds = np.zeros(len(labels), int)
    for label in np.unique(labels):
        own = labels == label
        _, groups = np.unique(images[own], return_inverse=True)
        folds[own] = (groups if groups.any() else np.arange(own.sum())) % _FOLDS
    return folds


def _discriminant(cue: Tensor, labels: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Weights (L, D) and biases (L,) that project a cue on each class's whitened direction.

    A class with no sample gets zeros. The logits have unit spread over the samples.
    """
    members = one_hot(labels, count).float()
    present = members.sum(dim=0) > 0
    means = members.T @ cue / members.sum(dim=0).clamp(min=1)[:, None]
    centre = means[present].mean(dim=0)
    directions = (means - centre) * present[:, None]
    errors = (cue - means[labels])[:: 1 + len(cue) // _SCATTER_BOXES]
    # Woodbury's identity solves for the scatter matrix through the smaller one of the samples.
    ridge = _SHRINKAGE * errors.square().sum() / cue.size(1) + 1e-6
    gram = errors @ errors.T + ridge * torch.eye(len(errors))
    weights = directions - torch.linalg.solve(gram, errors @ directions.T).T @ errors
    weights = weights / (weights * directions).sum(dim=1, keepdim=True).clamp(min=1e-12).sqrt()
    weights = weights / ((cue - centre) @ weights.T).gather(1, labels[:, None]).mean().clamp(
        min=1e-6
    )
    return weights, -weights @ centre


def _weigh(logits: Tensor, labels: Tensor, examples: Tensor) -> Tensor:
    """The weights (K,), none negative, under which `logits` (S, L, K) best give `labels`."""
    each = 1 / examples.bincount()[examples]  # An example counts once, in however many views.
    roots = torch.ones(logits.size(2), requires_grad=True)
    optimizer = torch.optim.LBFGS([roots], max_iter=60, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        weights = roots.square()
        errors = cross_entropy(logits @ weights, labels, reduction="none")
        total = errors @ each + _CAUTION / 10 * weights.square().sum()
        total.backward()
        return total

    optimizer.step(loss)
    return roots.detach().square()
