"""The search's `Predictor`, for a detector in torch."""

from collections.abc import Sequence

import numpy as np
import torch

from kfsod.core.predictor import Prediction
from kfsod.models import FewShotDetector
from kfsod.structures import ClassBank


class TorchPredictor:
    """Finds the classes of `bank` with `model`, on the model's device."""

    def __init__(self, model: FewShotDetector, bank: ClassBank) -> None:
        self.model, self.bank = model, model.data_preprocessor.cast_data(bank)
        self.tiling, self.nms_iou = model.tiling(bank), model.nms_iou

    @torch.no_grad()
    def __call__(self, tiles: Sequence[np.ndarray]) -> list[Prediction]:
        model, bank = self.model, self.bank
        pixels = [torch.from_numpy(tile).to(model.data_preprocessor.device) for tile in tiles]
        seen = model.find_many(pixels, bank) if len(pixels) > 1 else [model.find(pixels[0], bank)]
        return [
            Prediction.within(tile, *(part.cpu().numpy() for part in sighting))
            for tile, sighting in zip(tiles, seen, strict=True)
        ]
