"""Moving batches to the device, and normalizing their pixels."""

from collections.abc import Sequence

import torch
from mmdet.registry import MODELS
from mmengine.model import BaseDataPreprocessor
from torch import Tensor


@MODELS.register_module()
class EpisodeDataPreprocessor(BaseDataPreprocessor):
    """Moves data to the device. Nothing is padded, so no image affects another's result.

    Args:
        mean: Per RGB channel, on a scale of 0 to 255. None leaves inputs as they are.
        std: Likewise.
    """

    def __init__(
        self, mean: Sequence[float] | None = None, std: Sequence[float] = (1, 1, 1)
    ) -> None:
        super().__init__()
        self.mean, self.std = mean, std

    def stack(self, inputs: Sequence[Tensor]) -> Tensor:
        """Turn BGR images of one size into a normalized RGB batch (N, 3, H, W)."""
        # Inputs are stored channels-last, which is also the fastest layout for convolutions.
        batch = torch.stack([image.to(self.device).permute(1, 2, 0) for image in inputs])
        if self.mean is not None:
            mean, std = torch.tensor([self.mean, self.std], device=self.device)
            batch = (batch.flip(3) - mean) / std
        return batch.permute(0, 3, 1, 2)
