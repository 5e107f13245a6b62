"""What a YOLO set declares in its ``data.yaml`` or beside its list of names: classes and parts."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from kfsod.core.file_tree import archive_of, is_file, is_folder, list_folder
from kfsod.core.images import is_image

from .entry import read_text, reading
from .parts import part_named, part_of_folders

_NAME_LISTS = ("classes.txt", "labels.txt", "_darknet.labels")
_YAML_SUFFIXES = (".yaml", ".yml")


class Declaration(NamedTuple):
    """The content of a file of class names.

    Attributes:
        file: That file.
        names: By index.
        keypoint_values: How many numbers a row's keypoints take.
        parts: For each part, the folders and lists of its images, as they are written.
    """

    file: Path
    names: dict[int, str]
    keypoint_values: int
    parts: dict[str, list[str]]


def is_yaml(file: Path) -> bool:
    return file.suffix.lower() in _YAML_SUFFIXES


def is_name_file(file: Path) -> bool:
    if is_yaml(file):
        return bool(re.search(r"""\bnames["']?\s*:""", read_text(file, errors="replace")))
    return file.name.lower() in _NAME_LISTS or file.suffix.lower() == ".names"


def read_declaration(file: Path) -> Declaration:
    with reading(file, "YOLO class names"):
        if not is_yaml(file):
            lines = read_text(file).strip().splitlines()
            return Declaration(file, dict(enumerate(lines)), 0, _darknet_parts(file.parent))
        # The base loader keeps names such as "no" and "010" as text.
        content = yaml.load(read_text(file), yaml.BaseLoader)
        keypoints, values_of_each = map(int, content.get("kpt_shape", (0, 0)))
        parts = _yaml_parts(content) or _darknet_parts(file.parent)
        return Declaration(file, _yaml_names(content["names"]), keypoints * values_of_each, parts)


def _yaml_names(names: Any) -> dict[int, str]:
    pairs = list(names.items() if isinstance(names, dict) else enumerate(_as_list(names)))
    if not all(isinstance(name, str) and str(index).isdecimal() for index, name in pairs):
        raise ValueError("'names' must be a list of names, or give a name for each class number")
    return {int(index): name for index, name in pairs}


def _yaml_parts(content: dict) -> dict[str, list[str]]:
    def is_set(value: str) -> bool:
        return value.strip() not in ("", "null", "~")

    base = content["path"] if is_set(content.get("path", "")) else ""
    parts: dict[str, list[str]] = {}
    for key, value in content.items():
        if key.isalpha() and (part := part_named(key)):
            for place in filter(is_set, _as_list(value)):
                is_absolute = re.match(r"[/\\]|[A-Za-z]:", place)
                whole = f"{base}/{place}" if base and not is_absolute else place
                parts.setdefault(part, []).append(whole)
    return parts


def _as_list(value: str | list) -> list:
    return [value] if isinstance(value, str) else value


def _darknet_parts(folder: Path) -> dict[str, list[str]]:
    """The lists that an ``obj.data`` names, or else those that are named after a part."""
    files = [folder / name for name in list_folder(folder).files]
    stated = [
        line.partition("=")[::2]
        for file in files
        if file.suffix.lower() == ".data"
        for line in read_text(file, errors="replace").splitlines()
    ]
    named = [(file.stem, file.name) for file in files if part_named(file.stem) and _is_list(file)]
    return {part: [place.strip()] for key, place in named + stated if (part := part_named(key))}


def _is_list(file: Path) -> bool:
    if file.suffix.lower() != ".txt":
        return False
    first_line = read_text(file, errors="replace").strip().partition("\n")[0]
    return is_image(Path(first_line.strip()))


def label_folder(image_folder: Path) -> Path:
    """Where the labels of a folder of images belong."""
    return _swap_last(image_folder, "images", "labels")


def image_folder(label_folder: Path) -> Path:
    return _swap_last(label_folder, "labels", "images")


def _swap_last(folder: Path, old: str, new: str) -> Path:
    parts = list(folder.parts)
    for index in reversed(range(len(parts))):
        if parts[index].lower() == old:
            beside = list_folder(Path(*parts[:index])).folders
            parts[index] = next((name for name in beside if name.lower() == new), new)
            break
    return Path(*parts)


def locate(written: str, base: Path) -> Path | None:
    """The folder or list that a path from `base` means, even one of another machine."""
    for place in _readings(written.replace("\\", "/"), base):
        if is_folder(place) or is_folder(label_folder(place)) or is_file(place):
            return place
    return None


def _readings(written: str, base: Path) -> Iterator[Path]:
    """The path as it stands, and then its ever shorter endings, while they name the same part."""
    place, archive = Path(os.path.normpath(base / written)), archive_of(base)
    if archive is None or place.is_relative_to(archive):
        yield _in_any_case(Path(place.anchor), place.parts[1:])
    names = [name for name in written.split("/") if name not in ("", ".", "..")]
    part = part_of_folders(names[-2:])
    for start in range(len(names)):
        if part_of_folders(names[start:][-2:]) == part:
            yield _in_any_case(base, names[start:])


def _in_any_case(folder: Path, names: Sequence[str]) -> Path:
    """A path that may have been written where letter case does not count."""
    for name in names:
        if not is_folder(folder / name) and not is_file(folder / name):
            folders, files = list_folder(folder)
            name = next((one for one in folders + files if one.casefold() == name.casefold()), name)
        folder /= name
    return folder
