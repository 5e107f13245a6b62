"""The training data: an endless series of episodes, each a pure function of its index."""

import itertools
import logging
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

from kfsod.core.labelled import LabelledImage, require_classes
from kfsod.errors import InputError
from kfsod.structures import Episode

from .benchmarks import Benchmark
from .benchmarks.base import ClassGroup
from .episodes import EpisodeDrawer
from .loading import load_episode

logger = logging.getLogger(__name__)


@DATASETS.register_module()
class EpisodeDataset(Dataset):
    """Episodes from a benchmark. Boxes of other classes are dropped, and count as background.

    Args:
        benchmark: Supplied by the runner, from the config's ``benchmark``.
        pipeline: Transforms for a query image.
        support_pipeline: Transforms for an image with one example's box.
        source: "train" for base training, or "shots" for fine-tuning.
        classes: The classes to train on: "base", "novel" or "all".
        stranger_share: This share of the episodes gets one more query, from an unrelated set, so
            that a model meets images which hold none of its classes.
        **sampling: As for `EpisodeDrawer`.
    """

    def __init__(
        self,
        benchmark: Benchmark,
        pipeline: Sequence[dict],
        support_pipeline: Sequence[dict],
        source: Literal["train", "shots"] = "train",
        classes: ClassGroup = "base",
        stranger_share: float = 0.0,
        **sampling: Any,
    ) -> None:
        if source not in ("train", "shots"):
            raise InputError(f"source must be 'train' or 'shots', got {source!r}")
        self.uses_shots = source == "shots"
        names = benchmark.classes(classes)
        if not names:
            raise InputError(f"the benchmark has no {classes} classes to train on")
        self.metainfo, self.stranger_share = dict(classes=names), stranger_share
        self.pipeline, self.support_pipeline = Compose(pipeline), Compose(support_pipeline)
        sets = [benchmark.shot_images] if self.uses_shots else benchmark.train_sets
        require_classes(itertools.chain(*sets), names, str(benchmark.root))
        wanted = set(names)
        sets = [[image.only(wanted) for image in images] for images in sets]
        sets = [[image for image in images if not image.ignored.all()] for images in sets]
        self.sets = [images for images in sets if images]
        self.drawers = [EpisodeDrawer(images, **sampling) for images in self.sets]
        for drawer in (drawer for drawer in self.drawers if drawer.scarce):
            logger.warning(
                "%d classes have no %d examples beside the query, and use what there is: %s",
                *(len(drawer.scarce), drawer.shots.min(), ", ".join(drawer.scarce)),
            )

    def __len__(self) -> int:
        """The episodes in an epoch: one for each (image, class) pair."""
        return sum(len(drawer.pairs) for drawer in self.drawers)

    def __getitem__(self, key: tuple[int, int]) -> Episode:
        """The episode of a (seed, index)."""
        rng = np.random.default_rng(key)
        shares = np.array([len(drawer.pairs) for drawer in self.drawers]) / len(self)
        return self.episode(int(rng.choice(len(shares), p=shares)), rng)

    def episode(self, source: int, rng: np.random.Generator) -> Episode:
        """An episode from one of the `sets`."""
        classes, examples, queries = self.drawers[source].draw(rng)
        if self.stranger_share and rng.random() < self.stranger_share:
            queries += self._stranger(source, rng)
        with seeded(int(rng.integers(2**32))):
            loaded = load_episode(classes, examples, queries, self.pipeline, self.support_pipeline)
        return loaded._replace(source=source)

    def _stranger(self, source: int, rng: np.random.Generator) -> list[LabelledImage]:
        """An image of another set, unless the set drawn shares a class with `source`."""
        other = rng.integers(len(self.sets))
        own, others = (set(map(str.casefold, self.drawers[i].classes)) for i in (source, other))
        return [] if own & others else [self.sets[other][rng.integers(len(self.sets[other]))]]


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
