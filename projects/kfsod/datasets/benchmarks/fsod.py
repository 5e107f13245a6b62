"""The FSOD data set of Fan et al.: 800 base and 200 novel classes, on separate images."""

from functools import cached_property
from typing import Any, Literal

import numpy as np
from mmdet.registry import TASK_UTILS

from kfsod.core.labelled import LabelledImage, count_boxes
from kfsod.datasets.shots import boxes_by_class, draw_shots, gather
from kfsod.errors import InputError
from kfsod.formats.label_sets import read_labels

from .base import Benchmark, Task


@TASK_UTILS.register_module()
class FSODBenchmark(Benchmark):
    """Tests the novel classes, whose shots come from the test images.

    Args:
        protocol: "full-way" seeks all classes in all test images, with one set of shots.
            "episodic" averages small random tasks, and scores far higher.
        episodes: The number of tasks in the episodic protocol.
        ways: The classes in each.
        queries: Its query images per class.
        **kwargs: As for `Benchmark`.
    """

    layout = """
        annotations/fsod_train.json, annotations/fsod_test.json
        images/part_1/, images/part_2/
    """

    def __init__(
        self,
        protocol: Literal["full-way", "episodic"] = "full-way",
        episodes: int = 600,
        ways: int = 5,
        queries: int = 10,
        **kwargs: Any,
    ) -> None:
        super().__init__(test_classes="novel", **kwargs)
        if protocol not in ("full-way", "episodic"):
            raise InputError(f"protocol must be 'full-way' or 'episodic', got {protocol!r}")
        self.protocol, self.episodic = f"FSOD-{protocol}", protocol == "episodic"
        self.episodes, self.ways, self.queries = episodes, ways, queries
        self.novel = tuple(sorted(count_boxes(self.test_images)))
        self.base = tuple(sorted(count_boxes(self.train_images).keys() - set(self.novel)))

    @cached_property
    def train_images(self) -> list[LabelledImage]:
        return self._read("train")

    @cached_property
    def test_images(self) -> list[LabelledImage]:
        return self._read("test")

    def draw(self, shots: int, seed: int) -> list[LabelledImage]:
        return draw_shots(self.test_images, self.novel, shots, seed)

    def tasks(self) -> list[Task]:
        if not self.episodic:
            return super().tasks()
        rows: dict[str, dict[LabelledImage, list[int]]] = {}
        for name, boxes in boxes_by_class(self.test_images).items():
            for image, row in boxes:
                rows.setdefault(name, {}).setdefault(image, []).append(row)
        # A class in a single image cannot have both a shot and a query.
        rows = {name: rows[name] for name in self.novel if len(rows[name]) > 1}
        if not rows:
            raise InputError(f"{self.root}: no test class appears in two images")
        return [self._episode(index, rows) for index in range(self.episodes)]

    def _episode(self, index: int, rows: dict[str, dict[LabelledImage, list[int]]]) -> Task:
        rng = np.random.default_rng([self.seed, index])
        classes = tuple(rng.permutation(list(rows))[: self.ways].tolist())
        shots, queries = [], []
        for name in classes:
            candidates = list(rows[name])
            images = [candidates[i] for i in rng.permutation(len(candidates))]
            split = min(self.shots, len(images) - 1)
            shots += [(image, int(rng.choice(rows[name][image]))) for image in images[:split]]
            # A query's truth is only the class that it was drawn for.
            queries += [image.only([name]) for image in images[split : split + self.queries]]
        return Task(classes, gather(shots), queries)

    def _read(self, part: str) -> list[LabelledImage]:
        file = self.require(f"annotations/fsod_{part}.json")
        return read_labels(file, image_root=self.require("images"))
