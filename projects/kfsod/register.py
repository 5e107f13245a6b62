"""Importing this module adds every part of kfsod to MMDetection's registries."""

import gc
from importlib import import_module

from kfsod.compat.numba_cache import ensure_numba_cache
from kfsod.compat.quiet import import_mmdet

# These imports make many objects and no garbage, so collecting would only cost time.
_collecting = gc.isenabled()
gc.disable()
try:
    ensure_numba_cache()
    import_mmdet()
    for _part in ("datasets", "engine", "evaluation.metrics", "learning", "models"):
        import_module(f"kfsod.{_part}")
    import_module("kfsod.compat.stock_inference").install()
finally:
    if _collecting:
        gc.enable()
