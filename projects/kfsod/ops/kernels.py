"""The non-linearities of the RKHS kernels and k-autocorrelations (Tables 1-2, Eq. 7-8).

Pooling normalizes the trace, so the polynomials are given divided by their constant
``offset ** order``. That keeps them near 1 at any offset.

Shapes: R regions, N images, D channels, M terms of a power series.
"""

from collections.abc import Callable
from math import comb, factorial

import torch
from torch import Tensor

from .sketch import ChannelMatrices

Projection = Callable[[Tensor], Tensor]

_VARIANCE_EPS = 1e-6


def polynomial_kernel(
    gram: ChannelMatrices, slope: Tensor, order: int, centred: bool
) -> ChannelMatrices:
    """Poly/k: ``(1 + slope * C) ** order`` element-wise, less 1 if `centred`.

    Args:
        gram: The mean outer products C.
        slope: Gain over offset, shape (R, 1).
        order: The polynomial's degree.
        centred: Whether to drop the constant term.
    """
    gram = gram.unsigned()
    z = gram.entries * slope[:, :, None]
    # Horner's rule, since subtracting the 1 afterwards would cancel the signal's digits.
    series = z
    for m in range(order - 1, 0, -1):
        series = (series + comb(order, m)) * z
    return gram.with_entries(series if centred else series + 1)


def rbf_kernel(gram: ChannelMatrices, variance: Tensor) -> ChannelMatrices:
    """RBF/k: ``exp((cosine - 1) / variance)`` between channels; variance has shape (R, 1)."""
    # A dead channel's energy is zero or rounding noise: it counts as orthogonal to all others.
    energy = gram.entries.diagonal(dim1=1, dim2=2).clamp(min=0) + _VARIANCE_EPS
    scale = energy.rsqrt()
    cosines = (gram.entries * scale[:, :, None] * scale[:, None, :]).clamp(-1, 1)
    cosines = cosines.diagonal_scatter(torch.ones_like(energy), dim1=1, dim2=2)
    gram = gram.with_entries(cosines).unsigned()
    return gram.with_entries(((gram.entries - 1) / variance[:, :, None]).exp())


def polynomial_coefficients(order: int) -> list[float]:
    """The coefficients of z^1 to z^order in ``(1 + z) ** order``, for Poly/a."""
    return [comb(order, m) for m in range(1, order + 1)]


def exponential_coefficients(order: int) -> list[float]:
    """The coefficients of z^1 to z^order in ``exp(z)``, for RBF/a."""
    return [1 / factorial(m) for m in range(1, order + 1)]


def series_terms(
    features: Tensor, slope: Tensor, coefficients: list[float], project: Projection
) -> Tensor:
    """Vectors w_m with ``sum_m w_m(x) w_m(y) = sum_m coefficient_m (slope * x * y) ** m``.

    Args:
        features: Shape (N, H, W, D).
        slope: Positive, shape (N, 1).
        coefficients: Those of the powers 1 to M.
        project: A linear map from D to B channels, applied to each w_m.

    Returns:
        Shape (N, H, W, M, B).
    """
    terms, power = [], features
    for m, coefficient in enumerate(coefficients, start=1):
        if m > 1:  # Fresh memory costs more than the product, but autograd needs each power.
            power = power * features if m == 2 or torch.is_grad_enabled() else power.mul_(features)
        terms.append(project(power) * (coefficient * slope**m).sqrt()[:, None, None])
    return torch.stack(terms, dim=3)
