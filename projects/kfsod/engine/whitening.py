"""Fitting the token metric in closed form, before training or tuning."""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from itertools import product
from typing import Any

import numpy as np
import torch
from mmdet.registry import HOOKS
from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch import Tensor

from kfsod.ops.soft_pool import centre_weights
from kfsod.structures import Episode

# A sample of the tokens is enough for their mean and principal axes. A prime step keeps it from
# following the columns of a map.
_TOKEN_STEP = 17


@HOOKS.register_module()
class WhiteningHook(Hook):
    """Fits the model's `WhiteningNeck` to training episodes, before a run from scratch.

    Args:
        episodes: How many to fit to. Every rank uses the same ones.
    """

    def __init__(self, episodes: int = 200) -> None:
        self.episodes = episodes

    def before_train(self, runner: Runner) -> None:
        if runner.iter == 0 and not runner.cfg.get("load_from"):
            runner.logger.info("Fitting the token metric. A first run also caches features.")
            dataset = runner.train_dataloader.dataset
            fit_neck(runner.detector, (dataset[runner.seed, i] for i in range(self.episodes)))


@HOOKS.register_module()
class SetMetricHook(Hook):
    """Trains each episode under a metric that was refitted to its own set, as learning will.

    Checkpoints keep the metric that all sets share. It needs one episode a step on each rank.

    Args:
        refit: Arguments of `WhiteningNeck.fit`.
        episodes: A set's metrics are fitted to this many episodes, one metric to each number.
    """

    # After `WhiteningHook` has fitted the shared metric, and before a checkpoint is written.
    priority = "BELOW_NORMAL"

    def __init__(self, refit: dict, episodes: Sequence[int] = (1, 4, 12)) -> None:
        self.refit, self.episodes = refit, episodes

    def before_train(self, runner: Runner) -> None:
        neck, dataset = runner.detector.neck, runner.train_dataloader.dataset
        runner.logger.info("Fitting a metric to each set.")
        self._shared, self._metrics = deepcopy(neck.state_dict()), {}
        for source, count in product(range(len(dataset.sets)), self.episodes):
            rng = np.random.default_rng([runner.seed, source, count])
            episodes = (dataset.episode(source, rng) for _ in range(count))
            fit_neck(runner.detector, episodes, **self.refit)
            self._metrics[source, count] = deepcopy(neck.state_dict())
            neck.load_state_dict(self._shared)

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: dict) -> None:
        (episode,), count = data_batch["episodes"], self.episodes[runner.iter % len(self.episodes)]
        runner.detector.neck.load_state_dict(self._metrics[episode.source, count])

    def after_train_iter(self, runner: Runner, **_: Any) -> None:
        runner.detector.neck.load_state_dict(self._shared)


@torch.no_grad()
def fit_neck(detector: Any, episodes: Iterable[Episode], **settings: float) -> None:
    """Fit a detector's `WhiteningNeck` to the queries and examples of `episodes`."""

    def last_block(inputs: Sequence[Tensor]) -> Tensor:
        return detector.backbone(detector.data_preprocessor.stack(inputs))[-1].flatten(2).mT.float()

    tokens, pooled, names = [], [], []
    for examples, inputs, *_ in episodes:
        tokens += [last_block([image])[0, ::_TOKEN_STEP].clone() for image in inputs]
        crops, side = last_block(examples.inputs), examples.inputs[0].size(1)
        pooled.append(centre_weights(crops.new_tensor([0, 0, side, side]), side, side) @ crops)
        names += [examples.names[label] for label in examples.labels]
    labels = torch.from_numpy(np.unique(names, return_inverse=True)[1])
    # Not every GPU has an eigensolver, and matrices this small take a CPU no time.
    neck = deepcopy(detector.neck).cpu()
    neck.fit(torch.cat(tokens).cpu(), torch.cat(pooled).cpu(), labels, **settings)
    detector.neck.load_state_dict(neck.state_dict())
