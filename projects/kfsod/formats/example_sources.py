"""Examples in the forms that users bring: label sets, dicts and class files."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from kfsod.core.boxes import box_ious
from kfsod.core.examples import ExampleImage, compact, is_negative
from kfsod.core.labelled import LabelledImage, count_boxes, read_pixels
from kfsod.errors import InputError

from .class_file import LearntClasses, is_class_file
from .inputs import ImageInput, list_images, to_pixels
from .label_sets import read_labels

#: Exported labels, a class file, or a dict of ``image``, ``bboxes`` and ``labels`` (names).
ExampleSource = str | Path | Mapping[str, Any]


def gather_examples(
    sources: Sequence[ExampleSource],
    negatives: Sequence[ImageInput],
    complete: bool,
    image_root: Path | None = None,
) -> list[ExampleImage]:
    """Read all sources. An image that comes twice is kept once, with the boxes of both."""
    examples: dict[bytes, ExampleImage] = {}
    for index, source in enumerate(sources):
        for example in _read_source(source, index, complete, image_root):
            earlier = examples.get(example.jpeg)
            examples[example.jpeg] = _merge(earlier, example) if earlier else example
    for index, image in enumerate(list_images(negatives)):
        name = image if isinstance(image, Path) else Path(f"negative {index}")
        pixels = to_pixels(image)
        for example in compact(_record(name, pixels, [], []), pixels):
            if examples.setdefault(example.jpeg, example).record.names:
                raise InputError(f"{name}: given as a negative, but it also has example boxes")
    if all(map(is_negative, count_boxes(example.record for example in examples.values()))):
        named = ", ".join(str(source) for source in sources if not isinstance(source, Mapping))
        raise InputError(f"{named or 'the examples'}: no box to learn from")
    return list(examples.values())


def _read_source(
    source: ExampleSource, index: int, complete: bool, image_root: Path | None
) -> Iterator[ExampleImage]:
    if isinstance(source, Mapping):
        if missing := {"image", "bboxes", "labels"} - set(source):
            raise InputError(f"example {index} lacks {', '.join(sorted(missing))}")
        pixels = to_pixels(source["image"])
        record = _record(Path(f"example {index}"), pixels, source["bboxes"], source["labels"])
        yield from compact(replace(record, complete=complete), pixels)
    elif is_class_file(source):
        yield from LearntClasses.load(Path(source)).examples
    else:
        for record in read_labels(source, image_root=image_root):
            # Unless the labels are complete, an image without boxes may just be unlabelled.
            if record.usable() or complete:
                yield from compact(replace(record, complete=complete), read_pixels(record))


def _record(name: Path, pixels: np.ndarray, boxes: Any, labels: Any) -> LabelledImage:
    names = (labels,) if isinstance(labels, str) else tuple(map(str, labels))
    corners = np.asarray(boxes, np.float32)
    if corners.size != 4 * len(names):
        raise InputError(f"{name}: needs one box of (x0, y0, x1, y1) for each of its labels")
    size = pixels.shape[1], pixels.shape[0]
    corners = corners.reshape(-1, 4).clip(0, size * 2)
    if not (corners[:, 2:] > corners[:, :2]).all():
        raise InputError(f"{name}: a box has no area in the image; boxes are (x0, y0, x1, y1)")
    return LabelledImage(name, size, corners.astype(np.float32), names, np.zeros(len(names), bool))


def _merge(earlier: ExampleImage, later: ExampleImage) -> ExampleImage:
    """The later boxes, and those of the earlier ones that they do not redraw or rename."""
    old, new = earlier.record, later.record
    kept = old.select(
        np.flatnonzero(box_ious(old.boxes, new.boxes).max(1, initial=0) < 0.7).tolist()
    )
    record = replace(
        new,
        boxes=np.concatenate([kept.boxes, new.boxes]),
        names=kept.names + new.names,
        ignored=np.concatenate([kept.ignored, new.ignored]),
    )
    return replace(later, record=record)
