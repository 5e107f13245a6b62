"""Count sketching, and kernel matrices that stay in sketch space (Eq. 10-12).

Shapes: R regions, D channels, B buckets, G distinct rows.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d


@dataclass(frozen=True)
class ChannelMatrices:
    """D x D matrices ``K_ij = s_i s_j A[g_i, g_j]``, of which only A is stored.

    Un-sketching gives all channels of a bucket the same row up to sign. Keeping one copy is
    exact, and lets pooling run at the size of the sketch.

    Attributes:
        entries: A, shape (R, G, G).
        rows: g, each channel's row, shape (D,).
        signs: s, each 1 or -1, shape (D,).
    """

    entries: Tensor
    rows: Tensor
    signs: Tensor

    @classmethod
    def dense(cls, matrices: Tensor) -> ChannelMatrices:
        """Wrap plain matrices of shape (R, D, D)."""
        size = matrices.size(1)
        return cls(matrices, torch.arange(size, device=matrices.device), matrices.new_ones(size))

    @property
    def counts(self) -> Tensor:
        """The channels that share each row, shape (G,)."""
        return self._per_row(self.signs.abs())

    def with_entries(self, entries: Tensor) -> ChannelMatrices:
        return replace(self, entries=entries)

    def row_sums(self) -> Tensor:
        """``K 1``, shape (R, D)."""
        return (self.entries @ self._per_row(self.signs))[:, self.rows] * self.signs

    def unsigned(self) -> ChannelMatrices:
        """The same matrices with every s_i = 1, ready for an element-wise function."""
        negative = self.signs < 0
        if not negative.any():
            return self
        keys, rows = (2 * self.rows + negative).unique(return_inverse=True)
        old, signs = keys // 2, 1 - 2 * (keys % 2).to(self.entries)
        entries = self.entries.index_select(1, old).index_select(2, old)
        return ChannelMatrices(entries * signs.outer(signs), rows, self.signs.abs())

    def _per_row(self, values: Tensor) -> Tensor:
        return values.new_zeros(self.entries.size(1)).index_add_(0, self.rows, values)


class CountSketch(nn.Module):
    """A balanced count sketch of D channels into ``D // ratio`` buckets.

    The hash is a random permutation modulo the bucket count, and each bucket is scaled to unit
    norm, so the projection Q has orthonormal rows and Q^T is its exact pseudo-inverse. The hash
    and the signs are buffers: a checkpoint restores them.
    """

    buckets: Tensor
    signs: Tensor

    def __init__(self, channels: int, ratio: int) -> None:
        super().__init__()
        if not 1 <= ratio <= channels:
            raise ValueError(f"cannot sketch {channels} channels by a ratio of {ratio}")
        self.size = channels // ratio
        self.register_buffer("buckets", torch.empty(channels, dtype=torch.long))
        self.register_buffer("signs", torch.empty(channels))
        self.redraw(torch.Generator().manual_seed(0))

    def redraw(self, generator: torch.Generator) -> None:
        channels = len(self.buckets)
        self.buckets.copy_(torch.randperm(channels, generator=generator) % self.size)
        self.signs.copy_(torch.randint(2, (channels,), generator=generator) * 2 - 1)

    def forward(self, vectors: Tensor) -> Tensor:
        """Apply Q to the last axis: (..., D) to (..., B)."""
        members = nn.functional.one_hot(self.buckets, self.size).to(vectors)
        matrix = members * self.signs[:, None] * members.sum(dim=0).rsqrt()
        if not (vectors.is_cpu and vectors.ndim == 4):
            return vectors @ matrix
        # On a CPU, a convolution takes half the time of such a thin product.
        return conv2d(vectors.permute(0, 3, 1, 2), matrix.T[..., None, None]).permute(0, 2, 3, 1)

    def expand(self, sketched: Tensor) -> ChannelMatrices:
        """Read (R, B, B) matrices as D x D ones: ``Q^T S Q`` times the bucket size.

        That factor restores the scale of the unsketched matrix, which Poly/k depends on.
        """
        return ChannelMatrices(sketched, self.buckets, self.signs.to(sketched))
