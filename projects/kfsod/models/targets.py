"""The ground truth of an (image, class) pair."""

import torch
from mmdet.structures import DetDataSample, SampleList
from mmengine.structures import InstanceData
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence

from kfsod.structures import Pairs

_NOWHERE = -1e4


def contrastive_targets(sample: DetDataSample, label: int) -> InstanceData:
    """The boxes to assign and sample against, when class `label` is sought in `sample`.

    If the image lacks the class, they are its other objects, and ``is_decoy`` is set. A head
    then relabels their matches as background: these are the hard negatives.
    """
    truth = sample.gt_instances
    own = truth.labels == label
    is_decoy = not own.any()
    boxes = truth.bboxes if is_decoy else truth.bboxes[own]
    return InstanceData(
        bboxes=boxes, labels=truth.labels.new_zeros(len(boxes)), metainfo=dict(is_decoy=is_decoy)
    )


def padded_targets(samples: SampleList, pairs: Pairs, stride: int) -> tuple[Tensor, Tensor]:
    """Each pair's true boxes (P, G, 4) and ignored regions (P, I, 4), in cells.

    The padding is a point far outside the image, which overlaps nothing.
    """
    padded = []
    for field in ("gt_instances", "ignored_instances"):
        instances = [getattr(sample, field) for sample in samples]
        chosen = [instances[i].bboxes[instances[i].labels == label] for i, label in pairs.each()]
        boxes = pad_sequence(chosen, batch_first=True, padding_value=_NOWHERE)
        padded.append(pad(boxes, (0, 0, 0, 1), value=_NOWHERE) / stride)
    return padded[0], padded[1]


def pick(boxes: Tensor, indices: Tensor) -> Tensor:
    """Rows `indices` (P, R) of each pair's `boxes` (P, G, 4), shape (P, R, 4)."""
    return boxes.gather(1, indices[..., None].expand(-1, -1, 4))


def background_weights(samples: SampleList, pairs: Pairs, maps: Tensor) -> Tensor:
    """How much each cell of `maps` (P, H, W, any) counts against its pair's class: (P, H * W).

    That is 1, unless labels are partial and the samples carry a ``background`` (L, H, W).
    """
    if "background" not in samples[0]:
        return torch.ones(len(maps), maps.size(1) * maps.size(2), device=maps.device)
    return torch.stack(
        [samples[image].background[label].flatten() for image, label in pairs.each()]
    )
