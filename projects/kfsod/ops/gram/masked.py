"""The Gram op as one masked matrix product, in operators that any ONNX runtime has.

Shapes: C channels, H x W cells, R regions.
"""

import torch
from torch import Tensor, nn


class MaskedRoIGram(nn.Module):
    """`IntegralRoIGram` for one image with few channels. It stores each cell's outer product."""

    def forward(self, features: Tensor, rois: Tensor, spatial_scale: float) -> Tensor:
        """Map features (1, C, H, W) and RoIs (R, 5) to (R, C, C)."""
        _, channels, height, width = features.shape
        x0, y0, x1, y1 = (rois[:, 1:] * spatial_scale).split(1, dim=1)
        weights = _spread(y0, y1, height)[:, :, None] * _spread(x0, x1, width)[:, None]
        cells = features[0].flatten(1).T
        products = (cells[:, :, None] * cells[:, None]).flatten(1)
        return (weights.flatten(1) @ products).view(-1, channels, channels)


def _spread(low: Tensor, high: Tensor, size: int) -> Tensor:
    """Equal weights (R, size) on the cells that `roi_cells` gives along one axis."""
    places = torch.arange(size, device=low.device).to(low.dtype)
    first = low.floor().clamp(min=0).minimum(places[-1])
    inside = ((places >= first) & (places < high.ceil().maximum(first + 1))).to(low.dtype)
    return inside / inside.sum(dim=1, keepdim=True)
