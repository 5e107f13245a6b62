"""What all benchmarks share."""

from abc import ABC, abstractmethod
from functools import cached_property
from pathlib import Path
from textwrap import dedent, indent
from typing import Literal, NamedTuple

from kfsod.core.labelled import LabelledImage, require_classes
from kfsod.datasets.shots import draw_shots
from kfsod.errors import InputError
from kfsod.formats.label_sets import read_labels

ClassGroup = Literal["base", "novel", "all"]


class Task(NamedTuple):
    """Find `classes` in `queries`, given `shots`."""

    classes: tuple[str, ...]
    shots: list[LabelledImage]
    queries: list[LabelledImage]


class Benchmark(ABC):
    """A data set with its classes split into base and novel ones.

    Args:
        data_root: The folder that holds the data.
        shots: K, the boxes per class in fine-tuning and testing.
        seed: Which draw of shots. Where a benchmark has standard lists, 0 means those.
        shot_file: A saved draw to use instead.
        test_classes: The classes to detect: "base", "novel" or "all".
    """

    #: What `data_root` should hold, for error messages.
    layout: str
    #: The name that stands beside every score.
    protocol: str
    base: tuple[str, ...]
    novel: tuple[str, ...]

    def __init__(
        self,
        data_root: str,
        shots: int = 5,
        seed: int = 0,
        shot_file: str | None = None,
        test_classes: ClassGroup = "all",
    ) -> None:
        if shots < 1 or seed < 0:
            raise InputError(f"shots must be 1 or more and seed 0 or more, got {shots} and {seed}")
        self.root, self.shots, self.seed = Path(data_root), shots, seed
        self.shot_file, self.test_classes = shot_file, test_classes

    @property
    @abstractmethod
    def train_images(self) -> list[LabelledImage]:
        """With the boxes of all classes."""

    @property
    @abstractmethod
    def test_images(self) -> list[LabelledImage]:
        """With the boxes of all classes."""

    @property
    def train_sets(self) -> list[list[LabelledImage]]:
        """The training images, grouped by the classes that they were labelled for."""
        return [self.train_images]

    def classes(self, group: ClassGroup) -> tuple[str, ...]:
        groups = dict(base=self.base, novel=self.novel, all=self.base + self.novel)
        if group not in groups:
            raise InputError(f"classes must be 'base', 'novel' or 'all', got {group!r}")
        return groups[group]

    @cached_property
    def shot_images(self) -> list[LabelledImage]:
        """The images of this experiment's shots, with those boxes only."""
        if self.shot_file is None:
            return self.draw(self.shots, self.seed)
        images = read_labels(self.shot_file, image_root=self.root)
        return [image.select(range(len(image.names))) for image in images]

    def draw(self, shots: int, seed: int) -> list[LabelledImage]:
        """The shots of every class, for any K and seed."""
        require_classes(self.train_images, self.classes("all"), str(self.root))
        return draw_shots(self.train_images, self.classes("all"), shots, seed)

    def tasks(self) -> list[Task]:
        """What testing runs. Most protocols have a single task."""
        classes = self.classes(self.test_classes)
        require_classes(self.shot_images, classes, self.shot_file or "the shots")
        return [Task(classes, self.shot_images, self.test_images)]

    def require(self, relative: str) -> Path:
        """A path below the root that must exist."""
        if not (path := self.root / relative).exists():
            layout = indent(dedent(self.layout).strip("\n"), "  ")
            raise InputError(f"{path} is missing. --data-root should hold:\n{layout}")
        return path


def require_benchmark(benchmark: Benchmark | None) -> Benchmark:
    """For a data set that MMDetection may also build with none, just to ask for its palette."""
    if benchmark is None:
        raise InputError('this data set needs a `benchmark`, and runner_type="FewShotRunner"')
    return benchmark
