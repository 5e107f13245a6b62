"""The baseline: the kernel block computed in the order that the paper prints.

It gives the values of a `KernelBlock`, with that block's parameters and sketches.

Shapes: H x W cells, M terms, D channels of a group, B of its sketch, R regions.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from kfsod.models import KernelBlock
from kfsod.ops.cells import cell_count, roi_cells
from kfsod.ops.pooling import sigm_e
from kfsod.ops.sketch import ChannelMatrices

#: From terms (H, W, M, B) and cells (R, 5) to each region's mean outer product (R, B, B).
Grams = Callable[[Tensor, Tensor], Tensor]


def stored_integral(terms: Tensor, cells: Tensor) -> Tensor:
    """IRA as printed: each cell's outer product, two cumulative sums, and four look-ups."""
    size = terms.size(3)
    rows, columns = torch.triu_indices(size, size, device=terms.device)
    products = sum(term[..., rows] * term[..., columns] for term in terms.unbind(dim=2))
    table = pad(torch.as_tensor(products), (0, 0, 1, 0, 1, 0)).cumsum(0).cumsum(1)
    _, x0, y0, x1, y1 = cells.unbind(dim=1)
    sums = table[y1, x1] - table[y1, x0] - table[y0, x1] + table[y0, x0]
    place = rows.new_empty(size, size)
    place[rows, columns] = place[columns, rows] = torch.arange(len(rows), device=terms.device)
    return (sums / cell_count(cells)[:, None])[:, place]


class _Products(torch.autograd.Function):
    """Autograd's own gradient of a crop fills a whole map for each, which would flatter us."""

    @staticmethod
    def forward(ctx: Any, terms: Tensor, cells: Tensor) -> Tensor:
        ctx.terms, ctx.boxes = terms, cells[:, 1:].tolist()
        crops = (terms[y0:y1, x0:x1].flatten(0, 2) for x0, y0, x1, y1 in ctx.boxes)
        return torch.stack([crop.T @ crop for crop in crops])

    @staticmethod
    def backward(ctx: Any, grads: Tensor) -> tuple[Tensor, None]:
        total = torch.zeros_like(ctx.terms)
        for (x0, y0, x1, y1), grad in zip(ctx.boxes, grads, strict=True):
            total[y0:y1, x0:x1] += ctx.terms[y0:y1, x0:x1].contiguous() @ (grad + grad.T)
        return total, None


def product_per_roi(terms: Tensor, cells: Tensor) -> Tensor:
    return _Products.apply(terms.contiguous(), cells) / cell_count(cells)[:, None, None]


def printed_block(block: KernelBlock, features: Tensor, rois: Tensor, grams: Grams) -> Tensor:
    """The descriptors (R, C) of `rois` in cells, on one map (1, C, H, W)."""
    cells, parts = roi_cells(rois, 1, features.shape), []
    groups = normalize(features, dim=1, eps=1e-6).permute(0, 2, 3, 1).split(block.sizes, dim=3)
    for index, (group, kernel) in enumerate(zip(groups, block.kernels, strict=True)):
        eye = torch.eye(kernel.channels, device=features.device)
        project = block.sketches[index] if block.sketches else torch.nn.Identity()
        matrices = grams(kernel.terms(group, project)[0], cells)
        if kernel.constant:
            ones = project(eye).sum(dim=0)
            matrices = matrices + kernel.constant * ones.outer(ones)
        if block.sketches:
            inverse = project(eye).sign()
            matrices = inverse @ matrices @ inverse.T
        matrices = kernel(ChannelMatrices.dense(matrices), cell_count(cells)).entries
        matrices = matrices / (matrices.diagonal(dim1=1, dim2=2).sum(dim=1)[:, None, None] + 1e-6)
        pooled = (eye - torch.linalg.matrix_power(eye - matrices, block.eta)).diagonal(0, 1, 2)
        parts.append(sigm_e(pooled, block.slopes[index](pooled)))
    return torch.cat(parts, dim=1)
