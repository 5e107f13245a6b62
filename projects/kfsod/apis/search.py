"""Searching an image of any size: a few scales, each in overlapping tiles, merged."""

from collections.abc import Iterator
from itertools import product
from math import ceil

import numpy as np
import torch
from mmcv.ops import batched_nms
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import bbox_overlaps
from mmengine.structures import InstanceData
from torch import Tensor

from kfsod.datasets.scale import WorkingScale
from kfsod.datasets.token_transforms import resize
from kfsod.models import FewShotDetector
from kfsod.structures import ClassBank

# In cells. Attention's cost per cell grows with the tile, and the heads never saw a larger one.
_TILE, _OVERLAP = 40, 6
# A box that lies this far inside a better one of its class is likely a part of it.
_INSIDE, _PART_PENALTY = 0.9, 0.4
# Boxes of two classes that overlap this much are one object.
_SAME_OBJECT = 0.7
# Merging compares boxes this many at a time, so that memory stays small.
_CHUNK = 2048


@torch.no_grad()
def search(
    model: FewShotDetector,
    bank: ClassBank,
    scale: WorkingScale | None,
    image: np.ndarray,
    score_thr: float = 0.0,
) -> DetDataSample:
    """A sample for a BGR image, with ``pred_instances`` best first, on the CPU.

    Without a working `scale`, the model gets the whole image and sees to scales and tiles itself.
    """
    sample = DetDataSample(metainfo=dict(ori_shape=image.shape[:2], scale_factor=(1.0, 1.0)))
    if scale is None:
        (sample,) = model.predict([torch.from_numpy(image).permute(2, 0, 1)], [sample], bank)
        sample, nms = sample.cpu(), model.test_cfg.nms
    else:
        levels, nms = scale.levels(max(image.shape[:2])), model.test_cfg.rcnn.nms
        found = [one for cells in levels for one in _search_level(model, bank, image, cells)]
        sample.pred_instances = InstanceData.cat(found)
    sample.pred_instances = _merge(sample.pred_instances, nms, score_thr)
    return sample


def _merge(merged: InstanceData, nms: dict, score_thr: float) -> InstanceData:
    merged = merged[merged.scores >= score_thr]  # Weaker boxes cannot suppress stronger ones.
    if not len(merged):
        return merged
    _, kept = batched_nms(merged.bboxes, merged.scores, merged.labels, dict(nms))
    merged = merged[kept]
    merged.scores = merged.scores * torch.where(_is_redundant(merged), _PART_PENALTY, 1)
    merged = merged[merged.scores >= score_thr]
    return merged[merged.scores.argsort(descending=True, stable=True)]


def _search_level(
    model: FewShotDetector, bank: ClassBank, image: np.ndarray, cells: int
) -> Iterator[InstanceData]:
    stride, size = model.rpn_head.stride, np.array(image.shape[1::-1])
    grid = np.maximum(1, np.round(size * cells / size.max())).astype(int)
    for (left, right), (top, bottom) in product(*map(_spans, grid)):
        # Each tile is resized alone, so no enlarged copy of the whole image is ever made.
        corners = np.array([left, top, right, bottom])
        x0, y0, x1, y1 = np.round(corners * np.tile(size / grid, 2)).astype(int).tolist()
        x0, y0 = min(x0, size[0] - 1), min(y0, size[1] - 1)
        source = image[y0 : max(y1, y0 + 1), x0 : max(x1, x0 + 1)]
        tile = resize(source, ((right - left) * stride, (bottom - top) * stride))
        zoom = tile.shape[1] / source.shape[1], tile.shape[0] / source.shape[0]
        sample = DetDataSample(metainfo=dict(ori_shape=source.shape[:2], scale_factor=zoom))
        inputs = [torch.from_numpy(tile).permute(2, 0, 1)]
        found = model.predict(inputs, [sample], bank)[0].pred_instances.cpu()

        # An object cut by an inner edge is whole in the next tile, or at the next scale.
        inner = torch.tensor([left > 0, top > 0, right < grid[0], bottom < grid[1]])
        gaps = (found.bboxes - torch.tensor([0, 0, *source.shape[1::-1]])).abs()
        cut = (inner & (gaps * torch.tensor(zoom * 2) < stride / 2)).any(dim=1)
        found.scores = found.scores * torch.where(cut, _PART_PENALTY, 1)
        found.bboxes = found.bboxes + torch.tensor([x0, y0] * 2)
        yield found


def _spans(cells: int) -> list[tuple[int, int]]:
    """The fewest equal tiles that cover one axis."""
    count = max(1, ceil((cells - _OVERLAP) / (_TILE - _OVERLAP)))
    length = ceil((cells + (count - 1) * _OVERLAP) / count)
    starts = np.linspace(0, cells - length, count).round().astype(int).tolist()
    return [(start, start + length) for start in starts]


def _is_redundant(found: InstanceData) -> Tensor:
    """Which boxes, sorted best first, are a part of a better box or another name for it."""
    redundant = torch.zeros(len(found), dtype=torch.bool)
    # Sorted by their left edges, the boxes of a chunk are near only a few of the others.
    for rows in found.bboxes[:, 0].argsort().split(_CHUNK):
        own = found.bboxes[rows]
        near = (found.bboxes[:, 2] > own[:, 0].min()) & (found.bboxes[:, 0] < own[:, 2].max())
        near = near.nonzero()[:, 0]
        same_class = found.labels[rows, None] == found.labels[near]
        inside = bbox_overlaps(own, found.bboxes[near], "iof") > _INSIDE
        same_object = bbox_overlaps(own, found.bboxes[near]) > _SAME_OBJECT
        redundant[rows] = ((near < rows[:, None]) & (same_class & inside | same_object)).any(dim=1)
    return redundant
