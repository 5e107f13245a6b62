"""The search's `Predictor`, for a detector in torch."""

from collections.abc import Sequence

import numpy as np
import torch

from kfsod.core.detections import Detections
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
        candidates, heat = self.model.find(pixels, self.bank)
        height, width, _ = tile.shape
        boxes = candidates.boxes.cpu().numpy().clip(0, np.array([width, height] * 2, np.float32))
        found = Detections(boxes, candidates.scores.cpu().numpy(), candidates.labels.cpu().numpy())
        has_area = (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
        return Prediction(found[np.flatnonzero(has_area)], heat.float().cpu().numpy())
