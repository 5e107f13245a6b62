"""The runner, loops and hooks that put episodes on MMEngine."""

from . import checkpoints, optimizers
from .hooks import FiniteLossHook, SketchRedrawHook, WhiteningHook
from .loops import EpisodeTrainLoop, FewShotTestLoop, FewShotValLoop
from .runner import FewShotRunner

__all__ = [
    "EpisodeTrainLoop",
    "FewShotRunner",
    "FewShotTestLoop",
    "FewShotValLoop",
    "FiniteLossHook",
    "SketchRedrawHook",
    "WhiteningHook",
    "checkpoints",
    "optimizers",
]
