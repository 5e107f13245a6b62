"""A last stage that moves each side of a box to the edge that the pixels show.

Shapes: N images, P pairs, B boxes, H x W cells, A samples across a side, S samples along it.
Boxes are in cells, and their four sides are in the order left, top, right, bottom.
"""

from math import isqrt

import torch
from mmdet.registry import MODELS
from mmdet.structures.bbox import bbox_overlaps
from torch import Tensor, nn
from torch.nn.functional import grid_sample, pixel_shuffle

# A strip reaches to either hand of its side by this share of the box, plus this many cells,
_REACH_SHARE, _REACH_CELLS = 0.16, 0.25
# and runs this much further than the side at both ends.
_OVERHANG = 1.1
_ACROSS, _ALONG = 16, 16
# Pixels whose spread is below this, in units of ImageNet's, are not brought to full contrast.
_FAINT = 0.2


@MODELS.register_module()
class BoxPolisher(nn.Module):
    """Reads a strip along each side, and weighs the places across it where the edge may lie.

    The four sides share one network. Untrained, it leaves boxes as they are.

    Args:
        in_channels: Of the RPN's maps.
        channels: The network's width.
    """

    starts_neutral = True

    def __init__(self, in_channels: int, channels: int = 32) -> None:
        super().__init__()
        # The RPN's maps tell left from top, so each side reads them in its own way.
        self.from_maps = nn.Parameter(0.1 * torch.randn(4, in_channels + 1, channels))
        self.from_pixels = nn.Conv2d(3, channels, (4, 3), stride=(2, 1), padding=1)
        self.strip = nn.Sequential(
            nn.GELU(),
            nn.Conv2d(channels, channels, (4, 3), stride=(2, 1), padding=1),
            nn.GELU(),
            nn.Conv2d(channels, channels, 3, padding=1),
        )
        self.profile = nn.Sequential(
            nn.Conv1d(2 * channels, channels, 5, padding=2),
            nn.GELU(),
            nn.Conv1d(channels, channels, 5, padding=2),
        )
        self.context = nn.Linear(channels + 2, channels)
        self.places = nn.Parameter(torch.zeros(channels, _ACROSS))
        self.to_logits = nn.Sequential(nn.GELU(), nn.Conv1d(channels, 1, 3, padding=1))
        nn.init.zeros_(self.to_logits[1].weight)  # type: ignore[arg-type]

    def forward(
        self,
        detail: Tensor,
        maps: Tensor,
        likeness: Tensor,
        boxes: Tensor,
        images: Tensor,
        pairs: Tensor,
    ) -> Tensor:
        """The polished boxes, shape (B, 4).

        Args:
            detail: The backbone's pixels, shape (N, H, W, any).
            maps: The RPN's, shape (P, H, W, channels).
            likeness: Of each cell to each box's content, shape (B, H, W).
            boxes: Shape (B, 4).
            images: Each box's image, shape (B,).
            pairs: Each box's pair, shape (B,).
        """
        sizes = (boxes[:, 2:] - boxes[:, :2]).clamp(min=0.1)
        reach = (_REACH_SHARE * sizes + _REACH_CELLS).repeat(1, 2)
        cells = torch.ones_like(maps[0, :, :, 0], dtype=boxes.dtype)
        cells = torch.stack([cells[0].sum(), cells[:, 0].sum()])
        fine, coarse = (_strips(boxes, reach, along) / cells for along in (_ALONG, _ALONG // 2))

        zoom = isqrt(int(detail.size(3)) // 3)
        pixels = _sample(pixel_shuffle(detail.permute(0, 3, 1, 2), zoom), images, fine)
        pixels = pixels - pixels.mean(dim=(2, 3), keepdim=True)
        pixels = pixels / (pixels.square().mean(dim=(2, 3, 4), keepdim=True).sqrt() + _FAINT)
        own = _sample(likeness[:, None], torch.arange(boxes.size(0), device=boxes.device), coarse)
        cues = torch.cat([_sample(maps.permute(0, 3, 1, 2), pairs, coarse), own], dim=4)
        cues = (cues.flatten(2, 3) @ self.from_maps).view(*cues.shape[:4], -1)

        x = self.from_pixels(_as_images(pixels)) + _as_images(cues)
        x = self.strip(x)
        x = self.profile(torch.cat([x.mean(dim=2), x.amax(dim=2)], dim=1))
        shapes = torch.stack([sizes, sizes.flip(1)], dim=2).repeat(1, 2, 1).flatten(0, 1).log() - 1
        x = x + self.places + self.context(torch.cat([x.mean(dim=2), shapes], dim=1))[..., None]
        weights = self.to_logits(x).float().view(-1, 4, _ACROSS).softmax(dim=2)
        outward = (weights * _steps(_ACROSS, boxes)).sum(dim=2)
        return boxes + outward * reach * boxes.new_tensor([-1, -1, 1, 1])

    def loss(self, polished: Tensor, wanted: Tensor) -> Tensor:
        giou = bbox_overlaps(polished, wanted, "giou", is_aligned=True)
        return 3 * (1 - giou).sum() / max(1, len(giou))


def _steps(count: int, like: Tensor) -> Tensor:
    """The middles of `count` equal parts of the range from -1 to 1."""
    return (torch.arange(count, device=like.device).float() + 0.5) * 2 / count - 1


def _strips(boxes: Tensor, reach: Tensor, along: int) -> Tensor:
    """The (x, y) of each strip's samples, shape (B, 4, S, A, 2). Across runs from in to out."""
    centres, halves = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]) / 2
    strips = []
    for side in range(4):
        axis, outward = side % 2, 1 if side >= 2 else -1
        across = boxes[:, side, None] + outward * reach[:, side, None] * _steps(_ACROSS, boxes)
        length = _OVERHANG * halves[:, 1 - axis, None]
        lengthwise = centres[:, 1 - axis, None] + length * _steps(along, boxes)
        grid = [
            across[:, None].expand(-1, along, -1),
            lengthwise[..., None].expand(-1, -1, _ACROSS),
        ]
        strips.append(torch.stack(grid[::-1] if axis else grid, dim=3))
    return torch.stack(strips, dim=1)


def _sample(maps: Tensor, rows: Tensor, points: Tensor) -> Tensor:
    """Read `maps` (any, C, H, W) at each box's `points`, which run from 0 to 1 over a map.

    Box b reads ``maps[rows[b]]``. The result has the shape (B, 4, S, A, C), and is zero beyond
    a map's edge.
    """
    count, channels, height, _ = maps.shape
    # The maps are stacked into one tall picture, so that a single call serves all boxes.
    tall = maps.transpose(0, 1).flatten(1, 2)[None].float()
    x, y = points.unbind(dim=4)
    inside = (x >= 0) & (x <= 1) & (y >= 0) & (y <= 1)
    in_cells = (y * height - 0.5).clamp(min=0).minimum(torch.ones_like(y) * height - 1) + 0.5
    y = (in_cells / height + rows[:, None, None, None].float()) / count
    grid = (torch.stack([x, y], dim=4) * 2 - 1).flatten(0, 2)[None]
    values = grid_sample(tall, grid, padding_mode="border", align_corners=False)[0]
    return values.permute(1, 2, 0).reshape(*points.shape[:4], channels) * inside[..., None]


def _as_images(strips: Tensor) -> Tensor:
    """From (B, 4, S, A, C) to a batch (B * 4, C, S, A) for convolutions."""
    return strips.flatten(0, 1).permute(0, 3, 1, 2)
