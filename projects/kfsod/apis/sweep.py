"""Scoring one model over many shot counts and draws, in one pass over the test images."""

from collections.abc import Sequence
from copy import deepcopy
from itertools import product
from pathlib import Path
from typing import NamedTuple

import torch
from mmdet.registry import DATASETS, TASK_UTILS
from mmengine import Config
from mmengine.evaluator import Evaluator
from tqdm import tqdm

from kfsod.core.examples import compact
from kfsod.core.labelled import LabelledImage, read_pixels
from kfsod.core.progress import ProgressBars
from kfsod.core.settings import LearningSettings
from kfsod.engine.recipe import with_backbone
from kfsod.errors import InputError
from kfsod.learning.learner import build_learner, to_tensors
from kfsod.models import FewShotDetector
from kfsod.structures import ClassBank

from .configs import Options
from .zoo import load_model, zoo_weights


class _Run(NamedTuple):
    """One draw of shots: the model that it uses, its classes, and its results so far."""

    model: FewShotDetector
    bank: ClassBank
    evaluator: Evaluator


def sweep(
    config: str | Path,
    checkpoint: str | Path | None = None,
    shots: Sequence[int] = (1, 3, 5, 10),
    seeds: Sequence[int] = (0, 1, 2),
    options: Options | None = None,
    tune: bool = False,
) -> tuple[str, dict[tuple[int, int], dict[str, float]]]:
    """The protocol's name, and the scores of each (shots, seed).

    With `tune`, a copy of the model is tuned on each draw's shots of all classes, as `learn` does
    it. The frozen backbone sees each test image once either way.
    """
    model, cfg = load_model(config, checkpoint or zoo_weights(config), options=options)
    benchmark = TASK_UTILS.build(cfg.benchmark)
    device = model.data_preprocessor.device
    dataset_cfg = with_backbone(cfg.test_dataloader.dataset, model.backbone, device)
    dataset = DATASETS.build(dict(dataset_cfg, benchmark=benchmark))
    if len(dataset.tasks) > 1:
        raise InputError(f"{benchmark.protocol} draws shots for each episode; use `kfsod test`")

    runs = {}
    for draw in product(shots, seeds):
        evaluator = Evaluator(cfg.test_evaluator)
        evaluator.dataset_meta = dataset.metainfo
        images = benchmark.draw(*draw)
        if tune:
            runs[draw] = _Run(*_tuned(model, cfg, images, dataset.classes), evaluator)
        else:
            with torch.no_grad():
                bank = model.encode_support(dataset.examples(images, dataset.classes))
            runs[draw] = _Run(model, bank, evaluator)

    # Images of one size run as a batch, so they are put side by side.
    sizes = [image.size for _, image in dataset.queries]
    order = sorted(range(len(dataset)), key=lambda index: sizes[index][0] / sizes[index][1])
    step = cfg.test_dataloader.batch_size
    for start in tqdm(range(0, len(order), step), unit="batch", disable=None):
        _score([dataset[index] for index in order[start : start + step]], list(runs.values()))

    return benchmark.protocol, {
        draw: {
            key: score
            for metric in run.evaluator.metrics
            for key, score in metric.group_means(metric.class_scores(metric.results)).items()
        }
        for draw, run in runs.items()
    }


def _tuned(
    model: FewShotDetector, cfg: Config, images: Sequence[LabelledImage], classes: Sequence[str]
) -> tuple[FewShotDetector, ClassBank]:
    """A copy of `model` that has learnt from `images`, and its bank in the order of `classes`."""
    learner, model = build_learner(cfg), deepcopy(model)
    shown = [image.only(set(classes)) for image in images]
    examples = [part for one in shown if one.usable() for part in compact(one, read_pixels(one))]
    # The examples are seen at the scale at which the test images will be.
    settings = LearningSettings(cells=cfg.test_dataloader.dataset.pipeline[0].get("cells"))
    learnt, _ = learner.learn(model, examples, settings, ProgressBars())
    rows = [learnt.classes.names.index(name) for name in classes]
    device = model.data_preprocessor.device
    features = {key: value[rows].to(device) for key, value in to_tensors(learnt.bank).items()}
    shots = torch.tensor(learnt.shots[rows], device=device)
    return model, ClassBank(tuple(classes), shots, features)


@torch.no_grad()
def _score(items: Sequence[dict], runs: Sequence[_Run]) -> None:
    """Hand each run's evaluator its detections in one batch of test images."""
    device = runs[0].model.data_preprocessor.device
    inputs = [item["inputs"].to(device) for item in items]
    samples = [item["data_samples"] for item in items]
    for model in dict.fromkeys(run.model for run in runs):
        for queries in model.encode_queries(inputs, samples):
            truth = [sample.to_dict() for sample in queries.data_samples]
            for run in (run for run in runs if run.model is model):
                pairs = zip(truth, model.detect(queries, run.bank), strict=True)
                run.evaluator.process([dict(one, pred_instances=found) for one, found in pairs])
