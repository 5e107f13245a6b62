"""The YOLO format: one text file per image, and a list of class names."""

from pathlib import Path

import yaml

from kfsod.errors import InputError

from .entry import Box, Entry, reading

NAME_LISTS = ("classes.txt", "obj.names", "_darknet.labels")


def is_name_list(file: Path) -> bool:
    if file.suffix.lower() in (".yaml", ".yml"):
        return b"names" in file.read_bytes().replace(b"\0", b"")
    return file.name.lower() in NAME_LISTS


def read_names(file: Path) -> dict[int, str]:
    """Class names by index, from a ``data.yaml`` or a file of one name per line."""
    with reading(file, "YOLO class names"):
        if file.name.lower() in NAME_LISTS:
            lines = file.read_text("utf-8-sig").strip().splitlines()
            return {index: line.strip() for index, line in enumerate(lines)}
        # The base loader keeps names such as "no" and "010" as text.
        names = yaml.load(file.read_bytes(), yaml.BaseLoader)["names"]
        pairs = names.items() if isinstance(names, dict) else enumerate([*_as_list(names)])
        return {int(index): name for index, name in pairs}


def _as_list(names: str | list[str]) -> list[str]:
    return [names] if isinstance(names, str) else names


def parse(file: Path, names: dict[int, str]) -> Entry:
    """The entry of one label file. Its rows are boxes or polygons, in fractions of the image."""
    with reading(file, "YOLO labels"):
        lines = file.read_text("utf-8-sig").splitlines()
    boxes = [
        _box(line, names, f"{file}, line {number}")
        for number, line in enumerate(lines, start=1)
        if line.strip()
    ]
    mirrored = ["images" if part == "labels" else part for part in file.parent.parts]
    return Entry(file, ["/".join([*mirrored, file.stem])], (0, 0), boxes, relative=True)


def _box(line: str, names: dict[int, str], place: str) -> Box:
    with reading(place, "YOLO labels"):
        index, *values = map(float, line.split())
    if index not in names:
        raise InputError(f"{place}: class {index:g} is not among the {len(names)} class names")
    if len(values) in (4, 5):  # A fifth value is a detector's score.
        x, y, width, height = values[:4]
        corners = x - width / 2, y - height / 2, x + width / 2, y + height / 2
    elif len(values) >= 6 and len(values) % 2 == 0:
        corners = min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])
    else:
        raise InputError(f"{place}: {len(values)} numbers are neither a box nor a polygon")
    if max(corners) > 2:
        raise InputError(f"{place}: coordinates must be fractions of the image's size, not pixels")
    return Box(names[int(index)], corners)
