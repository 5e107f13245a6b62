"""A folder of results, which never replaces a file that it did not write as it now is."""

import hashlib
import io
import json
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from mmengine.structures import InstanceData
from PIL import Image

from kfsod.datasets import LabelledImage
from kfsod.errors import InputError
from kfsod.files import atomic

from .exports import EXPORTERS, Detected
from .inputs import ImageInput, as_list, list_images

# One line for each file written, before it is written: its hash and its name.
_LEDGER = ".kfsod-output"
_OUTPUTS = ("detections.json", "detections.csv", "drawn", "heat", "yolo", "voc")
# File managers leave these wherever they look.
_LITTER = (".DS_Store", "Thumbs.db", "desktop.ini")


class OutputFolder:
    """Collects detections, and writes them in COCO format and any of `formats`.

    A second run replaces all results of the first. It is refused if any of them was edited, or
    if other files lie among them.

    Args:
        folder: Made if need be.
        formats: Any of "yolo", "voc" and "csv".
    """

    def __init__(self, folder: Path, formats: Sequence[str] = ()) -> None:
        if unknown := set(formats) - set(EXPORTERS):
            raise InputError(f"unknown format {unknown.pop()!r}; use {', '.join(EXPORTERS)}")
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder}: is a file, and the output needs a folder")
        self.folder, self.formats = folder, dict.fromkeys(["coco", *formats])
        self._outputs = [(folder / name).resolve() for name in _OUTPUTS]
        self._detected: list[Detected] = []
        self._stems: set[str] = set()
        self._root = Path()
        self._hashes: dict[str, set[str]] = defaultdict(set)
        if (folder / _LEDGER).exists():
            for line in (folder / _LEDGER).read_text("ascii", "replace").splitlines():
                digest, _, name = line.partition(" ")
                self._hashes[name].add(digest)
        self._earlier = set(self._files())
        for name in sorted(self._earlier):
            self._require_ours(name)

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
        return images

    def add(
        self,
        image: ImageInput,
        size: tuple[int, int],
        found: InstanceData,
        classes: Sequence[str],
        pictures: Mapping[str, Image.Image],
    ) -> None:
        """Record an image's detections, and save its `pictures`: "drawn", "heat" or both."""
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
        for kind, picture in pictures.items():
            content = io.BytesIO()
            picture.save(content, "JPEG", quality=90)
            self._save(f"{kind}/{stem}.jpg", content.getvalue())

    def write(self, classes: Sequence[str]) -> None:
        """Write the label files for all images so far, if there are any."""
        for format_ in self.formats if self._detected else ():
            for name, text in EXPORTERS[format_](self._detected, classes):
                self._save(name, text.encode(errors="backslashreplace"))

    def remove_earlier(self) -> None:
        """End a complete run: delete what is left of earlier ones, unless it changed meanwhile."""
        for name in filter(self._is_ours, self._earlier if self._detected else ()):
            (self.folder / name).unlink()

    def _save(self, name: str, content: bytes) -> None:
        if (self.folder / name).exists():
            self._require_ours(name)
        with (self.folder / _LEDGER).open("a") as ledger:
            ledger.write(f"\n{_digest(content)} {_key(name)}")
        self._hashes[_key(name)].add(_digest(content))
        with atomic(self.folder / name, durable=False) as partial:
            partial.write_bytes(content)
        self._earlier.discard(name)

    def _files(self) -> Iterable[str]:
        for output in (self.folder / name for name in _OUTPUTS):
            for file in output.rglob("*") if output.is_dir() else [output]:
                if file.is_file() and file.name not in _LITTER and file.suffix != ".partial":
                    yield file.relative_to(self.folder).as_posix()

    def _is_ours(self, name: str) -> bool:
        file = self.folder / name
        return file.is_file() and _digest(file.read_bytes()) in self._hashes[_key(name)]

    def _require_ours(self, name: str) -> None:
        if not self._is_ours(name):
            state = "was edited" if self._hashes[_key(name)] else "exists"
            raise InputError(
                f"{self.folder / name}: {state}, and is not ours to overwrite. "
                "Move it, or choose another output folder"
            )


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _key(name: str) -> str:
    """A name as one line of ASCII."""
    return json.dumps(name)
