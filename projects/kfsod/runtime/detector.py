"""Finding learnt classes in many images and videos, and scoring them. Nothing here needs torch."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Generator, Iterable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from kfsod import __version__
from kfsod.core.classes import Classes
from kfsod.core.progress import Progress, ProgressBars
from kfsod.core.search import Findings
from kfsod.errors import InputError
from kfsod.formats.inputs import ImageInput, as_list, images_and_videos, is_single
from kfsod.formats.label_sets import TEST_PARTS, read_labels
from kfsod.formats.output_folder import OutputFolder
from kfsod.formats.result_store import Search

from .jobs import Options
from .run import Result, Run

if TYPE_CHECKING:
    from kfsod.evaluation.report import Report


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
        self, inputs: ImageInput | Iterable[ImageInput], batch_size: int = 1, **options: Any
    ) -> dict[str, list]:
        """Detect the learnt classes in images and videos. `stream` describes the arguments.

        Returns:
            ``predictions``, one per image or frame, as in `Result`; ``visualization``; and
            ``errors``. A file among several that cannot be read, or the damaged rest of a video,
            has its message there, and a prediction of None.
        """
        results = list(self.stream(as_list(inputs), batch_size, **options))
        return dict(
            predictions=[result.prediction for result in results],
            visualization=[result.picture for result in results if options.get("return_vis")],
            errors=[result.error for result in results if result.error],
        )

    def stream(
        self,
        inputs: ImageInput | Iterable[ImageInput],
        batch_size: int = 1,
        *,
        pred_score_thr: float | None = None,
        every: int = 1,
        out_dir: str | Path = "",
        formats: Sequence[str] = (),
        no_save_vis: bool = False,
        heat_maps: bool = False,
        return_vis: bool = False,
        progress: Progress | None = None,
    ) -> Generator[Result]:
        """Yield a result for each image and frame as it is finished, and keep none in memory.

        Args:
            inputs: Images, videos and folders; a file's bytes; open files; PIL images; or BGR
                arrays. An iterator, such as a camera's, is asked for one input at a time.
            batch_size: How many images are searched at once. It changes no result.
            pred_score_thr: Lower scores are dropped. Default: the learnt threshold.
            every: Of a video, search only every so many frames.
            out_dir: Where to write ``detections.json``, ``counts.csv`` and the drawn pictures,
                adding to those of earlier calls. Files that it holds the same results for are
                not searched again.
            formats: Also write these: "yolo", "voc", "csv", "label-studio".
            no_save_vis: Do not write the pictures.
            heat_maps: Also draw where each image resembles the examples.
            return_vis: Return the pictures, as RGB arrays.
            progress: Called with a stage's name, its finished steps and all its steps. If it
                raises an exception, the run ends and keeps what is finished. Default: bars.
        """
        for name, value in dict(batch_size=batch_size, every=every).items():
            if not isinstance(value, int | np.integer) or value < 1:
                raise InputError(f"{name} must be a whole number of 1 or more, got {value!r}")
        listed: Iterable[ImageInput]
        if is_single(inputs) or isinstance(inputs, Collection):
            listed = list(images_and_videos(as_list(inputs)))
        else:
            listed = images_and_videos(inputs)  # type: ignore[arg-type]
        options = Options(
            pred_score_thr, batch_size, int(every), not no_save_vis, heat_maps, return_vis
        )
        search = Search(self._search_key(pred_score_thr) if out_dir else "", self.classes)
        with OutputFolder(Path(out_dir), as_list(formats)) if out_dir else nullcontext() as output:
            run = Run(self.find, search, options, output, progress or ProgressBars())
            yield from run.results(listed)

    def _search_key(self, score_thr: float | None) -> str:
        threshold = None if score_thr is None else float(score_thr)
        facts = [__version__, self.identity, self.classes, threshold]
        return hashlib.sha256(json.dumps(facts).encode()).hexdigest()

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
        from kfsod.evaluation.scoring import score_set  # Detecting need not wait for pycocotools.

        records = read_labels(labelled_set, TEST_PARTS, None if images is None else Path(images))
        return score_set(self.find, self.learnt_classes, records, score_thr, labelled_set)
