"""The PASCAL VOC format: one XML file per image."""

from pathlib import Path, PureWindowsPath
from xml.etree import ElementTree

from .entry import Box, Entry, reading


def parse(file: Path) -> Entry:
    """The entry of one XML file."""
    with reading(file, "VOC XML"):
        root = ElementTree.fromstring(file.read_bytes())
        if root.tag != "annotation":
            raise ValueError(f"its root is <{root.tag}>, not <annotation>")
        width, height = (
            int(float(_text(root, f"size/{side}", "0"))) for side in ("width", "height")
        )
        boxes = [_box(element) for element in root.iterfind("object")]

    # Renaming a pair of files leaves <filename> stale, so the XML file's own name comes first.
    stated = PureWindowsPath(_text(root, "filename", file.stem))
    name = stated.name if stated.stem == file.stem and stated.suffix else f"{file.stem}.jpg"
    references = [name, file.stem, stated.name]
    if file.parent.name == "Annotations":
        references.insert(0, f"../JPEGImages/{name}")
    return Entry(file, references, (width, height), boxes)


def _box(element: ElementTree.Element) -> Box:
    corners = (_text(element, f"bndbox/{corner}") for corner in ("xmin", "ymin", "xmax", "ymax"))
    x0, y0, x1, y1 = map(float, corners)
    difficult = _text(element, "difficult", "0").lower() in ("1", "true")
    # VOC counts pixels from 1 and includes both ends.
    return Box(_text(element, "name"), (x0 - 1, y0 - 1, x1, y1), difficult)


def _text(element: ElementTree.Element, path: str, default: str | None = None) -> str:
    if text := (element.findtext(path) or "").strip() or default:
        return text
    raise KeyError(path)
