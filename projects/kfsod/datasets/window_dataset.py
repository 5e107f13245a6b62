"""The local-descriptor detector's training data: small windows on objects and on background."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache

import cv2
import numpy as np
import torch
from mmdet.registry import DATASETS
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from torch import Tensor
from torch.utils.data import Dataset

from kfsod.core.boxes import box_sizes
from kfsod.core.examples import ExampleImage, compact
from kfsod.core.labelled import LabelledImage, count_boxes, read_pixels
from kfsod.core.warping import Pose, box_slants
from kfsod.structures import Episode, Examples

from .benchmarks import Benchmark

# Background windows are placed by the edges in a thumbnail of this side.
_THUMBNAIL = 64


def _base_boxes_and_novel_shots(benchmark: Benchmark) -> list[LabelledImage]:
    """As in base training, a novel object that is not a shot counts as background."""
    shots = benchmark.shot_images if benchmark.novel else []
    novel = {image.path: image.only(benchmark.novel) for image in shots}
    records = []
    for image in benchmark.train_images:
        record = image.only(benchmark.base)
        if (own := novel.pop(image.path, None)) is not None:
            record = replace(
                record,
                boxes=np.concatenate([record.boxes, own.boxes]),
                names=record.names + own.names,
                ignored=np.concatenate([record.ignored, own.ignored]),
            )
        # An image that has lost all of its boxes would only teach that its objects are ground.
        if record.names or not image.names:
            records.append(record)
    return records + [image for image in novel.values() if image.names]


class _Scene:
    """A decoded image, with what windows need of it."""

    def __init__(self, image: ExampleImage) -> None:
        self.pixels = image.pixels()
        self.zoom = self.pixels.shape[1] / image.record.size[0]
        self.boxes = image.record.boxes * np.tile(self.pixels.shape[1::-1], 2)
        self.boxes /= np.tile(image.record.size, 2)
        self.slants = box_slants(self.pixels, self.boxes)
        edges = cv2.morphologyEx(self.pixels[..., 1], cv2.MORPH_GRADIENT, np.ones((3, 3)))
        edges = cv2.resize(edges, (_THUMBNAIL,) * 2, interpolation=cv2.INTER_AREA) + 1.0
        self.cumulative_edges = (edges**2).cumsum()

    def busy_point(self, rng: np.random.Generator) -> np.ndarray:
        cell = self.cumulative_edges.searchsorted(rng.random() * self.cumulative_edges[-1])
        place = divmod(cell, _THUMBNAIL)[::-1] + rng.random(2)
        return place / _THUMBNAIL * self.pixels.shape[1::-1]


@DATASETS.register_module()
class WindowDataset(Dataset):
    """Episodes of zoomed and turned windows, each a pure function of its index.

    Args:
        benchmark: Supplied by the runner. Windows show all boxes of its base classes, and only
            the shots of its novel ones.
        images: Examples to use in its place.
        windows: In an episode. Half show an object, shared evenly among the classes.
        side: Of a window, in pixels.
        object_sizes: The range that objects are zoomed to, as geometric means of their sides.
        turn: Whether to turn and mirror windows at random.
    """

    def __init__(
        self,
        benchmark: Benchmark | None = None,
        images: Sequence[ExampleImage] = (),
        windows: int = 48,
        side: int = 80,
        object_sizes: tuple[float, float] = (13, 48),
        turn: bool = True,
    ) -> None:
        self.uses_shots = benchmark is not None and bool(benchmark.novel)
        if benchmark is not None:
            records = _base_boxes_and_novel_shots(benchmark)
            images = [part for one in records for part in compact(one, read_pixels(one))]
        self.images, self.windows, self.side = images, windows, side
        self.object_sizes, self.turn = object_sizes, turn
        self.classes = tuple(sorted(count_boxes(image.record for image in images)))
        self.metainfo = dict(classes=self.classes)
        self.objects: list[list[tuple[int, int]]] = [[] for _ in self.classes]
        for index, image in enumerate(images):
            for row, name in image.record.usable():
                self.objects[self.classes.index(name)].append((index, row))

    def __len__(self) -> int:
        return sum(map(len, self.objects))

    def __getitem__(self, key: tuple[int, int]) -> Episode:
        """The episode of a (seed, index). It has no examples: its windows are its queries."""
        rng = np.random.default_rng(key)
        windows = [self._window(number % 2 == 0, rng) for number in range(self.windows)]
        inputs, samples = map(list, zip(*windows, strict=True))
        nothing = Examples(self.classes, [], torch.empty(0, 4), torch.empty(0).long())
        return Episode(nothing, inputs, samples)

    @cached_property
    def _scene(self) -> Callable[[ExampleImage], _Scene]:
        return lru_cache(maxsize=128)(_Scene)

    def _window(self, on_object: bool, rng: np.random.Generator) -> tuple[Tensor, DetDataSample]:
        members = self.objects[rng.integers(len(self.objects))]
        index, row = members[rng.integers(len(members))]
        size = np.exp(rng.uniform(*np.log(self.object_sizes)))
        zoom = size / box_sizes(self.images[index].record.boxes[[row]])[0]
        image = self.images[index if on_object else int(rng.integers(len(self.images)))]
        scene, record = self._scene(image), image.record
        centre = scene.boxes[row].reshape(2, 2).mean(axis=0) if on_object else scene.busy_point(rng)
        turned = (rng.uniform(0, 360), rng.random() < 0.5) if self.turn else (0.0, False)
        pose = Pose(centre + rng.uniform(-2, 2, 2) * scene.zoom / zoom, zoom / scene.zoom, *turned)
        pixels = pose.cut(scene.pixels, (self.side, self.side)) * 2 ** rng.uniform(-1, 0.7)

        boxes = torch.tensor(pose.move(scene.boxes, scene.slants, (self.side,) * 2)).float()
        ignored = torch.from_numpy(record.ignored)
        labels = torch.tensor([self.classes.index(name) for _, name in record.usable()]).long()
        sample = DetDataSample(metainfo=dict(img_path=str(record.path)))
        sample.gt_instances = InstanceData(bboxes=boxes[~ignored], labels=labels)
        sample.ignored_instances = InstanceData(bboxes=boxes[ignored])
        return torch.from_numpy(pixels).float().permute(2, 0, 1), sample
