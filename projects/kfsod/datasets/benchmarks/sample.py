"""The aquarium photos that ship with the package."""

from pathlib import Path
from typing import Any

from mmdet.registry import TASK_UTILS

import kfsod

from .custom import CustomBenchmark

SAMPLE = Path(kfsod.__file__).with_name("sample")


@TASK_UTILS.register_module()
class SampleBenchmark(CustomBenchmark):
    """Enough data to try a config, and far too little to judge it."""

    protocol = "sample"

    def __init__(self, data_root: str = str(SAMPLE), **kwargs: Any) -> None:
        super().__init__("train.json", "test.json", data_root=data_root, **kwargs)
