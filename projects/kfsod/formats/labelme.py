"""The LabelMe format: one JSON file per image."""

import logging
from math import dist
from pathlib import Path
from typing import Any

from .entry import Box, Entry, as_name, first_few, reading

logger = logging.getLogger(__name__)

_OPEN_SHAPES = ("point", "points", "line", "linestrip")


def parse(file: Path, content: Any) -> Entry:
    """The entry of a LabelMe file, given its decoded `content`. A shape gives its bounds."""
    with reading(file, "LabelMe"):
        objects: dict[tuple, list] = {}
        skipped = []
        for index, shape in enumerate(content["shapes"]):
            name, kind = as_name(shape["label"]), shape.get("shape_type")
            points = [(float(x), float(y)) for x, y in shape["points"]]
            if kind in _OPEN_SHAPES:
                skipped.append(f"'{name}'")
                continue
            if kind == "circle":
                (x, y), radius = points[0], dist(*points)
                points = [(x - radius, y - radius), (x + radius, y + radius)]
            # Polygons that share a label and a group are the visible parts of one object.
            grouped = kind == "polygon" and shape.get("group_id") is not None
            key = name, grouped, shape["group_id"] if grouped else index
            objects.setdefault(key, []).extend(points)
        boxes = []
        for (name, *_), points in objects.items():
            xs, ys = zip(*points, strict=True)
            boxes.append(Box(name, (min(xs), min(ys), max(xs), max(ys))))
        size = int(content.get("imageWidth") or 0), int(content.get("imageHeight") or 0)
    if skipped:
        logger.warning(
            "%s: skipped %d points and lines: %s", file, len(skipped), first_few(skipped)
        )
    stated = str(content.get("imagePath") or file.stem)
    # Renaming a pair of files leaves imagePath stale, and it may then name another image.
    current = Path(stated.replace("\\", "/")).stem == file.stem
    return Entry(file, [stated, file.stem] if current else [file.stem, stated], size, boxes)
