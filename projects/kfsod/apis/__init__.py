"""What the command line does, for use from Python."""

import kfsod.register  # noqa: F401

from .configs import load_config
from .experiments import test, train
from .inferencer import FewShotInferencer
from .sweep import sweep
from .zoo import load_model, publish

__all__ = ["FewShotInferencer", "load_config", "load_model", "publish", "sweep", "test", "train"]
