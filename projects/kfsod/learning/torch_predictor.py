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
        return [self._predict(tile) for tile in tiles]

    def _predict(self, tile: np.ndarray) -> Prediction:
        pixels = torch.from_numpy(tile).to(self.model.data_preprocessor.device)
        sighting = self.model.find(pixels, self.bank)
        return Prediction.within(tile, *(part.cpu().numpy() for part in sighting))
