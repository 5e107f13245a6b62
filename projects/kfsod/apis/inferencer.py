"""Learning classes from a few boxes, and finding them in other images."""

import logging
from collections.abc import Iterable, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
from mmdet.structures import DetDataSample
from mmengine import Config
from mmengine.structures import InstanceData
from tqdm import tqdm

from kfsod.datasets import read_labels
from kfsod.datasets.example_set import is_negative
from kfsod.datasets.labels import TEST_PARTS
from kfsod.datasets.record import count_boxes
from kfsod.datasets.scale import WorkingScale
from kfsod.datasets.transforms import read_pixels
from kfsod.engine.checkpoints import load_weights
from kfsod.engine.scratch import train_on_examples
from kfsod.engine.tuning import Tuner
from kfsod.errors import InputError
from kfsod.evaluation.matching import ImageResult

from .class_file import SUFFIX, LearntClasses, fingerprint
from .drawing import draw, draw_heat
from .inputs import (
    ExampleSource,
    ImageInput,
    as_list,
    gather_examples,
    is_class_file,
    list_images,
    to_pixels,
)
from .output_folder import OutputFolder
from .report import Report
from .review import ClassSummary, summarize
from .search import search
from .zoo import learns_from_scratch, load_model

logger = logging.getLogger(__name__)

DEFAULT_MODEL = "kfsod_dinov2"


class FewShotInferencer:
    """Call `learn` or `load`, and then the inferencer itself, as one calls `DetInferencer`.

    Args:
        model: A zoo name, "local_descriptor", or a config file.
        weights: A checkpoint or a safetensors file. Default: the zoo's.
        device: Default: a GPU if there is one.
    """

    def __init__(
        self,
        model: str | Path = DEFAULT_MODEL,
        weights: str | Path | None = None,
        device: str | None = None,
    ) -> None:
        self._base, self.cfg = load_model(model, weights, device)
        if "tuning" not in self.cfg:
            raise InputError(f"{model}: has no `tuning` recipe; `kfsod train --finetune` tunes it")
        self.model_name, self._base_weights = Path(model).stem, ""
        if not learns_from_scratch(self.cfg):
            self._base_weights = fingerprint(self._base.state_dict())
        self.model = self._base
        self._learnt: LearntClasses | None = None

    @property
    def learnt(self) -> LearntClasses:
        if self._learnt is None:
            raise InputError("no classes yet: call learn() or load() first")
        return self._learnt

    @property
    def classes(self) -> tuple[str, ...]:
        """The names that predicted labels index."""
        return self.learnt.names

    def learn(
        self,
        examples: ExampleSource | Iterable[ExampleSource],
        negatives: ImageInput | Iterable[ImageInput] = (),
        complete: bool = False,
        mirror: bool = True,
    ) -> dict[str, ClassSummary]:
        """Tune or train the model on examples, in place of any classes learnt before.

        Args:
            examples: Label files, exported folders, dicts of ``image``, ``bboxes`` and
                ``labels``, and class files, whose examples are learnt again with the others.
                A box labelled "not", or "not:" and anything, shows what not to find.
            negatives: Images or folders of images that hold none of the classes.
            complete: Every object in the example images is boxed.
            mirror: Learn from flipped and turned copies too. Turn it off for classes that
                differ by direction, such as left and right arrows.
        """
        images = gather_examples(as_list(examples), as_list(negatives), complete)
        counts = count_boxes(image.record for image in images)
        names = sorted(counts, key=lambda name: (is_negative(name), name))
        model, scale = deepcopy(self._base), None
        if learns_from_scratch(self.cfg):
            bank = train_on_examples(model, images, names, self.cfg, mirror)
            summary = {n: ClassSummary(int(k), []) for n, k in zip(names, bank.shots, strict=True)}
        else:
            scale = WorkingScale.from_examples(images)
            tuner = Tuner(model, images, names, scale, self.cfg.tuning, mirror)
            summary = summarize(*tuner.describe_examples(), names)
            bank = tuner.run()
        self.model, threshold = model, self.cfg.tuning.score_thr
        self._learnt = LearntClasses(
            self.model_name, self._base_weights, model.state_dict(), bank, scale, threshold, images
        )
        return summary

    def save(self, file: str | Path) -> None:
        """Write the learnt classes to a class file."""
        self.learnt.save(check_class_file_name(file))

    def load(self, file: str | Path) -> None:
        """Take the classes of a class file, which must stem from the same base model."""
        learnt = LearntClasses.load(Path(file))
        if learnt.base_weights != self._base_weights:
            raise InputError(
                f"{file}: was learnt with other weights, those of {learnt.model} "
                f"({learnt.base_weights or 'none'}). Choose that model, or learn its examples "
                f"again under this one: kfsod learn {file} --out {file}"
            )
        model = deepcopy(self._base)
        load_weights(model, learnt.weights, file)
        self.model, self._learnt = model, learnt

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
        return_datasamples: bool = False,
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
            heat_maps: Also draw where each image resembles the examples (local_descriptor).
            return_vis: Return the pictures, as RGB arrays.
            return_datasamples: Return a `DetDataSample` in place of each dict.

        Returns:
            ``predictions``, one per image, each with ``labels``, ``label_names``, ``scores``,
            ``bboxes`` and ``img_path``; ``visualization``; and ``errors``. A file among several
            that cannot be read has its message there, and a prediction of None.
        """
        threshold = self.learnt.score_thr if pred_score_thr is None else pred_score_thr
        if heat_maps:
            require_heat_maps(self.cfg)
        output = OutputFolder(Path(out_dir), formats) if out_dir else None
        images = list_images(inputs) if output is None else output.open(inputs)
        results: dict[str, list] = dict(predictions=[], visualization=[], errors=[])
        saves_pictures = output is not None and not no_save_vis
        try:
            for image in tqdm(images, "Detecting", leave=False, disable=len(images) < 2 or None):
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
                sample = self._detect(pixels, threshold)
                found, pictures = sample.pred_instances, {}
                if return_vis or saves_pictures:
                    drawn = draw(pixels, found, self.classes)
                    if return_vis:
                        results["visualization"].append(np.asarray(drawn))
                    pictures = {} if no_save_vis else dict(drawn=drawn)
                if output is not None:
                    if heat_maps:
                        heat = sample.heat_map[: len(self.classes)].amax(dim=0)
                        pictures["heat"] = draw_heat(pixels, heat.numpy())
                    output.add(image, pixels.shape[1::-1], found, self.classes, pictures)
                results["predictions"].append(self._prediction(image, found, return_datasamples))
        finally:
            if output is not None:
                output.write(self.classes)
        return results

    def evaluate(self, labelled_set: str | Path, score_thr: float | None = None) -> Report:
        """Score the learnt classes on a label file, or on the test part of an exported folder."""
        records = read_labels(labelled_set, TEST_PARTS)
        known = count_boxes(records)
        if not known.keys() & set(self.classes):
            raise InputError(
                f"{labelled_set}: has none of the learnt classes ({', '.join(self.classes)}), "
                f"only: {', '.join(sorted(known))}"
            )
        if unscored := sorted(known.keys() ^ set(self.classes)):
            logger.warning("not both learnt and labelled, so not scored: %s", ", ".join(unscored))
        results = []
        for record in tqdm(records, "Detecting", leave=False, disable=None):
            found = self._detect(read_pixels(record)).pred_instances.numpy()
            truth = record.only(self.classes)
            objects = truth.boxes, truth.labels(self.classes), truth.ignored
            results.append(ImageResult(found.bboxes, found.labels, found.scores, *objects))
        threshold = self.learnt.score_thr if score_thr is None else score_thr
        return Report.of(results, self.classes, threshold)

    def _detect(self, pixels: np.ndarray, score_thr: float = 0.0) -> DetDataSample:
        bank = self.model.data_preprocessor.cast_data(self.learnt.bank)
        sample = search(self.model, bank, self.learnt.scale, pixels, score_thr)
        found = sample.pred_instances
        sample.pred_instances = found[found.labels < len(self.classes)]
        return sample

    def _prediction(self, image: ImageInput, found: InstanceData, as_sample: bool) -> Any:
        path = str(image) if isinstance(image, Path) else None
        names = [self.classes[label] for label in found.labels.tolist()]
        if as_sample:
            found.label_names = names
            return DetDataSample(pred_instances=found, metainfo=dict(img_path=path))
        fields = {key: value.tolist() for key, value in found.items()}
        return dict(fields, label_names=names, img_path=path)


def require_heat_maps(cfg: Config) -> None:
    if cfg.model.type != "LocalDescriptorDetector":
        raise InputError("heat maps need the model local_descriptor")


def check_class_file_name(file: str | Path) -> Path:
    """The suffix tells class files from labels, and keeps one from replacing any other file."""
    if not is_class_file(file) or Path(file).is_dir():
        raise InputError(f"{file}: a class file's name must end in {SUFFIX}")
    return Path(file)
