"""Reading from a tuned model's view of its own examples how a search should use it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from mmengine import ConfigDict

from kfsod.core.boxes import box_ious
from kfsod.core.classes import Classes
from kfsod.core.detections import Detections
from kfsod.core.merging import merge
from kfsod.core.naming import settle_names
from kfsod.models import KFSOD
from kfsod.structures import ClassBank

from .view_store import ViewStore
from .views import View

# A detection is of a box's object from this overlap, and is background under that one.
_FOUND_IOU, _BACKGROUND_IOU = 0.5, 0.1
# A class's own scores and those of all classes count alike when it has this many examples.
_POOLED_EXAMPLES = 10
_CHOICES = np.linspace(0.05, 0.95, 91)
# A threshold leaves its first guess only for this much more F1 in each unit of distance.
_RELUCTANCE = 0.1


class Scores(NamedTuple):
    """What a class scores on its `examples`, and where it is known to be `absent`."""

    examples: list[float]
    absent: list[float]


def fit_thresholds(
    model: KFSOD, bank: ClassBank, classes: Classes, store: ViewStore, cfg: ConfigDict
) -> tuple[float, ...]:
    """A threshold for each class, from at most ``cfg.views`` views.

    New objects score less than the examples that a model was tuned on. So the first guess is the
    ``cfg.share`` of the examples' median score, within ``cfg.limits``. Where the user has said that
    every object is boxed, false alarms can be counted too, and may push it up.
    """
    views = store.views[:: 1 + len(store.views) // cfg.views]
    scores = _gather_scores(model, bank, classes, store, views)
    everyones = np.median([score for own in scores for score in own.examples] or [0])
    thresholds = []
    for own in scores:
        trust = len(own.examples) / (len(own.examples) + _POOLED_EXAMPLES)
        typical = trust * np.median(own.examples or [0]) + (1 - trust) * everyones
        thresholds.append(best_threshold(own, float(np.clip(cfg.share * typical, *cfg.limits))))
    return tuple(thresholds)


def best_threshold(scores: Scores, guess: float) -> float:
    """The threshold from `guess` upwards that gives the best F1 on `scores`."""
    choices = np.r_[guess, _CHOICES[guess < _CHOICES]]
    found, alarms = ((np.array(own) >= choices[:, None]).sum(axis=1) for own in scores)
    f1 = 2 * found / np.maximum(1, found + alarms + len(scores.examples))
    return round(float(choices[(f1 - _RELUCTANCE * choices).argmax()]), 2)


@torch.no_grad()
def _gather_scores(
    model: KFSOD, bank: ClassBank, classes: Classes, store: ViewStore, views: Sequence[View]
) -> list[Scores]:
    scores: dict[int, Scores] = defaultdict(lambda: Scores([], []))
    for view in views:
        seen = model.find_in_tokens(store.tokens(view.record), bank, polish=False)
        boxes, raw, labels, naming, _ = (part.cpu().numpy() for part in seen)
        found = settle_names(Detections(boxes, raw, labels), naming, classes, 1 / view.zoom)
        found = merge(found, model.nms_iou, classes.companions)
        ious = box_ious(view.record.boxes, found.boxes)
        for row, name in view.record.usable():
            label = classes.names.index(name)
            right = (ious[row] > _FOUND_IOU) & (found.labels == label)
            scores[label].examples.append(float(found.scores[right].max(initial=0)))
        alarms = found[ious.max(axis=0, initial=0) < _BACKGROUND_IOU]
        for label, score in zip(alarms.labels.tolist(), alarms.scores.tolist(), strict=True):
            if classes.names[label] in view.complete_for:
                scores[label].absent.append(score)
    return [scores[label] for label in range(len(classes.names))]


@torch.no_grad()
def fit_focus(
    model: KFSOD, bank: ClassBank, halved: Iterable[tuple[View, np.ndarray]], cfg: ConfigDict
) -> float:
    """`Classes.focus_heat`, given views of the least visible examples at half the working scale.

    It is the ``cfg.share`` of the coldest one's heat, and at most ``cfg.heat``. So if an example
    cannot be seen at that scale, a search skips nothing.
    """
    heats, stride = [], model.backbone.stride
    for view, pixels in halved:
        heat = model.find(torch.from_numpy(pixels).to(bank.shots.device), bank).heat
        x0, y0, x1, y1 = (view.record.boxes[0] // stride).astype(int).tolist()
        heats.append(cfg.share * float(heat[y0 : y1 + 1, x0 : x1 + 1].max()))
    return round(min([cfg.heat, *heats]), 3)
