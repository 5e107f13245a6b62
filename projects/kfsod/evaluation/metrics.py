"""The registered metrics. Scores are percentages, keyed ``{protocol}/{group}_{name}``."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from mmdet.registry import METRICS
from mmengine.evaluator import BaseMetric
from mmengine.logging import print_log
from terminaltables import AsciiTable

from .coco_ap import coco_class_ap
from .matching import ImageResult, class_curves

#: For each name, such as "AP50", the (label, score) pairs that are averaged.
ClassScores = dict[str, list[tuple[int, float]]]

_THRESHOLDS = dict(AP50=0.5, AP75=0.75)
# COCO's protocol counts no more detections of a class in an image.
_COCO_DETECTIONS = 100


class FewShotMetric(BaseMetric):
    """Averages per-class scores over the base and the novel classes that have objects."""

    # The protocol, known only from the data set, takes the prefix's place.
    default_prefix = ""

    def process(self, data_batch: dict, data_samples: Sequence[dict]) -> None:
        self.results.extend(map(ImageResult.from_sample, data_samples))

    @abstractmethod
    def class_scores(self, results: Sequence[ImageResult]) -> ClassScores:
        """Scores between 0 and 1."""

    def compute_metrics(self, results: Sequence[ImageResult]) -> dict[str, float]:
        scores = self.class_scores(results)
        print_log(self._table(scores), logger="current")
        protocol = self.dataset_meta["protocol"]
        return {f"{protocol}/{key}": value for key, value in self.group_means(scores).items()}

    def group_means(self, scores: ClassScores) -> dict[str, float]:
        grouped = defaultdict(list)
        for name, pairs in scores.items():
            for label, score in pairs:
                grouped[f"{self._group(label)}_{name}"].append(100 * score)
        return {key: fmean(grouped[key]) for key in sorted(grouped)}

    def _group(self, label: int) -> str:
        meta = self.dataset_meta
        return "novel" if meta["classes"][label] in meta["novel"] else "base"

    def _table(self, scores: ClassScores) -> str:
        cells: dict[int, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        for name, pairs in scores.items():
            for label, score in pairs:
                cells[label][name].append(100 * score)
        rows = [
            [self.dataset_meta["classes"][label], self._group(label)]
            + [f"{fmean(values):.1f}" for values in cells[label].values()]
            for label in sorted(cells)
        ]
        table = AsciiTable([["class", "group", *scores], *rows]).table
        return f"{self.dataset_meta['protocol']}\n{table}"


@METRICS.register_module()
class FewShotVOCMetric(FewShotMetric):
    """VOC 2007's 11-point AP."""

    def class_scores(self, results: Sequence[ImageResult]) -> ClassScores:
        return {
            name: [(label, one.eleven_point()) for label, one in class_curves(results, iou).items()]
            for name, iou in _THRESHOLDS.items()
        }


@METRICS.register_module()
class FewShotCOCOMetric(FewShotMetric):
    """COCO's AP, AP50 and AP75."""

    def class_scores(self, results: Sequence[ImageResult]) -> ClassScores:
        scores = coco_class_ap(results, len(self.dataset_meta["classes"]), _COCO_DETECTIONS)
        return {name: list(by_label.items()) for name, by_label in scores.items()}


@METRICS.register_module()
class BreakEvenMetric(FewShotMetric):
    """The point where precision equals recall, at IoU 0.5. Zhou et al. call it the EER."""

    def class_scores(self, results: Sequence[ImageResult]) -> ClassScores:
        curves = class_curves(results, 0.5)
        return dict(BEP=[(label, curve.break_even()) for label, curve in curves.items()])


@METRICS.register_module()
class FSODMetric(FewShotMetric):
    """All-point AP of each (task, class). The full-way protocol is the case of one task."""

    def class_scores(self, results: Sequence[ImageResult]) -> ClassScores:
        tasks = defaultdict(list)
        for result in results:
            tasks[result.task].append(result)
        return {
            name: [
                (label, curve.area())
                for task in tasks.values()
                for label, curve in class_curves(task, iou).items()
            ]
            for name, iou in _THRESHOLDS.items()
        }
