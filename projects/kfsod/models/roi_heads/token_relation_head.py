"""The second stage for ViT tokens: it rescores and refines the dense RPN's proposals.

Shapes: N images, P pairs (equally many for each image), R proposals of a pair, S examples.
"""

from typing import cast

import torch
from mmdet.registry import MODELS
from mmdet.structures import SampleList
from mmdet.structures.bbox import bbox_overlaps
from mmengine import ConfigDict
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, normalize

from kfsod.models.channels import check_channels
from kfsod.models.layers.rivals import against_rivals
from kfsod.models.necks.whitening_neck import Tokens
from kfsod.models.targets import background_weights, padded_targets, pick
from kfsod.ops.gram.masked import MaskedRoIGram
from kfsod.ops.soft_pool import centre_weights
from kfsod.structures import Candidates, ClassBank, Proposals

# The IoU from which a proposal touches an object.
_TOUCHING = 0.05
# Keeps the logarithm of a cell's weight finite.
_LEAST_WEIGHT = 1e-4
# Boxes that score less are not worth polishing.
_WORTH_POLISHING = 0.1
# The polisher trains on at most this many boxes of a batch, which overlap their object this much.
_POLISHED_BOXES, _POLISHED_IOU = 40, 0.5


@MODELS.register_module()
class TokenRelationHead(nn.Module):
    """An MLP on a proposal's layout and on how its descriptors compare with each class's.

    It sees cosines and never a class's own vector, so it cannot learn the base classes.

    Args:
        roi_extractor: Config of a `TokenRoIExtractor`.
        in_channels: Of the RPN's maps.
        stride: Pixels per cell.
        channels: The MLP's width.
        naming: The weights of the first-order cosines to the class and to its best rival, and a
            bias. The score becomes the geometric mean of the MLP's and of their sigmoid. The MLP
            alone, having met only base classes, makes too little of the cosines.
        polisher: Config of a `BoxPolisher`, for a backbone that gives its `detail`.
        train_cfg: Holds ``jitter``, the noise on proposals as a share of their size;
            ``pos_iou_thr``, above which a box is regressed; ``score_range``, the IoUs between
            which the target score rises from 0 to 1; ``miss_weight``, the loss weight of a
            proposal that touches no object of its class; and ``descriptor_noise``, the spread
            of a random shift of each pair's descriptor cosines to each class.
    """

    def __init__(
        self,
        roi_extractor: dict,
        in_channels: int,
        stride: int,
        channels: int = 192,
        naming: tuple[float, float, float] | None = None,
        train_cfg: ConfigDict | None = None,
        polisher: dict | None = None,
    ) -> None:
        super().__init__()
        self.roi_extractor = MODELS.build(roi_extractor)
        self.polisher = MODELS.build(dict(polisher, in_channels=in_channels)) if polisher else None
        self.stride, self.train_cfg = stride, ConfigDict(train_cfg or {})
        self.in_channels, self.naming = in_channels, naming
        self.layout = nn.Sequential(
            nn.Linear(self.roi_extractor.bins**2 * (in_channels + 1), channels),
            nn.LayerNorm(channels),
            nn.GELU(),
        )
        self.relations = nn.Linear(4 + 4 * (1 + self.roi_extractor.second_order), channels)
        self.mix = nn.Sequential(
            nn.LayerNorm(channels),
            nn.Linear(channels, channels),
            nn.GELU(),
            nn.Linear(channels, channels),
        )
        self.norm = nn.LayerNorm(channels)
        self.to_box = nn.Linear(channels, 5)  # A logit, and a shift of each side.
        with torch.no_grad():
            self.to_box.weight.mul_(0.1)
            self.to_box.bias.copy_(torch.tensor([-2.0, 0, 0, 0, 0]))

    def encode_support(self, feats: Tokens, boxes: Tensor) -> dict[str, Tensor]:
        """The bank's entries for each example, given one box (S, 4) in each of S crops."""
        vectors = self.roi_extractor.describe(feats, boxes[:, None] / self.stride)
        return {key: value[:, 0] for key, value in vectors.items()}

    def loss(
        self, feats: Tokens, proposals: Proposals, bank: ClassBank, batch_data_samples: SampleList
    ) -> dict[str, Tensor]:
        """The score learns the refined box's IoU, and the box a GIoU loss."""
        cfg, boxes = self.train_cfg, cast(Tensor, proposals.boxes) / self.stride
        boxes = _jittered(boxes, cfg.jitter)
        logits, refined, _ = self._relate(feats, proposals, boxes, bank)

        truth, ignored = padded_targets(batch_data_samples, proposals.pairs, self.stride)
        overlap, nearest = bbox_overlaps(boxes, truth).max(dim=2)
        wanted, positive = pick(truth, nearest), overlap > cfg.pos_iou_thr
        low, high = cfg.score_range
        quality = (bbox_overlaps(refined.detach(), wanted, is_aligned=True) - low) / (high - low)
        sure = bbox_overlaps(boxes, ignored, "iof").amax(dim=2) < 0.5
        assert proposals.maps is not None
        background = background_weights(batch_data_samples, proposals.pairs, proposals.maps)
        # In a geometric mean, a proposal that lies mostly on cells of little weight has little.
        cells = centre_weights(boxes, *proposals.maps.shape[1:3])
        as_background = (
            (cells * background[:, None].clamp(min=_LEAST_WEIGHT).log()).sum(dim=2).exp()
        )
        weights = torch.where(positive, 1, sure * as_background)
        weights = weights * torch.where(overlap > _TOUCHING, 1, cfg.miss_weight)
        giou = bbox_overlaps(refined[positive], wanted[positive], "giou", is_aligned=True)
        losses = dict(
            loss_cls=3 * binary_cross_entropy_with_logits(logits, quality.clamp(0, 1), weights),
            loss_bbox=2 * (1 - giou).sum() / max(1, len(giou)),
        )
        if self.polisher is not None:
            close = bbox_overlaps(refined.detach(), wanted, is_aligned=True) > _POLISHED_IOU
            # With no close box, any one runs at no weight, so that all weights get a gradient.
            chosen = (close | ~close.any()).nonzero()
            count = _POLISHED_BOXES if close.any() else 1
            pairs, rows = chosen[torch.randperm(len(chosen))[:count]].T
            rough = _jittered(refined.detach()[pairs, rows], cfg.jitter / 2)
            polished = self._polish(feats, proposals, rough, pairs)
            losses["loss_polish"] = close.any() * self.polisher.loss(polished, wanted[pairs, rows])
        return losses

    def predict(self, feats: Tokens, proposals: Proposals, bank: ClassBank) -> Candidates:
        """Score and refine every proposal. Boxes are polished if `feats` have their detail."""
        boxes = cast(Tensor, proposals.boxes) / self.stride
        logits, refined, (own, rival) = self._relate(feats, proposals, boxes, bank)
        scores = logits.sigmoid()
        if self.naming:
            own_weight, rival_weight, bias = self.naming
            vote = (own_weight * own - rival_weight * rival - bias)[..., 0].sigmoid()
            scores = (scores * vote).sqrt()
        pairs, rows = (cast(Tensor, proposals.scores) > 0).nonzero().unbind(dim=1)  # No fillers.
        refined, scores = refined[pairs, rows], scores[pairs, rows]
        if self.polisher is not None and feats.detail is not None:
            good = (scores >= scores.max().clamp(max=_WORTH_POLISHING)).nonzero()[:, 0]
            polished = self._polish(feats, proposals, refined[good], pairs[good])
            refined = refined.scatter(0, good[:, None].expand(-1, 4), polished)
        images, labels = proposals.pairs.images[pairs], proposals.pairs.classes[pairs]
        return Candidates(images, labels, refined * self.stride, scores)

    def prepare_export(self) -> None:
        self.roi_extractor.gram_layer = MaskedRoIGram()

    def _polish(self, feats: Tokens, proposals: Proposals, boxes: Tensor, pairs: Tensor) -> Tensor:
        """Polish any `boxes` (B, 4), given the index of each one's pair."""
        images, size = proposals.pairs.images[pairs], feats.unit.shape[1:3]
        with torch.no_grad():
            unit = feats.unit.flatten(1, 2)
            contents = normalize(centre_weights(boxes, *size) @ unit, dim=2)
            in_each_image = 3 * contents @ unit.transpose(1, 2)
            own = images == torch.arange(len(unit), device=images.device)[:, None]
            likeness = (in_each_image * own[..., None]).sum(dim=0).float()
        assert self.polisher is not None
        likeness = likeness.view(-1, *size)
        return self.polisher(feats.detail, proposals.maps, likeness, boxes, images, pairs)

    def _relate(
        self, feats: Tokens, proposals: Proposals, boxes: Tensor, bank: ClassBank
    ) -> tuple[Tensor, Tensor, tuple[Tensor, Tensor]]:
        """Logits (P, R), refined boxes (P, R, 4) in cells, and the first-order `_compare`."""
        classes, sizes = proposals.pairs.classes[:, None, None], _sizes(boxes)
        vectors = self.roi_extractor.describe(feats, boxes.view(len(feats.unit), -1, 4))
        scores = cast(Tensor, proposals.scores)[..., None]
        # Fewer shots give lower cosines, and less trustworthy ones.
        relations = [
            2 * scores,
            sizes.log() - 2,
            bank.shots[classes].float().rsqrt().expand_as(scores),
        ]
        cosines = {key: self._compare(key, vectors[key], bank, classes) for key in vectors}
        for own, rival in cosines.values():
            relations += [
                5 * own - 2,
                5 * rival - 2,
                5 * (own - rival),
                (15 * (own - rival)).tanh(),
            ]

        assert proposals.maps is not None
        check_channels("rpn_head", proposals.maps.size(3), "roi_head.in_channels", self.in_channels)
        layout = self.roi_extractor.layout(feats, proposals.maps, boxes, vectors["mean"])
        x = self.layout(layout) + self.relations(torch.cat(relations, dim=2))
        x = nn.functional.gelu(self.norm(x + self.mix(x)))
        outputs = self.to_box(x).float()
        outputs = self._amend(outputs, feats, boxes, vectors, bank, proposals.pairs.classes)
        logits, shifts = outputs.split([1, 4], dim=2)
        return logits[..., 0], boxes + 0.2 * shifts * (sizes + 1).repeat(1, 1, 2), cosines["mean"]

    def _amend(
        self,
        outputs: Tensor,
        feats: Tokens,
        boxes: Tensor,
        vectors: dict[str, Tensor],
        bank: ClassBank,
        classes: Tensor,
    ) -> Tensor:
        """A subclass may add to each proposal's logit and shifts, the `outputs` (P, R, 5)."""
        return outputs

    def _compare(
        self, key: str, vectors: Tensor, bank: ClassBank, classes: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Each proposal's cosine to its pair's class and to the best other, both (P, R, 1)."""
        cosines = vectors @ normalize(bank.features[key], dim=1).T
        cosines = cosines.view(classes.size(0), -1, len(bank.names)).float()
        if self.training and key == "descriptor" and self.train_cfg.descriptor_noise:
            # Its basis comes from base images, so it names base classes better than later ones.
            cosines = cosines + self.train_cfg.descriptor_noise * torch.randn_like(cosines[:, :1])
        return against_rivals(cosines, classes)


def _jittered(boxes: Tensor, share: float) -> Tensor:
    sizes = _sizes(boxes)
    return boxes + share * torch.randn_like(boxes) * torch.cat([sizes, sizes], dim=-1)


def _sizes(boxes: Tensor) -> Tensor:
    return (boxes[..., 2:] - boxes[..., :2]).clamp(min=0.3)
