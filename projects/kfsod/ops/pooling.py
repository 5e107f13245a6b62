"""Pooling of kernel matrices into descriptors (Eq. 2-3, Table 3).

Shapes: R regions, D channels in one kernel's group.
"""

import torch
from torch import Tensor

from .complement_product import complement_product
from .gram.tiles import SIDE
from .sketch import ChannelMatrices

_TRACE_EPS = 1e-6


def max_exp_diagonal(matrices: Tensor, eta: int) -> Tensor:
    """Diagonal of ``I - (I - M)^eta`` for trace-normalized M (Eq. 2).

    Args:
        matrices: Positive semi-definite, shape (R, D, D).
        eta: At least 1. Larger values flatten the spectrum more.

    Returns:
        Values in [0, 1], shape (R, D).
    """
    # Entries of M are near 1/D, so forming I - M would round them away. With
    # G_n = I - (I - M)^n, the rule G_(a+b) = G_a + G_b - G_a G_b never forms it.
    powers = {1: matrices}

    def factors(n: int) -> tuple[Tensor, Tensor]:
        larger = 1 << ((n - 1).bit_length() - 1)
        return power(larger), power(n - larger)

    def power(n: int) -> Tensor:
        if n not in powers:
            powers[n] = complement_product(*factors(n))
        return powers[n]

    if eta == 1:
        return _diagonal(matrices)
    a, b = factors(eta)
    powers.clear()  # The closures form a cycle, which would hold them until a collection.
    return (_diagonal(a) + _diagonal(b) - (a * b).sum(dim=2)).clamp(0, 1)


def spectral_diagonal(kernel: ChannelMatrices, eta: int) -> Tensor:
    """SOSD: the MaxExp diagonal of each trace-normalized matrix, shape (R, D)."""
    # Weighted by the square roots of their counts, the distinct rows have the full spectrum.
    counts = kernel.counts
    merged = kernel.entries * _inverse_trace(kernel)[:, :, None]
    if len(counts) < len(kernel.rows):
        merged = merged * counts.outer(counts).sqrt()
    if spare := -len(counts) % SIDE:  # Zero rows change nothing, and whole tiles are faster.
        merged = torch.nn.functional.pad(merged, (0, spare, 0, spare))
    return max_exp_diagonal(merged, eta)[:, kernel.rows] / counts[kernel.rows]


def self_correlation(kernel: ChannelMatrices) -> Tensor:
    """SOSC: the row means of each trace-normalized matrix, shape (R, D)."""
    return kernel.row_sums() * _inverse_trace(kernel) / len(kernel.rows)


def sigm_e(values: Tensor, slope: Tensor) -> Tensor:
    """``2 / (1 + exp(-slope * value)) - 1`` (Eq. 3)."""
    return torch.tanh(slope * values / 2)


def _diagonal(matrices: Tensor) -> Tensor:
    return matrices.diagonal(dim1=1, dim2=2)


def _inverse_trace(kernel: ChannelMatrices) -> Tensor:
    trace = _diagonal(kernel.entries) @ kernel.counts
    return 1 / (trace[:, None].clamp(min=0) + _TRACE_EPS)
