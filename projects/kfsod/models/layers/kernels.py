"""The five kernels as modules, each with its learned hyper-parameter (Fig. 4).

A kernel works in two steps, on either side of the RoI look-up: `terms` gives the vectors whose
outer products are averaged over each region, and `forward` turns the averages into matrices.

Shapes: N images, H x W cells, D channels, M terms, R regions.
"""

from math import log
from typing import Any

from mmdet.registry import MODELS
from torch import Tensor, nn, tensor, zeros

from kfsod.ops import kernels
from kfsod.ops.sketch import ChannelMatrices

_OFFSET_RANGE = (1.0, 10.0)
_VARIANCE_RANGE = (0.1, 2.0)
_CENTRED_GAIN = 64.0


class HyperParameter(nn.Module):
    """One FC layer and a sigmoid, scaled into `bounds`. It starts, or stays, at `value`."""

    def __init__(
        self, channels: int, value: float, bounds: tuple[float, float], learned: bool
    ) -> None:
        super().__init__()
        self.value, self.bounds, self.learned = value, bounds, learned
        if learned:
            low, high = bounds
            if not low < value < high:
                raise ValueError(f"a learned value must start inside {bounds}, got {value}")
            self.weight = nn.Parameter(zeros(1, channels))
            self.bias = nn.Parameter(tensor([log((value - low) / (high - value))]))

    def forward(self, summary: Tensor) -> Tensor:
        """Map (K, channels) to (K, 1)."""
        if not self.learned:
            return summary.new_full((len(summary), 1), self.value)
        low, high = self.bounds
        return low + (high - low) * nn.functional.linear(summary, self.weight, self.bias).sigmoid()


@MODELS.register_module()
class LinearKernel(nn.Module):
    """Lin/k: the mean outer product itself. The other kernels derive from it.

    Args:
        channels: D, the size of this kernel's group.
        centred: Drop the constant term of the non-linearity, where it has one.
        learned: Predict the hyper-parameter from the input, where there is one.
    """

    #: A constant that the block adds to every entry after the look-up.
    constant = 0.0
    #: Where SigmE's slope starts, so that it is not saturated.
    initial_slope = 100.0

    def __init__(self, channels: int, centred: bool = True, learned: bool = True) -> None:
        super().__init__()
        self.channels, self.centred, self.learned = channels, centred, learned

    def terms(self, features: Tensor, project: kernels.Projection) -> Tensor:
        """Map (N, H, W, D) to (N, H, W, M, B), where `project` sketches D channels to B."""
        return project(features).unsqueeze(3)

    def forward(self, gram: ChannelMatrices, cells: Tensor) -> ChannelMatrices:
        """Map the regions' mean outer products, over `cells` (R,) cells each, to matrices."""
        return gram


@MODELS.register_module()
class PolynomialKernel(LinearKernel):
    """Poly/k: ``(gain * C + offset) ** order``, with an offset per region.

    The gain defaults to 64 when centred and, as in the paper, to the region's area otherwise.
    """

    def __init__(
        self, order: int = 5, offset: float = 5.5, gain: float | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.order, self.gain = order, gain or (_CENTRED_GAIN if self.centred else None)
        self.offset = HyperParameter(self.channels, offset, _OFFSET_RANGE, self.learned)

    def forward(self, gram: ChannelMatrices, cells: Tensor) -> ChannelMatrices:
        slope = (self.gain or cells[:, None]) / self.offset(gram.row_sums())
        return kernels.polynomial_kernel(gram, slope, self.order, self.centred)


@MODELS.register_module()
class RBFKernel(LinearKernel):
    """RBF/k: a Gaussian between unit-norm channels, with a variance per region."""

    initial_slope = 50.0

    def __init__(self, variance: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.variance = HyperParameter(self.channels, variance, _VARIANCE_RANGE, self.learned)

    def forward(self, gram: ChannelMatrices, cells: Tensor) -> ChannelMatrices:
        return kernels.rbf_kernel(gram, self.variance(gram.row_sums()))


@MODELS.register_module()
class PolynomialAutocorrelation(LinearKernel):
    """Poly/a: the mean of ``(gain * x_i * x_j + offset) ** order``, with an offset per image.

    The gain defaults to 64 when centred and to 1 otherwise.
    """

    def __init__(
        self, order: int = 5, offset: float = 5.5, gain: float | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.constant = float(not self.centred)
        self.order, self.gain = order, gain or (_CENTRED_GAIN if self.centred else 1.0)
        self.offset = HyperParameter(self.channels, offset, _OFFSET_RANGE, self.learned)

    def terms(self, features: Tensor, project: kernels.Projection) -> Tensor:
        slope = self.gain / self.offset(features.mean(dim=(1, 2)))
        return kernels.series_terms(
            features, slope, kernels.polynomial_coefficients(self.order), project
        )


@MODELS.register_module()
class RBFAutocorrelation(LinearKernel):
    """RBF/a: the mean of ``exp(x_i * x_j / variance)`` to `order` Taylor terms, per image."""

    def __init__(self, order: int = 3, variance: float = 0.25, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.constant = float(not self.centred)
        self.order = order
        self.variance = HyperParameter(self.channels, variance, _VARIANCE_RANGE, self.learned)

    def terms(self, features: Tensor, project: kernels.Projection) -> Tensor:
        slope = 1 / self.variance(features.mean(dim=(1, 2)))
        return kernels.series_terms(
            features, slope, kernels.exponential_coefficients(self.order), project
        )
