"""Detections in the formats that labelling tools import."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple
from xml.etree import ElementTree

import yaml

from kfsod import __version__
from kfsod.core.labelled import LabelledImage
from kfsod.formats.coco import to_coco


class Detected(NamedTuple):
    """One image's detections.

    Attributes:
        record: The boxes and their classes. Its path is the image's ``file_name``.
        scores: Of each box.
        stem: A relative path without a suffix, unique among the images, for per-image files.
    """

    record: LabelledImage
    scores: list[float]
    stem: str

    def rows(self) -> Iterator[tuple[str, list[float], float]]:
        return zip(self.record.names, self.record.boxes.tolist(), self.scores, strict=True)


#: Each yields (path below the output folder, text).
Exporter = Callable[[Sequence[Detected], Sequence[str]], Iterator[tuple[str, str]]]


def coco(images: Sequence[Detected], classes: Sequence[str]) -> Iterator[tuple[str, str]]:
    records = [image.record for image in images]
    content = to_coco(records, classes, [record.path.as_posix() for record in records])
    scores = (score for image in images for score in image.scores)
    for annotation, score in zip(content["annotations"], scores, strict=True):
        annotation["bbox"] = [round(value, 2) for value in annotation["bbox"]]
        annotation.update(area=round(annotation["area"], 2), score=round(score, 4))
    info = dict(description="Model-labelled by kfsod", version=__version__)
    yield "detections.json", json.dumps(dict(info=info, **content), ensure_ascii=False)


def table(images: Sequence[Detected], classes: Sequence[str]) -> Iterator[tuple[str, str]]:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["file_name", "class", "score", "xmin", "ymin", "xmax", "ymax"])
    for image in images:
        for name, box, score in image.rows():
            cells = map(_as_text, (image.record.path.as_posix(), name))
            writer.writerow([*cells, f"{score:.4f}", *(f"{value:.2f}" for value in box)])
    yield "detections.csv", "\ufeff" + text.getvalue()  # The mark tells Excel that it is UTF-8.


def _as_text(cell: str) -> str:
    """Keep a spreadsheet from running a name as a formula."""
    return f"'{cell}" if cell.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r")) else cell


def yolo(images: Sequence[Detected], classes: Sequence[str]) -> Iterator[tuple[str, str]]:
    yield "yolo/data.yaml", yaml.safe_dump(dict(names=dict(enumerate(classes))), allow_unicode=True)
    for image in images:
        width, height = image.record.size
        lines = [
            f"{classes.index(name)} {(x0 + x1) / 2 / width:.6f} {(y0 + y1) / 2 / height:.6f} "
            f"{(x1 - x0) / width:.6f} {(y1 - y0) / height:.6f}\n"
            for name, (x0, y0, x1, y1), _ in image.rows()
        ]
        yield f"yolo/labels/{image.stem}.txt", "".join(lines)


def voc(images: Sequence[Detected], classes: Sequence[str]) -> Iterator[tuple[str, str]]:
    for image in images:
        width, height = image.record.size
        root = ElementTree.Element("annotation")
        _add(root, filename=PurePosixPath(image.record.path).name)
        _add(ElementTree.SubElement(root, "size"), width=width, height=height, depth=3)
        for name, box, score in image.rows():
            x0, y0, x1, y1 = map(round, box)
            element = ElementTree.SubElement(root, "object")
            _add(element, name=name, difficult=0, score=f"{score:.4f}")
            corners = dict(xmin=min(x0 + 1, x1), ymin=min(y0 + 1, y1), xmax=x1, ymax=y1)
            _add(ElementTree.SubElement(element, "bndbox"), **corners)
        ElementTree.indent(root)
        yield f"voc/{image.stem}.xml", ElementTree.tostring(root, "unicode")


def _add(parent: ElementTree.Element, **fields: object) -> None:
    for tag, value in fields.items():  # XML has no way to write control characters.
        ElementTree.SubElement(parent, tag).text = re.sub(r"[\x00-\x08\x0b-\x1f]", " ", str(value))


EXPORTERS: dict[str, Exporter] = dict(coco=coco, csv=table, yolo=yolo, voc=voc)
