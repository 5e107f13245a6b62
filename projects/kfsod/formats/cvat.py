"""CVAT's own XML: one file for all the images, or all the frames, of a task or project."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element

from .entry import Box, Entry, Turn, around, as_number, as_size, bounds, reading
from .parts import part_named

NAME = "CVAT XML"


def recognises(root: Element) -> bool:
    return root.tag == "annotations"


def parse(file: Path, root: Element) -> list[Entry]:
    with reading(file, NAME):
        return [_image(file, image) for image in root.iterfind("image")] + _frames(file, root)


def _image(file: Path, image: Element) -> Entry:
    name, subset = image.attrib["name"], image.get("subset", "")
    with reading(f"{file}, image {name}", NAME):
        shapes = [(shape.attrib["label"], shape) for shape in image]
        size = as_size(image.get("width"), image.get("height"))
        return _entry(file, name, subset, size, shapes)


def _frames(file: Path, root: Element) -> list[Entry]:
    """The frames of "CVAT for video", whose shapes are listed by the object that they follow."""
    frames = defaultdict(list)
    for track in root.iterfind("track"):
        for shape in track:
            if shape.get("outside") != "1":
                frame = track.get("subset", ""), int(shape.attrib["frame"])
                frames[frame].append((track.attrib["label"], shape))
    return [
        _entry(file, f"frame_{number:06}", subset, (0, 0), frames[subset, number])
        for subset, number in sorted(frames)
    ]


def _entry(
    file: Path, name: str, subset: str, size: tuple[int, int], shapes: list[tuple[str, Element]]
) -> Entry:
    boxes, skipped = [], []
    polygons: dict[tuple, list] = defaultdict(list)
    for index, (label, shape) in enumerate(shapes):
        if shape.tag == "polygon":  # Those of one label and group are the parts of one object.
            group = int(shape.get("group_id") or 0) or f"shape {index}"
            polygons[label, group] += [xy.split(",") for xy in shape.attrib["points"].split(";")]
        elif corners := _corners(shape):
            degrees = float(shape.get("rotation") or 0)
            turn = Turn(degrees, is_ellipse=shape.tag == "ellipse") if degrees else None
            boxes.append(Box(label, corners, turn=turn))
        else:
            skipped.append(f"{shape.tag} '{label}'")
    boxes += [Box(label, bounds(points)) for (label, _), points in polygons.items()]
    # A project's export has a folder of images for each subset, and a task's has one for all.
    reference = f"images/{subset}/{name}" if subset else f"images/{name}"
    return Entry(file, [reference], size, boxes, part=part_named(subset), skipped=skipped)


def _corners(shape: Element) -> Sequence[float] | None:
    def numbers(*keys: str) -> list[float]:
        return [as_number(shape.attrib[key]) for key in keys]

    if shape.tag == "box":
        return numbers("xtl", "ytl", "xbr", "ybr")
    if shape.tag == "ellipse":
        x, y, radius_x, radius_y = numbers("cx", "cy", "rx", "ry")
        return around(x, y, 2 * radius_x, 2 * radius_y)
    if shape.tag == "mask":
        left, top, width, height = numbers("left", "top", "width", "height")
        return left, top, left + width, top + height
    return None
