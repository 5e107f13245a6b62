"""The runner, loops and hooks that put episodes on MMEngine."""

from . import checkpoints, optimizers
from .hooks import FiniteLossHook, SketchRedrawHook
from .loops import EpisodeTrainLoop, FewShotTestLoop, FewShotValLoop
from .runner import FewShotRunner
from .whitening import SetMetricHook, WhiteningHook

__all__ = [
    "EpisodeTrainLoop",
    "FewShotRunner",
    "FewShotTestLoop",
    "FewShotValLoop",
    "FiniteLossHook",
    "SetMetricHook",
    "SketchRedrawHook",
    "WhiteningHook",
    "checkpoints",
    "optimizers",
]
