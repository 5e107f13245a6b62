"""A benchmark's images as an ordinary MMDetection data set, for detectors with fixed classes."""

from typing import Any

from mmdet.datasets import BaseDetDataset
from mmdet.registry import DATASETS

from kfsod.errors import InputError

from .benchmarks import Benchmark
from .benchmarks.base import require_benchmark


@DATASETS.register_module()
class BenchmarkDataset(BaseDetDataset):
    """The training images with their base classes or, in ``test_mode``, the test images.

    Args:
        benchmark: Supplied by the runner, from the config's ``benchmark``.
        **kwargs: As for `BaseDetDataset`.
    """

    def __init__(self, benchmark: Benchmark | None = None, **kwargs: Any) -> None:
        self.benchmark = benchmark
        # MMDetection's inferencers build it with no benchmark and `lazy_init`, to get a palette.
        metainfo: dict = dict(palette="random")
        if benchmark is not None:
            metainfo = dict(classes=benchmark.base, novel=(), protocol=benchmark.protocol)
        super().__init__(metainfo=metainfo, **kwargs)

    def load_data_list(self) -> list[dict]:
        benchmark = require_benchmark(self.benchmark)
        classes = benchmark.base
        images = benchmark.test_images if self.test_mode else benchmark.train_images
        if packed := next((image for image in images if not image.is_plain_file()), None):
            raise InputError(
                f"{packed.path}: MMDetection's own pipelines need image files. "
                "`kfsod inspect LABELS --out DIR` unpacks them"
            )
        return [
            dict(
                img_id=index,
                img_path=str(image.path),
                width=image.size[0],
                height=image.size[1],
                instances=[
                    dict(bbox=box, bbox_label=int(label), ignore_flag=int(ignored))
                    for box, label, ignored in zip(
                        image.boxes.tolist(), image.labels(classes), image.ignored, strict=True
                    )
                ],
            )
            for index, image in enumerate(one.only(classes) for one in images)
        ]
