"""RoI features of both orders: RoIAlign's maps and IRA's kernelized descriptors.

Shapes: R regions, C channels, S x S bins.
"""

from collections.abc import Sequence
from typing import Any

import torch
from mmdet.models import SingleRoIExtractor
from mmdet.registry import MODELS
from torch import Tensor

from kfsod.models.channels import check_channels


@MODELS.register_module()
class IRARoIExtractor(SingleRoIExtractor):
    """`SingleRoIExtractor`, with a kernel block that describes the same RoIs.

    Args:
        kernel_block: Config of the block. None gives first-order features only.
        levels: The neck outputs that RoIAlign reads, one per entry of ``featmap_strides``.
            Default: the first ones.
        kernel_levels: Those that the block reads. With several, each RoI takes the level
            that RoIAlign would. Default: `levels`.
        kernel_strides: The strides of `kernel_levels`. Default: ``featmap_strides``.
        **kwargs: As for `SingleRoIExtractor`.
    """

    def __init__(
        self,
        kernel_block: dict | None = None,
        levels: Sequence[int] | None = None,
        kernel_levels: Sequence[int] | None = None,
        kernel_strides: Sequence[int] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.levels = levels or range(len(self.featmap_strides))
        self.kernel_levels = kernel_levels or self.levels
        self.kernel_strides = kernel_strides or self.featmap_strides
        self.kernel_block = MODELS.build(kernel_block) if kernel_block else None

    def forward(self, feats: Sequence[Tensor], rois: Tensor) -> Tensor:
        """For a stock bbox head: the descriptor appended as channels, shape (R, 2C, S, S)."""
        aligned = self.align(feats, rois)
        if self.kernel_block is None:
            return aligned
        descriptors = self.describe(feats, rois)[:, :, None, None]
        return torch.cat([aligned, descriptors.expand(-1, -1, *aligned.shape[2:])], dim=1)

    def align(self, feats: Sequence[Tensor], rois: Tensor) -> Tensor:
        """First-order features, shape (R, C, S, S)."""
        given = feats[self.levels[0]].size(1)
        check_channels("the neck", given, "bbox_roi_extractor.out_channels", self.out_channels)
        # The base class casts RoIs to the features' dtype, and in bfloat16 803 becomes 804.
        with torch.autocast(rois.device.type, enabled=False):
            return super().forward([feats[i].float().contiguous() for i in self.levels], rois)

    def describe(self, feats: Sequence[Tensor], rois: Tensor, sketch: bool = True) -> Tensor:
        """Kernelized descriptors, shape (R, C)."""
        assert self.kernel_block is not None
        chosen = self.map_roi_levels(rois, len(self.kernel_levels))
        descriptors = rois.new_zeros(len(rois), self.kernel_block.out_channels)
        levels = zip(self.kernel_levels, self.kernel_strides, strict=True)
        for index, (level, stride) in enumerate(levels):
            here = chosen == index
            descriptors[here] = self.kernel_block(feats[level], rois[here], 1 / stride, sketch)
        return descriptors
