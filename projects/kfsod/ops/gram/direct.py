"""Region Gram matrices by one matrix product each, on any device.

Both passes work on one image: terms (H, W, M, C) and boxes (B, 4) in cells, where box b
belongs to row ``rows[b]`` of the (R, C, C) tensor. All but the terms are contiguous, and in
float32 or better.
"""

import torch
from torch import Tensor

from kfsod.precision import has_native_bfloat16

# Each new shape of a bfloat16 product has a set-up cost, which narrower ones do not repay.
_HALF_PRECISION_CHANNELS = 128


def product_dtype(terms: Tensor) -> torch.dtype:
    wide = terms.size(-1) >= _HALF_PRECISION_CHANNELS
    if wide and terms.dtype == torch.bfloat16 and has_native_bfloat16(terms.device):
        return terms.dtype
    return torch.promote_types(terms.dtype, torch.float32)


def forward(terms: Tensor, boxes: Tensor, rows: Tensor, grams: Tensor) -> None:
    """Write each box's mean outer product into its row of `grams`."""
    terms = terms.to(product_dtype(terms)).contiguous()
    for row, (x0, y0, x1, y1) in zip(rows.tolist(), boxes.tolist(), strict=True):
        crop = terms[y0:y1, x0:x1].flatten(0, 2)
        grams[row].copy_(crop.T @ crop).div_((x1 - x0) * (y1 - y0))


def backward(terms: Tensor, boxes: Tensor, rows: Tensor, weights: Tensor, grad: Tensor) -> None:
    """Add to `grad` each cell's terms times the weights of the boxes that cover it."""
    terms = terms.to(product_dtype(terms)).contiguous()
    for row, (x0, y0, x1, y1) in zip(rows.tolist(), boxes.tolist(), strict=True):
        grad[y0:y1, x0:x1] += terms[y0:y1, x0:x1].contiguous() @ weights[row].to(terms.dtype)
