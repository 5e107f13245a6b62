"""Tuning a ViT detector on a user's examples.

Shapes: L classes, H x W cells of a view.
"""

from collections.abc import Sequence

import numpy as np
import torch
from mmdet.registry import TASK_UTILS
from mmengine import ConfigDict
from torch import Tensor
from torch.nn.functional import max_pool2d, normalize

from kfsod.core.classes import Classes
from kfsod.core.examples import ExampleImage
from kfsod.core.labelled import LabelledImage
from kfsod.core.progress import Progress, tracked
from kfsod.core.scale import WorkingScale
from kfsod.datasets import CropTokens
from kfsod.datasets.episodes import EpisodeDrawer
from kfsod.datasets.loading import load_episode, load_examples
from kfsod.datasets.shots import BoxRef, boxes_by_class
from kfsod.engine.whitening import fit_neck
from kfsod.formats.class_file import LearntClasses
from kfsod.learning.views import draw_views, window_cells
from kfsod.models import KFSOD
from kfsod.structures import ClassBank, Episode

from .learner import Learner, LearningSettings, class_names_of, pack
from .review import ClassSummary, summarize

# The bank averages at most this many views of a class.
_BANK_VIEWS = 100


@TASK_UTILS.register_module()
class TuningLearner(Learner):
    """Tunes the metric and the heads of a `KFSOD` with a `TokenBackbone`."""

    def learn(
        self,
        model: KFSOD,
        examples: Sequence[ExampleImage],
        settings: LearningSettings,
        progress: Progress,
    ) -> tuple[LearntClasses, dict[str, ClassSummary]]:
        cfg, names = self.cfg.tuning, class_names_of(examples)
        scale = WorkingScale.from_examples(examples)
        tuner = Tuner(model, examples, names, scale, cfg, settings.mirror, progress)
        summary = summarize(*tuner.describe_examples(), names)
        return pack(model, tuner.run(), Classes(names, scale, cfg.score_thr), examples), summary


class Tuner:
    """Adapts a detector's metric and heads to augmented views of the examples, in place.

    Args:
        model: A KFSOD with a frozen ViT, which therefore sees each view only once.
        images: The examples.
        classes: Their classes, negative ones included.
        scale: The working scale.
        cfg: The config's ``tuning``.
        mirror: Whether views may be flipped and turned.
    """

    def __init__(
        self,
        model: KFSOD,
        images: Sequence[ExampleImage],
        classes: Sequence[str],
        scale: WorkingScale,
        cfg: ConfigDict,
        mirror: bool,
        progress: Progress,
    ) -> None:
        self.model, self.classes, self.cfg = model, tuple(classes), cfg
        self.rng, self.stride = np.random.default_rng(cfg.seed), model.rpn_head.stride
        self.boxes = sum(len(image.record.usable()) for image in images)
        count = min(cfg.views_per_box * self.boxes, cfg.view_cells // window_cells(scale) ** 2)
        self.views, self.tokens, self.progress = [], {}, progress
        views = draw_views(images, scale, count, self.stride, mirror, self.rng)
        self.plain: dict[BoxRef, LabelledImage] = {}
        for view, pixels, shows in tracked(views, "Reading examples", count, progress):
            if shows:
                self.plain[shows] = view
            self.views.append(view)
            image = torch.from_numpy(pixels).to(model.data_preprocessor.device)
            self.tokens[view.path] = model.backbone.tokens(image)

    @torch.no_grad()
    def describe_examples(self) -> tuple[list[BoxRef], Tensor, Tensor]:
        """Each example, its first-order unit vector under the current weights, and its label."""
        boxes = [(view, 0) for view in self.plain.values()]
        examples = load_examples(boxes, self.classes, self._crop)
        count = len(examples.labels)
        alone = examples._replace(names=("",) * count, labels=torch.arange(count))
        vectors = self.model.encode_support(alone).features["mean"]
        return list(self.plain), vectors.cpu(), examples.labels

    def run(self) -> ClassBank:
        """Tune, and return the bank under the new weights."""
        by_class = boxes_by_class(self.views)
        chosen = [
            by_class[name][index]
            for name in self.classes
            for index in self.rng.permutation(len(by_class[name]))[:_BANK_VIEWS]
        ]
        everything = self._episode(chosen, self.classes, self.views)
        fit_neck(self.model, [everything], **self.cfg.refit)
        with torch.random.fork_rng(), torch.enable_grad():
            torch.manual_seed(self.cfg.seed)
            self._train(self._background_weights(everything))
        with torch.no_grad():
            bank = self.model.encode_support(everything.examples)
        return bank._replace(shots=torch.full_like(bank.shots, self.cfg.shots))

    def _train(self, background: dict[LabelledImage, Tensor]) -> None:
        cfg, model = self.cfg, self.model
        steps = min(cfg.steps, cfg.steps_per_box * self.boxes)
        metric = model.neck.transform.requires_grad_()
        groups = [dict(params=model.parameters()), dict(params=[metric])]
        optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98), foreach=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(
            optimizer, [cfg.lr, cfg.metric_lr], steps, pct_start=0.1, cycle_momentum=False
        )
        drawer = EpisodeDrawer(self.views, cfg.ways, cfg.shots, cfg.queries - 1, balance=1)
        model.train_cfg.rpn_proposal.update(cfg.proposals)
        model.train()
        for _ in tracked(range(steps), "Tuning", steps, self.progress):
            classes, boxes, views = drawer.draw(self.rng)
            views.append(self.views[self.rng.integers(len(self.views))])  # It may hold no object.
            episode = self._episode(boxes, classes, views)
            rows = [self.classes.index(name) for name in classes]
            for view, sample in zip(views, episode.data_samples, strict=True):
                sample.background = background[view][rows]
            losses = model.loss(model.data_preprocessor([episode]))
            optimizer.zero_grad()
            torch.stack(list(losses.values())).sum().backward()
            torch.nn.utils.clip_grad_norm_([*model.parameters(), metric], 2)
            optimizer.step()
            schedule.step()
        metric.requires_grad_(False)
        model.eval()

    @torch.no_grad()
    def _background_weights(self, everything: Episode) -> dict[LabelledImage, Tensor]:
        """How surely each unboxed cell is not of each class, shape (L, H, W) for each view.

        Users box only some objects. A cell that resembles a class, and no other class more,
        may be one of the rest, so it counts for little against that class.
        """
        model = self.model
        means = normalize(model.encode_support(everything.examples).features["mean"], dim=1)
        cosines = torch.stack(
            [
                model.extract_feat(image[None]).unit[0].float() @ means.T
                for image in everything.inputs
            ]
        ).permute(0, 3, 1, 2)
        boxed = torch.stack([self._boxed(view, cosines.shape[2:]) for view in self.views])
        boxed = boxed.to(cosines.device)
        typical = (cosines * boxed).sum(dim=(0, 2, 3)) / boxed.sum(dim=(0, 2, 3))
        alike = cosines > self.cfg.likeness * typical[:, None, None]
        alike &= cosines > cosines.amax(dim=1, keepdim=True) - self.cfg.margin
        doubt = max_pool2d(alike.float(), 3, stride=1, padding=1) * ~boxed.any(dim=1, keepdim=True)
        weights = 1 - doubt * (1 - self.cfg.doubtful_weight)
        return {
            view: torch.ones_like(own) if view.complete else own
            for view, own in zip(self.views, weights, strict=True)
        }

    def _boxed(self, view: LabelledImage, shape: Sequence[int]) -> Tensor:
        """The cells under each class's boxes, shape (L, H, W)."""
        mask = torch.zeros(len(self.classes), *shape, dtype=torch.bool)
        for row, name in view.usable():
            x0, y0, x1, y1 = (view.boxes[row] / self.stride).round().astype(int)
            x0, y0 = min(x0, shape[1] - 1), min(y0, shape[0] - 1)
            mask[self.classes.index(name), y0 : max(y1, y0 + 1), x0 : max(x1, x0 + 1)] = True
        return mask

    def _episode(
        self, boxes: Sequence[BoxRef], classes: Sequence[str], views: Sequence[LabelledImage]
    ) -> Episode:
        return load_episode(classes, boxes, views, self._load, self._crop)

    def _crop(self, results: dict) -> dict:
        return CropTokens()(self._load(results))

    def _load(self, results: dict) -> dict:
        tokens = self.tokens[results["record"].path]
        return dict(results, img=tokens, img_shape=results["ori_shape"])
