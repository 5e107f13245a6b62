"""The top of the paper's Encoding Network (Fig. 2a)."""

from collections.abc import Sequence

from mmdet.registry import MODELS
from torch import Tensor, nn

from kfsod.models.channels import check_channels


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
        expected = self.lateral.in_channels, self.lateral.out_channels
        for index, (stage, channels) in enumerate(zip(stages, expected, strict=True)):
            setting = f"neck.in_channels[{index}]"
            check_channels(f"the backbone's output {index}", stage.size(1), setting, channels)
        upsampled = nn.functional.interpolate(low, shallow.shape[2:], mode="bilinear")
        return upsampled + self.lateral(shallow), low
