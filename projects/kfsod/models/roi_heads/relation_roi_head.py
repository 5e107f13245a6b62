"""KFSOD's second stage, and its two-way contrastive loss.

Shapes: R regions of all (image, class) pairs, in the order of the pairs.
"""

from collections.abc import Sequence

import torch
from mmcv.ops import batched_nms
from mmdet.registry import MODELS, TASK_UTILS
from mmdet.structures import SampleList
from mmdet.structures.bbox import bbox2roi, bbox_overlaps
from mmengine import ConfigDict
from mmengine.model import BaseModule
from mmengine.structures import InstanceData
from torch import Tensor

from kfsod.models.channels import check_channels
from kfsod.models.targets import contrastive_targets
from kfsod.structures import Candidates, ClassBank, Pairs, Proposals

# The most (region, class) relations whose maps are in memory at once.
_CHUNK = 128


@MODELS.register_module()
class RelationRoIHead(BaseModule):
    """Extracts each proposal's features and relates them to the class that proposed it.

    Args:
        bbox_roi_extractor: Config of an `IRARoIExtractor`. Examples pass through it too.
        bbox_head: Config of a `RelationBBoxHead`.
        shared_head: Config of the layers between the two, such as res5.
        merge_iou: In testing, proposals of different classes that overlap by more than this
            become one region, whose features are computed once. 1 merges none.
        rpn_score_power: Final scores are multiplied by the proposal's score to this power.
        train_cfg: Holds the ``assigner`` and the ``sampler``, applied to each pair.
    """

    def __init__(
        self,
        bbox_roi_extractor: dict,
        bbox_head: dict,
        shared_head: dict | None = None,
        merge_iou: float = 0.7,
        rpn_score_power: float = 0.0,
        train_cfg: ConfigDict | None = None,
    ) -> None:
        super().__init__()
        self.merge_iou, self.rpn_score_power = merge_iou, rpn_score_power
        self.bbox_roi_extractor = MODELS.build(bbox_roi_extractor)
        self.shared_head = MODELS.build(shared_head) if shared_head else torch.nn.Identity()
        self.bbox_head = MODELS.build(bbox_head)
        for layer in self.modules():  # Maps are channels-last, and each call would rearrange these.
            if isinstance(layer, torch.nn.Conv2d) and layer.kernel_size != (1, 1):
                layer.weight.data = layer.weight.data.contiguous(memory_format=torch.channels_last)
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
        maps = self.shared_head(aligned.contiguous(memory_format=torch.channels_last))
        entries = dict(mean=aligned.mean(dim=(2, 3)), maps=maps)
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

        rois, labels = _flatten(proposals.pairs, boxes)
        regions = torch.arange(len(rois), device=rois.device)
        logits, deltas = self._relate(feats, rois, regions, labels, bank)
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
        rois, labels = _flatten(proposals.pairs, proposals.boxes)
        regions = torch.arange(len(rois), device=rois.device)
        priors = torch.cat(list(proposals.scores))
        if self.merge_iou < 1 and len(rois):
            kept, regions = merge_regions(rois, priors, self.merge_iou)
            distinct, rows = (regions * len(bank.names) + labels).unique(return_inverse=True)
            rois, regions, labels = (
                rois[kept],
                distinct // len(bank.names),
                distinct % len(bank.names),
            )
            priors = priors.new_zeros(len(distinct)).scatter_reduce(0, rows, priors, "amax")
        logits, deltas = self._relate(feats, rois, regions, labels, bank)
        refined = self.bbox_head.bbox_coder.decode(rois[regions, 1:], deltas)
        scores = logits.softmax(dim=1)[:, 0] * priors**self.rpn_score_power
        return Candidates(rois[regions, 0].long(), labels, refined, scores)

    def _relate(
        self,
        feats: Sequence[Tensor],
        rois: Tensor,
        regions: Tensor,
        labels: Tensor,
        bank: ClassBank,
    ) -> tuple[Tensor, Tensor]:
        """Logits (K, 2) and deltas (K, 4) of K ascending rows of `rois`, each for its label."""
        extractor, head = self.bbox_roi_extractor, self.bbox_head
        classes = head.embed(bank.features["maps"], bank.features.get("descriptor"), is_class=True)
        # One integral sweep serves all regions. Their large maps are made a few at a time.
        descriptors = extractor.describe(feats, rois) if head.descriptor_channels else None
        outputs = []
        for some, own_labels in zip(regions.split(_CHUNK), labels.split(_CHUNK), strict=True):
            some, rows = some.unique_consecutive(return_inverse=True)
            maps = extractor.align(feats, rois[some]).contiguous(memory_format=torch.channels_last)
            own = None if descriptors is None else descriptors[some]
            query = head.embed(self.shared_head(maps), own, is_class=False)
            outputs.append(head(query.select(rows), classes.select(own_labels)))
        logits, deltas = zip(*outputs, strict=True)
        return torch.cat(logits), torch.cat(deltas)


def _flatten(pairs: Pairs, boxes: Sequence[Tensor] | Tensor) -> tuple[Tensor, Tensor]:
    """Each pair's boxes as RoIs (R, 5), and the class that each was proposed for."""
    rois = bbox2roi(list(boxes))
    pair = rois[:, 0].long()
    rois[:, 0] = pairs.images[pair]
    return rois, pairs.classes[pair]


def merge_regions(rois: Tensor, scores: Tensor, iou: float) -> tuple[Tensor, Tensor]:
    """The rows of `rois` that survive NMS, and for every row the survivor that stands for it."""
    images, boxes = rois[:, 0].long(), rois[:, 1:]
    _, kept = batched_nms(boxes, scores, images, dict(iou_threshold=iou))
    nearest = torch.empty_like(images)
    for image in images.unique():
        own = (images[kept] == image).nonzero()[:, 0]
        for rows in (images == image).nonzero()[:, 0].split(4096):
            nearest[rows] = own[bbox_overlaps(boxes[rows], boxes[kept[own]]).argmax(dim=1)]
    return kept, nearest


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
