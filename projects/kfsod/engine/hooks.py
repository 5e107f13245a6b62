"""Hooks for episodic training."""

import math

import torch
from mmdet.registry import HOOKS
from mmengine.hooks import Hook
from mmengine.runner import Runner

from kfsod.errors import InputError
from kfsod.ops import CountSketch


@HOOKS.register_module()
class FiniteLossHook(Hook):
    """Stops training at the first loss that is not finite, before a checkpoint can record it."""

    priority = "HIGHEST"

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: dict, outputs: dict
    ) -> None:
        if math.isfinite(outputs["loss"].item()):
            return
        names = [name for name, value in outputs.items() if not value.isfinite() and name != "loss"]
        images = [
            one.img_path for episode in data_batch["episodes"] for one in episode.data_samples
        ]
        raise InputError(
            f"{', '.join(names)} not finite at iteration {runner.iter + 1}, on "
            f"{', '.join(images)}. The last checkpoint is good; try a lower learning rate."
        )


@HOOKS.register_module()
class SketchRedrawHook(Hook):
    """Draws new count sketches periodically, the same on every rank (Fig. 7b).

    Args:
        epochs: The period, in passes over all (image, class) pairs.
    """

    def __init__(self, epochs: float = 0.4) -> None:
        self.epochs = epochs

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: dict) -> None:
        per_iteration = len(data_batch["episodes"]) * runner.world_size
        period = max(1, round(self.epochs * len(runner.train_dataloader.dataset) / per_iteration))
        # A sketch drawn at the very end would go into the final weights untrained.
        if runner.iter and runner.iter % period == 0 and runner.iter + period <= runner.max_iters:
            generator = torch.Generator().manual_seed(runner.seed + runner.iter)
            for module in runner.model.modules():
                if isinstance(module, CountSketch):
                    module.redraw(generator)
