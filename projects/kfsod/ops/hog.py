"""Histograms of oriented gradients (Dalal and Triggs), for a cell at every pixel.

Shapes: N images, H x W pixels, B orientation bins.
"""

from functools import reduce
from math import pi

import torch
from torch import Tensor
from torch.nn.functional import pad


def dense_hog(images: Tensor, bins: int, cell: int, floor: float) -> Tensor:
    """Each pixel's cell histogram, normalized over the block of 3 x 3 cells around it.

    Args:
        images: Shape (N, channels, H, W). Each pixel takes its steepest channel.
        bins: B, over half a turn.
        cell: The side of a cell, in pixels. It is odd, so that a cell has a centre.
        floor: A block's norm counts as at least about this, so that noise stays faint.

    Returns:
        Shape (N, B, H, W).
    """
    down = pad(images[:, :, 2:] - images[:, :, :-2], (0, 0, 1, 1))
    across = pad(images[..., 2:] - images[..., :-2], (1, 1))
    energy, steepest = (down.square() + across.square()).max(dim=1, keepdim=True)
    angles = torch.atan2(down.gather(1, steepest), across.gather(1, steepest))
    chosen = (angles * (bins / pi)).floor().long() % bins
    votes = energy.new_zeros(len(images), bins, *images.shape[2:])
    cells = _window_sums(votes.scatter_(1, chosen, energy.sqrt() / cell**2), cell, 1)
    blocks = _window_sums(cells.square().sum(dim=1, keepdim=True), 3, cell)
    return cells * (blocks + floor**2).rsqrt()


def _window_sums(maps: Tensor, count: int, step: int) -> Tensor:
    """Sum `count` x `count` values, `step` apart, around each pixel. Outside there are zeros."""
    height, width = maps.shape[2:]
    padded = pad(maps, [count // 2 * step] * 4)
    offsets = range(0, count * step, step)
    rows = reduce(torch.add, (padded[:, :, y : y + height] for y in offsets))
    return reduce(torch.add, (rows[..., x : x + width] for x in offsets))
