"""Labelling patches by their overlap with boxes, and the graph that Kernel-InfoNCE learns.

Shapes: K patches, G boxes.
"""

from typing import NamedTuple

import torch
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import bbox_overlaps
from torch import Tensor

BACKGROUND, UNSURE = -1, -2


class PatchLabels(NamedTuple):
    """Each patch's class (K,), and its object's box as seen from the patch's centre (K, 4)."""

    labels: Tensor
    boxes: Tensor


def label_patches(centres: Tensor, size: int, sample: DetDataSample, thr: float) -> PatchLabels:
    """A patch at each of `centres` (K, 2) belongs to the box that it overlaps most, if by `thr`.

    Overlap is measured on each axis against the shorter of the two, so that it reaches 1 for
    objects that are thin, or far from the patch's size. IoU would not.
    """
    truth, ignored = sample.gt_instances, sample.ignored_instances
    nowhere = centres.new_tensor([[-1e4, -1e4, 1 - 1e4, 1 - 1e4]])
    boxes = torch.cat([truth.bboxes, ignored.bboxes, nowhere]) - centres.repeat(1, 2)[:, None]
    labels = torch.nn.functional.pad(truth.labels, (0, len(ignored) + 1), value=UNSURE)
    low, high = boxes.chunk(2, dim=2)
    shared = (high.clamp(max=size / 2) - low.clamp(min=-size / 2)).clamp(min=0)
    overlaps = (shared / (high - low).clamp(1e-3, size)).prod(dim=2)
    # Among neighbours that a patch covers equally, it takes the nearest.
    chosen = (overlaps - ((low + high) / (high - low + 1)).norm(dim=2) / 100).argmax(dim=1)
    rows = torch.arange(len(centres), device=centres.device)
    own = torch.where(overlaps[rows, chosen] >= thr, labels[chosen], BACKGROUND)
    return PatchLabels(own, boxes[rows, chosen])


def context_graph(patches: PatchLabels, power: float) -> Tensor:
    """How strongly each pair of patches belongs together, shape (K, K).

    Patches of one label are linked. Two on objects are linked by the IoU, to `power`, that their
    boxes would have with the patches aligned. So a descriptor learns where in its object it
    lies, and a template matches only where its box fits. Power 0 is the paper's graph.
    """
    labels, boxes = patches
    fit = torch.where(labels[:, None] == BACKGROUND, 1, bbox_overlaps(boxes, boxes) ** power)
    return (labels[:, None] == labels) * fit
