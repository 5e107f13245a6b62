"""The PASCAL VOC format: one XML file per image, and perhaps lists of the parts."""

import ntpath
import posixpath
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from math import degrees
from pathlib import Path, PureWindowsPath
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from kfsod.core.file_tree import list_folder
from kfsod.core.images import is_image

from .entry import (
    MODEL_LABELLED,
    Box,
    Entry,
    Group,
    Notes,
    Origin,
    Turn,
    around,
    as_number,
    as_size,
    paired_references,
    read_document,
    read_lines,
    reading,
)
from .exports import Detected, Export, to_xml
from .parts import TEST_PARTS, TRAIN_PARTS, part_named

NAME = "VOC XML"


def load_xml(file: Path, kind: str = NAME) -> Element:
    with reading(file, kind):
        return ElementTree.fromstring(read_document(file))


def recognises(root: Element) -> bool:
    return root.tag == "annotation"


def parse(file: Path, root: Element | None = None) -> Entry:
    """The entry of one XML file, whose `root` may have been loaded already."""
    root = load_xml(file) if root is None else root
    with reading(file, NAME):
        if not recognises(root):
            raise ValueError(f"its root is <{root.tag}>, not <annotation>")
        size = as_size(_text(root, "size/width", "0"), _text(root, "size/height", "0"))
        boxes = [_box(element) for element in root.findall("object")]

    stated = ntpath.basename(_text(root, "filename", file.stem))
    if root.findtext("source/annotation") == MODEL_LABELLED:
        reference = f"{_text(root, 'folder', '.')}/{stated}"
        return Entry(file, [reference], size, boxes, origin=Origin(_text(root, "path", stated)))
    references = paired_references(file, stated)
    if below := _below_annotations(file):
        references = ["/".join(["JPEGImages", *below[:-1], name]) for name in references]
    return Entry(file, references, size, boxes)


def _below_annotations(file: Path) -> Sequence[str]:
    """The end of a path, after the innermost folder ``Annotations``."""
    parts = file.parts
    starts = [index + 1 for index, part in enumerate(parts) if part == "Annotations"]
    return parts[starts[-1] :] if starts else ()


def _box(element: Element) -> Box:
    def numbers(parent: str, *tags: str) -> list[float]:
        values = {child.tag: child.text for one in element.findall(parent) for child in one}
        if missing := [tag for tag in tags if not values.get(tag)]:
            raise KeyError(f"{parent}/{missing[0]}")
        return [as_number(values[tag]) for tag in tags]

    name = _text(element, "name")
    difficult = _text(element, "difficult", "0").lower() in ("1", "true")
    if element.find("robndbox") is not None:  # A turned box of roLabelImg.
        *box, angle = numbers("robndbox", "cx", "cy", "w", "h", "angle")
        return Box(name, around(*box), difficult, Turn(degrees(angle)))
    x0, y0, x1, y1 = numbers("bndbox", "xmin", "ymin", "xmax", "ymax")
    turn = None
    for attribute in element.iter("attribute"):  # As CVAT writes them.
        if attribute.findtext("name") == "rotation":
            turn = Turn(float(_text(attribute, "value", "0")))
    # VOC counts pixels from 1 and includes both ends.
    corners = min(x0, x1) - 1, min(y0, y1) - 1, max(x0, x1), max(y0, y1)
    return Box(name, corners, difficult, turn)


def _text(element: Element, path: str, default: str | None = None) -> str:
    if text := (element.findtext(path) or "").strip() or default:
        return text
    raise KeyError(path)


def listed_groups(files: Sequence[Path], notes: Notes) -> tuple[list[Group], list[Path]]:
    """The parts that lists in ``ImageSets/Main`` declare, and the XML files that have no lists."""
    by_folder = defaultdict(list)
    for file in files:
        if below := _below_annotations(file):
            by_folder[file.parents[len(below) - 1]].append(file)
    groups, covered = [], set()
    for folder, members in by_folder.items():
        if parts := _listed_parts(folder, members, notes):
            groups += [Group(NAME, part, partial(_parse_all, one)) for part, one in parts.items()]
            covered.update(members)
    return groups, [file for file in files if file not in covered]


def _parse_all(files: list[Path]) -> list[Entry]:
    return list(map(parse, files))


def _listed_parts(folder: Path, files: list[Path], notes: Notes) -> dict[str | None, list[Path]]:
    lists = folder.parent / "ImageSets" / "Main"
    # Others, such as cat_train.txt, list the images of one class.
    names = [name for name in list_folder(lists).files if part_named(Path(name).stem)]
    by_id = {"/".join(_below_annotations(file))[: -len(".xml")]: file for file in files}
    listed: dict[str | None, set[Path]] = defaultdict(set)
    for name in names:
        for line in read_lines(lists / name):
            if file := next(filter(None, map(by_id.get, _ids(line))), None):
                listed[part_named(Path(name).stem)].add(file)
            else:
                notes.add("skipped listed images that have no XML file", f"{line} in {name}")
    if not listed:
        return {}
    listed[None] = set(files).difference(*listed.values())
    held_out = next((listed[part] for part in TEST_PARTS if part in listed), set())
    for part in listed.keys() & TRAIN_PARTS:
        listed[part] = listed[part] - held_out or listed[part]
    return {part: sorted(members) for part, members in listed.items() if members}


def _ids(line: str) -> list[str]:
    """What a line may mean. It should be an id, but is often the image's path."""
    path = PureWindowsPath(line)
    parts = (path.with_suffix("") if is_image(Path(path.name)) else path).parts
    return [line, *("/".join(parts[start:]) for start in range(len(parts))), line.split()[0]]


def _image_text(image: Detected, classes: Sequence[str]) -> str:
    def add(parent: Element, **fields: object) -> None:
        for tag, value in fields.items():
            SubElement(parent, tag).text = str(value)

    root = Element("annotation")
    folder, name = posixpath.split(image.file_name)
    add(root, folder=folder, filename=name)
    if image.source and not image.frame:
        to_output_folder = "../" * (1 + image.stem.count("/"))
        add(
            root,
            path=image.source if ntpath.isabs(image.source) else to_output_folder + image.source,
        )
    add(SubElement(root, "source"), annotation=MODEL_LABELLED)
    add(SubElement(root, "size"), width=image.size[0], height=image.size[1], depth=3)
    for found in image.objects:
        x0, y0, x1, y1 = map(round, found.box)
        element = SubElement(root, "object")
        add(element, name=found.name, pose="Unspecified", truncated=0, difficult=0)
        add(element, score=f"{found.score:.4f}")
        corners = dict(xmin=min(x0 + 1, x1), ymin=min(y0 + 1, y1), xmax=x1, ymax=y1)
        add(SubElement(element, "bndbox"), **corners)
    return to_xml(root)


EXPORT = Export(image_file="voc/{}.xml", image_text=_image_text)
