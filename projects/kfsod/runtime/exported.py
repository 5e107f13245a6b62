"""Detecting with an exported file. It needs neither torch nor OpenMMLab."""

import hashlib
from pathlib import Path

import numpy as np

from kfsod.core.classes import Classes
from kfsod.core.progress import Progress
from kfsod.core.search import Findings, LargeImages, SearchOptions, search

from .detector import Detector
from .onnx_predictor import OnnxPredictor


class ExportedDetector(Detector):
    """Call it as one calls a `FewShotInferencer` that has learnt its classes.

    Args:
        file: Written by `kfsod export`.
        large_images: As for `FewShotInferencer`.
    """

    def __init__(self, file: str | Path, large_images: LargeImages = "auto") -> None:
        self.file, self.options = Path(file), SearchOptions(large_images)
        self.predictor = OnnxPredictor(self.file)
        # Now, since a later export may replace the file while this model is in use.
        self._file_hash = hashlib.sha256(self.file.read_bytes()).hexdigest()

    @property
    def learnt_classes(self) -> Classes:
        return self.predictor.classes

    @property
    def identity(self) -> str:
        return f"{self._file_hash} {self.options.large_images}"

    def find(self, pixels: np.ndarray, score_thr: float | None, progress: Progress) -> Findings:
        classes = self.predictor.classes
        return search(self.predictor, classes, pixels, score_thr, self.options, progress)
