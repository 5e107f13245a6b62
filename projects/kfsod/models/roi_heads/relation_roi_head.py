"""KFSOD's second stage, and its two-way contrastive loss.

Shapes: R regions of all (image, class) pairs, in the order of the pairs.
"""

from collections.abc import Sequence

import torch
from mmdet.registry import MODELS, TASK_UTILS
from mmdet.structures import SampleList
from mmdet.structures.bbox import bbox2roi
from mmengine import ConfigDict
from mmengine.model import BaseModule
from mmengine.structures import InstanceData
from torch import Tensor

from kfsod.models.channels import check_channels
from kfsod.models.targets import contrastive_targets
from kfsod.structures import Candidates, ClassBank, Pairs, Proposals

from .relation_bbox_head import Regions


@MODELS.register_module()
class RelationRoIHead(BaseModule):
    """Extracts each proposal's features and relates them to the class that proposed it.

    Args:
        bbox_roi_extractor: Config of an `IRARoIExtractor`. Examples pass through it too.
        bbox_head: Config of a `RelationBBoxHead`.
        shared_head: Config of the layers between the two, such as res5.
        train_cfg: Holds the ``assigner`` and the ``sampler``, applied to each pair.
    """

    def __init__(
        self,
        bbox_roi_extractor: dict,
        bbox_head: dict,
        shared_head: dict | None = None,
        train_cfg: ConfigDict | None = None,
    ) -> None:
        super().__init__()
        self.bbox_roi_extractor = MODELS.build(bbox_roi_extractor)
        self.shared_head = MODELS.build(shared_head) if shared_head else torch.nn.Identity()
        self.bbox_head = MODELS.build(bbox_head)
        if expected := self.bbox_head.descriptor_channels:
            block = self.bbox_roi_extractor.kernel_block
            given = block.out_channels if block else 0
            check_channels("kernel_block", given, "bbox_head.descriptor_channels", expected)
        if train_cfg:
            self.assigner = TASK_UTILS.build(train_cfg.assigner)
            self.sampler = TASK_UTILS.build(train_cfg.sampler)

    def encode_support(self, feats: Sequence[Tensor], boxes: Tensor) -> dict[str, Tensor]:
        """The bank's entries for each example, given one box (S, 4) in each of S crops."""
        extractor, rois = self.bbox_roi_extractor, bbox2roi(list(boxes[:, None]))
        aligned = extractor.align(feats, rois)
        entries = dict(mean=aligned.mean(dim=(2, 3)), maps=self.shared_head(aligned))
        if extractor.kernel_block is not None:
            # Attention scales real channels, so it is exact. The head compares a class with
            # sketched RoIs, so there both sides take the same sketch.
            entries["exact_descriptor"] = extractor.describe(feats, rois, sketch=False)
            entries["descriptor"] = entries["exact_descriptor"]
            if extractor.kernel_block.sketches:
                entries["descriptor"] = extractor.describe(feats, rois)
        return entries

    def loss(
        self,
        feats: Sequence[Tensor],
        proposals: Proposals,
        bank: ClassBank,
        batch_data_samples: SampleList,
    ) -> dict[str, Tensor]:
        """Classification loss on the hardest RoIs, and box loss on the matching ones."""
        boxes, matches, decoys, targets = [], [], [], []
        for (image, label), proposed in zip(proposals.pairs.each(), proposals.boxes, strict=True):
            truth = contrastive_targets(batch_data_samples[image], label)
            priors = InstanceData(priors=proposed)
            sampled = self.sampler.sample(self.assigner.assign(priors, truth), priors, truth)
            matching = 0 if truth.is_decoy else len(sampled.pos_priors)
            boxes.append(sampled.priors)
            matches.append(torch.arange(len(sampled.priors), device=proposed.device) < matching)
            decoys.append(torch.full_like(matches[-1], truth.is_decoy))
            deltas = self.bbox_head.bbox_coder.encode(sampled.pos_priors, sampled.pos_gt_bboxes)
            targets.append(deltas[:matching])

        logits, deltas = self._relate(feats, proposals.pairs, boxes, bank)
        match = torch.cat(matches)
        chosen = hardest_examples(logits.detach().softmax(dim=1)[:, 0], match, torch.cat(decoys))
        return dict(
            loss_cls=self.bbox_head.loss_cls(logits[chosen], (~match[chosen]).long()),
            loss_bbox=self.bbox_head.loss_bbox(
                deltas[match], torch.cat(targets), avg_factor=len(match)
            ),
        )

    def predict(self, feats: Sequence[Tensor], proposals: Proposals, bank: ClassBank) -> Candidates:
        """Score and refine every proposal. Classes do not compete."""
        boxes = list(proposals.boxes)
        logits, deltas = self._relate(feats, proposals.pairs, boxes, bank)
        counts = torch.tensor([len(one) for one in boxes], device=logits.device)
        images, labels = (index.repeat_interleave(counts) for index in proposals.pairs)
        refined = self.bbox_head.bbox_coder.decode(torch.cat(boxes), deltas)
        return Candidates(images, labels, refined, logits.softmax(dim=1)[:, 0])

    def _relate(
        self, feats: Sequence[Tensor], pairs: Pairs, boxes: list[Tensor], bank: ClassBank
    ) -> tuple[Tensor, Tensor]:
        """Logits (R, 2) and deltas (R, 4) for each pair's boxes."""
        extractor, counts = self.bbox_roi_extractor, [len(one) for one in boxes]
        rois = bbox2roi(boxes)
        rois[:, 0] = pairs.images[rois[:, 0].long()]
        # One integral sweep serves all classes. The large maps are made class by class.
        descriptors: Sequence[Tensor | None] = [None] * len(boxes)
        if self.bbox_head.descriptor_channels:
            descriptors = extractor.describe(feats, rois).split(counts)
        outputs = []
        for label, own, own_descriptors in zip(
            pairs.classes.split(1), rois.split(counts), descriptors, strict=True
        ):
            support = Regions(
                bank.features["maps"][label],
                None if own_descriptors is None else bank.features["descriptor"][label],
            )
            maps = extractor.align(feats, own).contiguous(memory_format=torch.channels_last)
            query = Regions(self.shared_head(maps), own_descriptors)
            outputs.append(self.bbox_head(query, support))
        logits, deltas = zip(*outputs, strict=True)
        return torch.cat(logits), torch.cat(deltas)


def hardest_examples(scores: Tensor, match: Tensor, decoy: Tensor) -> Tensor:
    """Indices of all matches and the highest-scoring others, in the ratio 1 : 2 : 1.

    Args:
        scores: Each RoI's probability of matching its class, shape (R,).
        match: Which RoIs do match.
        decoy: Which RoIs belong to a class that the image lacks.
    """
    matches = int(match.sum())
    background = max(1, min(2 * matches, len(scores) // 4))
    wrong_class = max(1, min(matches, background))
    order = scores.argsort(descending=True)
    return torch.cat(
        [
            order[match[order]],
            order[~(match | decoy)[order]][:background],
            order[decoy[order]][:wrong_class],
        ]
    )
