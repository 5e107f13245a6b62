"""Makes the general model's training data: windows like the tiles that a search shows it.

It reads VOC 2007, a COCO file and the varied sets, and writes one COCO file for each, with its
windows beside it. Drawn scenes are added as further sets.
"""

import argparse
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from zlib import crc32

import cv2
import numpy as np

from download import SETS, UNNAMED
from drawn_scenes import draw_set
from kfsod.core.boxes import box_sizes
from kfsod.core.examples import cut_window
from kfsod.core.labelled import LabelledImage, count_boxes, read_pixels
from kfsod.core.warping import Pose
from kfsod.formats.coco import to_coco
from kfsod.formats.label_sets import read_labels

Window = tuple[LabelledImage, np.ndarray]

STRIDE = 14
# Windows come in a few shapes, in cells, so that they can be batched.
_SHAPES = [(20, 20), (20, 20), (32, 24), (24, 32), (28, 28)]
_VOC_WINDOWS, _COCO_WINDOWS, _VARIED_WINDOWS = 3200, 2200, 240
_DRAWN_SETS, _DRAWN_WINDOWS = 30, 40
# This share of the windows shows a whole frame. The others are zoomed so that the set's smaller
# objects span a number of cells within this range.
_WHOLE_SHARE, _SMALL_OBJECT_CELLS = 0.35, (1.8, 4.5)
# No search enlarges pixels further than this, nor looks for objects of fewer cells than that.
_MOST_ZOOM, _FEWEST_CELLS = 3.0, 0.7


def tidy(record: LabelledImage, source: dict[str, Any]) -> LabelledImage:
    """Apply a set's ``keep``, ``same`` and ``ignore``."""
    record = record.only(source.get("keep", record.names))
    synonyms = {name: group[0] for group in source.get("same", []) for name in group}
    names = tuple(synonyms.get(name, name) for name in record.names)
    unclear = np.isin(names, [UNNAMED, *source.get("ignore", [])])
    return replace(record, names=names, ignored=record.ignored | unclear)


def cut_windows(
    records: Sequence[LabelledImage], count: int, rng: np.random.Generator
) -> Iterator[Window]:
    """`count` windows, each around a box, from as many different photos as there are."""
    records = [record for record in records if record.usable()]
    shares = np.concatenate([box_sizes(one.boxes) / max(one.size) for one in records])
    small_share = np.quantile(shares, 0.2)
    for index in np.resize(rng.permutation(len(records)), count):
        record = records[index]
        size = np.array(record.size)
        pose, shape = _draw_pose(record, small_share * size.max(), rng)
        window, pixels = cut_window(record, read_pixels(record), pose, shape)
        specks = box_sizes(window.boxes) < _FEWEST_CELLS * STRIDE
        yield replace(window, ignored=window.ignored | specks), pixels


def _draw_pose(
    record: LabelledImage, small_size: float, rng: np.random.Generator
) -> tuple[Pose, tuple[int, int]]:
    size = np.array(record.size)
    shapes = STRIDE * np.array(_SHAPES)
    zoom = min(_MOST_ZOOM, STRIDE * np.exp(rng.uniform(*np.log(_SMALL_OBJECT_CELLS))) / small_size)
    shape = shapes[rng.integers(len(shapes))]
    if rng.random() < _WHOLE_SHARE or (shape / size).max() > zoom:
        # Of the shapes that suit the photo's, any one; and the zoom at which the photo fills it.
        misfits = np.abs(np.log(shapes[:, 0] / shapes[:, 1] * size[1] / size[0]))
        shape = shapes[np.argmin(misfits + rng.uniform(0, 0.4, len(shapes)))]
        zoom = (shape / size).max() * max(1, rng.uniform(0.7, 1.3))
    rows = [row for row, _ in record.usable()]
    focus, reach = record.boxes[rng.choice(rows)].reshape(2, 2), shape / zoom / 2
    leeway = (reach - (focus[1] - focus[0]) / 2).clip(min=0)
    centre = (focus.mean(axis=0) + rng.uniform(-1, 1, 2) * leeway).clip(reach, size - reach)
    return Pose(centre, zoom, mirror=rng.random() < 0.5), (int(shape[0]), int(shape[1]))


def save(windows: Iterable[Window], file: Path) -> None:
    """Write a COCO file, and the windows in a folder of its name. The file is written last."""
    records, file_names = [], []
    file.with_suffix("").mkdir(parents=True, exist_ok=True)
    for index, (record, pixels) in enumerate(windows):
        records.append(record)
        file_names.append(f"{file.stem}/{index}.jpg")
        cv2.imwrite(str(file.parent / file_names[-1]), pixels, [cv2.IMWRITE_JPEG_QUALITY, 93])
    classes = sorted({name for record in records for name in record.names})
    file.write_text(json.dumps(to_coco(records, classes, file_names)))
    counts = count_boxes(records)
    print(f"{file}: {len(records)} windows, {counts.total()} boxes, {len(counts)} classes")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--voc", type=Path, default=Path("data/VOCdevkit/VOC2007"))
    parser.add_argument("--coco", type=Path, default=Path("data/coco/instances_subset.json"))
    parser.add_argument("--varied", type=Path, default=Path("data/varied"))
    parser.add_argument("--out", type=Path, default=Path("data/windows"), metavar="DIR")
    args = parser.parse_args()
    sources = {"voc": (args.voc, _VOC_WINDOWS), "coco": (args.coco, _COCO_WINDOWS)}
    sources |= {name: (args.varied / name, _VARIED_WINDOWS) for name in SETS}
    for name, (path, count) in sources.items():
        if not (file := args.out / f"{name}.json").exists():
            records = [tidy(record, SETS.get(name, {})) for record in read_labels(path)]
            save(cut_windows(records, count, np.random.default_rng(crc32(name.encode()))), file)

    # Photos of craters, trees and walls serve as grounds: they hold nothing like a drawn thing.
    grounds = [args.out / f"{name}.json" for name in ("craters", "trees", "facades", "varroa")]
    photos = [read_pixels(record) for file in grounds for record in read_labels(file)[:60]]
    sizes = [(STRIDE * width, STRIDE * height) for width, height in _SHAPES]
    for index in range(_DRAWN_SETS):
        scenes = draw_set(_DRAWN_WINDOWS, sizes, photos, np.random.default_rng(index))
        save(scenes, args.out / f"drawn{index}.json")


if __name__ == "__main__":
    main()
