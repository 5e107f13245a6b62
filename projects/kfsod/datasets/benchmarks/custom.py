"""Any labelled images, with a list of base and novel class names."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from mmdet.registry import TASK_UTILS

from kfsod.core.labelled import LabelledImage, class_names, count_boxes, require_classes
from kfsod.errors import InputError
from kfsod.formats.label_sets import TEST_PARTS, read_labels

from .base import Benchmark


@TASK_UTILS.register_module()
class CustomBenchmark(Benchmark):
    """Labels in any format that `read_labels` knows.

    Args:
        train: A label file or exported folder below `data_root`, or several, which a pattern
            such as "*.json" may name. An episode takes its classes from one of them only, since
            they may be labelled for different classes.
        test: One more, to test on.
        novel: The classes that base training never sees.
        base: Default: all other classes of `train`.
        **kwargs: As for `Benchmark`.
    """

    protocol = "custom"

    def __init__(
        self,
        train: str | Sequence[str],
        test: str,
        novel: str | Sequence[str] = (),
        base: str | Sequence[str] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        sources = [train] if isinstance(train, str) else list(train)
        sources = [source for pattern in sources for source in self._matches(pattern)]
        self.layout = "\n".join([*sources, test, "and the images that they name"])
        self._sets = [read_labels(self.require(source)) for source in sources]
        self._test = test
        self.novel = class_names(novel)
        self._require_novel_classes()
        if base is None:
            base = sorted(count_boxes(self.train_images).keys() - set(self.novel))
            self._refuse_lookalikes(base)
        self.base = class_names(base)
        if both := set(self.base) & set(self.novel):
            raise InputError(f"listed as both base and novel: {', '.join(sorted(both))}")

    def _require_novel_classes(self) -> None:
        """A misspelt name would leave the real class among the base ones."""
        images = self.train_images
        if not count_boxes(images).keys() >= set(self.novel):  # Training may truly lack them.
            images = images + self.test_images
        require_classes(images, self.novel, "benchmark.novel")

    def _refuse_lookalikes(self, base: Sequence[str]) -> None:
        """Label files may spell one class in two ways, of which `novel` lists only one."""
        novel = {name.casefold(): name for name in self.novel}
        for name in base:
            if twin := novel.get(name.casefold()):
                raise InputError(
                    f"benchmark.novel lists {twin!r}, but {name!r} would be trained as a base "
                    "class. Spell the two alike in the labels, or list the base classes in `base`"
                )

    def _matches(self, pattern: str) -> list[str]:
        found = sorted(self.root.glob(pattern)) if "*" in pattern else []
        return [path.relative_to(self.root).as_posix() for path in found] or [pattern]

    @property
    def train_sets(self) -> list[list[LabelledImage]]:
        return self._sets

    @cached_property
    def train_images(self) -> list[LabelledImage]:
        return [image for images in self._sets for image in images]

    @cached_property
    def test_images(self) -> list[LabelledImage]:
        return read_labels(self.require(self._test), TEST_PARTS)
