"""Scoring one model over many shot counts and draws, in one pass over the test images."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path

import torch
from mmdet.registry import DATASETS, TASK_UTILS
from mmengine.evaluator import Evaluator
from tqdm import tqdm

from kfsod.engine.recipe import with_backbone
from kfsod.errors import InputError

from .configs import Options
from .zoo import load_model, zoo_weights


@torch.no_grad()
def sweep(
    config: str | Path,
    checkpoint: str | Path | None = None,
    shots: Sequence[int] = (1, 3, 5, 10),
    seeds: Sequence[int] = (0, 1, 2),
    options: Options | None = None,
) -> tuple[str, dict[tuple[int, int], dict[str, float]]]:
    """The protocol's name, and the scores of each (shots, seed), without fine-tuning.

    All the work that no class affects is done once per test image.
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
        examples = dataset.examples(benchmark.draw(*draw), dataset.classes)
        runs[draw] = model.encode_support(examples), evaluator

    # Images of one size run as a batch, so they are put side by side.
    sizes = [image.size for _, image in dataset.queries]
    order = sorted(range(len(dataset)), key=lambda index: sizes[index][0] / sizes[index][1])
    step = cfg.test_dataloader.batch_size
    for start in tqdm(range(0, len(order), step), unit="batch", disable=None):
        items = [dataset[index] for index in order[start : start + step]]
        inputs, samples = ([item[key] for item in items] for key in ("inputs", "data_samples"))
        for queries in model.encode_queries(inputs, samples):
            truth = [sample.to_dict() for sample in queries.data_samples]
            for bank, evaluator in runs.values():
                pairs = zip(truth, model.detect(queries, bank), strict=True)
                evaluator.process([dict(one, pred_instances=found) for one, found in pairs])

    return benchmark.protocol, {
        draw: {
            key: score
            for metric in evaluator.metrics
            for key, score in metric.group_means(metric.class_scores(metric.results)).items()
        }
        for draw, (_, evaluator) in runs.items()
    }
