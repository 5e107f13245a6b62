"""From records, through a pipeline, to what a model takes."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import HorizontalBoxes
from mmengine.structures import InstanceData
from torch import Tensor

from kfsod.core.labelled import LabelledImage
from kfsod.structures import Episode, Examples

from .shots import BoxRef

Pipeline = Callable[[dict], dict]


def load_episode(
    classes: Sequence[str],
    boxes: Sequence[BoxRef],
    queries: Sequence[LabelledImage],
    pipeline: Pipeline,
    support_pipeline: Pipeline,
) -> Episode:
    """A training episode: the examples in `boxes`, and `queries` labelled for `classes`."""
    loaded = [load_query(image, classes, pipeline, training=True) for image in queries]
    inputs, samples = map(list, zip(*loaded, strict=True))
    return Episode(load_examples(boxes, classes, support_pipeline), inputs, samples)


def load_examples(boxes: Sequence[BoxRef], classes: Sequence[str], pipeline: Pipeline) -> Examples:
    """One crop for each box."""
    loaded = [pipeline(_start(image.select([row]), classes)) for image, row in boxes]
    return Examples(
        tuple(classes),
        [_channels_first(results["img"]) for results in loaded],
        torch.cat([results["gt_bboxes"].tensor for results in loaded]),
        torch.from_numpy(np.concatenate([results["gt_bboxes_labels"] for results in loaded])),
        [results["crop_zoom"] for results in loaded if "crop_zoom" in results],
    )


def load_query(
    image: LabelledImage, classes: Sequence[str], pipeline: Pipeline, training: bool
) -> tuple[Tensor, DetDataSample]:
    """An input and its sample. As in MMDetection, only training moves the boxes with the image."""
    image = image.only(classes)
    results = pipeline(_start(image, classes))
    sample = DetDataSample(
        metainfo=dict(
            img_path=str(image.path),
            ori_shape=results["ori_shape"],
            img_shape=results["img_shape"],
            pad_shape=results["img_shape"],
            scale_factor=tuple(results.get("scale_factor", (1.0, 1.0))),
        )
    )
    truth = results if training else _start(image, classes)
    boxes, labels = truth["gt_bboxes"].tensor, torch.from_numpy(truth["gt_bboxes_labels"])
    ignored = torch.from_numpy(truth["gt_ignore_flags"])
    sample.gt_instances = InstanceData(bboxes=boxes[~ignored], labels=labels[~ignored])
    sample.ignored_instances = InstanceData(bboxes=boxes[ignored], labels=labels[ignored])
    return _channels_first(results["img"]), sample


def _start(image: LabelledImage, classes: Sequence[str]) -> dict:
    """A pipeline's input, with the keys that MMDetection's transforms expect."""
    return dict(
        record=image,
        ori_shape=image.size[::-1],
        gt_bboxes=HorizontalBoxes(torch.tensor(image.boxes)),
        gt_bboxes_labels=image.labels(classes),
        gt_ignore_flags=image.ignored,
    )


def _channels_first(image: np.ndarray | Tensor) -> Tensor:
    if isinstance(image, np.ndarray):
        image = torch.from_numpy(np.ascontiguousarray(image))
    return image.permute(2, 0, 1)
