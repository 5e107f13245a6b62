"""The top of the paper's Encoding Network (Fig. 2a)."""

from collections.abc import Sequence

from mmdet.registry import MODELS
from torch import Tensor, nn


@MODELS.register_module()
class EncodingNeck(nn.Module):
    """From two backbone stages to a high- and a low-resolution map.

    The low-resolution map is the deeper stage itself. The high-resolution one is that stage
    upsampled, plus a projection of the shallower stage that starts at zero.

    Args:
        in_channels: Of the shallower and the deeper stage.
    """

    def __init__(self, in_channels: Sequence[int]) -> None:
        super().__init__()
        self.lateral = nn.Conv2d(in_channels[0], in_channels[1], 1, bias=False)
        nn.init.zeros_(self.lateral.weight)

    def forward(self, stages: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Return (high, low), both with the deeper stage's channels."""
        shallow, low = stages
        upsampled = nn.functional.interpolate(low, shallow.shape[2:], mode="bilinear")
        return upsampled + self.lateral(shallow), low
