"""The kernel block: from a feature map and RoIs to kernelized descriptors (Fig. 3-4).

Shapes: N images, C channels, H x W cells, R regions, D channels in one kernel's group.
"""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn

from kfsod.models.channels import check_channels
from kfsod.ops import CountSketch, IntegralRoIGram, cell_mean, roi_cells
from kfsod.ops.cells import cell_count
from kfsod.ops.pooling import self_correlation, sigm_e, spectral_diagonal
from kfsod.ops.sketch import ChannelMatrices

from .kernels import HyperParameter, LinearKernel

PAPER_KERNELS = (
    dict(type="LinearKernel", share=4),
    dict(type="PolynomialKernel", share=3),
    dict(type="RBFKernel", share=3),
    dict(type="PolynomialAutocorrelation", share=3),
    dict(type="RBFAutocorrelation", share=3),
)

_SLOPE_RANGE = (1.0, 1000.0)
# On a CPU, regions are pooled in chunks of about this many entries, which stay in cache.
_CHUNK_ENTRIES = 1 << 19
# One look-up returns at most this many entries, however many RoIs there are.
_LOOKUP_ENTRIES = 1 << 26

MODELS.register_module(module=IntegralRoIGram)


@MODELS.register_module()
class KernelBlock(nn.Module):
    """Split the channels among kernels, and pool each kernel's matrix to one value a channel.

    Args:
        in_channels: C, which is also the descriptor's length.
        kernels: One config per channel group. Its ``share`` is the group's relative size.
        mode: "centred" drops the constant term of the non-linearities; "literal" keeps it.
        pooling: "sosd" (spectral diagonal), "sosc" (self correlation) or "first_order".
        eta: MaxExp's exponent.
        learned: Whether hyper-parameters are predicted from the input or fixed.
        sketch_ratio: Compression by count sketching; 1 turns it off.
        noise_std: Gaussian noise on the unit features in training, the paper's control
            for sketching.
        gram_layer: Config of the op that sums over regions. Default: `IntegralRoIGram`.
    """

    def __init__(
        self,
        in_channels: int,
        kernels: Sequence[dict] = PAPER_KERNELS,
        mode: Literal["centred", "literal"] = "literal",
        pooling: Literal["sosd", "sosc", "first_order"] = "sosd",
        eta: int = 9,
        learned: bool = True,
        sketch_ratio: int = 1,
        noise_std: float = 0.0,
        gram_layer: dict | None = None,
    ) -> None:
        super().__init__()
        if mode not in ("centred", "literal"):
            raise ValueError(f"mode must be 'centred' or 'literal', got {mode!r}")
        if pooling not in ("sosd", "sosc", "first_order"):
            raise ValueError(f"pooling must be 'sosd', 'sosc' or 'first_order', got {pooling!r}")
        self.in_channels = self.out_channels = in_channels
        self.pooling, self.eta, self.noise_std = pooling, eta, noise_std
        self.gram_layer = MODELS.build(gram_layer) if gram_layer else IntegralRoIGram()
        if pooling == "first_order":  # It reads no matrix, so the kernels would be idle weights.
            kernels, sketch_ratio = [dict(type="LinearKernel")], 1

        configs = [dict(kernel) for kernel in kernels]
        shares = [config.pop("share", 1) for config in configs]
        self.sizes = [int(in_channels * share // sum(shares)) for share in shares]
        self.sizes[0] += in_channels - sum(self.sizes)
        defaults = dict(centred=mode == "centred", learned=learned)
        kernel_modules = [
            MODELS.build({**defaults, **config, "channels": size})
            for config, size in zip(configs, self.sizes, strict=True)
        ]
        self.kernels: Any = nn.ModuleList(kernel_modules)
        self.slopes = nn.ModuleList(
            HyperParameter(kernel.channels, kernel.initial_slope, _SLOPE_RANGE, learned)
            for kernel in kernel_modules
        )
        self.sketches: Any = nn.ModuleList(
            CountSketch(size, sketch_ratio) for size in self.sizes if sketch_ratio != 1
        )

    def forward(
        self, features: Tensor, rois: Tensor, spatial_scale: float, sketch: bool = True
    ) -> Tensor:
        """The descriptors of RoIs (R, 5) on features (N, C, H, W), shape (R, C).

        With `sketch` off they are exact, whatever the block's ratio.
        """
        with torch.autocast(features.device.type, enabled=False):
            pooled = self.pool(features, rois, spatial_scale, sketch)
            pairs = zip(pooled, self.slopes, strict=True)
            return torch.cat([sigm_e(values, slope(values)) for values, slope in pairs], dim=1)

    def pool(
        self, features: Tensor, rois: Tensor, spatial_scale: float, sketch: bool = True
    ) -> list[Tensor]:
        """Each kernel's pooled values before SigmE, shape (R, D)."""
        check_channels("the neck", features.size(1), "kernel_block.in_channels", self.in_channels)
        cells = roi_cells(rois, spatial_scale, features.shape)
        groups = self._unit_groups(features)
        if self.pooling == "first_order":
            return [cell_mean(group.permute(0, 3, 1, 2), cells) for group in groups]
        sketches = self.sketches if sketch and self.sketches else [None] * len(self.sizes)
        return [
            self._pool_group(group, cells, kernel, group_sketch)
            for group, kernel, group_sketch in zip(groups, self.kernels, sketches, strict=True)
        ]

    def _unit_groups(self, features: Tensor) -> Iterator[Tensor]:
        """Each kernel's channels (N, H, W, D) of the unit-length features, one at a time."""
        dtype = torch.promote_types(features.dtype, torch.float32)
        features = features.permute(0, 2, 3, 1).contiguous()
        scale = 1 / torch.linalg.vector_norm(features, 2, 3, True, dtype=dtype).clamp(min=1e-6)
        for group in features.split(self.sizes, dim=3):
            unit = group * scale
            if self.training and self.noise_std:
                unit = unit + self.noise_std * torch.randn_like(unit)
            yield unit

    def _pool_group(
        self, features: Tensor, cells: Tensor, kernel: LinearKernel, sketch: CountSketch | None
    ) -> Tensor:
        project = sketch or nn.Identity()
        wrap = sketch.expand if sketch else ChannelMatrices.dense
        terms, ones = kernel.terms(features, project), project(features.new_ones(features.size(3)))
        entries = len(ones) ** 2
        lookup = max(1, _LOOKUP_ENTRIES // entries)
        chunk = max(1, _CHUNK_ENTRIES // entries) if features.is_cpu else lookup
        pooled = []
        for regions in cells.split(lookup):
            grams = self.gram_layer.over_cells(terms, regions).split(chunk)
            for gram, counts in zip(grams, cell_count(regions).split(chunk), strict=True):
                if kernel.constant:  # Inside the sums, it would swamp the signal's digits.
                    gram = gram + kernel.constant * ones.outer(ones)
                matrices = kernel(wrap(gram), counts)
                if self.pooling == "sosd":
                    pooled.append(spectral_diagonal(matrices, self.eta))
                else:
                    pooled.append(self_correlation(matrices))
        return torch.cat(pooled)
