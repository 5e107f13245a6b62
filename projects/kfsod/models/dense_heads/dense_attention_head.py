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
from torch.nn.functional import binary_cross_entropy_with_logits, gelu, normalize
from torchvision.ops import nms

from kfsod.models.channels import check_channels
from kfsod.models.layers.rivals import against_rivals
from kfsod.models.necks.whitening_neck import Tokens
from kfsod.models.targets import background_weights, padded_targets, pick
from kfsod.ops.self_similarity import CUE_CHANNELS, self_similarity_cues
from kfsod.structures import ClassBank, Pairs, Proposals

_ATTENTION_MAPS = 5


class Embedded(NamedTuple):
    """Unit tokens (N, H * W, C), and the class-free trunk's output (N, H, W, channels)."""

    unit: Tensor
    trunk: Tensor


class _Residual(nn.Module):
    def __init__(self, channels: int, dilation: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(channels)
        self.conv = nn.Conv2d(channels, channels, 3, padding=dilation, dilation=dilation)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.conv(gelu(self.norm(x)).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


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
    ) -> None:
        super().__init__()
        self.stride, self.dropouts = stride, dropouts
        self.train_cfg, self.test_cfg = ConfigDict(train_cfg or {}), ConfigDict(test_cfg or {})
        self.early: Any = nn.ModuleList(nn.Linear(in_channels, early_channels) for _ in dropouts)
        self.trunk = nn.Sequential(
            nn.Linear(CUE_CHANNELS + early_channels * len(dropouts), channels),
            *(_Residual(channels, dilation) for dilation in (1, 2)),
        )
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
        return Embedded(feats.unit.flatten(1, 2), self.trunk(torch.cat(inputs, dim=3)))

    def propose(self, x: Embedded, bank: ClassBank, batch_data_samples: SampleList) -> Proposals:
        """Proposals for the classes that each image is likeliest to hold."""
        cosines = _cosines(x, bank)
        # A class is listed for its best cell, less the lead that another class has there.
        peaks = (2 * cosines - cosines.amax(dim=2, keepdim=True)).amax(dim=1)
        classes = peaks.topk(min(self.test_cfg.classes, len(bank.names))).indices
        return self._select(classes, *self._attend(x, cosines, classes), self.test_cfg)

    def loss_and_propose(
        self, x: Embedded, bank: ClassBank, batch_data_samples: SampleList, cfg: ConfigDict
    ) -> tuple[dict, Proposals]:
        """The RPN losses and proposals, for one present class and hard negatives per image."""
        cosines = _cosines(x, bank)
        peaks = cosines.detach().amax(dim=1)
        peaks += 0.07 * torch.randn_like(peaks)
        for row, sample in zip(peaks, batch_data_samples, strict=True):
            present = sample.gt_instances.labels.unique()
            row[present[torch.randperm(len(present))[:1]]] = torch.inf
        classes = peaks.topk(min(self.train_cfg.classes, len(bank.names))).indices
        logits, boxes, maps = self._attend(x, cosines, classes)
        proposals = self._select(classes, logits.detach(), boxes.detach(), maps, cfg)
        targets = padded_targets(batch_data_samples, proposals.pairs, self.stride)
        background = background_weights(batch_data_samples, proposals.pairs, maps)
        return _losses(logits, boxes, _centres(maps), *targets, background), proposals

    def _attend(
        self, x: Embedded, cosines: Tensor, classes: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Logits (P, H * W), boxes (P, H * W, 4) and maps (P, H, W, out_channels)."""
        own, rival = (one.mT for one in against_rivals(cosines, classes[:, None]))
        peak = own.amax(dim=2, keepdim=True).expand_as(own)
        # The best-matching cells show how the class looks in this image, better than its shots.
        local = normalize((20 * own).softmax(dim=2) @ x.unit, dim=2) @ x.unit.mT
        attention = torch.stack(
            [
                4 * own,
                2 * own / peak.clamp(min=0.1),
                (10 * (own - rival)).tanh(),
                3 * local,
                3 * peak,
            ],
            dim=3,
        ).unflatten(2, x.trunk.shape[1:3])
        hidden = self.branch((x.trunk[:, None] + self.attention(attention)).flatten(0, 1))
        maps = self.to_maps(hidden)
        maps = torch.cat([maps, attention.flatten(0, 1)[..., :1].to(maps.dtype)], dim=3)
        logits, sides = self.to_box(hidden).flatten(1, 2).float().split([1, 4], dim=2)
        sides, centres = sides.clamp(max=5).exp(), _centres(maps)
        boxes = torch.cat([centres - sides[..., :2], centres + sides[..., 2:]], dim=2)
        return logits[..., 0], boxes, maps

    def _select(
        self, classes: Tensor, logits: Tensor, boxes: Tensor, maps: Tensor, cfg: ConfigDict
    ) -> Proposals:
        """The same number of proposals for every pair: NMS's survivors, then the best others."""
        logits, cells = logits.topk(min(cfg.nms_pre, logits.size(1)))
        size = boxes.new_tensor(maps.shape[2:0:-1] * 2)
        boxes = pick(boxes, cells).clamp(min=0).minimum(size) * self.stride
        ranks = logits.sigmoid()
        for own_boxes, own_ranks in zip(boxes, ranks, strict=True):
            own_ranks[nms(own_boxes, own_ranks, cfg.iou_threshold)] += 1
        kept = ranks.topk(min(cfg.max_per_img, ranks.size(1))).indices
        images = Pairs.every(len(classes), classes.size(1), classes.device).images
        pairs = Pairs(images, classes.flatten())
        return Proposals(pairs, pick(boxes, kept), logits.gather(1, kept).sigmoid(), maps)


def _cosines(x: Embedded, bank: ClassBank) -> Tensor:
    """Of each cell to each class, shape (N, H * W, L)."""
    return (x.unit @ normalize(bank.features["mean"], dim=1).T).float()


def _centres(maps: Tensor) -> Tensor:
    """The (x, y) of each cell's centre, shape (H * W, 2)."""
    ys, xs = (torch.arange(size, device=maps.device) + 0.5 for size in maps.shape[1:3])
    return torch.cartesian_prod(ys, xs).flip(1)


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
