"""Where the thing at each cell extends to, told only by which cells resemble which.

These cues do not change when the feature space is rotated, so they cannot name a class, and a
head that learns from them carries over to classes that it never saw.

Shapes: N images, H x W cells, C channels.
"""

from functools import lru_cache

import torch
from torch import Tensor

_NEIGHBOURS = [
    (dy * step, dx * step)
    for step in (1, 2, 4)
    for dy in (-1, 0, 1)
    for dx in (-1, 0, 1)
    if dy or dx
]
CUE_CHANNELS = len(_NEIGHBOURS) + 13

# Cosines below these count as unrelated: anywhere in the map, and along a row or column.
_MAP_FLOOR, _LINE_FLOOR = 0.3, 0.4


def self_similarity_cues(tokens: Tensor) -> Tensor:
    """Map unit tokens (N, H, W, C) to cues of about unit scale, (N, H, W, CUE_CHANNELS).

    They are the cosines to 24 neighbours; the mass of similar cells; and to the left, right,
    top and bottom, that mass's share, its mean distance, and the similar cells in line.
    """
    count, height, width, _ = tokens.shape
    flat = tokens.flatten(1, 2)
    # One image at a time, since a map's H * W x H * W cosines just fit in cache.
    cues = [_cues(one @ one.T, height, width) for one in flat]
    return torch.stack(cues).view(count, height, width, CUE_CHANNELS).to(tokens.dtype)


def _cues(cosines: Tensor, height: int, width: int) -> Tensor:
    neighbours, inside, across, down = _geometry(height, width, cosines.device)
    near = (cosines.gather(1, neighbours) * inside).float() * 2 - 1
    by_cell = cosines.view(height, width, height, width)
    row = by_cell.diagonal(dim1=0, dim2=2).permute(2, 0, 1).flatten(0, 1)
    column = by_cell.diagonal(dim1=1, dim2=3).permute(0, 2, 1).flatten(0, 1)

    affinity = (cosines - _MAP_FLOOR).clamp_(min=0).square_().view(-1, height, width)
    by_x, by_y = affinity.sum(dim=1).float(), affinity.sum(dim=2).float()
    mass = by_y.sum(dim=1, keepdim=True) + 1e-3
    cues = [near, mass.log() / 2 - 1]
    for profile, line, distances in ((by_x, row, across), (by_y, column, down)):
        beyond = distances.sign()
        in_line = ((line.float() - _LINE_FLOOR) * 10).sigmoid()
        cues += [
            (profile[:, None] * beyond).sum(dim=2) / mass * 2 - 1,
            ((profile[:, None] * distances).sum(dim=2) / mass).log1p() - 1,
            (in_line[:, None] * beyond).sum(dim=2).log1p() - 1,
        ]
    return torch.cat(cues, dim=1)


@lru_cache(maxsize=32)
def _geometry(height: int, width: int, device: torch.device) -> tuple[Tensor, ...]:
    """For each cell: its neighbours, which of them exist, and its distance to each column
    (H * W, 2, W) and row (H * W, 2, H), on either side and zero on the other."""
    cells = torch.arange(height * width, device=device)[:, None]
    y, x = cells // width, cells % width
    dy, dx = torch.tensor(_NEIGHBOURS, device=device).T
    inside = (y + dy >= 0) & (y + dy < height) & (x + dx >= 0) & (x + dx < width)
    across, down = (
        torch.stack([gaps, -gaps], dim=1).clamp(min=0).float()
        for gaps in (
            torch.arange(width, device=device) - x,
            torch.arange(height, device=device) - y,
        )
    )
    return (cells + dy * width + dx) * inside, inside, across, down
