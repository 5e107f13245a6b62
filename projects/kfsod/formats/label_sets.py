"""Reading labels as labelling tools export them: COCO, VOC XML, YOLO, LabelMe or crops."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from kfsod.core.images import is_image, walk_files
from kfsod.core.labelled import LabelledImage
from kfsod.errors import InputError

from . import coco, labelme, voc, yolo
from .entry import Box, Entry, first_few, load_json, reading, to_records

TRAIN_PARTS = ("trainval", "train", "training")
TEST_PARTS = ("test", "valid", "val", "validation")

_LABEL_FOLDERS = ("annotations", "labels")


def read_labels(
    source: Path | str, parts: Sequence[str] = TRAIN_PARTS, image_root: Path | None = None
) -> list[LabelledImage]:
    """Read a label file or an exported folder.

    Args:
        source: A COCO, LabelMe or VOC file, a YOLO ``data.yaml``, or a folder.
        parts: Where a folder is split into parts, the first of these that it has is read.
        image_root: Where to look for the images. Default: beside the labels.
    """
    source = Path(source)
    if not source.exists():
        raise InputError(f"{source}: no such file or folder")
    folder = source if source.is_dir() else source.parent
    if source.is_dir():
        entries = _folder_entries(source, parts)
    elif yolo.is_name_list(source):
        entries = _yolo_entries(source, _part_of(walk_files(folder), folder, parts))
    elif source.suffix.lower() == ".xml":
        entries = [voc.parse(source)]
    elif source.suffix.lower() == ".json":
        entries = _json_entries([source], strict=True)
    else:
        raise InputError(f"{source}: not a label file; give a .json, .xml, data.yaml or a folder")
    if not entries:
        raise InputError(f"{source}: found no COCO, VOC, YOLO or LabelMe labels, nor class folders")
    if folder.resolve().name.lower() in _LABEL_FOLDERS:
        folder = folder.resolve().parent
    return to_records(entries, image_root or folder)


def _folder_entries(folder: Path, parts: Sequence[str]) -> list[Entry]:
    everything = walk_files(folder)
    files = _part_of(everything, folder, parts)
    formats = dict(
        JSON=_json_entries(_with_suffix(files, ".json"), strict=False),
        XML=_voc_entries(_with_suffix(files, ".xml"), folder, parts),
    )
    lists = [file for file in everything if yolo.is_name_list(file)]
    formats["YOLO"] = _yolo_entries(lists[0], files) if lists else []
    found = {kind: entries for kind, entries in formats.items() if entries}
    if len(found) > 1:
        raise InputError(f"{folder}: holds both {' and '.join(found)} labels; keep one kind")
    if found:
        return next(iter(found.values()))
    if rows := _yolo_files(files):
        raise InputError(f"{rows[0]}: YOLO labels need a data.yaml or classes.txt in {folder}")
    return _crop_entries(files, folder)


def _part_of(files: list[Path], folder: Path, parts: Sequence[str]) -> list[Path]:
    """The files of the first of `parts` that names a folder or a COCO file, or else all."""

    def names(file: Path) -> list[str]:
        *folders, name = file.relative_to(folder).as_posix().lower().split("/")
        words = re.findall("[a-z]+", name) if re.fullmatch(r"\D*(\d{4})?\D*\.json", name) else []
        return [folder.removesuffix("_data").rstrip("0123456789") for folder in folders] + words

    named = [(file, names(file)) for file in files]
    every_part = {*TRAIN_PARTS, *TEST_PARTS}
    # A lone "train" may as well be a class of that name.
    if len(every_part.intersection(word for _, words in named for word in words)) > 1:
        for part in parts:
            if chosen := [file for file, words in named if part in words]:
                return chosen
    return files


def _with_suffix(files: Iterable[Path], suffix: str) -> list[Path]:
    return [file for file in files if file.suffix.lower() == suffix]


def _json_entries(files: list[Path], strict: bool) -> list[Entry]:
    entries, coco_files = [], []
    for file in files:
        content = load_json(file)
        if isinstance(content, dict) and "shapes" in content:
            entries.append(labelme.parse(file, content))
        elif strict or (isinstance(content, dict) and "annotations" in content):
            entries += coco.parse(file, content)
            coco_files.append(str(file))
    if len(coco_files) > 1:
        raise InputError(f"there are several COCO files; name one: {first_few(coco_files)}")
    return entries


def _voc_entries(files: list[Path], folder: Path, parts: Sequence[str]) -> list[Entry]:
    for part in parts:
        if (listing := folder / "ImageSets" / "Main" / f"{part}.txt").is_file():
            with reading(listing, "list of images"):
                stems = {line.strip() for line in listing.read_text("utf-8-sig").splitlines()}
            return [voc.parse(file) for file in files if file.stem in stems]
    return [voc.parse(file) for file in files]


def _yolo_files(files: list[Path]) -> list[Path]:
    stems = {file.stem for file in files if is_image(file)}
    return [
        file
        for file in _with_suffix(files, ".txt")
        if (file.stem in stems or "labels" in file.parts[-3:-1]) and not yolo.is_name_list(file)
    ]


def _yolo_entries(name_list: Path, files: list[Path]) -> list[Entry]:
    label_files = _yolo_files(files)
    if not label_files:
        return []
    names = yolo.read_names(name_list)
    # In this format, an image with no label file has no object.
    labelled = {file.stem for file in label_files}
    bare = [file for file in files if is_image(file) and file.stem not in labelled]
    return [yolo.parse(file, names) for file in label_files] + [
        Entry(file, [file.name], (0, 0), []) for file in bare
    ]


def _crop_entries(files: list[Path], folder: Path) -> list[Entry]:
    """One folder per class, in which each picture is one object."""
    return [
        Entry(file, [file.name], (0, 0), [Box(file.parent.name, (0, 0, 1, 1))], relative=True)
        for file in files
        if is_image(file) and file.parent != folder
    ]
