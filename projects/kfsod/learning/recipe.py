"""The settings of `TuningLearner`, which a config holds in its ``tuning``."""

from dataclasses import dataclass, fields, replace

from mmengine import Config, ConfigDict

from kfsod.core.settings import Effort
from kfsod.errors import InputError

# Crops are only averaged, which gains nothing from more views of each than this.
_CROP_VIEWS = 4


@dataclass(frozen=True)
class Recipe:
    """How to tune, at one effort.

    Attributes:
        seed: Decides everything.
        views: The fields of a `ViewPlan`.
        refit: Arguments of `WhiteningNeck.fit`.
        steps: The most steps of tuning for up to `usual_boxes` examples. With more examples, the
            steps grow with the root of their number, up to `most_steps`.
        usual_boxes: See `steps`.
        most_steps: See `steps`.
        steps_per_box: A few examples get only this many steps each, since they soon overfit,
        fewest_steps: but never fewer than this together.
        queries: The views in a step, beside one of a pasted crowd.
        ways: The most classes in a step.
        shots: The examples of each.
        proposals: Replaces parts of the model's ``train_cfg.rpn_proposal``.
        lr: The heads' peak learning rate.
        metric_lr: That of the neck's metric.
        keep_share: The tuned heads are moved this share of the way back to where they started.
        unboxed: For `Unboxed`.
        thresholds: For `fit_thresholds`.
        focus: For `fit_focus`, and the most ``examples`` that it is shown.
        looks: The (zoom, mirrored) of each search of an image.
    """

    seed: int
    views: ConfigDict
    refit: ConfigDict
    steps: int
    usual_boxes: int
    most_steps: int
    steps_per_box: int
    fewest_steps: int
    queries: int
    ways: int
    shots: int
    proposals: ConfigDict
    lr: float
    metric_lr: float
    keep_share: float
    unboxed: ConfigDict
    thresholds: ConfigDict
    focus: ConfigDict
    looks: list[tuple[float, bool]]

    @classmethod
    def from_config(cls, tuning: ConfigDict, effort: Effort) -> Recipe:
        """`tuning`, with the changes that its ``efforts`` list for `effort`."""
        merged = Config(tuning.to_dict())
        merged.merge_from_dict(tuning.efforts[effort])
        settings = {key: merged[key] for key in merged if key not in ("type", "efforts")}
        known = {field.name for field in fields(cls)}
        for problem, keys in (
            ("has no", settings.keys() - known),
            ("lacks", known - settings.keys()),
        ):
            if keys:
                raise InputError(f"the config's `tuning` {problem} {', '.join(sorted(keys))}")
        return cls(**settings)

    def for_crops(self) -> Recipe:
        """This recipe, for examples that are all crops.

        Their views stand on made-up ground, which misleads whatever is fitted to it. So the heads
        are not tuned, and the metric keeps its centre. A crop also stands out there more than its
        object does in a photo. So thresholds start at their lower limit, and a search skips no
        place.
        """
        views_per_box = min(self.views.views_per_box, _CROP_VIEWS)
        return replace(
            self,
            views=ConfigDict(self.views, views_per_box=views_per_box, crowded_share=0),
            refit=ConfigDict(self.refit, mean_share=0),
            most_steps=0,
            thresholds=ConfigDict(self.thresholds, share=0),
            focus=ConfigDict(self.focus, examples=0, heat=0),
        )

    def steps_for(self, boxes: int) -> int:
        """The steps of tuning on so many examples."""
        limit = min(self.most_steps, self.steps * max(1, boxes / self.usual_boxes) ** 0.5)
        return round(min(limit, max(self.fewest_steps, self.steps_per_box * boxes)))
