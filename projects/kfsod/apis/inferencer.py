"""Learning classes from a few boxes, and finding them in other images."""

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData

from kfsod.core.classes import Classes
from kfsod.core.predictor import Predictor
from kfsod.core.progress import Progress, ProgressBars
from kfsod.core.search import Findings, search
from kfsod.engine.checkpoints import load_weights
from kfsod.errors import InputError
from kfsod.formats.class_file import LearntClasses, check_class_file_name, fingerprint
from kfsod.formats.example_sources import ExampleSource, gather_examples
from kfsod.formats.inputs import ImageInput, as_list
from kfsod.learning.learner import LearningSettings, build_learner, to_arrays, to_tensors
from kfsod.learning.review import ClassSummary
from kfsod.learning.torch_predictor import TorchPredictor
from kfsod.runtime.detector import Detector
from kfsod.structures import ClassBank

from .zoo import load_model

DEFAULT_MODEL = "kfsod_dinov2"


class FewShotInferencer(Detector):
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
        self.model_name, self._base_weights = Path(model).stem, ""
        if build_learner(self.cfg).needs_weights:
            self._base_weights = fingerprint(to_arrays(self._base.state_dict()))
        self.model = self._base
        self._learnt: LearntClasses | None = None

    @property
    def learnt(self) -> LearntClasses:
        if self._learnt is None:
            raise InputError("no classes yet: call learn() or load() first")
        return self._learnt

    @property
    def learnt_classes(self) -> Classes:
        return self.learnt.classes

    @property
    def identity(self) -> str:
        return fingerprint(self.learnt.weights | self.learnt.bank, repr(self.learnt.classes))

    def find(self, pixels: np.ndarray, score_thr: float | None, progress: Progress) -> Findings:
        score_thr = self.learnt.classes.score_thr if score_thr is None else score_thr
        return search(self.predictor, self.learnt.classes, pixels, score_thr, progress)

    @property
    def predictor(self) -> Predictor:
        return self._predictor

    def learn(
        self,
        examples: ExampleSource | Iterable[ExampleSource],
        negatives: ImageInput | Iterable[ImageInput] = (),
        complete: bool = False,
        mirror: bool = True,
        images: str | Path | None = None,
        progress: Progress | None = None,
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
            images: The folder of the photos, if the labels do not say where they are.
            progress: Called with a stage's name, its finished steps and all its steps. If it
                raises an exception, learning ends and the earlier classes stay. Default: bars.
        """
        image_root = None if images is None else Path(images)
        gathered = gather_examples(as_list(examples), as_list(negatives), complete, image_root)
        learnt, summary = build_learner(self.cfg).learn(
            deepcopy(self._base), gathered, LearningSettings(mirror), progress or ProgressBars()
        )
        self._take(replace(learnt, model=self.model_name, base_weights=self._base_weights))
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
        self._take(learnt, file)

    def __call__(
        self, *args: Any, return_datasamples: bool = False, **kwargs: Any
    ) -> dict[str, list]:
        """As `Detector.__call__`. With `return_datasamples`, predictions are `DetDataSample`s."""
        results = super().__call__(*args, **kwargs)
        if return_datasamples:
            results["predictions"] = [one and _to_sample(one) for one in results["predictions"]]
        return results

    def _take(self, learnt: LearntClasses, source: str | Path = "what was learnt") -> None:
        model = deepcopy(self._base)
        load_weights(model, to_tensors(learnt.weights), source)
        bank = ClassBank(learnt.classes.names, torch.tensor(learnt.shots), to_tensors(learnt.bank))
        self.model, self._learnt, self._predictor = model, learnt, TorchPredictor(model, bank)


def _to_sample(prediction: dict[str, Any]) -> DetDataSample:
    found = InstanceData(
        bboxes=torch.tensor(prediction["bboxes"]).view(-1, 4),
        scores=torch.tensor(prediction["scores"]),
        labels=torch.tensor(prediction["labels"], dtype=torch.long),
        label_names=prediction["label_names"],
    )
    return DetDataSample(pred_instances=found, metainfo=dict(img_path=prediction["img_path"]))
