"""The token head, joined by the paper's global, local and patch heads.

Shapes: N images, B boxes in each image, P pairs, R proposals of a pair, C channels, S x S bins.
Boxes are in cells.
"""

from typing import Any

import torch
from mmdet.registry import MODELS
from torch import Tensor

from kfsod.errors import InputError
from kfsod.models.necks.whitening_neck import Tokens
from kfsod.ops.soft_pool import bin_weights
from kfsod.structures import ClassBank

from .token_relation_head import TokenRelationHead

# Untrained, the local head's logits are several times as large as the MLP's.
_LOGIT_WEIGHT = 0.25


@MODELS.register_module()
class MultiRelationHead(TokenRelationHead):
    """Adds the logit and the box shifts of a `RelationBBoxHead` to those of the MLP.

    Args:
        bbox_head: Config of the `RelationBBoxHead`.
        bins: S.
        **kwargs: As for `TokenRelationHead`.
    """

    def __init__(self, bbox_head: dict, bins: int = 5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.bbox_head, self.bins = MODELS.build(bbox_head), bins

    def encode_support(self, feats: Tokens, boxes: Tensor) -> dict[str, Tensor]:
        maps = self._maps(feats, boxes[:, None] / self.stride)
        return dict(super().encode_support(feats, boxes), maps=maps)

    def prepare_export(self) -> None:
        raise InputError(
            "the kernel block cannot be exported to ONNX; learn with the model kfsod_dinov2"
        )

    def _amend(
        self,
        outputs: Tensor,
        feats: Tokens,
        boxes: Tensor,
        vectors: dict[str, Tensor],
        bank: ClassBank,
        classes: Tensor,
    ) -> Tensor:
        head, maps = self.bbox_head, self._maps(feats, boxes.view(len(feats.unit), -1, 4))
        regions = head.embed(maps, vectors["descriptor"].flatten(0, 1), is_class=False)
        examples = head.embed(bank.features["maps"], bank.features["descriptor"], is_class=True)
        logits, shifts = head(regions, examples.select(classes.repeat_interleave(boxes.size(1))))
        match, no_match = logits.split(1, dim=1)
        own = torch.cat([_LOGIT_WEIGHT * (match - no_match), shifts], dim=1)
        return outputs + own.view_as(outputs)

    def _maps(self, feats: Tokens, boxes: Tensor) -> Tensor:
        """The unit tokens under boxes (N, B, 4), resampled to shape (N * B, C, S, S)."""
        _, height, width, channels = feats.unit.shape
        across = bin_weights(boxes[..., 0], boxes[..., 2], width, self.bins)
        down = bin_weights(boxes[..., 1], boxes[..., 3], height, self.bins)
        weights = torch.einsum("nbih,nbjw->nbijhw", down, across).flatten(4).flatten(1, 3)
        maps = weights.to(feats.unit.dtype) @ feats.unit.flatten(1, 2)
        return maps.view(-1, self.bins, self.bins, channels).permute(0, 3, 1, 2)
