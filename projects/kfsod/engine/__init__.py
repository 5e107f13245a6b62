"""The runner, loops and hooks that put episodes on MMEngine."""

from . import checkpoints, optimizers
from .hooks import FiniteLossHook, SketchRedrawHook
from .loops import EpisodeTrainLoop, FewShotTestLoop, FewShotValLoop
from .runner import FewShotRunner
from .whitening import WhiteningHook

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
