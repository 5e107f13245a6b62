"""What a box holds, in ViT tokens: first- and second-order descriptors, and a layout.

Shapes: N images, H x W cells, B boxes in each image, P pairs, R proposals of a pair, G bins.
Maps are channels-last, and boxes are in cells.
"""

from functools import cache

import numpy as np
import torch
from mmdet.registry import MODELS
from torch import Tensor, nn
from torch.nn.functional import normalize

from kfsod.models.necks.whitening_neck import Tokens
from kfsod.ops import IntegralRoIGram
from kfsod.ops.soft_pool import bin_weights, centre_weights


@cache
def _above_diagonal(size: int, device: torch.device) -> Tensor:
    """The places of the entries above the diagonal, in a square matrix that was flattened."""
    rows, columns = np.triu_indices(size, 1)
    return torch.tensor(rows * size + columns, device=device)


def as_rois(boxes: Tensor) -> Tensor:
    """Boxes (N, B, 4) as rows (N * B, 5), each of which starts with its image's index."""
    images = torch.arange(len(boxes), device=boxes.device).to(boxes)
    rois = torch.cat([images[:, None, None].expand_as(boxes[..., :1]), boxes], dim=2)
    return rois.flatten(0, 1)


@MODELS.register_module()
class TokenRoIExtractor(nn.Module):
    """Describes examples and proposals alike. It has no weights.

    Args:
        bins: G, the side of a layout.
        second_order: Whether to compute IRA's descriptor.
        gram_layer: Config of the op that sums over boxes. Default: `IntegralRoIGram`.
    """

    def __init__(
        self, bins: int = 8, second_order: bool = True, gram_layer: dict | None = None
    ) -> None:
        super().__init__()
        self.bins, self.second_order = bins, second_order
        self.gram_layer = MODELS.build(gram_layer) if gram_layer else IntegralRoIGram()

    def describe(self, feats: Tokens, boxes: Tensor) -> dict[str, Tensor]:
        """Unit vectors (N, B, length) for boxes (N, B, 4), to be compared by cosine."""
        weights = centre_weights(boxes, *feats.unit.shape[1:3])
        vectors = dict(mean=weights @ feats.whitened.flatten(1, 2))
        if self.second_order:
            vectors["descriptor"] = self._second_order(feats, boxes)
        return {key: normalize(value.float(), dim=2) for key, value in vectors.items()}

    def _second_order(self, feats: Tokens, boxes: Tensor) -> Tensor:
        # The paper pools the diagonal, which suits ReLU features. Tokens are signed, and most
        # of what names them lies off the diagonal.
        grams = self.gram_layer(feats.principal.detach().permute(0, 3, 1, 2), as_rois(boxes), 1)
        entries = grams.flatten(1).index_select(
            1, _above_diagonal(int(grams.size(1)), grams.device)
        )
        return (entries.abs().sqrt_() * entries.sign()).view(*boxes.shape[:2], -1)

    def layout(self, feats: Tokens, maps: Tensor, boxes: Tensor, means: Tensor) -> Tensor:
        """The RPN's maps in and around each proposal, and the likeness of each cell to it.

        Args:
            feats: The N images' tokens.
            maps: The RPN's, shape (P, H, W, channels).
            boxes: Shape (P, R, 4).
            means: The proposals' first-order vectors, shape (N, P * R / N, C).

        Returns:
            Shape (P, R, G * G * (channels + 1)).
        """
        _, height, width, channels = maps.shape
        margin = (boxes[..., 2:] - boxes[..., :2]) / 4 + 0.5
        low, high = boxes[..., :2] - margin, boxes[..., 2:] + margin
        across = bin_weights(low[..., 0], high[..., 0], width, self.bins).to(maps.dtype)
        down = bin_weights(low[..., 1], high[..., 1], height, self.bins).to(maps.dtype)
        rows = (down.flatten(1, 2) @ maps.flatten(2)).view(*down.shape[:3], width, channels)
        grid = across @ rows.transpose(2, 3).flatten(3)
        likeness = (3 * means @ feats.unit.flatten(1, 2).transpose(-1, -2)).view(
            *boxes.shape[:2], height, width
        )
        return torch.cat(
            [grid.flatten(2), (down @ likeness @ across.transpose(-1, -2)).flatten(2)], dim=2
        )
