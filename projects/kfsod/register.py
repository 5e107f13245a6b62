"""Importing this module adds every part of kfsod to MMDetection's registries."""

from importlib import import_module

from kfsod.compat.quiet import import_mmdet

import_mmdet()
for _part in ("datasets", "engine", "evaluation", "models"):
    import_module(f"kfsod.{_part}")
