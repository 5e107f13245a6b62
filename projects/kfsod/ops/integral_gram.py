"""Integral RoI Aggregation: the mean outer product over each RoI (Eq. 4-6, 9).

Shapes: N images, C channels, H x W cells, R regions, M terms of a feature map.
"""

from collections.abc import Iterator
from typing import Any, Literal

import torch
from torch import Tensor

from . import gram_direct, gram_streamed
from .cells import cell_count, roi_cells

Method = Literal["auto", "streamed", "direct"]

# A sweep costs about as much as matrix products over this many whole maps.
_SWEEP_COST = 5
# A look-up subtracts sums over the whole map, so a region that is a smaller share of it
# than this would lose digits. Its matrix product is cheap anyway.
_SMALLEST_SWEPT_SHARE = 1 / 256


def integral_roi_gram(
    features: Tensor, rois: Tensor, spatial_scale: float, method: Method = "auto"
) -> Tensor:
    """The mean of ``f f^T`` over the cells of each RoI.

    A RoI covers cells ``floor(x0 * scale)`` to ``ceil(x1 * scale)``, clipped to the map and
    at least one. Half-precision input is accumulated, and returned, in float32.

    Args:
        features: Shape (N, C, H, W). The result is differentiable in them.
        rois: Rows of (image index, x0, y0, x1, y1) in pixels, shape (R, 5).
        spatial_scale: Cells per pixel.
        method: "streamed" sweeps the map once (CPU only), "direct" takes one matrix product
            per RoI, and "auto" picks the cheaper for each image.

    Returns:
        Shape (R, C, C).
    """
    cells = roi_cells(rois, spatial_scale, features.shape)
    return cell_gram(features.permute(0, 2, 3, 1).unsqueeze(3), cells, method)


def cell_gram(terms: Tensor, cells: Tensor, method: Method = "auto") -> Tensor:
    """The mean of ``sum_m w_m w_m^T`` over each region, shape (R, C, C).

    Args:
        terms: The vectors w_m at each cell, shape (N, H, W, M, C).
        cells: Regions from `roi_cells`, shape (R, 5).
        method: As in `integral_roi_gram`.
    """
    if method not in ("auto", "direct") and (method != "streamed" or not terms.is_cpu):
        raise ValueError(f"method {method!r} is not available on {terms.device}")
    terms = terms.to(torch.promote_types(terms.dtype, torch.float32))
    return _CellGram.apply(terms.contiguous(), cells.cpu(), method)


def _routes(terms: Tensor, cells: Tensor, method: Method) -> Iterator[tuple[Any, int, Tensor]]:
    """Yield (scheme, image index, rows of `cells`), covering every region once."""
    map_cells = terms.size(1) * terms.size(2)
    counts = cell_count(cells)
    for image in cells[:, 0].unique().tolist():
        here = cells[:, 0] == image
        swept = here & (counts >= map_cells * _SMALLEST_SWEPT_SHARE)
        pays = terms.is_cpu and counts[swept].sum() > map_cells * _SWEEP_COST
        if method == "direct" or (method == "auto" and not pays):
            swept = torch.zeros_like(here)
        for scheme, chosen in ((gram_streamed, swept), (gram_direct, here & ~swept)):
            if chosen.any():
                yield scheme, image, chosen.nonzero()[:, 0]


class _CellGram(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, terms: Tensor, cells: Tensor, method: Method) -> Tensor:
        ctx.save_for_backward(terms, cells)
        ctx.routes = list(_routes(terms, cells, method))
        grams = terms.new_empty(len(cells), terms.size(4), terms.size(4))
        with torch.autocast(terms.device.type, enabled=False):
            for scheme, image, rows in ctx.routes:
                scheme.forward(terms[image].detach(), cells[rows, 1:], rows, grams)
        return grams

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        terms, cells = ctx.saved_tensors
        weights = (grad + grad.mT).div_(cell_count(cells).to(grad)[:, None, None]).contiguous()
        grad_terms = torch.zeros_like(terms)
        with torch.autocast(terms.device.type, enabled=False):
            for scheme, image, rows in ctx.routes:
                scheme.backward(
                    terms[image].detach(), cells[rows, 1:], rows, weights, grad_terms[image]
                )
        return grad_terms, None, None
