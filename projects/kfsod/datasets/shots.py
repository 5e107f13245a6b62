"""Shots: the exact boxes that stand for each class, in fine-tuning and in testing."""

import json
import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from zlib import crc32

import numpy as np

from kfsod.core.labelled import LabelledImage, count_boxes
from kfsod.formats.coco import to_coco

logger = logging.getLogger(__name__)

#: An image and the row of one of its boxes.
BoxRef = tuple[LabelledImage, int]


def boxes_by_class(images: Iterable[LabelledImage]) -> dict[str, list[BoxRef]]:
    """Every usable box, by class."""
    boxes = defaultdict(list)
    for image in images:
        for row, name in image.usable():
            boxes[name].append((image, row))
    return boxes


def draw_shots(
    images: Iterable[LabelledImage], classes: Sequence[str], shots: int, seed: int
) -> list[LabelledImage]:
    """Draw `shots` boxes of each class uniformly, or all of them where there are fewer.

    A class's draw depends on no other class, and holds the draws of fewer shots.
    """
    candidates = boxes_by_class(images)
    chosen = []
    for name in classes:
        order = np.random.default_rng([seed, crc32(name.encode())]).permutation(
            len(candidates[name])
        )
        chosen += [candidates[name][index] for index in order[:shots]]
    result = gather(chosen)
    counts = count_boxes(result)
    if short := [f"{name} ({counts[name]})" for name in classes if counts[name] < shots]:
        logger.warning("classes with fewer than %d boxes use all: %s", shots, ", ".join(short))
    return result


def gather(boxes: Iterable[BoxRef]) -> list[LabelledImage]:
    """One record per image file, with just the given boxes."""
    by_file = defaultdict(list)
    for image, row in boxes:
        by_file[image.path].append((image, row))
    return [
        replace(
            refs[0][0],
            boxes=np.stack([image.boxes[row] for image, row in refs]),
            names=tuple(image.names[row] for image, row in refs),
            ignored=np.zeros(len(refs), bool),
            complete=False,
        )
        for refs in by_file.values()
    ]


def save_shots(shots: Sequence[LabelledImage], file: Path, root: Path) -> None:
    """Write a COCO file that a benchmark's ``shot_file`` reads, with paths relative to `root`."""
    names = [Path(os.path.relpath(image.path, root)).as_posix() for image in shots]
    content = to_coco(shots, sorted(count_boxes(shots)), names)
    file.write_text(json.dumps(content, ensure_ascii=False, indent=1), "utf-8")
