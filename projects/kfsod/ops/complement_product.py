"""``a + b - a @ b``, the step of MaxExp, for symmetric matrices that commute.

The result is symmetric too, so on a CPU only half of it is computed.

Shapes: R regions, D channels.
"""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from .gram.launch import as_tiles, kernel, share_torch_threads
from .gram.tiles import SIDE, load, outer, store, transpose


def complement_product(a: Tensor, b: Tensor) -> Tensor:
    """``I - (I - a) @ (I - b)``, shape (R, D, D). It is fastest where 16 divides D."""
    if a.is_cpu and a.size(1) % SIDE == 0 and a.dtype.itemsize >= 4:
        return _ComplementProduct.apply(a.contiguous(), b.contiguous())
    return torch.baddbmm(a + b, a, b, alpha=-1)


class _ComplementProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor) -> Tensor:
        ctx.save_for_backward(a, b)
        ctx.squares = a is b
        share_torch_threads()
        result = torch.empty_like(a)
        _multiply(as_tiles(a), as_tiles(b), as_tiles(result))
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor | None]:
        a, b = ctx.saved_tensors
        if ctx.squares:  # Only the symmetric part of a symmetric matrix's gradient counts.
            grad = grad + grad.mT
            return torch.baddbmm(grad, grad, a, alpha=-1), None
        return torch.baddbmm(grad, grad, b, alpha=-1), torch.baddbmm(grad, a, grad, alpha=-1)


@kernel
def _multiply(a: np.ndarray, b: np.ndarray, result: np.ndarray) -> None:
    count = a.shape[1]
    for task in numba.prange(len(a)):
        r = np.int64(task)
        for i in range(count):
            for j in range(i, count):
                tile = load(a, (r, i, j)) + load(b, (r, i, j))
                for k in range(count):
                    for row in range(SIDE):
                        tile = tile - outer(a, (r, k, i, row), b, (r, k, j, row))
                store(result, (r, i, j), tile)
                store(result, (r, j, i), transpose(tile))
