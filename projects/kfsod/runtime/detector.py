"""Finding learnt classes in many images, and scoring them. Nothing here needs torch."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from kfsod.core.classes import Classes
from kfsod.core.detections import Detections
from kfsod.core.progress import Progress, ProgressBars, tracked
from kfsod.core.search import Findings
from kfsod.errors import InputError
from kfsod.evaluation.report import Report
from kfsod.evaluation.scoring import score_set
from kfsod.formats.drawing import draw, draw_heat
from kfsod.formats.inputs import ImageInput, list_images, to_pixels
from kfsod.formats.label_sets import TEST_PARTS, read_labels
from kfsod.formats.output_folder import OutputFolder

logger = logging.getLogger(__name__)


class Detector(ABC):
    """Runs the search over a user's images. A subclass supplies the model and the classes."""

    @abstractmethod
    def find(self, pixels: np.ndarray, score_thr: float | None, progress: Progress) -> Findings:
        """Search one BGR image. A `score_thr` of None means the learnt threshold."""

    @property
    @abstractmethod
    def identity(self) -> str:
        """A text that differs whenever what `find` gives would."""

    @property
    @abstractmethod
    def learnt_classes(self) -> Classes:
        """Their names, scale and threshold."""

    @property
    def classes(self) -> tuple[str, ...]:
        """The names that predicted labels index."""
        return self.learnt_classes.reported

    def __call__(
        self,
        inputs: ImageInput | Iterable[ImageInput],
        batch_size: int = 1,
        *,
        pred_score_thr: float | None = None,
        out_dir: str | Path = "",
        formats: Sequence[str] = (),
        no_save_vis: bool = False,
        heat_maps: bool = False,
        return_vis: bool = False,
    ) -> dict[str, list]:
        """Detect the learnt classes in images.

        Args:
            inputs: Files, folders, PIL images or BGR arrays.
            batch_size: Accepted as in `DetInferencer`. It changes nothing: tiles run singly.
            pred_score_thr: Lower scores are dropped. Default: the learnt threshold.
            out_dir: Where to write ``detections.json`` and the drawn pictures, adding to those of
                earlier calls. What is finished is written even if the run is interrupted.
            formats: Also write these: "yolo", "voc", "csv".
            no_save_vis: Do not write the pictures.
            heat_maps: Also draw where each image resembles the examples.
            return_vis: Return the pictures, as RGB arrays.

        Returns:
            ``predictions``, one per image, each with ``labels``, ``label_names``, ``scores``,
            ``bboxes`` and ``img_path``; ``visualization``; and ``errors``. A file among several
            that cannot be read has its message there, and a prediction of None.
        """
        progress = ProgressBars()
        output = OutputFolder(Path(out_dir), formats) if out_dir else None
        images = list_images(inputs) if output is None else output.open(inputs)
        results: dict[str, list] = dict(predictions=[], visualization=[], errors=[])
        saves_pictures = output is not None and not no_save_vis
        try:
            for image in tracked(images, "Detecting", len(images), progress):
                try:
                    pixels = to_pixels(image)
                except InputError as error:
                    if len(images) == 1 or not isinstance(image, Path):
                        raise
                    logger.warning("%s", error)
                    results["errors"].append(str(error))
                    results["predictions"].append(None)
                    results["visualization"] += [None] * return_vis
                    continue
                found, heat, _ = self.find(pixels, pred_score_thr, progress)
                pictures = {}
                if return_vis or saves_pictures:
                    drawn = draw(pixels, found, self.classes)
                    if return_vis:
                        results["visualization"].append(np.asarray(drawn))
                    pictures = {} if no_save_vis else dict(drawn=drawn)
                if output is not None:
                    if heat_maps:
                        pictures["heat"] = draw_heat(pixels, heat)
                    output.add(image, pixels.shape[1::-1], found, self.classes, pictures)
                results["predictions"].append(self._prediction(image, found))
        finally:
            if output is not None:
                output.write(self.classes)
        return results

    def evaluate(
        self,
        labelled_set: str | Path,
        score_thr: float | None = None,
        images: str | Path | None = None,
    ) -> Report:
        """Score the learnt classes on a label file, or on the test part of an exported folder.

        Args:
            labelled_set: It must have every object boxed.
            score_thr: For the counts. Default: the learnt threshold.
            images: The folder of the photos, if the labels do not say where they are.
        """
        records = read_labels(labelled_set, TEST_PARTS, None if images is None else Path(images))
        return score_set(self.find, self.learnt_classes, records, score_thr, labelled_set)

    def _prediction(self, image: ImageInput, found: Detections) -> dict[str, Any]:
        return dict(
            bboxes=found.boxes.tolist(),
            scores=found.scores.tolist(),
            labels=found.labels.tolist(),
            label_names=[self.classes[label] for label in found.labels.tolist()],
            img_path=str(image) if isinstance(image, Path) else None,
        )
