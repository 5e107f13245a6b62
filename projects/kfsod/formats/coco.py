"""The COCO format: one JSON file for all images."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kfsod import __version__
from kfsod.core.labelled import LabelledImage
from kfsod.errors import InputError

from .entry import MODEL_LABELLED, Box, Entry, Origin, Turn, as_name, as_size, bounds, reading
from .exports import Detected, Export, FoundObject, Listing, Outline, Overview, json_array, to_json

NAME = "COCO"
DETECTIONS = "detections.json"


def recognises(content: Any) -> bool:
    return isinstance(content, dict) and "annotations" in content


def parse(file: Path, content: Any) -> list[Entry]:
    """The entries of a COCO file, given its decoded `content`."""
    with reading(file, NAME):
        names = _category_names(file, content["categories"])
        entries = _image_entries(file, content)
        annotations = content["annotations"]
        # CVAT, known by its attributes, marks every object that was drawn as a mask as a crowd.
        all_crowds = all(map(_is_crowd, annotations))
        for one in annotations:
            image, category = _id(one["image_id"]), _id(one["category_id"])
            if image not in entries or category not in names:
                unknown = f"category {category}" if image in entries else f"image {image}"
                raise InputError(f"{file}: an annotation refers to {unknown}, which is not listed")
            is_crowd = _is_crowd(one) and not all_crowds and "attributes" not in one
            ignored = is_crowd or bool(one.get("ignore"))
            entries[image].boxes.append(Box(names[category], _corners(one), ignored, _turn(one)))
    return list({id(entry): entry for entry in entries.values()}.values())


def _id(value: object) -> object:
    """Files give one id as 7, as 7.0 and as "7"."""
    return int(value) if isinstance(value, str) and value.isdecimal() else value


def _category_names(file: Path, categories: list[dict]) -> dict[object, str]:
    names: dict[object, str] = {}
    for category in categories:
        name = as_name(category["name"])
        if names.setdefault(_id(category["id"]), name) != name:
            raise InputError(f"{file}: two categories have the id {category['id']}")
    return names


def _image_entries(file: Path, content: dict) -> dict[object, Entry]:
    """By image id. An image that is listed under several ids has one entry."""
    info = content.get("info")
    photo_folder = info.get("photo_folder") if isinstance(info, dict) else None
    by_id: dict[object, Entry] = {}
    by_name: dict[str, Entry] = {}
    for image in content["images"]:
        name = str(image["file_name"])
        size = as_size(image.get("width"), image.get("height"))
        complete_for = frozenset(map(as_name, image.get("complete_for", ())))
        entry = Entry(file, [name], size, [], complete_for=complete_for)
        if photo_folder is not None:
            entry = _with_origin(entry, image, photo_folder)
        entry = by_name.setdefault(name, entry)
        if entry.size != size:
            raise InputError(f"{file}: two images of different sizes have the name {name}")
        if by_id.setdefault(_id(image["id"]), entry) is not entry:
            raise InputError(f"{file}: two images have the id {image['id']}")
    return by_id


def _with_origin(entry: Entry, image: dict, photo_folder: str) -> Entry:
    """Add what ``detections.json`` records of the photo or the video that an image came from."""
    name = str(image.get("video") or image["file_name"])
    origin = Origin(f"{photo_folder}/{name}" if photo_folder else name, image.get("file_size"))
    time = float(image["time"]) if "video" in image else None
    return entry._replace(references=[name], origin=origin, time=time)


def _is_crowd(annotation: dict) -> bool:
    return bool(int(annotation.get("iscrowd") or 0))


def _corners(annotation: dict) -> Sequence[float]:
    polygons = annotation.get("segmentation")
    if not annotation.get("bbox") and polygons and isinstance(polygons, list):
        return bounds([xy for one in polygons for xy in zip(one[::2], one[1::2], strict=True)])
    try:
        x, y, width, height = map(float, annotation["bbox"])
    except TypeError, ValueError:
        box, image = json.dumps(annotation["bbox"]), annotation["image_id"]
        raise ValueError(f"the bbox {box} of image {image} is not [x, y, width, height]") from None
    return x, y, x + width, y + height


def _turn(annotation: dict) -> Turn | None:
    """CVAT gives a turned box as it was before the turn."""
    attributes = annotation.get("attributes")
    degrees = float(attributes.get("rotation") or 0) if isinstance(attributes, dict) else 0
    return Turn(degrees) if degrees else None


def to_coco(
    images: Sequence[LabelledImage], classes: Sequence[str], file_names: Sequence[str]
) -> dict[str, Any]:
    """A COCO data set, with its annotations in the order of the images and their boxes."""
    annotations: list[dict] = []
    for image_id, image in enumerate(images, start=1):
        rows = zip(image.boxes.tolist(), image.labels(classes).tolist(), image.ignored, strict=True)
        for box, label, ignored in rows:
            annotations.append(_annotation(len(annotations) + 1, image_id, label, box, ignored))
    named = enumerate(zip(images, file_names, strict=True), start=1)
    return dict(
        info={},
        licenses=[],
        images=[_image(number, name, image.size) for number, (image, name) in named],
        categories=_categories(classes),
        annotations=annotations,
    )


def _categories(classes: Sequence[str]) -> list[dict]:
    return [dict(id=i, name=name, supercategory="") for i, name in enumerate(classes, start=1)]


def _image(number: int, file_name: str, size: tuple[int, int]) -> dict[str, Any]:
    return dict(id=number, file_name=file_name, width=size[0], height=size[1])


def _annotation(
    number: int, image_id: int, label: int, box: Sequence[float], is_crowd: bool = False
) -> dict[str, Any]:
    x0, y0, x1, y1 = box
    return dict(
        id=number,
        image_id=image_id,
        category_id=label + 1,
        bbox=[x0, y0, x1 - x0, y1 - y0],
        area=(x1 - x0) * (y1 - y0),
        segmentation=[],
        iscrowd=int(is_crowd),
    )


def _detections(overview: Overview) -> Listing:
    info = dict(description=MODEL_LABELLED, version=__version__, photo_folder=overview.photo_folder)
    head = to_json(dict(info=info, licenses=[], categories=_categories(overview.classes)))
    labels = {name: label for label, name in enumerate(overview.classes)}

    def annotations(image: Detected, before: int) -> list[dict]:
        numbered = enumerate(image.objects, start=before + 1)
        return [_scored(number, image.id, labels[one.name], one) for number, one in numbered]

    images = json_array(head.removesuffix("}") + ',\n"images": [', _searched_image)
    return Listing([images, json_array('\n], "annotations": [', annotations)], "]}\n")


def _searched_image(image: Detected, before: int) -> list[dict]:
    content = _image(image.id, image.file_name, image.size)
    if image.file_size is not None:
        content.update(file_size=image.file_size)
    if image.frame:
        content.update(video=image.source_name, frame=image.frame.number, time=image.frame.time)
    return [content]


def _scored(number: int, image_id: int, label: int, found: FoundObject) -> dict[str, Any]:
    content = _annotation(number, image_id, label, found.box)
    if found.polygon:
        polygon = [round(value, 2) for point in found.polygon for value in point]
        content.update(segmentation=[polygon], area=_polygon_area(found.polygon))
    box = [round(value, 2) for value in content["bbox"]]
    return content | dict(bbox=box, area=round(content["area"], 2), score=round(found.score, 4))


def _polygon_area(points: Outline) -> float:
    """By the shoelace formula."""
    sides = zip(points, [*points[1:], points[0]], strict=True)
    return abs(sum(x0 * y1 - x1 * y0 for (x0, y0), (x1, y1) in sides)) / 2


EXPORT = Export(listings={DETECTIONS: _detections})
