"""Region Gram matrices by one matrix product each, on any device.

Both passes work on one image: terms (H, W, M, C) and boxes (B, 4) in cells, where box b
belongs to row ``rows[b]`` of the (R, C, C) tensor.
"""

import torch
from torch import Tensor


def forward(terms: Tensor, boxes: Tensor, rows: Tensor, grams: Tensor) -> None:
    """Write each box's mean outer product into its row of `grams`."""
    for row, (x0, y0, x1, y1) in zip(rows.tolist(), boxes.tolist(), strict=True):
        crop = terms[y0:y1, x0:x1].flatten(0, 2)
        torch.mm(crop.T, crop, out=grams[row]).div_((x1 - x0) * (y1 - y0))


def backward(terms: Tensor, boxes: Tensor, rows: Tensor, weights: Tensor, grad: Tensor) -> None:
    """Add to `grad` each cell's terms times the weights of the boxes that cover it."""
    for row, (x0, y0, x1, y1) in zip(rows.tolist(), boxes.tolist(), strict=True):
        grad[y0:y1, x0:x1] += terms[y0:y1, x0:x1].contiguous() @ weights[row]
