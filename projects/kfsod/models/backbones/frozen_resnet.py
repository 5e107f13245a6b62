"""Frozen ResNets from timm."""

from typing import Any, ClassVar

import torch
from mmdet.registry import MODELS
from torch import Tensor
from torch.nn.functional import normalize

from .token_backbone import TokenBackbone


@MODELS.register_module()
class FrozenResNet(TokenBackbone):
    """Gives the output of one stage.

    Args:
        name: As for `TokenBackbone`.
        stage: From 0 to 3. The default is C4, at stride 16.
        weights: As for `TokenBackbone`.
    """

    def __init__(self, name: str, stage: int = 2, weights: str | None = None) -> None:
        super().__init__(name, [stage], weights)
        output = self.network().feature_info[stage + 1]  # timm counts the stem as output 0.
        self.channels, self.stride = output["num_chs"], output["reduction"]

    def _run(self, network: Any, pixels: Tensor) -> Tensor:
        (maps,) = network.forward_intermediates(
            pixels, [self.blocks[0] + 1], stop_early=True, intermediates_only=True
        )
        return maps.permute(0, 2, 3, 1)


@MODELS.register_module()
class FrozenDilatedResNet(TokenBackbone):
    """Gives C4 and C5, both at stride 16 and equally wide, as a ViT gives its blocks.

    The paper runs res5 on every RoI. Dilated, it runs once on the whole image, and can be cached.
    Its arguments are `TokenBackbone`'s.
    """

    timm_options: ClassVar = dict(output_stride=16)

    def __init__(self, name: str, weights: str | None = None) -> None:
        super().__init__(name, [2, 3], weights)
        c4 = self.network().feature_info[3]
        self.channels, self.stride = c4["num_chs"], c4["reduction"]

    def _run(self, network: Any, pixels: Tensor) -> Tensor:
        stages = network.forward_intermediates(pixels, [3, 4], intermediates_only=True)
        c4, c5 = (stage.permute(0, 2, 3, 1) for stage in stages)
        # The root keeps a few strong channels from ruling a cosine. Adding pairs halves the width.
        roots = c5.sqrt()
        c5 = roots[..., : self.channels] + roots[..., self.channels :]
        return torch.cat([normalize(c4, dim=3), normalize(c5, dim=3)], dim=3) * self.channels**0.5
