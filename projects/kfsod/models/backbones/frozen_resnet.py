"""A frozen ResNet trunk from timm."""

from typing import Any

from mmdet.registry import MODELS
from torch import Tensor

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
