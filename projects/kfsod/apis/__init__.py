"""What the command line does, for use from Python."""

import kfsod.register  # noqa: F401

from .experiments import load_config, test, train

__all__ = ["load_config", "test", "train"]
