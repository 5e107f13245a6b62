"""The training data: an endless series of episodes, each a pure function of its index."""

import itertools
import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal

import numpy as np
from mmdet.registry import DATA_SAMPLERS, DATASETS
from mmengine.dataset import Compose
from mmengine.dist import get_dist_info
from mmengine.registry import FUNCTIONS
from torch.utils.data import Dataset, Sampler

from kfsod.core.labelled import require_classes
from kfsod.errors import InputError
from kfsod.structures import Episode

from .benchmarks import Benchmark
from .benchmarks.base import ClassGroup
from .episodes import EpisodeDrawer
from .loading import load_episode


@DATASETS.register_module()
class EpisodeDataset(Dataset):
    """Episodes from a benchmark. Boxes of other classes are dropped, and count as background.

    Args:
        benchmark: Supplied by the runner, from the config's ``benchmark``.
        pipeline: Transforms for a query image.
        support_pipeline: Transforms for an image with one example's box.
        source: "train" for base training, or "shots" for fine-tuning.
        classes: The classes to train on: "base", "novel" or "all".
        **sampling: As for `EpisodeDrawer`.
    """

    def __init__(
        self,
        benchmark: Benchmark,
        pipeline: Sequence[dict],
        support_pipeline: Sequence[dict],
        source: Literal["train", "shots"] = "train",
        classes: ClassGroup = "base",
        **sampling: Any,
    ) -> None:
        names = benchmark.classes(classes)
        if not names:
            raise InputError(f"the benchmark has no {classes} classes to train on")
        self.metainfo = dict(classes=names)
        self.pipeline, self.support_pipeline = Compose(pipeline), Compose(support_pipeline)
        sets = [benchmark.shot_images] if source == "shots" else benchmark.train_sets
        require_classes(itertools.chain(*sets), names, str(benchmark.root))
        wanted = set(names)
        sets = [[image.only(wanted) for image in images] for images in sets]
        sets = [[image for image in images if not image.ignored.all()] for images in sets]
        self.sets = [images for images in sets if images]
        self.drawers = [EpisodeDrawer(images, **sampling) for images in self.sets]

    def __len__(self) -> int:
        """The episodes in an epoch: one for each (image, class) pair."""
        return sum(len(drawer.pairs) for drawer in self.drawers)

    def __getitem__(self, key: tuple[int, int]) -> Episode:
        """The episode of a (seed, index)."""
        rng = np.random.default_rng(key)
        shares = np.array([len(drawer.pairs) for drawer in self.drawers]) / len(self)
        classes, examples, queries = self.drawers[rng.choice(len(shares), p=shares)].draw(rng)
        with seeded(int(rng.integers(2**32))):
            return load_episode(classes, examples, queries, self.pipeline, self.support_pipeline)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed the global generators, which MMDetection's transforms draw from, for a while."""
    numpy_state, python_state = np.random.get_state(), random.getstate()
    np.random.seed(seed)
    random.seed(seed)
    try:
        yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)


@DATA_SAMPLERS.register_module()
class EpisodeSampler(Sampler):
    """Deals episode indices to the ranks in turn, beginning after `start` episodes each."""

    def __init__(self, dataset: EpisodeDataset, seed: int) -> None:
        self.dataset, self.seed, self.start = dataset, seed, 0

    def __iter__(self) -> Iterator[tuple[int, int]]:
        rank, ranks = get_dist_info()
        return ((self.seed, step * ranks + rank) for step in itertools.count(self.start))

    def __len__(self) -> int:
        return len(self.dataset)


@FUNCTIONS.register_module()
def collate_episodes(episodes: list[Episode]) -> dict:
    """The keyword arguments of a detector's ``forward`` in mode "loss"."""
    return dict(episodes=episodes)
