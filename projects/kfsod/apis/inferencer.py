"""Learning classes from a few boxes, and finding them in other images."""

import contextlib
import logging
from collections.abc import Iterable, Sequence
from copy import copy, deepcopy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmdet.structures import DetDataSample
from mmengine import Config
from mmengine.structures import InstanceData

from kfsod import __version__
from kfsod.core.classes import Classes
from kfsod.core.examples import ExampleImage
from kfsod.core.predictor import Predictor
from kfsod.core.progress import Progress, ProgressBars
from kfsod.core.search import Findings, LargeImages, SearchOptions, search
from kfsod.core.settings import Effort, LearningSettings
from kfsod.engine.checkpoints import load_weights
from kfsod.errors import InputError
from kfsod.files import cache_folder
from kfsod.formats.class_file import (
    BaseModel,
    LearntClasses,
    check_class_file_name,
    fingerprint,
    is_class_file,
)
from kfsod.formats.example_sources import ExampleSource, gather_examples
from kfsod.formats.inputs import ImageInput, as_list
from kfsod.learning.learner import build_learner, to_arrays, to_tensors
from kfsod.learning.outlines import Outliner
from kfsod.learning.review import ClassSummary
from kfsod.learning.torch_predictor import TorchPredictor
from kfsod.models import FewShotDetector
from kfsod.models.backbones.token_memo import TokenMemo
from kfsod.precision import choose_device
from kfsod.runtime.detector import Detector
from kfsod.runtime.onnx_predictor import check_exported_name
from kfsod.structures import ClassBank

from .zoo import load_model

logger = logging.getLogger(__name__)

DEFAULT_MODEL = "kfsod_dinov2"
# A GPU gets this many tiles at once. On a CPU one tile already fills the caches.
_GPU_TILES = 8


class _Base:
    """A model before it has learnt any class."""

    def __init__(
        self, model: str | Path, weights: str | Path | None, device: str, memo: TokenMemo | None
    ) -> None:
        self.name = Path(model).stem
        self.detector, self.cfg = load_model(model, weights, device)
        self.learner = build_learner(self.cfg)
        self.detector.prepare_search(memo)

    @cached_property
    def identity(self) -> BaseModel:
        if not self.learner.needs_weights:
            return BaseModel(self.name)
        weights = fingerprint(to_arrays(self.detector.state_dict()))
        return BaseModel(self.name, weights, self.detector.backbone.identity)


class FewShotInferencer(Detector):
    """Call `learn` or `load`, and then the inferencer itself, as one calls `DetInferencer`.

    Args:
        model: A zoo name, "local_descriptor", or a config file. Default: that of the class file
            which is loaded or added to, or else "kfsod_dinov2".
        weights: A checkpoint or a safetensors file. Default: the zoo's.
        device: Default: a GPU if there is one.
        effort: "quick", "default" or "best". Default: the class file's, or else "default".
        cells: The working scale: how many cells lie along an image like the examples'. Default:
            the class file's, or else one that suits the examples' sizes.
        large_images: Whether an image far larger than the examples is a sharper "photo", or a
            "mosaic" of a wider area. "auto" decides for each.
        outlines: Also give each object's polygon. It needs the ``outlines`` extra.
        memo: Keeps the backbone's work, for those who learn and search the same photos many times.
    """

    def __init__(
        self,
        model: str | Path | None = None,
        weights: str | Path | None = None,
        device: str | None = None,
        effort: Effort | None = None,
        cells: int | None = None,
        large_images: LargeImages = "auto",
        outlines: bool = False,
        memo: TokenMemo | None = None,
    ) -> None:
        self._model, self._weights, self._device = model, weights, str(choose_device(device))
        self._choices = dict(effort=effort, cells=cells)
        LearningSettings().updated(**self._choices)  # A mistake should show now.
        self._memo = memo
        on_cpu = torch.device(self._device).type == "cpu"
        self.options = SearchOptions(large_images, batch_size=1 if on_cpu else _GPU_TILES)
        self._base = _Base(model, weights, self._device, memo) if model else None
        self._outliner = Outliner(choose_device(device)) if outlines else None
        self._state: tuple[LearntClasses, TorchPredictor] | None = None

    @property
    def cfg(self) -> Config:
        """The model's config. Changes to its ``tuning`` hold for later calls of `learn`."""
        return (self._base or self._use(DEFAULT_MODEL)).cfg

    @property
    def learnt(self) -> LearntClasses:
        return self._require_state()[0]

    @property
    def learnt_classes(self) -> Classes:
        return self.learnt.classes

    @property
    def predictor(self) -> Predictor:
        return self._require_state()[1]

    @property
    def model(self) -> FewShotDetector:
        """The detector, with the weights that were learnt."""
        return self._require_state()[1].model

    @property
    def identity(self) -> str:
        learnt = self.learnt
        text = repr((learnt.base, learnt.classes, self.options.large_images, bool(self._outliner)))
        return fingerprint(learnt.weights | learnt.bank, text)

    def find(self, pixels: np.ndarray, score_thr: float | None, progress: Progress) -> Findings:
        learnt, predictor = self._require_state()
        findings = search(predictor, learnt.classes, pixels, score_thr, self.options, progress)
        if self._outliner is None:
            return findings
        return findings._replace(found=self._outliner(pixels, findings.found))

    def learn(
        self,
        examples: ExampleSource | Iterable[ExampleSource],
        negatives: ImageInput | Iterable[ImageInput] = (),
        complete: bool = False,
        mirror: bool | None = None,
        images: str | Path | None = None,
        progress: Progress | None = None,
    ) -> dict[str, ClassSummary]:
        """Tune or train the model on examples, in place of any classes learnt before.

        Args:
            examples: Label files, exported folders, dicts of ``image``, ``bboxes`` and
                ``labels``, and class files, whose examples are learnt again with the others,
                under the first one's model and settings. A box labelled "not", or "not:" and
                anything, shows what not to find.
            negatives: Images or folders of images that hold none of the classes.
            complete: Every object in the example images is boxed. A dict may say so itself.
            mirror: False never learns from flipped or turned copies. Default: True.
            images: The folder of the photos, if the labels do not say where they are.
            progress: Called with a stage's name, its finished steps and all its steps. If it
                raises an exception, learning ends and the earlier classes stay. Default: bars.
        """
        sources, model, settings = as_list(examples), DEFAULT_MODEL, LearningSettings()
        if class_file := next(filter(is_class_file, sources), None):
            stored = LearntClasses.load(Path(class_file))
            model, settings = stored.base.name, stored.settings
        settings = settings.updated(**self._choices, mirror=mirror)
        image_root = None if images is None else Path(images)
        gathered = gather_examples(sources, as_list(negatives), complete, image_root)
        base = self._use(model)
        learnt, summary = self._learn(base, gathered, settings, progress)
        self._take(base, learnt, "what was learnt")
        return summary

    def start_from(self, tuned: FewShotInferencer) -> None:
        """Let `learn` start from the weights that `tuned` has learnt under the same model.

        The quick effort then keeps most of what tuning gained, with more examples or classes.
        """
        base = copy(self._use(tuned.learnt.base.name))
        base.identity, base.detector = base.identity, tuned.model  # It stays the same model.
        self._base = base

    def save(self, file: str | Path) -> None:
        """Write the learnt classes to a class file."""
        self.learnt.save(check_class_file_name(file))

    def export(self, file: str | Path) -> None:
        """Write one ONNX file that finds the learnt classes, with neither torch nor photos."""
        from kfsod.runtime.export import export

        learnt, predictor = self._require_state()
        export(predictor.model, predictor.bank, learnt.classes, check_exported_name(file))

    def load(self, file: str | Path, progress: Progress | None = None) -> None:
        """Take the classes of a class file, which is never changed.

        If its model has had new weights since, or another effort or scale was asked for, its
        examples are learnt again. That is done once, and kept in the user's cache.
        """
        learnt = LearntClasses.load(Path(file))
        base, settings = self._use(learnt.base.name), learnt.settings.updated(**self._choices)
        if not learnt.base.is_same(base.identity):
            if learnt.base.name != base.name:
                raise InputError(
                    f"{file}: was learnt with other weights, those of {learnt.base.name}. Choose "
                    f"that model, or learn its examples again under this one: "
                    f"kfsod learn {file} --out {file} --model {self._model}"
                )
            why = f"{file}: was learnt with other weights of {base.name}"
            learnt = self._learn_again(base, learnt, settings, why, progress)
        elif settings != learnt.settings:
            why = f"{file}: was learnt with other settings"
            learnt = self._learn_again(base, learnt, settings, why, progress)
        self._take(base, learnt, file)

    def __call__(
        self, *args: Any, return_datasamples: bool = False, **kwargs: Any
    ) -> dict[str, list]:
        """As `Detector.__call__`. With `return_datasamples`, predictions are `DetDataSample`s."""
        results = super().__call__(*args, **kwargs)
        if return_datasamples:
            results["predictions"] = [one and _to_sample(one) for one in results["predictions"]]
        return results

    def _use(self, model: str) -> _Base:
        """The model that the user chose or, failing that, `model`."""
        if self._base is None or (not self._model and self._base.name != model):
            self._base = _Base(model, self._weights, self._device, self._memo)
        return self._base

    def _require_state(self) -> tuple[LearntClasses, TorchPredictor]:
        if self._state is None:
            raise InputError("no classes yet: call learn() or load() first")
        return self._state

    def _learn(
        self,
        base: _Base,
        examples: Sequence[ExampleImage],
        settings: LearningSettings,
        progress: Progress | None,
    ) -> tuple[LearntClasses, dict[str, ClassSummary]]:
        model = deepcopy(base.detector)
        learnt, summary = base.learner.learn(model, examples, settings, progress or ProgressBars())
        return replace(learnt, base=base.identity, settings=settings), summary

    def _learn_again(
        self,
        base: _Base,
        stored: LearntClasses,
        settings: LearningSettings,
        why: str,
        progress: Progress | None,
    ) -> LearntClasses:
        recipe = repr((__version__, stored.classes, base.identity, base.cfg.tuning, settings))
        kept = cache_folder() / "classes" / f"{fingerprint(stored.weights, recipe)}.kfsod"
        with contextlib.suppress(InputError):
            return replace(LearntClasses.load(kept), examples=stored.examples)
        logger.warning("%s, so its examples are learnt again, once. The file is not changed", why)
        learnt, _ = self._learn(base, stored.examples, settings, progress)
        with contextlib.suppress(OSError):  # With no cache, it is only slower.
            replace(learnt, examples=[]).save(kept)  # The photos stay where the user keeps them.
        return learnt

    def _take(self, base: _Base, learnt: LearntClasses, source: str | Path) -> None:
        model = deepcopy(base.detector)
        load_weights(model, to_tensors(learnt.weights), source)
        bank = ClassBank(learnt.classes.names, torch.tensor(learnt.shots), to_tensors(learnt.bank))
        self._state = learnt, TorchPredictor(model, bank)


def _to_sample(prediction: dict[str, Any]) -> DetDataSample:
    found = InstanceData(
        bboxes=torch.tensor(prediction["bboxes"]).view(-1, 4),
        scores=torch.tensor(prediction["scores"]),
        labels=torch.tensor(prediction["labels"], dtype=torch.long),
        label_names=prediction["label_names"],
    )
    if "outlines" in prediction:
        found.outlines = prediction["outlines"]
    facts = {key: prediction[key] for key in ("img_path", "frame", "time") if key in prediction}
    return DetDataSample(pred_instances=found, metainfo=facts)
