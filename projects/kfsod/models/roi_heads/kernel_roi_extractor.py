"""The paper's kernelized descriptors, for a head that reads tokens.

Shapes: N images, B boxes in each image, C channels. Boxes are in cells.
"""

import torch
from mmdet.registry import MODELS
from torch import Tensor

from kfsod.models.necks.whitening_neck import Tokens

from .token_roi_extractor import TokenRoIExtractor, as_rois

# In training, each call moves the centre this share of the way to its descriptors' mean.
_MOMENTUM = 0.01


@MODELS.register_module()
class KernelRoIExtractor(TokenRoIExtractor):
    """Takes its second-order descriptor from a `KernelBlock` on the first of the early maps.

    That map must hold ReLU features, such as a ResNet's C4. No entry of a descriptor is negative,
    so all cosines would be near 1. The usual descriptor is therefore taken off first.

    Args:
        kernel_block: Config of the block.
        bins: As for `TokenRoIExtractor`.
    """

    centre: Tensor

    def __init__(self, kernel_block: dict, bins: int = 8) -> None:
        super().__init__(bins)
        self.kernel_block = MODELS.build(kernel_block)
        self.register_buffer("centre", torch.zeros(self.kernel_block.out_channels))

    def _second_order(self, feats: Tokens, boxes: Tensor) -> Tensor:
        descriptors = self.kernel_block(feats.early[0].permute(0, 3, 1, 2), as_rois(boxes), 1)
        if self.training:
            self.centre.lerp_(descriptors.detach().mean(dim=0), _MOMENTUM)
        return (descriptors - self.centre).view(*boxes.shape[:2], -1)
