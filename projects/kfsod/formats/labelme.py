"""The LabelMe format: one JSON file per image, which may hold the image too."""

from base64 import b64decode
from collections import defaultdict
from functools import partial
from math import dist
from pathlib import Path
from typing import Any

import numpy as np

from kfsod.core.images import decode_image

from .entry import (
    Box,
    Entry,
    as_name,
    as_number,
    as_size,
    bounds,
    load_json,
    paired_references,
    reading,
)

NAME = "LabelMe"

_OPEN_SHAPES = ("point", "points", "line", "linestrip")


def recognises(content: Any) -> bool:
    return isinstance(content, dict) and "shapes" in content


def parse(file: Path, content: Any) -> list[Entry]:
    """The entry of a LabelMe file, given its decoded `content`. A shape gives its bounds."""
    with reading(file, NAME):
        objects, skipped = defaultdict(list), []
        for index, shape in enumerate(content["shapes"]):
            name, kind = as_name(shape["label"]), shape.get("shape_type")
            points = [(as_number(x), as_number(y)) for x, y in shape["points"]]
            if kind in _OPEN_SHAPES or not points:
                skipped.append(f"{kind} '{name}'")
                continue
            if kind == "circle":
                (x, y), radius = points[0], dist(*points)
                points = [(x - radius, y - radius), (x + radius, y + radius)]
            # Polygons that share a label and a group are the visible parts of one object.
            grouped = kind == "polygon" and shape.get("group_id") is not None
            objects[name, grouped, shape["group_id"] if grouped else index].extend(points)
        boxes = [Box(name, bounds(points)) for (name, *_), points in objects.items()]
        size = as_size(content.get("imageWidth"), content.get("imageHeight"))
    references = paired_references(file, str(content.get("imagePath") or ""))
    embedded = partial(_embedded_image, file) if content.get("imageData") else None
    return [Entry(file, references, size, boxes, skipped=skipped, embedded=embedded)]


def _embedded_image(file: Path) -> np.ndarray:
    """Read the file again, so that a large set does not keep its images in memory."""
    with reading(file, NAME):
        return decode_image(b64decode(load_json(file)["imageData"]), f"{file}: imageData")
