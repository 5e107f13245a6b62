"""Images and examples in the forms that users bring."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from mmdet.evaluation.functional import bbox_overlaps
from PIL import Image, ImageOps

from kfsod.datasets import LabelledImage, read_labels
from kfsod.datasets.example_set import ExampleImage, compact, is_negative
from kfsod.datasets.images import check_size, is_image, read_image, to_8_bit, walk_files
from kfsod.datasets.record import count_boxes
from kfsod.datasets.transforms import read_pixels
from kfsod.errors import InputError

from .class_file import SUFFIX, LearntClasses

#: A file, a PIL image, or an array in BGR order as in MMDetection.
ImageInput = str | Path | Image.Image | np.ndarray
#: Exported labels, a class file, or a dict of ``image``, ``bboxes`` and ``labels`` (names).
ExampleSource = str | Path | Mapping[str, Any]


def as_list(one_or_many: Any) -> list:
    single = isinstance(one_or_many, ImageInput | Mapping)
    return [one_or_many] if single else list(one_or_many)


def is_class_file(source: ExampleSource) -> bool:
    return isinstance(source, str | Path) and Path(source).suffix.lower() == SUFFIX


def list_images(inputs: ImageInput | Iterable[ImageInput]) -> list[ImageInput]:
    """The inputs in order, with each folder replaced by the images below it."""
    images: list[ImageInput] = []
    for item in as_list(inputs):
        if not isinstance(item, str | Path):
            images.append(item)
        elif not (path := Path(item)).exists():
            raise InputError(f"{path}: no such file or folder")
        elif not path.is_dir():
            images.append(path)
        elif found := list(filter(is_image, walk_files(path))):
            images += found
        else:
            raise InputError(f"{path}: holds no images")
    return images


def to_pixels(image: ImageInput) -> np.ndarray:
    """Upright 8-bit BGR pixels, shape (H, W, 3)."""
    if isinstance(image, str | Path):
        return read_image(Path(image))
    if isinstance(image, Image.Image):
        check_size(image.size, "a PIL image")
        upright = ImageOps.exif_transpose(image)
        if upright.mode.startswith("I"):  # Converting 16-bit grey to RGB would turn it white.
            return to_pixels(np.asarray(upright).astype(np.uint16))
        return cv2.cvtColor(np.asarray(upright.convert("RGB")), cv2.COLOR_RGB2BGR)
    pixels = np.atleast_3d(image)
    if np.ndim(image) not in (2, 3) or pixels.shape[2] not in (1, 3, 4) or not pixels.size:
        raise InputError(f"an array of shape {np.shape(image)} is not an (H, W, channels) image")
    check_size(pixels.shape[1::-1], "an array")
    return to_8_bit(pixels[..., [0, 1, 2] if pixels.shape[2] > 1 else [0, 0, 0]], "an array")


def gather_examples(
    sources: Sequence[ExampleSource], negatives: Sequence[ImageInput], complete: bool
) -> list[ExampleImage]:
    """Read all sources. An image that comes twice is kept once, with the boxes of both."""
    examples: dict[bytes, ExampleImage] = {}
    for index, source in enumerate(sources):
        for example in _read_source(source, index, complete):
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


def _read_source(source: ExampleSource, index: int, complete: bool) -> Iterator[ExampleImage]:
    if isinstance(source, Mapping):
        if missing := {"image", "bboxes", "labels"} - set(source):
            raise InputError(f"example {index} lacks {', '.join(sorted(missing))}")
        pixels = to_pixels(source["image"])
        record = _record(Path(f"example {index}"), pixels, source["bboxes"], source["labels"])
        yield from compact(replace(record, complete=complete), pixels)
    elif is_class_file(source):
        yield from LearntClasses.load(Path(source)).examples
    else:
        for record in read_labels(source):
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
        np.flatnonzero(bbox_overlaps(old.boxes, new.boxes).max(1, initial=0) < 0.7).tolist()
    )
    record = replace(
        new,
        boxes=np.concatenate([kept.boxes, new.boxes]),
        names=kept.names + new.names,
        ignored=np.concatenate([kept.ignored, new.ignored]),
    )
    return replace(later, record=record)
