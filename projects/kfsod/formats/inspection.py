"""Showing what was read from a label set: as one COCO file, and as pictures."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from kfsod.core.detections import Detections
from kfsod.core.file_tree import archive_of, read_file
from kfsod.core.images import encode_image, image_size
from kfsod.core.labelled import LabelledImage, read_pixels, require_size
from kfsod.core.progress import Progress, no_progress, tracked
from kfsod.errors import InputError

from .coco import to_coco
from .database import Database
from .drawing import draw, to_jpeg
from .exports import encode, to_json
from .ledger import Ledger
from .photo_paths import PhotoPaths

LABELS, PICTURES, UNPACKED = "labels.json", "labelled", "unpacked"


def find_problems(images: Sequence[LabelledImage]) -> dict[LabelledImage, str]:
    """The images that learning would refuse, as far as their headers tell, with the causes."""
    problems = {}
    for image in images:
        try:
            if image.decode is None:
                require_size(image, image_size(image.path))
        except InputError as error:
            problems[image] = str(error)
    return problems


def choose_pictures(images: Sequence[LabelledImage], count: int) -> list[LabelledImage]:
    """So many images: one for each class first, and then others that have boxes."""
    first_of_class: dict[str, LabelledImage] = {}
    for image in images:
        for name in image.names:
            first_of_class.setdefault(name, image)
    others = sorted(images, key=lambda image: not image.names)
    return list(dict.fromkeys([*first_of_class.values(), *others]))[:count]


def write_inspection(
    folder: Path,
    images: Sequence[LabelledImage],
    shown: Sequence[LabelledImage],
    progress: Progress = no_progress,
) -> list[str]:
    """Write the labels of `images`, and pictures of those `shown`, in place of any earlier ones.

    Returns:
        What kept pictures from being drawn.
    """
    classes = sorted({name for image in images for name in image.names})
    stems = dict(zip(images, _stems(images, folder), strict=True))
    problems = []
    with closing(Database(folder)) as database, database.locked():
        ledger = Ledger(database)
        ledger.require_free(LABELS)
        for name in database.get("inspected pictures", []):  # They may show other labels.
            ledger.remove(name)
        files = [_own_file(image, stems[image], ledger) for image in images]
        ledger.replace(LABELS, encode(to_json(to_coco(images, classes, list(map(str, files))))))

        names = [f"{PICTURES}/{stems[image]}.jpg" for image in shown]
        database.set("inspected pictures", names)
        for image, name in tracked(zip(shown, names, strict=True), "Drawing", len(shown), progress):
            try:
                pixels = read_pixels(image)
            except InputError as error:
                problems.append(str(error))
                continue
            boxes = Detections(image.boxes, np.ones(len(image.boxes)), image.labels(classes))
            ledger.replace(name, to_jpeg(draw(pixels, boxes, classes, show_scores=False)))
    return problems


def _stems(images: Sequence[LabelledImage], folder: Path) -> list[str]:
    """A relative path without a suffix for each image, and no two alike."""
    paths = PhotoPaths(str(folder.absolute()))
    files = [str(image.path) for image in images]
    root = paths.common_folder(files)
    stems: dict[str, str] = {}
    for number, file in enumerate(files):
        stem = paths.stem_in(root, file)
        while stem.casefold() in stems:
            stem += f"-{number}"
        stems[stem.casefold()] = stem
    return list(stems.values())


def _own_file(image: LabelledImage, stem: str, ledger: Ledger) -> Path:
    """The image's absolute path. One that lies in a zip, a label file or a video is saved first."""
    if image.decode is not None:
        name, content = f"{UNPACKED}/{stem}.png", encode_image(image.decode(), ".png")
    elif archive_of(image.path):
        name, content = f"{UNPACKED}/{stem}{image.path.suffix}", read_file(image.path)
    else:
        return image.path
    ledger.replace(name, content)
    return ledger.folder.resolve() / name
