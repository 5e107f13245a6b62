"""Saving the model, and running it over the folder. Nothing that exists is overwritten."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Literal

import numpy as np

from kfsod.core.classes import Classes
from kfsod.core.detections import Detections
from kfsod.core.labelled import require_size
from kfsod.core.progress import Progress
from kfsod.core.search import Findings
from kfsod.errors import InputError
from kfsod.runtime.detector import Detector

from .labels import Labels
from .photos import Photos
from .suggestions import Model, unanswered


@dataclass(frozen=True)
class Order:
    """What to export.

    Attributes:
        kind: The class file; the ONNX file; or the labels and counts of all or of the done photos.
        formats: Those of `kfsod detect`, beside COCO.
        pictures: Also draw the boxes on copies of the photos.
        threshold: None means the learnt ones.
    """

    kind: Literal["classes", "onnx", "all", "done"]
    formats: tuple[Literal["yolo", "voc", "csv", "label-studio"], ...] = ()
    pictures: bool = False
    threshold: float | None = None

    @property
    def needs_model(self) -> bool:
        return self.kind != "done"


@dataclass(frozen=True)
class Outcome:
    """Where an export is, its `files` for download, and what was counted or had to be left out."""

    path: Path
    files: Sequence[Path]
    left_out: Sequence[str] = ()
    photos: int = 0
    counts: dict[str, int] = field(default_factory=dict)


class Exporter:
    """Writes into `folder`."""

    def __init__(self, folder: Path, photos: Photos) -> None:
        self._folder, self._photos = folder, photos
        self._runs: dict[str, Path] = {}

    def export(
        self, order: Order, labels: Labels, model: Model | None, progress: Progress
    ) -> Outcome:
        if order.kind in ("all", "done"):
            return self._run(order, labels, model, progress)
        assert model is not None
        progress("Writing", 0, 0)
        if order.kind == "classes":
            model.detector.save(file := self._unused("classes", ".kfsod"))
        else:
            model.detector.export(file := self._unused("classes", ".onnx"))
        return Outcome(file, [file], model.lesson.unreadable)

    def _run(
        self, order: Order, labels: Labels, model: Model | None, progress: Progress
    ) -> Outcome:
        done = set(labels.done)
        photos = [photo for photo in self._photos if order.kind == "all" or photo in done]
        if not photos:
            raise InputError("no photo is done yet")
        detector = _Corrected(labels, model)
        # The same run goes on in its folder. Any other gets a new one, so that none is mixed.
        key = f"{detector.identity} {order.threshold}"
        folder = self._runs.setdefault(key, self._unused("export"))
        results = detector.stream(
            [self._photos.path(photo) for photo in photos],
            pred_score_thr=order.threshold,
            out_dir=folder,
            formats=order.formats,
            no_save_vis=not order.pictures,
            progress=lambda stage, *steps: progress("Photos", finished, len(photos)),
        )
        counts, errors, finished = Counter(dict.fromkeys(detector.classes, 0)), [], 0
        with closing(results):
            detector.photo = photos[0]
            for finished, result in enumerate(results, start=1):
                detector.photo = photos[finished % len(photos)]
                if result.prediction:
                    counts.update(result.prediction["label_names"])
                else:
                    errors.append(str(result.error))
        files = [folder / "detections.json", folder / "counts.csv"]
        return Outcome(folder, files, errors, len(photos) - len(errors), dict(counts))

    def _unused(self, stem: str, suffix: str = "") -> Path:
        paths = (self._folder / f"{stem}-{number}{suffix}" for number in count(1))
        return next(path for path in paths if not path.exists())


class _Corrected(Detector):
    """Gives what the page shows: the user's boxes, with a score of 1, and any suggestions.

    Attributes:
        photo: Which one `find` is given next. A stream searches it once the last result is taken.
    """

    def __init__(self, labels: Labels, model: Model | None) -> None:
        self._labels, self._model, self.photo = labels, model, ""

    @property
    def identity(self) -> str:
        return f"revision {self._labels.revision} {self._model and self._model.detector.identity}"

    @property
    def learnt_classes(self) -> Classes:
        names = tuple(one.name for one in self._labels.classes.values())
        return Classes(names, scale=None, thresholds=(), sizes=())

    def find(self, pixels: np.ndarray, score_thr: float | None, progress: Progress) -> Findings:
        labelled, remark = self._labels.photos.get(self.photo), ""
        rows = [(box.corners, 1.0, box.class_id) for box in (labelled.objects if labelled else [])]
        if labelled:
            require_size(labelled.record, (pixels.shape[1], pixels.shape[0]))
        done_for = labelled.record.complete_for if labelled else frozenset()
        if self._model and not self._model.known <= done_for:
            suggestions, _, remark = self._model.suggest(pixels, progress)
            shown = [one for one in unanswered(suggestions, labelled) if one.reaches(score_thr)]
            rows += [(one.corners, one.score, one.class_id) for one in shown]
        order: list[str | None] = list(self._labels.classes)
        found = Detections(
            np.array([corners for corners, _, _ in rows], np.float32).reshape(-1, 4),
            np.array([score for _, score, _ in rows], np.float32),
            np.array([order.index(class_id) for _, _, class_id in rows], np.int64),
        )
        return Findings(found, np.zeros((1, 1), np.float32), remark)
