"""The scores of learnt classes on a labelled set."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from kfsod.evaluation.coco_ap import coco_class_ap
from kfsod.evaluation.counting import Counting
from kfsod.evaluation.diagnosis import OUTCOMES, diagnose
from kfsod.evaluation.matching import Curve, ImageResult, class_curves
from kfsod.files import atomic
from kfsod.formats.drawing import font_for

_CURVES_PER_PLOT = 10


@dataclass(frozen=True)
class Report:
    """By class name, for the classes that have objects in the set.

    Attributes:
        scores: COCO's AP, AP50 and AP75, and BEP, where precision equals recall; in percent.
        outcomes: The counts of `diagnose`, at the thresholds.
        curves: Precision against recall, at IoU 0.5.
        thresholds: The score from which a box counts as reported.
        counting: Precision, recall, F1 and the count error of all classes together.
    """

    scores: dict[str, dict[str, float]]
    outcomes: dict[str, dict[str, int]]
    curves: dict[str, Curve]
    thresholds: dict[str, float]
    counting: Counting

    @classmethod
    def of(
        cls, results: Sequence[ImageResult], names: Sequence[str], thresholds: Sequence[float]
    ) -> Report:
        ap, counts = coco_class_ap(results, len(names)), diagnose(results, thresholds)
        curves = class_curves(results, 0.5)
        ap["BEP"] = {label: curve.break_even() for label, curve in curves.items()}
        return cls(
            {names[label]: {key: 100 * ap[key][label] for key in ap} for label in curves},
            {names[label]: {key: counts[label][key] for key in OUTCOMES} for label in curves},
            {names[label]: curve for label, curve in curves.items()},
            {names[label]: thresholds[label] for label in curves},
            Counting.of(results, thresholds),
        )

    def mean(self, key: str = "AP50") -> float:
        return fmean(scores[key] for scores in self.scores.values())

    @property
    def totals(self) -> dict[str, int]:
        """The `outcomes` of all classes together."""
        return {key: sum(counts[key] for counts in self.outcomes.values()) for key in OUTCOMES}

    def plot(self, folder: Path) -> list[Path]:
        """Save the precision-recall curves, ten classes to a picture."""
        from matplotlib.figure import Figure  # It is slow, and the light install lacks it.
        from matplotlib.font_manager import FontProperties

        names = list(self.curves)
        files: list[Path] = []
        for start in range(0, len(names), _CURVES_PER_PLOT):
            figure, shown = Figure((8, 5), layout="constrained"), names[start:][:_CURVES_PER_PLOT]
            axes = figure.add_subplot(
                xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02)
            )
            for name in shown:
                axes.plot(self.curves[name].recall, self.curves[name].precision, label="class")
            legend = figure.legend(loc="outside right upper", title="AP50")
            for index, (text, name) in enumerate(zip(legend.get_texts(), shown, strict=True)):
                font = font_for(name)
                label = name if font else f"class {start + index + 1}"
                text.set(text=f"{label}  {self.scores[name]['AP50']:.1f}", parse_math=False)
                text.set_fontproperties(FontProperties(fname=font or font_for("")))
            files.append(folder / f"precision-recall-{len(files) + 1}.png")
            with atomic(files[-1], durable=False) as partial:
                figure.savefig(partial, format="png", dpi=120)
        return files
