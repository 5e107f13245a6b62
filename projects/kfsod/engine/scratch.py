"""Training a detector from scratch on a user's examples, by its config's own recipe."""

from collections.abc import Sequence
from dataclasses import replace
from math import ceil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from mmdet.registry import DATASETS
from mmengine import Config
from mmengine.dataset import Compose
from mmengine.hooks import Hook
from mmengine.runner import Runner
from tqdm import tqdm

from kfsod.datasets.episode_dataset import seeded
from kfsod.datasets.example_set import ExampleImage
from kfsod.datasets.loading import load_examples
from kfsod.datasets.shots import boxes_by_class
from kfsod.models import LocalDescriptorDetector
from kfsod.structures import ClassBank

# Templates come from at most this many examples of a class.
_MOST_EXAMPLES = 200


class _QuietRunner(Runner):
    """Leaves the model on its device, and the process's settings as they are."""

    def wrap_model(self, model_wrapper_cfg: dict | None, model: torch.nn.Module) -> torch.nn.Module:
        return model

    def setup_env(self, env_cfg: dict) -> None:
        self._rank, self._world_size, self._timestamp = 0, 1, "learn"

    def _log_env(self, env_cfg: dict) -> None:
        pass

    def _init_model_weights(self) -> None:
        pass


class _ProgressHook(Hook):
    def before_train(self, runner: Runner) -> None:
        self.bar = tqdm(desc="Training", total=runner.max_iters, leave=False, disable=None)

    def after_train_iter(self, runner: Runner, **_: Any) -> None:
        self.bar.update()

    def after_train(self, runner: Runner) -> None:
        self.bar.close()


def train_on_examples(
    model: LocalDescriptorDetector,
    images: Sequence[ExampleImage],
    classes: Sequence[str],
    cfg: Config,
    mirror: bool = True,
) -> ClassBank:
    """Train `model` in place, and return the bank under its new weights."""
    dataset = dict(cfg.train_dataloader.dataset, images=images)
    if not mirror:
        dataset["turn"], model.bbox_head.mirror, model.bbox_head.rotations = False, False, 1
    if cfg.train_cfg.max_iters:
        _train(model, dataset, cfg)
    return _encode(model.eval(), images, classes, cfg)


def _train(model: LocalDescriptorDetector, dataset: dict, cfg: Config) -> None:
    with TemporaryDirectory() as folder, torch.random.fork_rng(), seeded(0), torch.enable_grad():
        runner = _QuietRunner(
            model,
            folder,
            train_dataloader=dict(cfg.train_dataloader, dataset=DATASETS.build(dataset)),
            **{key: cfg[key] for key in ("train_cfg", "optim_wrapper", "param_scheduler")},
            default_hooks=dict(
                checkpoint=None, logger=None, finite_loss=dict(type="FiniteLossHook")
            ),
            custom_hooks=[_ProgressHook()],
            randomness=cfg.randomness,
            default_scope="mmdet",
            log_level="ERROR",
            experiment_name=folder,
        )
        runner.train()
        for handler in runner.logger.handlers:
            handler.close()


@torch.no_grad()
def _encode(
    model: LocalDescriptorDetector,
    images: Sequence[ExampleImage],
    classes: Sequence[str],
    cfg: Config,
) -> ClassBank:
    """The bank, by the config's support pipeline, whose first step the stored pixels replace."""
    by_class = boxes_by_class(
        replace(image.record, path=Path(str(index))) for index, image in enumerate(images)
    )
    steps = {name: ceil(len(by_class[name]) / _MOST_EXAMPLES) for name in classes}
    boxes = [box for name in classes for box in by_class[name][:: steps[name]]]
    crop = Compose(cfg.test_dataloader.dataset.support_pipeline[1:])

    def pipeline(results: dict) -> dict:
        pixels = images[int(results["record"].path.name)].pixels()
        scale = tuple(np.divide(pixels.shape[1::-1], results["record"].size))
        results["gt_bboxes"].rescale_(scale)
        return crop(dict(results, img=pixels, scale_factor=scale))

    return model.encode_support(load_examples(boxes, classes, pipeline))
