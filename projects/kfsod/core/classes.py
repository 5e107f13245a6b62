"""What a search must know of the learnt classes, whichever model finds them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .boxes import box_ious, long_and_short_sides, shares_inside
from .examples import ExampleImage, is_negative
from .labelled import count_boxes
from .scale import WorkingScale

# Examples that overlap this much show that their classes can share a box. It is lower than the
# overlap at which a search takes two boxes for one object, since found boxes are less exact.
_SHARED_BOX = 0.55
# An example lies in another of its class if this share of it does, and it is this much smaller.
_NESTED_SHARE, _NESTED_IOU = 0.9, 0.4
# Sizes vary at least this much, as found boxes are not exact.
_LEAST_SPREAD = 0.08


class Look(NamedTuple):
    """One way to show an image: at `zoom` times the working scale, and perhaps `mirrored`."""

    zoom: float = 1.0
    mirrored: bool = False


@dataclass(frozen=True)
class Classes:
    """L classes.

    Attributes:
        names: What a predictor's labels index. Negative classes come last.
        scale: How large to show images. None shows them as they are.
        thresholds: For each class, the score from which a box is reported by default.
        sizes: Each class's median long and short side, in pixels of an image like the examples'.
        size_spread: How far the logarithms of those sides vary within a class.
        size_weight: How much a box's size counts towards its name.
        companions: Pairs of labels, the lower first, that the examples show on nearly the same
            box, as a tablet and its screen. A label paired with itself is of a class whose objects
            lie inside one another.
        focus_heat: The finest scale is searched only where half of it gave this much heat.
        looks: An image is searched once in each of these ways, and the results are averaged.
    """

    names: tuple[str, ...]
    scale: WorkingScale | None
    thresholds: tuple[float, ...]
    sizes: tuple[tuple[float, float], ...]
    size_spread: float = 1.0
    size_weight: float = 0.0
    companions: tuple[tuple[int, int], ...] = ()
    focus_heat: float = 0.0
    looks: tuple[Look, ...] = (Look(),)

    @classmethod
    def from_examples(
        cls, images: Sequence[ExampleImage], scale: WorkingScale | None, threshold: float
    ) -> Classes:
        present = count_boxes(image.record for image in images)
        names = tuple(sorted(present, key=lambda name: (is_negative(name), name)))
        sides = defaultdict(list)
        for image in images:
            own = example_zoom(image, scale) * long_and_short_sides(image.record.boxes)
            for row, name in image.record.usable():
                sides[name].append(own[row])
        medians = {name: np.median(sides[name], axis=0) for name in names}
        errors = np.concatenate([np.log(sides[name] / medians[name]) for name in names])
        return cls(
            names,
            scale,
            thresholds=(threshold,) * len(names),
            sizes=tuple(tuple(medians[name].tolist()) for name in names),
            size_spread=max(_LEAST_SPREAD, float(errors.std())),
            companions=_companions(images, names),
        )

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Classes:
        """The inverse of `dataclasses.asdict`, also after a trip through JSON."""
        own = {key: _as_tuples(value) for key, value in fields.items()}
        own["scale"] = fields["scale"] and WorkingScale(**fields["scale"])
        own["looks"] = tuple(Look(*look) for look in fields.get("looks", [Look()]))
        return cls(**own)

    @property
    def reported(self) -> tuple[str, ...]:
        """The classes that users asked to find."""
        return tuple(name for name in self.names if not is_negative(name))


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value


def example_zoom(image: ExampleImage, scale: WorkingScale | None) -> float:
    """From an example's pixels to those of an image of the examples' usual size."""
    if scale is None or image.is_crop:
        return 1.0
    return scale.example_cells(image.source_side) / scale.area_cells(image.source_side)


def _companions(
    images: Sequence[ExampleImage], names: Sequence[str]
) -> tuple[tuple[int, int], ...]:
    """The pairs that are the rule for a class and not a slip: a third of its examples show it."""
    seen: dict[tuple[int, int], int] = defaultdict(int)
    for image in images:
        rows = [row for row, name in image.record.usable() if not is_negative(name)]
        record = image.record.select(rows)
        boxes, labels = record.boxes, record.labels(names)
        ious, same_class = box_ious(boxes, boxes), labels[:, None] == labels
        nested = same_class & (shares_inside(boxes, boxes) > _NESTED_SHARE) & (ious < _NESTED_IOU)
        shared = (labels[:, None] < labels) & (ious > _SHARED_BOX)
        for first, second in np.argwhere(nested | shared):
            seen[int(labels[first]), int(labels[second])] += 1
    counts = count_boxes(image.record for image in images)
    return tuple(
        pair
        for pair, times in sorted(seen.items())
        if 3 * times >= min(counts[names[label]] for label in pair)
    )
