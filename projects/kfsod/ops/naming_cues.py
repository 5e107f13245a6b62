"""What a box's tokens say about its name, for a linear classifier that is fitted to examples.

Shapes: H x W cells, C channels of one map, B boxes. Boxes are in cells.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from .soft_pool import bin_weights, centre_weights


def naming_cues(maps: Sequence[Tensor], boxes: Tensor) -> list[Tensor]:
    """The mean (B, C) of each of a backbone's `maps` (H, W, C), and then a layout (B, 3 * C).

    Early blocks tell colours apart, middle ones small marks, and the last one kinds of thing.
    Means hardly change when an object is mirrored or turned. The layout does: it holds how the
    middle block differs between the box's halves, and between its diagonals.
    """
    height, width, _ = maps[0].shape
    # A spare box, since a tile may have none and ONNX Runtime cannot flatten an empty array.
    boxes = torch.cat([boxes, boxes.new_zeros(1, 4)])
    weights = centre_weights(boxes, height, width)
    means = [weights @ one.flatten(0, 1) for one in maps]
    left, right = bin_weights(boxes[:, 0], boxes[:, 2], width, 2).unbind(dim=1)
    top, bottom = bin_weights(boxes[:, 1], boxes[:, 3], height, 2).unbind(dim=1)
    rows = torch.stack([top + bottom, top - bottom, top - bottom], dim=1)
    columns = torch.stack([left - right, left + right, left - right], dim=1)
    contrasts = (rows[..., None] * columns[:, :, None]).flatten(2)
    layout = (contrasts @ maps[len(maps) // 2].flatten(0, 1)).flatten(1)
    return [cue[:-1] for cue in (*means, layout)]
