"""A folder of results, which never overwrites a file that it did not write."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from mmengine.structures import InstanceData
from PIL import Image

from kfsod.datasets import LabelledImage
from kfsod.errors import InputError
from kfsod.files import atomic

from .exports import EXPORTERS, Detected
from .inputs import ImageInput, as_list, list_images

_MARKER = ".kfsod-output"
_OUTPUTS = ("detections.json", "detections.csv", "drawn", "yolo", "voc")


class OutputFolder:
    """Collects detections, and writes them in COCO format and any of `formats`.

    Args:
        folder: Made if need be. A second run replaces the results of the first.
        formats: Any of "yolo", "voc" and "csv".
    """

    def __init__(self, folder: Path, formats: Sequence[str] = ()) -> None:
        if unknown := set(formats) - set(EXPORTERS):
            raise InputError(f"unknown format {unknown.pop()!r}; use {', '.join(EXPORTERS)}")
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder}: is a file, and the output needs a folder")
        taken = [name for name in _OUTPUTS if (folder / name).exists()]
        if taken and not (folder / _MARKER).exists():
            raise InputError(f"{folder / taken[0]}: exists, and is not ours to overwrite")
        self.folder, self.formats = folder, dict.fromkeys(["coco", *formats])
        self._outputs = [(folder / name).resolve() for name in _OUTPUTS]
        self._detected: list[Detected] = []
        self._stems: set[str] = set()
        self._root = Path()

    def holds(self, path: Path) -> bool:
        """Whether `path` is among the results of a run."""
        return any(map(path.resolve().is_relative_to, self._outputs))

    def open(self, inputs: ImageInput | Iterable[ImageInput]) -> list[ImageInput]:
        """Start a run, and list its images, less any that an earlier run drew.

        Results are named from the deepest folder that holds all of the images.
        """
        items = as_list(inputs)
        for item in items:
            if isinstance(item, str | Path) and self.holds(Path(item)):
                raise InputError(f"{item}: would be overwritten; choose another output folder")
        images = [
            one for one in list_images(items) if not (isinstance(one, Path) and self.holds(one))
        ]
        folders = {os.path.abspath(image.parent) for image in images if isinstance(image, Path)}
        self._root = Path(os.path.commonpath(list(folders) or ["."]))
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / _MARKER).touch()
        return images

    def add(
        self,
        image: ImageInput,
        size: tuple[int, int],
        found: InstanceData,
        classes: Sequence[str],
        picture: Image.Image | None,
    ) -> None:
        name = Path(f"{len(self._detected):08}.jpg")
        if isinstance(image, Path):
            name = Path(os.path.relpath(image, self._root))
        stem = base = name.with_suffix("").as_posix()
        copies = 1
        while stem.casefold() in self._stems:
            copies += 1
            stem = f"{base}-{copies}"
        self._stems.add(stem.casefold())
        names = tuple(classes[label] for label in found.labels.tolist())
        record = LabelledImage(name, size, found.bboxes.numpy(), names, np.zeros(len(names), bool))
        self._detected.append(Detected(record, found.scores.tolist(), stem))
        if picture is not None:
            with atomic(self.folder / "drawn" / f"{stem}.jpg", durable=False) as partial:
                picture.save(partial, "JPEG", quality=90)

    def write(self, classes: Sequence[str]) -> None:
        """Write the label files for all images so far, if there are any."""
        for format_ in self.formats if self._detected else ():
            for name, text in EXPORTERS[format_](self._detected, classes):
                with atomic(self.folder / name, durable=False) as partial:
                    partial.write_bytes(text.encode(errors="backslashreplace"))
