"""What training reads: benchmarks, shots, episodes, transforms and the feature cache."""

from .benchmarks import (
    Benchmark,
    COCOBenchmark,
    CustomBenchmark,
    FSODBenchmark,
    SampleBenchmark,
    VOCBenchmark,
)
from .episode_dataset import EpisodeDataset, EpisodeSampler
from .query_dataset import QueryDataset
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
    "LoadImage",
    "LoadTokens",
    "QueryDataset",
    "SampleBenchmark",
    "VOCBenchmark",
    "WindowDataset",
]
