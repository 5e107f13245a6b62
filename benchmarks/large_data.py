"""The work around a model, on made-up data of COCO's size and of a hundredth of it."""

import json
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

import kfsod.register  # noqa: F401
from kfsod.cli.tables import table
from kfsod.core.classes import Classes
from kfsod.core.detections import Detections
from kfsod.core.labelled import LabelledImage
from kfsod.core.search import Findings
from kfsod.datasets.episodes import EpisodeDrawer
from kfsod.evaluation.coco_ap import coco_class_ap
from kfsod.evaluation.matching import ImageResult, class_curves
from kfsod.formats.drawing import draw
from kfsod.formats.label_sets import read_labels
from kfsod.runtime.detector import Detector
from timing import Cost, compare

NAMES = [f"class {index}" for index in range(80)]
rng = np.random.default_rng(0)


def random_boxes(count: int) -> np.ndarray:
    corners = rng.uniform(0, 300, (count, 2))
    return np.hstack([corners, corners + rng.uniform(8, 180, (count, 2))]).astype(np.float32)


def label_file(folder: Path, images: int, boxes: int) -> Path:
    for index in range(images):
        if index % 10_000 == 0:  # A file system limits the links to one file.
            cv2.imwrite(original := str(folder / f"{index}.jpg"), np.zeros((480, 640), np.uint8))
        else:
            os.link(original, folder / f"{index}.jpg")
    sizes = random_boxes(boxes).round(2)
    sizes[:, 2:] -= sizes[:, :2]
    content = dict(
        images=[dict(id=i, file_name=f"{i}.jpg", width=640, height=480) for i in range(images)],
        categories=[dict(id=index, name=name) for index, name in enumerate(NAMES)],
        annotations=[
            dict(id=i, image_id=i % images, category_id=int(rng.integers(80)), bbox=box)
            for i, box in enumerate(sizes.tolist())
        ],
    )
    (folder / "labels.json").write_text(json.dumps(content))
    return folder / "labels.json"


def detections(record: LabelledImage) -> ImageResult:
    """100 of them, of which some are right."""
    labels, count = record.labels(NAMES), 100 - len(record.names)
    found = (
        np.r_[record.boxes + 2, random_boxes(count)],
        np.r_[labels, rng.integers(80, size=count)],
    )
    return ImageResult(*found, np.sort(rng.random(100))[::-1], record.boxes, labels, record.ignored)


def costs(share: float) -> dict[str, Cost]:
    with TemporaryDirectory() as folder:
        file = label_file(Path(folder), round(118_000 * share), round(860_000 * share))
        records: list[LabelledImage] = []
        (reading,) = compare(lambda: records.extend(read_labels(file)), repeats=0)
    drawer = EpisodeDrawer(records, ways=20, shots=10, queries=8)
    results = list(map(detections, records[: round(5000 * share)]))
    count = round(1000 * share)
    found = Detections(random_boxes(count) * 6, rng.random(count), np.arange(count) % 80)
    calls: dict[str, Callable[[], object]] = {
        "index them for episodes": partial(EpisodeDrawer, records),
        "draw 100 episodes, 20-way 10-shot": lambda: [drawer.draw(rng) for _ in range(100)],
        "VOC AP, 5,000 images x 100 boxes": partial(class_curves, results, 0.5),
        "COCO AP, the same": partial(coco_class_ap, results, 80),
        "draw 1,000 boxes, 12 megapixels": partial(
            draw, np.zeros((3000, 4000, 3), np.uint8), found, NAMES
        ),
    }
    rest = zip(calls, compare(*calls.values(), repeats=0), strict=True)
    adding = {"add a photo to 50,000 results": adding_cost(round(50_000 * share))}
    return {"read 860,000 boxes on 118,000 images": reading, **dict(rest), **adding}


class FixedDetector(Detector):
    """Finds the same ten boxes everywhere, at no cost."""

    identity = "fixed"
    learnt_classes = Classes(tuple(NAMES[:10]), None, thresholds=(), sizes=())
    found = Detections(random_boxes(10), rng.random(10), np.arange(10))

    def find(self, pixels: np.ndarray, score_thr: object, progress: object) -> Findings:
        return Findings(self.found, np.zeros((1, 1)))


def adding_cost(results: int) -> Cost:
    """Of one call that adds a photo to an output folder."""
    detector, pixels = FixedDetector(), np.zeros((480, 640, 3), np.uint8)
    with TemporaryDirectory() as folder:
        out, photos = Path(folder, "out"), [Path(folder, f"{i}.jpg") for i in range(21)]
        for photo in photos:
            cv2.imwrite(str(photo), pixels)
        detector([photos.pop(), *[pixels[:8, :8]] * results], out_dir=out, no_save_vis=True)
        return compare(lambda: detector(photos.pop(), out_dir=out), repeats=len(photos) - 1)[0]


if __name__ == "__main__":
    small, large = costs(0.01), costs(1)
    print(
        table([["", "full size", "a hundredth"], *([key, large[key], small[key]] for key in large)])
    )
