"""Tuning a detector with a frozen backbone on a user's examples."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from mmdet.registry import TASK_UTILS

from kfsod.core.classes import Classes, Look
from kfsod.core.examples import ExampleImage
from kfsod.core.progress import Progress, tracked
from kfsod.core.scale import WorkingScale
from kfsod.core.settings import LearningSettings
from kfsod.datasets.episodes import EpisodeDrawer
from kfsod.datasets.loading import load_examples
from kfsod.datasets.shots import boxes_by_class
from kfsod.engine.whitening import fit_neck
from kfsod.formats.class_file import LearntClasses
from kfsod.models import KFSOD
from kfsod.structures import ClassBank, Episode

from .calibration import fit_focus, fit_thresholds
from .learner import Learner, pack
from .namer import fit_namer
from .recipe import Recipe
from .review import ClassSummary, summarize
from .unboxed import Unboxed
from .view_store import ViewStore
from .views import ViewDrawer, ViewPlan

# The bank averages at most this many views of a class.
_BANK_VIEWS = 100
# The metric's centre and axes are read from at most this many views.
_METRIC_VIEWS = 500
_LARGEST_GRADIENT, _WARM_UP_SHARE = 2, 0.1


@TASK_UTILS.register_module()
class TuningLearner(Learner):
    """Refits the metric of a `KFSOD` with a `TokenBackbone`, and tunes its heads."""

    def learn(
        self,
        model: KFSOD,
        examples: Sequence[ExampleImage],
        settings: LearningSettings,
        progress: Progress,
    ) -> tuple[LearntClasses, dict[str, ClassSummary]]:
        recipe = Recipe.from_config(self.cfg.tuning, settings.effort)
        scale = WorkingScale.from_examples(examples, settings.cells)
        if scale.from_crops:
            recipe = recipe.for_crops()
        classes = Classes.from_examples(examples, scale, recipe.thresholds.limits[1])
        rng, plan = np.random.default_rng(recipe.seed), ViewPlan(**recipe.views)
        drawer = ViewDrawer(examples, scale, plan, model.backbone.stride, settings.mirror, rng)
        with ViewStore(model, drawer, progress) as store:
            tuner = Tuner(model, store, classes.names, recipe, rng, progress)
            summary = tuner.review(examples)
            tuner.refit_metric()
            boxes = sum(len(image.record.usable()) for image in examples)
            tuner.train(recipe.steps_for(boxes))
            bank = tuner.bank()
            if len(classes.names) > 1:
                namer = fit_namer(model.backbone, store, examples, classes)
                bank.features.update(naming_weights=namer.weights, naming_bias=namer.bias)
                classes = replace(classes, size_weight=namer.size_weight)
            thresholds = fit_thresholds(model, bank, classes, store, recipe.thresholds)
        focus_heat = fit_focus(model, bank, drawer.halved(recipe.focus.examples), recipe.focus)
        looks = [Look(zoom, mirrored and settings.mirror) for zoom, mirrored in recipe.looks]
        classes = replace(classes, thresholds=thresholds, focus_heat=focus_heat, looks=tuple(looks))
        return pack(model, bank, classes, examples), summary


class Tuner:
    """The steps of tuning, which change `model` in place.

    Args:
        model: The detector.
        store: Views of the examples.
        names: Their classes, negative ones included.
        recipe: The settings.
        rng: Decides everything.
        progress: Hears of each step.
    """

    def __init__(
        self,
        model: KFSOD,
        store: ViewStore,
        names: Sequence[str],
        recipe: Recipe,
        rng: np.random.Generator,
        progress: Progress,
    ) -> None:
        self.model, self.store, self.names = model, store, tuple(names)
        self.recipe, self.rng, self.progress = recipe, rng, progress
        self._boxes = {
            name: [boxes[index] for index in rng.permutation(len(boxes))[:_BANK_VIEWS]]
            for name, boxes in boxes_by_class(store.records).items()
        }

    @torch.no_grad()
    def review(self, examples: Sequence[ExampleImage]) -> dict[str, ClassSummary]:
        """Compare each example that has a plain view with the others, under the current metric."""
        views = [view for view in self.store.views if view.plain]
        vectors = []
        for start in range(0, len(views), _BANK_VIEWS):
            boxes = [(view.record, 0) for view in views[start : start + _BANK_VIEWS]]
            crops = load_examples(boxes, self.names, self.store.crop)
            alone = crops._replace(names=("",) * len(boxes), labels=torch.arange(len(boxes)))
            vectors.append(self.model.encode_support(alone).features["mean"].cpu())
        shown = [(examples[view.examples[0][0]].record, view.examples[0][1]) for view in views]
        return summarize(shown, torch.cat(vectors), self.names)

    def refit_metric(self) -> None:
        records = self.store.records
        records = records[:: 1 + len(records) // _METRIC_VIEWS]

        def episodes() -> Iterator[Episode]:
            for index, name in enumerate(self.names):
                boxes, queries = self._boxes[name], records[index :: len(self.names)]
                yield self.store.episode([name], boxes, queries or records[:1])

        fit_neck(self.model, episodes(), **self.recipe.refit)

    @torch.no_grad()
    def bank(self) -> ClassBank:
        """The classes under the current weights. One at a time, they take little memory."""
        banks = [
            self.model.encode_support(load_examples(self._boxes[name], [name], self.store.crop))
            for name in self.names
        ]
        features = {
            key: torch.cat([one.features[key] for one in banks]) for key in banks[0].features
        }
        shots = torch.cat([one.shots for one in banks]).clamp(max=self.recipe.shots)
        return ClassBank(self.names, shots, features)

    def train(self, steps: int) -> None:
        """Tune the heads and the metric on episodes of the views."""
        if steps < 1:
            return
        model, recipe = self.model, self.recipe
        unboxed = Unboxed(model, self.bank(), self.store, recipe.unboxed, self.progress)
        metric = model.neck.transform.requires_grad_()
        groups = [
            dict(params=model.parameters(), lr=recipe.lr),
            dict(params=[metric], lr=recipe.metric_lr),
        ]
        optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98), foreach=True)
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: _rate(step / steps, steps)
        )
        drawer = EpisodeDrawer(
            self.store.records, recipe.ways, recipe.shots, recipe.queries - 1, balance=1
        )
        model.train_cfg.rpn_proposal.update(recipe.proposals)
        start = [weights.detach().clone() for weights in model.parameters()]
        model.train()
        with torch.random.fork_rng(), torch.enable_grad():
            torch.manual_seed(recipe.seed)
            for _ in tracked(range(steps), "Tuning", steps, self.progress):
                losses = model.loss(model.data_preprocessor([self._episode(drawer, unboxed)]))
                optimizer.zero_grad()
                torch.stack(list(losses.values())).sum().backward()
                torch.nn.utils.clip_grad_norm_([*model.parameters(), metric], _LARGEST_GRADIENT)
                optimizer.step()
                schedule.step()
        metric.requires_grad_(False)
        with torch.no_grad():
            for weights, before in zip(model.parameters(), start, strict=True):
                weights.lerp_(before, recipe.keep_share)
        model.eval()

    def _episode(self, drawer: EpisodeDrawer, unboxed: Unboxed) -> Episode:
        classes, boxes, views = drawer.draw(self.rng)
        # One view is drawn from all, so that those with no box have their turn.
        views.append(self.store.views[self.rng.integers(len(self.store.views))].record)
        if crowds := [view for view in self.store.crowds if view.record.names[0] in classes]:
            views.append(crowds[self.rng.integers(len(crowds))].record)
        episode = self.store.episode(classes, boxes, views)
        for view, tokens, sample in zip(views, episode.inputs, episode.data_samples, strict=True):
            sample.background = unboxed.weights(view, classes, tokens)
        return episode


def _rate(done: float, steps: int) -> float:
    """The learning rate's share of its peak: a short ramp up, then half a cosine down."""
    return min(1, (done + 1 / steps) / _WARM_UP_SHARE) * (1 + np.cos(np.pi * done)) / 2
