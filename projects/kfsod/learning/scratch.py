"""Training a detector from scratch on a user's examples, by its config's own recipe."""

from collections.abc import Sequence
from dataclasses import replace
from math import ceil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from mmdet.registry import DATASETS, TASK_UTILS
from mmengine import Config
from mmengine.dataset import Compose
from mmengine.hooks import Hook
from mmengine.runner import Runner

from kfsod.core.classes import Classes
from kfsod.core.examples import ExampleImage
from kfsod.core.progress import Progress
from kfsod.core.settings import LearningSettings
from kfsod.datasets.episode_dataset import seeded
from kfsod.datasets.loading import load_examples
from kfsod.datasets.shots import boxes_by_class
from kfsod.formats.class_file import LearntClasses
from kfsod.models import LocalDescriptorDetector
from kfsod.structures import ClassBank

from .learner import Learner, pack
from .review import ClassSummary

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
    def __init__(self, progress: Progress) -> None:
        self.progress = progress

    def after_train_iter(self, runner: Runner, **_: Any) -> None:
        self.progress("Training", runner.iter + 1, runner.max_iters)


@TASK_UTILS.register_module()
class ScratchLearner(Learner):
    """Trains a `LocalDescriptorDetector`. With no prior model, it can judge no example wrong."""

    needs_weights = False

    def learn(
        self,
        model: LocalDescriptorDetector,
        examples: Sequence[ExampleImage],
        settings: LearningSettings,
        progress: Progress,
    ) -> tuple[LearntClasses, dict[str, ClassSummary]]:
        cfg = self.cfg
        classes = Classes.from_examples(examples, None, cfg.tuning.score_thr)
        names = classes.names
        dataset = dict(cfg.train_dataloader.dataset, images=examples)
        if not settings.mirror:
            dataset["turn"], model.bbox_head.mirror, model.bbox_head.rotations = False, False, 1
        if cfg.train_cfg.max_iters:
            _train(model, dataset, cfg, progress)
        bank = _encode(model.eval(), examples, names, cfg)
        used = dict(zip(names, bank.shots.tolist(), strict=True))
        summary = {name: ClassSummary(count, suspects=[]) for name, count in used.items()}
        return pack(model, bank, classes, examples), summary


def _train(model: LocalDescriptorDetector, dataset: dict, cfg: Config, progress: Progress) -> None:
    with TemporaryDirectory() as folder, torch.random.fork_rng(), seeded(0), torch.enable_grad():
        runner = _QuietRunner(
            model,
            folder,
            train_dataloader=dict(cfg.train_dataloader, dataset=DATASETS.build(dataset)),
            **{key: cfg[key] for key in ("train_cfg", "optim_wrapper", "param_scheduler")},
            default_hooks=dict(
                checkpoint=None, logger=None, finite_loss=dict(type="FiniteLossHook")
            ),
            custom_hooks=[_ProgressHook(progress)],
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
