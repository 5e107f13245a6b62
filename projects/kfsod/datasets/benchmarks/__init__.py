"""Benchmarks: which images, classes and shots an experiment uses."""

from .base import Benchmark, Task
from .coco import COCOBenchmark
from .custom import CustomBenchmark
from .fsod import FSODBenchmark
from .sample import SampleBenchmark
from .voc import VOCBenchmark

__all__ = [
    "Benchmark",
    "COCOBenchmark",
    "CustomBenchmark",
    "FSODBenchmark",
    "SampleBenchmark",
    "Task",
    "VOCBenchmark",
]
