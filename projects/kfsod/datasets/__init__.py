"""Label readers, benchmarks, shots, episodes and transforms."""

from .benchmarks import (
    Benchmark,
    COCOBenchmark,
    CustomBenchmark,
    FSODBenchmark,
    SampleBenchmark,
    VOCBenchmark,
)
from .episode_dataset import EpisodeDataset, EpisodeSampler
from .labels import read_labels
from .query_dataset import QueryDataset
from .record import LabelledImage
from .stock_dataset import BenchmarkDataset
from .token_transforms import CropTokens, LoadTokens
from .transforms import CropExample, LoadImage
from .window_dataset import WindowDataset

__all__ = [
    "Benchmark",
    "BenchmarkDataset",
    "COCOBenchmark",
    "CropExample",
    "CropTokens",
    "CustomBenchmark",
    "EpisodeDataset",
    "EpisodeSampler",
    "FSODBenchmark",
    "LabelledImage",
    "LoadImage",
    "LoadTokens",
    "QueryDataset",
    "SampleBenchmark",
    "VOCBenchmark",
    "WindowDataset",
    "read_labels",
]
