"""The interface of all ways to learn classes. A config names one in ``tuning.type``."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from mmdet.registry import TASK_UTILS
from mmengine import Config
from torch import Tensor

from kfsod.core.classes import Classes
from kfsod.core.examples import ExampleImage
from kfsod.core.progress import Progress
from kfsod.core.settings import LearningSettings
from kfsod.errors import InputError
from kfsod.formats.class_file import BaseModel, LearntClasses
from kfsod.structures import ClassBank

from .review import ClassSummary


class Learner(ABC):
    """Adapts a detector to examples.

    Args:
        cfg: The model's whole config. The learner's own settings are in its ``tuning``.
    """

    #: False for a learner that starts from an untrained model.
    needs_weights: ClassVar[bool] = True

    def __init__(self, cfg: Config) -> None:
        self.cfg = cfg

    @abstractmethod
    def learn(
        self,
        model: Any,
        examples: Sequence[ExampleImage],
        settings: LearningSettings,
        progress: Progress,
    ) -> tuple[LearntClasses, dict[str, ClassSummary]]:
        """What was learnt, and a review of each class's examples. `model` changes in place."""


def build_learner(cfg: Config) -> Learner:
    if "type" not in cfg.get("tuning", {}):
        raise InputError(
            f"{cfg.filename}: has no `tuning.type`, so it cannot learn from examples. "
            "`kfsod train --finetune` tunes it"
        )
    return TASK_UTILS.get(cfg.tuning.type)(cfg)


def pack(
    model: torch.nn.Module, bank: ClassBank, classes: Classes, examples: Sequence[ExampleImage]
) -> LearntClasses:
    """A learner's result. Whoever gave it the model adds the model and the settings."""
    return LearntClasses(
        base=BaseModel(),
        settings=LearningSettings(),
        weights=to_arrays(model.state_dict()),
        classes=classes,
        bank=to_arrays(bank.features),
        shots=bank.shots.cpu().numpy(),
        examples=list(examples),
    )


def to_arrays(tensors: Mapping[str, Tensor]) -> dict[str, np.ndarray]:
    return {key: value.detach().cpu().numpy() for key, value in tensors.items()}


def to_tensors(arrays: Mapping[str, np.ndarray]) -> dict[str, Tensor]:
    return {key: torch.tensor(value) for key, value in arrays.items()}
