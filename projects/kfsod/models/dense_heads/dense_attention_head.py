"""A class-conditioned, anchor-free RPN for ViT tokens.

Shapes: N images, H x W cells, L classes, K classes sought in each image, P = N * K pairs,
R proposals of a pair. Maps are channels-last, and boxes are in cells until they leave.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from mmdet.registry import MODELS
from mmdet.structures import SampleList
from mmdet.structures.bbox import bbox_overlaps
from mmengine import ConfigDict
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, gelu, normalize, pad, unfold
from torchvision.ops import batched_nms

from kfsod.models.channels import check_channels
from kfsod.models.layers.rivals import against_rivals
from kfsod.models.necks.whitening_neck import Tokens
from kfsod.models.targets import background_weights, padded_targets, pick
from kfsod.ops.self_similarity import CUE_CHANNELS, self_similarity_cues
from kfsod.structures import ClassBank, Pairs, Proposals

_ATTENTION_MAPS = 5
# In training, this noise on the classes' best cosines varies which of them serve as negatives.
_CONFUSION_NOISE = 0.07
# A cell's box is compared with those of the cells up to this far away.
_NEIGHBOURHOOD = 2
# In a search, each (image, class) pair carries this many proposals.
_PAIR_PROPOSALS = 8


class Embedded(NamedTuple):
    """What no class affects.

    Attributes:
        unit: Unit tokens, shape (N, H * W, C).
        trunk: The trunk's output, shape (N, H, W, channels).
        early: The early blocks, each (N, H, W, C).
    """

    unit: Tensor
    trunk: Tensor
    early: Sequence[Tensor]


class _Residual(nn.Module):
    def __init__(self, channels: int, dilation: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(channels)
        self.conv = nn.Conv2d(channels, channels, 3, padding=dilation, dilation=dilation)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.conv(gelu(self.norm(x)).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


class _Extension(nn.Module):
    """More depth for the trunk, and a shift of each box. Untrained, it changes nothing.

    Without the shift, a box holds its cell's centre, which one thinner than a cell may not.
    """

    starts_neutral = True

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.trunk = nn.Sequential(*(_Residual(channels, dilation) for dilation in (4, 1, 1)))
        self.to_shift = nn.Linear(channels, 2)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear):
                for weights in layer.parameters():
                    nn.init.zeros_(weights)


@MODELS.register_module()
class DenseAttentionRPNHead(nn.Module):
    """Predicts a box and its quality at each cell, for each class on an image's shortlist.

    A trunk runs once per image, on self-similarity cues and projections of the early blocks.
    The last block enters only through cosines: given its channels, the head learns the base
    classes by heart. A branch then runs per class, on the trunk plus that class's attention.

    Args:
        in_channels: Of each early block.
        stride: Pixels per cell.
        channels: The width of the trunk and the branch.
        out_channels: Of the maps that the second stage reads.
        early_channels: Of each early block's projection.
        dropouts: For each early block, the share of its channels dropped in training.
        extended: Whether the trunk is deeper, and boxes may leave their cell's centre.
        train_cfg: Holds ``classes``, the K of training: a present class and its likeliest
            confusions.
        test_cfg: Holds ``classes``, the shortlist's length, and for each class ``nms_pre``,
            ``iou_threshold`` and ``max_per_img``.
    """

    def __init__(
        self,
        in_channels: int,
        stride: int,
        channels: int = 64,
        out_channels: int = 25,
        early_channels: int = 32,
        dropouts: Sequence[float] = (0.0, 0.2),
        train_cfg: ConfigDict | None = None,
        test_cfg: ConfigDict | None = None,
        extended: bool = False,
    ) -> None:
        super().__init__()
        self.stride, self.dropouts = stride, dropouts
        self.train_cfg, self.test_cfg = ConfigDict(train_cfg or {}), ConfigDict(test_cfg or {})
        self.early: Any = nn.ModuleList(nn.Linear(in_channels, early_channels) for _ in dropouts)
        self.trunk = nn.Sequential(
            nn.Linear(CUE_CHANNELS + early_channels * len(dropouts), channels),
            *(_Residual(channels, dilation) for dilation in (1, 2)),
        )
        self.extension = _Extension(channels) if extended else None
        self.attention = nn.Linear(_ATTENTION_MAPS, channels)
        self.branch = nn.Sequential(
            *(_Residual(channels, dilation) for dilation in (1, 2, 4, 8, 2, 1)),
            nn.LayerNorm(channels),
            nn.GELU(),
        )
        self.to_maps = nn.Linear(channels, out_channels - 1)
        self.to_box = nn.Linear(channels, 5)  # A logit, and the log distance to each side.
        with torch.no_grad():
            self.to_box.weight.mul_(0.1)
            self.to_box.bias.copy_(torch.tensor([-4.0, 1, 1, 1, 1]))

    def embed(self, feats: Tokens) -> Embedded:
        """The part of the work that no class affects."""
        with torch.no_grad():
            plain = normalize(feats.centred, dim=3).to(feats.centred.dtype)
            inputs = [self_similarity_cues(plain)]
        for block, project, rate in zip(feats.early, self.early, self.dropouts, strict=True):
            check_channels(
                "the backbone", block.size(3), "rpn_head.in_channels", project.in_features
            )
            if self.training and rate:
                block = block * nn.functional.dropout(torch.ones_like(block[:, :1, :1]), rate)
            inputs.append(project(block))
        trunk = self.trunk(torch.cat(inputs, dim=3))
        if self.extension is not None:
            trunk = self.extension.trunk(trunk)
        return Embedded(feats.unit.flatten(1, 2), trunk, feats.early)

    def propose(self, x: Embedded, bank: ClassBank, batch_data_samples: SampleList) -> Proposals:
        """Proposals for the classes that each image is likeliest to hold."""
        cosines = _cosines(x, bank)
        # A class is listed for its best cell, less the lead that another class has there.
        peaks = (2 * cosines - cosines.amax(dim=2, keepdim=True)).amax(dim=1)
        classes = peaks.topk(min(self.test_cfg.classes, len(bank.names))).indices
        return self._select(classes, *self._attend(x, bank, cosines, classes), self.test_cfg)

    def propose_all(self, x: Embedded, bank: ClassBank, cfg: ConfigDict) -> Proposals:
        """For one image: as many classes, and as many boxes of each, as it gives evidence for.

        Args:
            x: The image.
            bank: The classes.
            cfg: A class is sought if some cell's cosine to it is within ``class_margin`` of that
                cell's best, and reaches ``class_floor``. A cell proposes its box if it scores
                ``proposal_thr``, and no better neighbour's box overlaps it by ``iou_threshold``.
        """
        cosines = _cosines(x, bank)
        contends = cosines[0] >= cosines[0].amax(dim=1, keepdim=True) - cfg.class_margin
        evidence = (cosines[0] * contends).amax(dim=0)
        # The likeliest class is always sought, so that there is something to compute.
        classes = (evidence >= evidence.max().clamp(max=cfg.class_floor)).nonzero().T
        logits, boxes, maps = self._attend(x, bank, cosines, classes)
        size = maps.shape[1:3]
        scores = logits.sigmoid()
        heat = scores.amax(dim=0).view(size)
        leads = _leads(scores.view(-1, *size), boxes.view(-1, *size, 4), cfg.iou_threshold)
        # So is the best cell always proposed.
        scores = scores * (leads.flatten(1) & (scores >= scores.max().clamp(max=cfg.proposal_thr)))

        # The second stage takes equally many proposals of each pair. So a class makes as many
        # pairs as it needs, and fills up its last with boxes of score 0.
        most = (scores > 0).sum(dim=1).max()
        count: Any = (most + _PAIR_PROPOSALS - 1) // _PAIR_PROPOSALS * _PAIR_PROPOSALS
        scores, cells = pad(scores, (0, _PAIR_PROPOSALS)).topk(count)
        boxes = pick(pad(self._in_pixels(boxes, maps), (0, 0, 0, _PAIR_PROPOSALS)), cells)
        scores, boxes = (
            scores.view(scores.size(0), -1, _PAIR_PROPOSALS),
            boxes.view(boxes.size(0), -1, _PAIR_PROPOSALS, 4),
        )
        rows, parts = (scores[..., 0] > 0).nonzero().unbind(dim=1)
        pairs = Pairs(torch.zeros_like(rows), classes[0, rows])
        return Proposals(pairs, boxes[rows, parts], scores[rows, parts], maps[rows], heat)

    def _in_pixels(self, boxes: Tensor, maps: Tensor) -> Tensor:
        """Boxes in cells, clipped to the image and brought to its pixels."""
        far_corner = _centres(maps)[-1] + 0.5
        return boxes.clamp(min=0).minimum(far_corner.repeat(2)) * self.stride

    def loss_and_propose(
        self, x: Embedded, bank: ClassBank, batch_data_samples: SampleList, cfg: ConfigDict
    ) -> tuple[dict, Proposals]:
        """The RPN losses and proposals, for one present class and hard negatives per image."""
        cosines = _cosines(x, bank)
        peaks = cosines.detach().amax(dim=1)
        peaks += _CONFUSION_NOISE * torch.randn_like(peaks)
        for row, sample in zip(peaks, batch_data_samples, strict=True):
            present = sample.gt_instances.labels.unique()
            row[present[torch.randperm(len(present))[:1]]] = torch.inf
        classes = peaks.topk(min(self.train_cfg.classes, len(bank.names))).indices
        logits, boxes, maps = self._attend(x, bank, cosines, classes)
        proposals = self._select(classes, logits.detach(), boxes.detach(), maps, cfg)
        targets = padded_targets(batch_data_samples, proposals.pairs, self.stride)
        background = background_weights(batch_data_samples, proposals.pairs, maps)
        return _losses(logits, boxes, _centres(maps), *targets, background), proposals

    def _attend(
        self, x: Embedded, bank: ClassBank, cosines: Tensor, classes: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Logits (P, H * W), boxes (P, H * W, 4) and maps (P, H, W, out_channels)."""
        own, rival = (one.transpose(-1, -2) for one in against_rivals(cosines, classes[:, None]))
        peak = own.amax(dim=2, keepdim=True).expand_as(own)
        # The best-matching cells show how the class looks in this image, better than its shots.
        local = normalize((20 * own).softmax(dim=2) @ x.unit, dim=2) @ x.unit.transpose(-1, -2)
        attention = torch.stack(
            [
                4 * own,
                2 * own / peak.clamp(min=0.1),
                (10 * (own - rival)).tanh(),
                3 * local,
                3 * peak,
            ],
            dim=3,
        ).view(*classes.shape, *x.trunk.shape[1:3], _ATTENTION_MAPS)
        hidden = self.branch(self._condition(x, bank, attention, classes).flatten(0, 1))
        maps = self.to_maps(hidden)
        maps = torch.cat([maps, attention.flatten(0, 1)[..., :1].to(maps.dtype)], dim=3)
        logits, sides = self.to_box(hidden).flatten(1, 2).float().split([1, 4], dim=2)
        sides, centres = sides.clamp(max=5).exp(), _centres(maps)
        if self.extension is not None:
            centres = centres + self.extension.to_shift(hidden).flatten(1, 2).float()
        boxes = torch.cat([centres - sides[..., :2], centres + sides[..., 2:]], dim=2)
        return logits[..., 0], boxes, maps

    def _condition(
        self, x: Embedded, bank: ClassBank, attention: Tensor, classes: Tensor
    ) -> Tensor:
        """The branch's input (N, K, H, W, channels), for the `classes` (N, K)."""
        return x.trunk[:, None] + self.attention(attention)

    def _select(
        self, classes: Tensor, logits: Tensor, boxes: Tensor, maps: Tensor, cfg: ConfigDict
    ) -> Proposals:
        """The same number of proposals for every pair: NMS's survivors, then the best others."""
        logits, cells = logits.topk(min(cfg.nms_pre, logits.size(1)))
        boxes = self._in_pixels(pick(boxes, cells), maps)
        ranks = logits.sigmoid()
        rows = torch.arange(len(ranks), device=ranks.device).repeat_interleave(ranks.size(1))
        survivors = batched_nms(boxes.flatten(0, 1), ranks.flatten(), rows, cfg.iou_threshold)
        ranks.view(-1)[survivors] += 1
        kept = ranks.topk(min(cfg.max_per_img, ranks.size(1))).indices
        images = Pairs.every(len(classes), classes.size(1), classes.device).images
        pairs = Pairs(images, classes.flatten())
        return Proposals(pairs, pick(boxes, kept), logits.gather(1, kept).sigmoid(), maps)


def _cosines(x: Embedded, bank: ClassBank) -> Tensor:
    """Of each cell to each class, shape (N, H * W, L)."""
    return (x.unit @ normalize(bank.features["mean"], dim=1).T).float()


def _centres(maps: Tensor) -> Tensor:
    """The (x, y) of each cell's centre, shape (H * W, 2)."""
    ys, xs = (torch.arange(size, device=maps.device).float() + 0.5 for size in maps.shape[1:3])
    return torch.stack(torch.meshgrid(ys, xs, indexing="ij")[::-1], dim=2).flatten(0, 1)


def _leads(scores: Tensor, boxes: Tensor, iou_threshold: float) -> Tensor:
    """Which cells (P, H, W) have no better neighbour with much the same box (P, H, W, 4)."""
    side = 2 * _NEIGHBOURHOOD + 1
    own = torch.cat([boxes, scores[..., None]], dim=3).permute(0, 3, 1, 2)
    near = unfold(own, side, padding=_NEIGHBOURHOOD).view(*own.shape[:2], side**2, -1)
    own = own.flatten(2)[:, :, None]
    sides = (own[:, 2:4].minimum(near[:, 2:4]) - own[:, :2].maximum(near[:, :2])).clamp(min=0)
    own_area, near_area, shared = (
        one[:, 0] * one[:, 1]
        for one in (own[:, 2:4] - own[:, :2], near[:, 2:4] - near[:, :2], sides)
    )
    alike = shared > iou_threshold * (own_area + near_area - shared)
    return ~(alike & (near[:, 4] > own[:, 4])).any(dim=1).view(scores.shape)


def _losses(
    logits: Tensor,
    boxes: Tensor,
    centres: Tensor,
    truth: Tensor,
    ignored: Tensor,
    background: Tensor,
) -> dict[str, Tensor]:
    """Quality focal loss and GIoU loss. A cell in the middle half of a box predicts that box."""
    low, high = truth[:, None].chunk(2, dim=3)
    reach = ((high - low) / 4).clamp(min=0.75)
    distance, nearest = ((centres[:, None] - (low + high) / 2).abs() / reach).amax(dim=3).min(dim=2)
    positive = distance < 1
    # Large objects own many cells, and would drown out the small ones.
    owned = torch.zeros_like(truth[..., 0]).scatter_add_(1, nearest, positive.float())
    weights = owned.gather(1, nearest)[positive].rsqrt()
    total = weights.sum().clamp(min=1)

    found, wanted = boxes[positive], pick(truth, nearest)[positive]
    quality = torch.zeros_like(logits)
    quality[positive] = bbox_overlaps(found.detach(), wanted, is_aligned=True)
    low, high = ignored[:, None].chunk(2, dim=3)
    unsure = ((centres[:, None] > low) & (centres[:, None] < high)).all(dim=3).any(dim=2)
    cell_weights = background * ~unsure / 3
    cell_weights[positive] = weights
    entropy = binary_cross_entropy_with_logits(logits, quality, cell_weights, reduction="none")
    giou = bbox_overlaps(found, wanted, "giou", is_aligned=True)
    return dict(
        loss_rpn_cls=(entropy * (logits.sigmoid() - quality).square()).sum() / total,
        loss_rpn_bbox=2 * ((1 - giou) * weights).sum() / total,
    )
