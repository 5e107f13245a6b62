"""Integral RoI Aggregation: the mean outer product over each RoI (Eq. 4-6, 9).

Shapes: N images, C channels, H x W cells, R regions, M terms of a feature map.
"""

from typing import Any

import torch
from torch import Tensor, nn

from kfsod.ops.cells import cell_count, roi_cells

from .launch import empty
from .routes import Method, Route, plan_routes
from .tiles import SIDE


def integral_roi_gram(
    features: Tensor, rois: Tensor, spatial_scale: float, method: Method = "auto"
) -> Tensor:
    """The mean of ``f f^T`` over the cells of each RoI.

    A RoI covers cells ``floor(x0 * scale)`` to ``ceil(x1 * scale)``, clipped to the map and
    at least one. Half-precision input is accumulated, and returned, in float32. Where bfloat16
    is native, "direct" rounds the sums of 128 or more channels to bfloat16 on the way.

    Args:
        features: Shape (N, C, H, W). The result is differentiable in them.
        rois: Rows of (image index, x0, y0, x1, y1) in pixels, shape (R, 5).
        spatial_scale: Cells per pixel.
        method: "streamed" sweeps the map once on a CPU, "triton" runs the GPU kernels, "direct"
            takes one matrix product per RoI on any device, and "auto" picks for each image.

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
    cells, channels = cells.cpu(), terms.size(4)
    if not (terms.is_cpu or terms.requires_grad):  # One launch then serves all images.
        terms, cells = as_one_image(terms, cells)
    routes = list(plan_routes(terms, cells, method))
    if terms.is_cpu and channels % SIDE:  # The sweep works in whole tiles.
        terms = nn.functional.pad(terms, (0, -channels % SIDE))
    return _CellGram.apply(terms, cells, routes)[:, :channels, :channels]


def as_one_image(terms: Tensor, cells: Tensor) -> tuple[Tensor, Tensor]:
    """The images stacked from top to bottom, and the same regions in that stack."""
    images, x0, y0, x1, y1 = cells.unbind(dim=1)
    top = images * terms.size(1)
    moved = torch.stack([torch.zeros_like(images), x0, top + y0, x1, top + y1], dim=1)
    return terms.flatten(0, 1)[None], moved


class IntegralRoIGram(nn.Module):
    """`integral_roi_gram` as a layer, for a RoI extractor's ``gram_layer``."""

    def __init__(self, method: Method = "auto") -> None:
        super().__init__()
        self.method = method

    def forward(self, features: Tensor, rois: Tensor, spatial_scale: float) -> Tensor:
        return integral_roi_gram(features, rois, spatial_scale, self.method)

    def over_cells(self, terms: Tensor, cells: Tensor) -> Tensor:
        """`cell_gram`, for the k-autocorrelations' sums of several terms."""
        return cell_gram(terms, cells, self.method)


class _CellGram(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, terms: Tensor, cells: Tensor, routes: list[Route]) -> Tensor:
        ctx.save_for_backward(terms, cells)
        ctx.routes = routes
        channels, dtype = terms.size(4), torch.promote_types(terms.dtype, torch.float32)
        grams = empty(len(cells), channels, channels, dtype=dtype, device=terms.device)
        with torch.autocast(terms.device.type, enabled=False):
            for scheme, image, rows in routes:
                scheme.forward(terms[image].detach(), cells[rows, 1:], rows, grams)
        return grams

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        terms, cells = ctx.saved_tensors
        weights = empty(*grad.shape, dtype=grad.dtype, device=grad.device)
        torch.add(grad, grad.mT, out=weights).div_(cell_count(cells).to(grad)[:, None, None])
        grad_terms = empty(*terms.shape, dtype=grad.dtype, device=grad.device).zero_()
        with torch.autocast(terms.device.type, enabled=False):
            for scheme, image, rows in ctx.routes:
                scheme.backward(
                    terms[image].detach(), cells[rows, 1:], rows, weights, grad_terms[image]
                )
        return grad_terms, None, None
