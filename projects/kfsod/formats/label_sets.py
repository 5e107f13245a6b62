"""Reading labels as labelling tools export them: a file, a folder or a zip, in any format."""

import logging
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kfsod.core.file_tree import is_file, is_folder, list_folder, walk_files
from kfsod.core.images import is_image
from kfsod.core.labelled import LabelledImage
from kfsod.errors import InputError

from . import coco, crops, cvat, label_studio, labelme, table, voc, yolo
from .entry import Entry, Group, Notes, first_few, load_json, read_text
from .own_files import OwnFiles, with_origins
from .parts import (
    TEST_PARTS,
    TRAIN_PARTS,
    group_by_part,
    part_in_file_name,
    part_named,
    part_of_folders,
    read_part,
)
from .records import check_entries, collector_paused
from .yolo_sets import is_name_file, is_yaml

__all__ = ["TEST_PARTS", "TRAIN_PARTS", "LabelSet", "read_label_set", "read_labels"]

logger = logging.getLogger(__name__)

_FORMATS_READ = (
    "COCO, VOC XML, YOLO, LabelMe, CVAT XML, Label Studio JSON, CSV (with the columns "
    f"{table.EXPECTED_COLUMNS}), or one folder of crops per class"
)
_PER_IMAGE_FORMATS = (voc.NAME, labelme.NAME)
_LABEL_FOLDERS = ("annotations", "labels")
_PARSED_SUFFIXES = (".json", ".xml", *table.SUFFIXES)
# Beside pictures, a file of these kinds is taken for labels in a format that is not read.
_DATA_SUFFIXES = (
    *(".jsonl", ".ndjson", ".geojson", ".yaml", ".yml", ".xlsx", ".xls", ".ods", ".parquet"),
    *(".tfrecord", ".record", ".mat", ".pkl", ".npy", ".npz", ".h5", ".shp", ".zip"),
)
_NOT_LABELS = {
    ".kfsod": "a class file; give labels here",
    ".onnx": "an exported model, which holds no examples; give labels, or its class file to learn",
}
# Formats round boxes differently, so two copies of a set may differ by this many pixels.
_ROUNDING = 1.5


class LabelSet(NamedTuple):
    """What was read from a source.

    Attributes:
        format: Its name.
        part: The part that was read, or None if the set is not split.
        parts: All the parts that it has.
        images: Those of that part.
        notes: What was skipped, and whatever else its user should know.
    """

    format: str
    part: str | None
    parts: list[str]
    images: list[LabelledImage]
    notes: Notes


def read_labels(
    source: Path | str, parts: Sequence[str] = TRAIN_PARTS, image_root: Path | str | None = None
) -> list[LabelledImage]:
    """The images of `read_label_set`. Its notes are logged."""
    label_set = read_label_set(source, parts, image_root)
    for line in label_set.notes.summary():
        logger.warning("%s", line)
    return label_set.images


@collector_paused()
def read_label_set(
    source: Path | str, parts: Sequence[str] = TRAIN_PARTS, image_root: Path | str | None = None
) -> LabelSet:
    """Read a label file, an exported folder, or a zip of one.

    Args:
        source: It may also be a file or folder within a zip.
        parts: Where the set is split, the first of these that it has is read.
        image_root: Where the images are. Default: where the labels say, or else near them.
    """
    path = Path(os.path.abspath(source))
    if not is_folder(path) and not is_file(path):
        raise InputError(f"{source}: no such file or folder")
    image_folder = None if image_root is None else Path(image_root)
    if image_folder is not None and not is_folder(image_folder):
        raise InputError(f"{image_root}: no such folder of images")

    common = Notes()
    by_format = defaultdict(list)
    for group in (_folder_groups if is_folder(path) else _file_groups)(path, common):
        by_format[group.format].append(group)
    first, *others = (
        _read(path, groups, parts, image_folder, common) for groups in by_format.values()
    )
    for other in others:
        if not _agree(first.images, other.images):
            raise InputError(
                f"{source}: holds both {first.format} and {other.format} labels, which differ; "
                "give the file or folder that you mean"
            )
    return first


def _read(
    source: Path, groups: list[Group], parts: Sequence[str], image_root: Path | None, common: Notes
) -> LabelSet:
    """Read the groups of one format."""
    format_, notes = groups[0].format, Notes()
    part, entries = read_part(groups, parts, source, notes)
    for remark, things in common.remarks.items():
        notes.add(remark, *things)
    if format_ not in (*_PER_IMAGE_FORMATS, yolo.NAME, crops.NAME):
        _require_one_file_per_folder(entries, format_)
    if part is None and not is_folder(source):  # The name of val.json helps to find its images.
        named = part_in_file_name(source) or part_named(source.parent.name)
        entries = [entry._replace(part=named) for entry in entries] if named else entries
    checked = check_entries(with_origins(entries), _set_folder(source), image_root, notes)
    all_parts = list(dict.fromkeys(group.part for group in groups if group.part))
    return LabelSet(format_, part, all_parts, _one_record_per_image(checked), notes)


def _set_folder(source: Path) -> Path:
    """The folder of a whole set, of which `source` may be only the labels."""
    folder = source if is_folder(source) else source.parent
    if folder.name.lower() in _LABEL_FOLDERS:
        return folder.parent
    is_part_of_labels = folder.parent.name.lower() in _LABEL_FOLDERS and part_named(folder.name)
    return folder.parent.parent if is_part_of_labels else folder


def _file_groups(file: Path, notes: Notes) -> list[Group]:
    if kind := _NOT_LABELS.get(file.suffix.lower()):
        raise InputError(f"{file}: is {kind}")
    groups = []
    if is_yaml(file) or is_name_file(file):
        groups = yolo.file_groups(file, notes)
        if not groups:
            raise InputError(f"{file}: found no YOLO label files for these names")
    elif yolo.label_files([file]):
        groups = _yolo_groups(file, [file], notes)
        _require_yolo_names([] if groups else [file])
    elif file.suffix.lower() == ".xml" and not cvat.recognises(root := voc.load_xml(file)):
        groups = group_by_part(voc.NAME, [voc.parse(file, root)]) if voc.recognises(root) else []
    elif parsed := _parse(file, notes):
        groups = group_by_part(*parsed)
        if not groups:
            raise InputError(f"{file}: this {parsed[0]} file lists no labelled image")
    if not groups:
        raise _unknown_format(file)
    return groups


def _folder_groups(folder: Path, notes: Notes) -> list[Group]:
    own_files = OwnFiles()
    everything = walk_files(folder)
    files = own_files.other_files(folder)
    results = sorted(set(everything) - set(files))
    groups, unknown = _label_groups(folder, files, notes)
    if not groups and own_files.is_output_folder(folder):  # Then its results are what is meant.
        groups, _ = _label_groups(folder, everything, notes)
        if len(formats := dict.fromkeys(group.format for group in groups)) > 1:
            raise InputError(
                f"{folder}: holds results as {', '.join(formats)}; give the file or folder that "
                "you corrected, such as detections.json"
            )
        return groups or _no_labels(folder, [])
    results = [file for file in results if file.name == "detections.json"]
    notes.add("skipped results of kfsod, which are read only when named", *results)
    if groups:
        notes.add("skipped files that are in no label format", *unknown)
        return groups

    _require_yolo_names(yolo.label_files(files))
    if suspects := unknown or _possible_labels(files):
        raise _unknown_format(suspects[0])
    return crops.find_groups(folder, files, notes) or _no_labels(folder, results)


def _label_groups(folder: Path, files: list[Path], notes: Notes) -> tuple[list[Group], list[Path]]:
    """The labels among `files`, and the files that might have been labels and are not."""
    xml_files = [file for file in files if file.suffix.lower() == ".xml"]
    groups, unlisted = voc.listed_groups(xml_files, notes)
    listed = set(xml_files) - set(unlisted)
    by_format: dict[str, list[Entry]] = defaultdict(list)
    unknown = []
    for file in files:
        if file.suffix.lower() in _PARSED_SUFFIXES and file not in listed:
            if parsed := _parse(file, notes):
                by_format[parsed[0]] += parsed[1]
            else:
                unknown.append(file)
    for format_, entries in by_format.items():
        groups += group_by_part(format_, _with_named_parts(folder, format_, entries))
    return groups + _yolo_groups(folder, files, notes), unknown


def _parse(file: Path, notes: Notes) -> tuple[str, list[Entry]] | None:
    """The format and the entries of a file that describes itself, if it is in a known one."""
    suffix = file.suffix.lower()
    if suffix == ".json":
        content = load_json(file)
        if label_studio.recognises(content):
            return label_studio.NAME, label_studio.parse(file, content, notes)
        if labelme.recognises(content):
            return labelme.NAME, labelme.parse(file, content)
        if coco.recognises(content):
            return coco.NAME, coco.parse(file, content)
    elif suffix == ".xml":
        root = voc.load_xml(file)
        if cvat.recognises(root):
            return cvat.NAME, cvat.parse(file, root)
        if voc.recognises(root):
            return voc.NAME, [voc.parse(file, root)]
    elif suffix in (*table.SUFFIXES, ".txt") and (entries := table.parse(file)) is not None:
        return table.NAME, entries
    return None


def _yolo_groups(source: Path, files: list[Path], notes: Notes) -> list[Group]:
    """Their names may lie above `source`, if that is only a set's labels."""
    top = _set_folder(source)
    above = [folder for folder in source.parents if folder.is_relative_to(top)]
    nearby = [folder / name for folder in above for name in list_folder(folder).files]
    name_files = list(filter(is_name_file, nearby + files))
    if not name_files or not any(file.suffix.lower() == ".txt" for file in files):
        return []
    return yolo.folder_groups(source, files, name_files, notes)


def _with_named_parts(folder: Path, format_: str, entries: list[Entry]) -> list[Entry]:
    """Where a format declares no parts, exports name their folders or their files after them."""
    classes = {box.name for entry in entries for box in entry.boxes}
    classes = set(filter(part_named, classes))
    parts = {}
    for file in {entry.file for entry in entries}:
        parts[file] = part_of_folders(file.relative_to(folder).parts[:-1], classes)
        if format_ not in _PER_IMAGE_FORMATS:
            parts[file] = part_in_file_name(file) or parts[file]
    return [entry._replace(part=entry.part or parts[entry.file]) for entry in entries]


def _possible_labels(files: list[Path]) -> list[Path]:
    images = list(filter(is_image, files))
    stems, suffixes = {image.stem for image in images}, {image.suffix for image in images}

    def names_images(file: Path) -> bool:
        text = read_text(file, errors="replace")
        return file.stem in stems or any(suffix in text for suffix in suffixes)

    return [
        file
        for file in files
        if file.suffix.lower() in _DATA_SUFFIXES
        or (file.suffix.lower() == ".txt" and not _is_readme(file) and names_images(file))
    ]


def _is_readme(file: Path) -> bool:
    return file.name.lower().startswith(("readme", "licen"))


def _require_yolo_names(label_files: list[Path]) -> None:
    if rows := [file for file in label_files if read_text(file, errors="replace").strip()]:
        raise InputError(
            f"{rows[0]}: looks like YOLO labels, which need their data.yaml or classes.txt; "
            "give that file, or a folder that holds it"
        )


def _unknown_format(file: Path) -> InputError:
    return InputError(f"{file}: is in no label format that kfsod reads: {_FORMATS_READ}")


def _no_labels(folder: Path, results: list[Path]) -> list[Group]:
    hint = f". To read {results[0]}, name it" if results else ""
    raise InputError(f"{folder}: found no {_FORMATS_READ}{hint}")


def _require_one_file_per_folder(entries: list[Entry], format_: str) -> None:
    """Files for whole sets that lie side by side are versions or splits, and not one set."""
    by_folder = defaultdict(list)
    for file in dict.fromkeys(entry.file for entry in entries):
        by_folder[file.parent].append(file)
    for files in by_folder.values():
        if len(files) > 1:
            raise InputError(f"there are several {format_} files; name one: {first_few(files)}")


def _one_record_per_image(checked: list[tuple[Entry, LabelledImage]]) -> list[LabelledImage]:
    first: dict[Path, tuple[Entry, LabelledImage]] = {}
    for entry, record in checked:
        earlier_entry, earlier = first.setdefault(record.path, (entry, record))
        if earlier is not record and not _agree([earlier], [record]):
            raise InputError(
                f"{record.path}: has different labels in {earlier_entry.file} and in {entry.file}; "
                "give the file or folder that you mean"
            )
    return [record for _, record in first.values()]


def _agree(first: list[LabelledImage], second: list[LabelledImage]) -> bool:
    """Whether two sets have the same boxes, in any order."""

    def boxes_of(images: list[LabelledImage]) -> dict[tuple[str, str], list[np.ndarray]]:
        boxes = defaultdict(list)
        for image in images:
            for name, box in zip(image.names, image.boxes, strict=True):
                boxes[image.path.stem, name].append(box)
        return boxes

    def match(ones: list[np.ndarray], others: list[np.ndarray]) -> bool:
        gaps = np.abs(np.array(ones)[:, None] - np.array(others)).max(axis=2)
        return len(ones) == len(others) and max(*gaps.min(0), *gaps.min(1)) <= _ROUNDING

    ones, others = boxes_of(first), boxes_of(second)
    return ones.keys() == others.keys() and all(match(ones[key], others[key]) for key in ones)
