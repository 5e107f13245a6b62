"""Serve `mmcv._ext` from torchvision where mmcv was built without it."""

import sys
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path


class _StandInFinder(MetaPathFinder):
    def find_spec(self, fullname: str, path: object, target: object = None) -> ModuleSpec | None:
        if fullname != "mmcv._ext":
            return None
        return spec_from_file_location(fullname, Path(__file__).with_name("torchvision_ops.py"))


def install() -> None:
    """Offer the stand-in. It is asked last, so a compiled extension always wins."""
    sys.meta_path.append(_StandInFinder())
