"""Pooling over boxes as matrix products, exact for boxes smaller than a cell.

Boxes are (x0, y0, x1, y1) in cells. Shapes: H x W cells, G bins, any leading axes.
"""

import torch
from torch import Tensor

# The weight falls to exp(-1.5) at a box's edge, where background is likeliest.
_FALL_OFF = 1.5


def centre_weights(boxes: Tensor, height: int, width: int) -> Tensor:
    """Weights that average the cells under each box, favouring its centre: (..., H * W)."""
    factors = []
    x0, y0, x1, y1 = boxes.split(1, dim=-1)
    for low, high, size in ((y0, y1, height), (x0, x1, width)):
        centres = torch.arange(size, device=boxes.device).float() + 0.5
        offsets = (2 * centres - low - high) / (high - low).clamp(min=1)
        weights = _overlap(low, high, size) * torch.exp(-_FALL_OFF * offsets.square())
        factors.append(weights / weights.sum(dim=-1, keepdim=True).clamp(min=1e-6))
    return (factors[0][..., :, None] * factors[1][..., None, :]).flatten(-2)


def bin_weights(low: Tensor, high: Tensor, size: int, bins: int) -> Tensor:
    """Weights that resample one axis of the map, from `low` to `high`: (..., G, size).

    A bin averages the cells under it, or interpolates where it is narrower than a cell.
    Beyond the map there are zeros.
    """
    step = ((high - low) / bins)[..., None, None]
    centres = low[..., None, None] + step * (
        torch.arange(bins, device=low.device).float()[:, None] + 0.5
    )
    reach = step.clamp(min=1) / 2
    return _overlap(centres - reach, centres + reach, size) / (2 * reach)


def _overlap(low: Tensor, high: Tensor, size: int) -> Tensor:
    starts = torch.arange(size, device=low.device).float()
    return (high.minimum(starts + 1) - low.maximum(starts)).clamp(min=0)
