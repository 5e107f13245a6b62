"""A ResNet KFSOD on 20 VOC classes at once, against its RPN and head run class by class."""

import argparse

import torch
from mmdet.registry import DATASETS, MODELS, TASK_UTILS
from mmengine.registry import init_default_scope

from kfsod.apis import load_config, load_model
from kfsod.cli.tables import table
from kfsod.engine.recipe import with_backbone
from kfsod.structures import ClassBank
from timing import compare, ratio


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config")
    parser.add_argument("checkpoint", nargs="?", help="default: ImageNet weights, untrained heads")
    parser.add_argument("--data-root", required=True)
    parser.add_argument("--images", type=int, default=1)
    args = parser.parse_args()
    options = {"benchmark.data_root": args.data_root, "benchmark.test_classes": "all"}
    if args.checkpoint:
        model, cfg = load_model(args.config, args.checkpoint, "cpu", options)
    else:
        init_default_scope("mmdet")
        cfg = load_config(args.config, options)
        model = MODELS.build(cfg.model)
        model.init_weights()
        model.eval()

    benchmark = TASK_UTILS.build(cfg.benchmark)
    dataset_cfg = with_backbone(cfg.test_dataloader.dataset, model.backbone)
    dataset = DATASETS.build(dict(dataset_cfg, benchmark=benchmark))
    bank = model.encode_support(dataset.examples(benchmark.draw(1, 0), dataset.classes))
    alone = [
        ClassBank((name,), bank.shots[[i]], {key: rows[[i]] for key, rows in bank.features.items()})
        for i, name in enumerate(bank.names)
    ]
    items = [dataset[index] for index in range(args.images)]

    def detect(banks: list[ClassBank]) -> None:
        for item in items:  # The backbone runs once either way.
            (queries,) = model.encode_queries([item["inputs"]], [item["data_samples"]])
            for one in banks:
                model.detect(queries, one)

    costs = compare(lambda: detect(alone), lambda: detect([bank]), repeats=0)
    slow, fast = (one._replace(seconds=one.seconds / args.images) for one in costs)
    print(table([["class by class", "at once", "ratio"], [slow, fast, ratio(*costs)]]))


if __name__ == "__main__":
    main()
