"""The test data: query images, and the examples to compare them with."""

from collections.abc import Sequence

from mmdet.registry import DATASETS
from mmengine.dataset import Compose
from torch.utils.data import Dataset

from kfsod.core.labelled import LabelledImage
from kfsod.structures import Examples

from .benchmarks import Benchmark
from .benchmarks.base import require_benchmark
from .loading import load_examples, load_query
from .shots import boxes_by_class


@DATASETS.register_module()
class QueryDataset(Dataset):
    """The queries of a benchmark's tasks. Each sample's ``task`` says which it belongs to.

    Args:
        benchmark: Supplied by the runner, from the config's ``benchmark``.
        pipeline: Transforms for a query image.
        support_pipeline: Transforms for an image with one example's box.
        lazy_init: Read nothing. MMDetection's ``init_detector`` asks for this, to get a palette.
    """

    def __init__(
        self,
        benchmark: Benchmark | None = None,
        pipeline: Sequence[dict] = (),
        support_pipeline: Sequence[dict] = (),
        lazy_init: bool = False,
    ) -> None:
        if lazy_init:
            self.metainfo: dict = dict(palette="random")
            return
        benchmark = require_benchmark(benchmark)
        self.pipeline, self.support_pipeline = Compose(pipeline), Compose(support_pipeline)
        self.tasks = benchmark.tasks()
        self.classes = benchmark.classes(benchmark.test_classes)
        self.queries = [(i, image) for i, task in enumerate(self.tasks) for image in task.queries]
        self.metainfo = dict(
            classes=self.classes, novel=benchmark.novel, protocol=benchmark.protocol
        )

    def __len__(self) -> int:
        return len(self.queries)

    def __getitem__(self, index: int) -> dict:
        task, image = self.queries[index]
        inputs, sample = load_query(image, self.classes, self.pipeline, training=False)
        sample.set_metainfo(dict(task=task, img_id=index))
        return dict(inputs=inputs, data_samples=sample)

    def examples(self, shots: Sequence[LabelledImage], classes: Sequence[str]) -> Examples:
        """Load the boxes of `classes` in `shots`."""
        boxes = boxes_by_class(shots)
        listed = [box for name in classes for box in boxes[name]]
        return load_examples(listed, classes, self.support_pipeline)
