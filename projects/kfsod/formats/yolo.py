"""The YOLO format: one text file per image, and a file of class names."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import yaml

from kfsod.core.file_tree import is_file, is_folder, walk_files
from kfsod.core.images import is_image
from kfsod.errors import InputError

from .entry import MODEL_LABELLED, Entry, Group, Notes, read_lines, read_text
from .exports import Detected, Export
from .parts import TEST_PARTS, part_of_folders
from .yolo_rows import RowReader, read_rows, starts_with_row
from .yolo_sets import (
    Declaration,
    image_folder,
    is_name_file,
    is_yaml,
    label_folder,
    locate,
    read_declaration,
)

NAME = "YOLO"


class _Member(NamedTuple):
    """An image of a set, by its path with or without a suffix, and its label file if it has one."""

    image: Path
    labels: Path | None


_Parts = dict[str | None, list[_Member]]


def label_files(files: Sequence[Path]) -> list[Path]:
    """The text files that hold rows of boxes, or are empty, or are named after an image."""
    texts = [file for file in files if file.suffix.lower() == ".txt" and not is_name_file(file)]
    if not texts:
        return []
    images = {(file.parent, file.stem) for file in files if is_image(file)}
    image_folder_of = cache(image_folder)
    return [
        file
        for file in texts
        if (image_folder_of(file.parent), file.stem) in images
        or (file.parent, file.stem) in images
        or starts_with_row(file)
        or not read_text(file, errors="replace").strip()
    ]


def file_groups(name_file: Path, notes: Notes) -> list[Group]:
    """The labels that one ``data.yaml`` or list of names is for."""
    declaration = read_declaration(name_file)
    parts = _declared_parts(declaration, notes)
    if not parts:
        files = walk_files(name_file.parent)
        others = [file.parent for file in files if is_name_file(file)]
        labels = label_files(files)
        own = [file for file in labels if _nearest(file, others) == name_file.parent]
        parts = _parts_by_folder(declaration, own or labels, files, name_file.parent)
    return _groups(declaration, parts, notes)


def folder_groups(
    folder: Path, files: Sequence[Path], name_files: Sequence[Path], notes: Notes
) -> list[Group]:
    """The labels among `files`, each under the names that are declared for it, or nearest to it."""
    groups, undeclared = [], []
    owners: dict[Path, Declaration] = {}
    for declaration in map(read_declaration, name_files):
        if parts := _declared_parts(declaration, notes, within=folder):
            groups += _groups(declaration, parts, notes)
            members = (member for one in parts.values() for member in one)
            owners |= {member.labels: declaration for member in members if member.labels}
        else:
            undeclared.append(declaration)

    by_folder = {declaration.file.parent: declaration for declaration in undeclared}
    owned = defaultdict(list)
    for file in label_files([file for file in files if file not in owners]):
        owned[_nearest(file, by_folder)].append(file)
    idle = [one for one in undeclared if one.file.parent not in owned]
    if None in owned and len(idle) == 1 and not groups:  # As in cfg/obj.names.
        owned[idle[0].file.parent] = owned.pop(None)
    if groups or owned.keys() - {None}:
        notes.add("skipped label files that belong to no part", *owned.get(None, []))
    for place, labels in owned.items():
        if place is not None:
            declaration = by_folder[place]
            parts = _parts_by_folder(declaration, labels, files, folder)
            groups += _groups(declaration, parts, notes)
            owners |= dict.fromkeys(labels, declaration)
    _require_one_naming(owners, undeclared)
    return groups


def _nearest(file: Path, folders: Iterable[Path]) -> Path | None:
    return next((parent for parent in file.parents if parent in folders), None)


def _require_one_naming(owners: dict[Path, Declaration], undeclared: list[Declaration]) -> None:
    """Stop if a file of names that no labels go by lies above some that go by other names."""
    used = {declaration.file for declaration in owners.values()}
    unused = [declaration for declaration in undeclared if declaration.file not in used]
    for other in unused:
        for file, own in owners.items():
            shared = own.names.keys() & other.names.keys()
            differs = any(
                own.names[index].strip() != other.names[index].strip() for index in shared
            )
            if differs and file.is_relative_to(other.file.parent):
                raise InputError(
                    f"{own.file} and {other.file} name the classes differently; give the right one"
                )


def _declared_parts(declaration: Declaration, notes: Notes, within: Path | None = None) -> _Parts:
    """The parts that are declared, with no members for one that has no labels.

    There are none if the declaration lies above the folder `within`, or no longer fits its set.
    """
    base = declaration.file.parent
    if within is not None and not base.is_relative_to(within):
        return {}
    parts: _Parts = {part: [] for part in declaration.parts}
    lost = []
    for part, paths in declaration.parts.items():
        for written in paths:
            if place := locate(written, base):
                parts[part] += _members(place, base)
            else:
                lost.append((part, written))
    if lost:
        named = _parts_by_name(declaration)
        if list(named) == [None] and not any(parts.values()):  # All was gathered into one folder.
            return {}
        taken = {member for members in parts.values() for member in members}
        for part, written in lost:
            if not parts[part] and part in named and taken.isdisjoint(named[part]):
                parts[part] = named[part]
            else:
                notes.add(f"skipped paths of {declaration.file} that lead nowhere", written)
    parts = {part: one if any(m.labels for m in one) else [] for part, one in parts.items()}
    if parts.get("val") and not parts.get("test"):  # Exports declare it though they have none.
        parts.pop("test", None)
    return parts


def _parts_by_name(declaration: Declaration) -> _Parts:
    """The parts that the folders are named after, for when the declared paths lead nowhere."""
    files = walk_files(declaration.file.parent)
    if sum(is_yaml(file) and is_name_file(file) for file in files) > 1:
        return {}  # The folders may be those of the other set.
    return dict(_parts_by_folder(declaration, label_files(files), files, declaration.file.parent))


def _members(place: Path, base: Path) -> list[_Member]:
    """The images of a folder, or of a file that lists them."""
    if is_folder(place) or not is_file(place):
        files = list(dict.fromkeys(walk_files(place) + walk_files(label_folder(place))))
        return _pair(label_files(files), [file for file in files if file.is_relative_to(place)])

    @cache
    def find_folder(written: str) -> tuple[Path, Path]:
        folder = locate(written, place.parent) or locate(written, base) or place.parent / written
        return folder, label_folder(folder)

    members = []
    for line in read_lines(place):
        written, _, name = line.replace("\\", "/").rpartition("/")
        images, labels = find_folder(written)
        candidates = (folder / f"{Path(name).stem}.txt" for folder in (labels, images))
        members.append(_Member(images / name, next(filter(is_file, candidates), None)))
    return members


def _pair(labels: Sequence[Path], files: Iterable[Path]) -> list[_Member]:
    """A member for each label file, and for each image among `files` that has none."""
    images = {(file.parent, file.stem): file for file in files if is_image(file)}
    image_folder_of = cache(image_folder)
    members, labelled = [], set()
    for file in labels:
        folder = file.parent if (file.parent, file.stem) in images else image_folder_of(file.parent)
        members.append(_Member(folder / file.stem, file))
        labelled.add((folder, file.stem))
    # A label file that has no image in its place may be for one of its name that lies elsewhere.
    sought = {stem for _, stem in labelled - images.keys()}
    bare = [file for key, file in images.items() if key not in labelled and key[1] not in sought]
    return members + [_Member(file, None) for file in bare]


def _parts_by_folder(
    declaration: Declaration, labels: Sequence[Path], files: Sequence[Path], root: Path
) -> _Parts:
    folders = {file.parent for file in labels}
    folders |= set(map(image_folder, folders))

    @cache
    def part_of(folder: Path) -> str | None:
        below = folder.relative_to(root).parts if folder.is_relative_to(root) else ()
        return part_of_folders(below, declaration.names.values())

    parts = defaultdict(list)
    for member in _pair(labels, [file for file in files if file.parent in folders]):
        parts[part_of((member.labels or member.image).parent)].append(member)
    return parts


def _groups(declaration: Declaration, parts: _Parts, notes: Notes) -> list[Group]:
    def read(part: str | None) -> list[Entry]:
        if part and not parts[part]:
            paths = ", ".join(declaration.parts[part])
            raise InputError(f"{declaration.file}: found no labels for its '{part}', {paths}")
        if part in TEST_PARTS:
            both = set(parts[part]).intersection(parts.get("train", []))
            names = sorted(member.image.name for member in both)
            notes.add(f"images that {declaration.file} also lists for training", *names)
        return _parse(declaration, parts[part])

    return [Group(NAME, part, partial(read, part)) for part in parts]


def _parse(declaration: Declaration, members: list[_Member]) -> list[Entry]:
    """In this format, an image with no label file has no object."""
    rows = [read_rows(member.labels) if member.labels else [] for member in members]
    every_row = [row for own in rows for row in own]
    reader = RowReader(every_row, declaration)
    return [
        Entry(labels or image, [str(image)], (0, 0), list(map(reader.box, own)), relative=True)
        for (image, labels), own in zip(members, rows, strict=True)
    ]


def _data_yaml(classes: Sequence[str]) -> str:
    content = dict(train="images", val="images", names=dict(enumerate(classes)))
    remark = f"# {MODEL_LABELLED}. To score a model, set val to other images.\n"
    return remark + yaml.safe_dump(content, allow_unicode=True, sort_keys=False)


def _image_text(image: Detected, classes: Sequence[str]) -> str:
    # Ultralytics takes all the rows of a file for polygons if one is.
    as_polygons = any(found.polygon for found in image.objects)
    lines = []
    for found in image.objects:
        x0, y0, x1, y1 = found.box
        if as_polygons:
            values = image.fractions(found.polygon or [(x0, y0), (x1, y0), (x1, y1), (x0, y1)])
        else:
            values = image.fractions([((x0 + x1) / 2, (y0 + y1) / 2), (x1 - x0, y1 - y0)])
        numbers = " ".join(f"{value:.6f}" for value in values)
        lines.append(f"{classes.index(found.name)} {numbers}\n")
    return "".join(lines)


EXPORT = Export(
    settings={"yolo/data.yaml": _data_yaml},
    image_file="yolo/labels/{}.txt",
    image_text=_image_text,
    photos="yolo/images",
    numbers_classes=True,
    cache="yolo/labels.cache",
)
