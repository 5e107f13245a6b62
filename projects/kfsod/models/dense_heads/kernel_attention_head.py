"""The dense RPN, with the paper's attention by kernelized descriptors (Eq. 14).

Shapes: N images, K classes sought in each, H x W cells, C channels, M attention maps.
"""

from typing import Any

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn
from torch.nn.functional import normalize

from kfsod.structures import ClassBank

from .dense_attention_head import DenseAttentionRPNHead, Embedded

# A cell's product with a unit descriptor is several times as large as the branch's other inputs.
_GAIN = 0.3


@MODELS.register_module()
class KernelAttentionRPNHead(DenseAttentionRPNHead):
    """Also scales the channels of the first early map by the class's descriptor.

    The scaled channels are summed to a few maps, under learnt weights that start near 1. Few
    maps leave little room to learn the base classes by heart.

    Args:
        in_channels: C.
        maps: M.
        **kwargs: As for `DenseAttentionRPNHead`.
    """

    def __init__(self, in_channels: int, maps: int = 4, **kwargs: Any) -> None:
        super().__init__(in_channels, **kwargs)
        self.channel_weights = nn.Parameter(1 + 0.1 * torch.randn(in_channels, maps))
        self.kernel_attention = nn.Linear(maps, self.attention.out_features)

    def _condition(
        self, x: Embedded, bank: ClassBank, attention: Tensor, classes: Tensor
    ) -> Tensor:
        descriptors = normalize(bank.features["descriptor"], dim=1)[classes]
        # Scaling the weights gives the same as scaling the map, with no copy of it for each class.
        weights = _GAIN * descriptors[..., None] * self.channel_weights
        maps = torch.einsum("nhwc,nkcm->nkhwm", x.early[0], weights)
        return super()._condition(x, bank, attention, classes) + self.kernel_attention(maps)
