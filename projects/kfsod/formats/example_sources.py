"""Examples in the forms that users bring: label sets, dicts and class files."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from kfsod.core.example_set import ExampleSet
from kfsod.core.examples import ExampleImage, is_negative
from kfsod.core.labelled import LabelledImage, clean_name, count_boxes, read_pixels
from kfsod.errors import InputError

from .class_file import LearntClasses, is_class_file
from .inputs import ImageInput, as_list, list_images, to_pixels
from .label_sets import read_labels

#: Exported labels, a class file, a dict of ``image``, ``bboxes`` and ``labels`` (names), or an
#: example that was gathered before.
ExampleSource = str | Path | Mapping[str, Any] | ExampleImage


def gather_examples(
    sources: Sequence[ExampleSource],
    negatives: Sequence[ImageInput] = (),
    complete: bool = False,
    image_root: Path | None = None,
) -> list[ExampleImage]:
    """Read all sources. A photo that comes twice is kept once, with the boxes of both."""
    examples, complete_photos = ExampleSet(), []
    examples.add_stored([source for source in sources if isinstance(source, ExampleImage)])
    for index, source in enumerate(sources):
        if isinstance(source, ExampleImage):
            continue
        if is_class_file(source):
            stored = LearntClasses.load(Path(str(source))).examples
            examples.add_stored([_with_clean_names(example) for example in stored])
            continue
        for record, pixels, is_complete in _photos(source, index, complete, image_root):
            photo = examples.add_photo(record, pixels)
            examples.mark_complete(photo, record.complete_for)
            complete_photos += [photo] if is_complete else []
    for index, image in enumerate(list_images(negatives)):
        name = image if isinstance(image, Path) else Path(f"negative {index}")
        pixels = to_pixels(image)
        if examples.has_boxes(pixels):
            raise InputError(f"{name}: given as a negative, but it also has example boxes")
        complete_photos.append(examples.add_photo(_record(name, pixels, [], []), pixels))

    classes = count_boxes(example.record for example in examples.images)
    if all(map(is_negative, classes)):
        named = ", ".join(str(source) for source in sources if isinstance(source, str | Path))
        raise InputError(f"{named or 'the examples'}: no box to learn from")
    # That holds for today's classes only: nobody has looked for those that are added later.
    for photo in complete_photos:
        examples.mark_complete(photo, [name for name in classes if not is_negative(name)])
    return examples.images


def _with_clean_names(example: ExampleImage) -> ExampleImage:
    """Format 1 kept names as they were typed."""
    record = replace(example.record, names=tuple(map(clean_name, example.record.names)))
    return replace(
        example, record=record, complete_for=frozenset(map(clean_name, example.complete_for))
    )


def _photos(
    source: str | Path | Mapping[str, Any], index: int, complete: bool, image_root: Path | None
) -> Iterator[tuple[LabelledImage, np.ndarray, bool]]:
    """Each photo's labels and pixels, and whether every object in it is boxed."""
    if isinstance(source, Mapping):
        if missing := {"image", "bboxes", "labels"} - set(source):
            raise InputError(f"example {index} lacks {', '.join(sorted(missing))}")
        image, pixels = source["image"], to_pixels(source["image"])
        name = Path(image) if isinstance(image, str | Path) else Path(f"example {index}")
        record = _record(name, pixels, source["bboxes"], source["labels"])
        yield record, pixels, bool(source.get("complete", complete))
        return
    for record in read_labels(source, image_root=image_root):
        # Unless the labels are complete, an image without boxes may just be unlabelled.
        if record.usable() or record.complete_for or complete:
            yield record, read_pixels(record), complete


def _record(name: Path, pixels: np.ndarray, boxes: Any, labels: Any) -> LabelledImage:
    names = tuple(clean_name(str(label)) for label in as_list(labels))
    if not all(names):
        raise InputError(f"{name}: a box has an empty name")
    corners = np.asarray(boxes, np.float32)
    if corners.size != 4 * len(names):
        raise InputError(f"{name}: needs one box of (x0, y0, x1, y1) for each of its labels")
    size = pixels.shape[1], pixels.shape[0]
    corners = corners.reshape(-1, 4).clip(0, size * 2)
    if not (corners[:, 2:] > corners[:, :2]).all():
        raise InputError(f"{name}: a box has no area in the image; boxes are (x0, y0, x1, y1)")
    return LabelledImage(name, size, corners.astype(np.float32), names, np.zeros(len(names), bool))
