"""The COCO format: one JSON file for all images."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kfsod.core.labelled import LabelledImage
from kfsod.errors import InputError

from .entry import Box, Entry, as_name, reading


def parse(file: Path, content: Any) -> list[Entry]:
    """The entries of a COCO file, given its decoded `content`."""
    with reading(file, "COCO"):
        names = {str(one["id"]): as_name(one["name"]) for one in content["categories"]}
        entries: dict[str, Entry] = {}
        for image in content["images"]:
            size = int(float(image.get("width") or 0)), int(float(image.get("height") or 0))
            entry = Entry(file, [str(image["file_name"])], size, [])
            if entries.setdefault(str(image["id"]), entry).references != entry.references:
                raise InputError(f"{file}: two images have the id {image['id']}")

        annotations = content["annotations"]
        # CVAT, known by its attributes, marks every object that was drawn as a mask as a crowd.
        all_crowds = all(map(_is_crowd, annotations))
        for one in annotations:
            image, category = str(one["image_id"]), str(one["category_id"])
            if image not in entries or category not in names:
                unknown = f"category {category}" if image in entries else f"image {image}"
                raise InputError(f"{file}: an annotation refers to {unknown}, which is not listed")
            x, y, width, height = map(float, one["bbox"])
            crowd = _is_crowd(one) and not all_crowds and "attributes" not in one
            ignored = crowd or bool(one.get("ignore"))
            entries[image].boxes.append(
                Box(names[category], (x, y, x + width, y + height), ignored)
            )
    return list(entries.values())


def _is_crowd(annotation: dict) -> bool:
    return bool(int(annotation.get("iscrowd") or 0))


def to_coco(
    images: Sequence[LabelledImage], classes: Sequence[str], file_names: Sequence[str]
) -> dict[str, Any]:
    """A COCO data set, with its annotations in the order of the images and their boxes."""
    annotations: list[dict] = []
    for image_id, image in enumerate(images, start=1):
        rows = zip(image.boxes.tolist(), image.labels(classes), image.ignored, strict=True)
        for (x0, y0, x1, y1), label, ignored in rows:
            annotations.append(
                dict(
                    id=len(annotations) + 1,
                    image_id=image_id,
                    category_id=int(label) + 1,
                    bbox=[x0, y0, x1 - x0, y1 - y0],
                    area=(x1 - x0) * (y1 - y0),
                    iscrowd=int(ignored),
                )
            )
    return dict(
        images=[
            dict(id=index, file_name=name, width=image.size[0], height=image.size[1])
            for index, (image, name) in enumerate(zip(images, file_names, strict=True), start=1)
        ],
        categories=[dict(id=index, name=name) for index, name in enumerate(classes, start=1)],
        annotations=annotations,
    )
