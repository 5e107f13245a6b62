"""A folder that gathers the results of any number of runs."""

import io
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from kfsod.core.detections import Detections
from kfsod.core.labelled import LabelledImage
from kfsod.errors import InputError
from kfsod.files import atomic
from kfsod.formats.entry import reading

from .exports import EXPORTERS, Detected
from .inputs import ImageInput, as_list, list_images
from .ledger import Ledger

# All results so far, from which the label files are made.
_RESULTS = ".kfsod-results.json"
_LABELS = dict(coco="detections.json", csv="detections.csv", yolo="yolo", voc="voc")
_PICTURES = ("drawn", "heat")
_SHARED_FILES = ("detections.json", "detections.csv", "yolo/data.yaml")
_IMAGE_FILES = ("drawn/{}.jpg", "heat/{}.jpg", "yolo/labels/{}.txt", "voc/{}.xml")


class _Result(NamedTuple):
    """One image's detections. `source` is its path from the output folder, if it is a file."""

    source: str | None
    size: Sequence[int]
    boxes: list[list[float]]
    names: Sequence[str]
    scores: list[float]


class OutputFolder:
    """Collects detections, and writes them in COCO format and any of `formats`.

    A run adds to the results of earlier ones, and replaces those of the images that it searches
    again. It is refused if that would overwrite a file that the user made or edited.

    Args:
        folder: Made if need be.
        formats: Any of "yolo", "voc" and "csv". Those already in the folder are kept up to date.
    """

    def __init__(self, folder: Path, formats: Sequence[str] = ()) -> None:
        if unknown := set(formats) - set(EXPORTERS):
            raise InputError(f"unknown format {unknown.pop()!r}; use {', '.join(EXPORTERS)}")
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder}: is a file, and the output needs a folder")
        self.folder, self._ledger = folder, Ledger(folder)
        self._base = folder.resolve()
        self._outputs = [(folder / name).resolve() for name in (*_LABELS.values(), *_PICTURES)]
        self._results: dict[str, _Result] = {}  # By the stem of the image's own files.
        self._classes: list[str] = []
        earlier_formats = []
        # Whoever took detections.json away wants a fresh start.
        if (folder / _RESULTS).exists() and (folder / _LABELS["coco"]).exists():
            with reading(folder / _RESULTS, "record of earlier results"):
                self._classes, earlier_formats, rows = json.loads((folder / _RESULTS).read_bytes())
                self._results = {stem: _Result(*row) for stem, row in rows.items()}
        kept = [name for name in earlier_formats if (folder / _LABELS[name]).exists()]
        self.formats = list(dict.fromkeys(["coco", *kept, *formats]))
        self._stems = {one.source: stem for stem, one in self._results.items() if one.source}
        self._taken = {stem.casefold() for stem in self._results}
        self._added: set[str] = set()

    def holds(self, path: Path) -> bool:
        """Whether `path` lies where results go."""
        return any(map(path.resolve().is_relative_to, self._outputs))

    def open(self, inputs: ImageInput | Iterable[ImageInput]) -> list[ImageInput]:
        """Start a run, and list its images, less any that an earlier run drew."""
        items = as_list(inputs)
        for item in items:
            if isinstance(item, str | Path) and self.holds(Path(item)):
                raise InputError(f"{item}: would be overwritten; choose another output folder")
        images = [one for one in list_images(items) if not self._is_picture(one)]
        sources = [self._source(image) for image in images if isinstance(image, Path)]
        for source, file in self._file_names([*self._stems, *sources]).items():
            if source not in self._stems:
                self._stems[source] = self._new_stem(file.with_suffix("").as_posix())
        own = (name.format(self._stems[source]) for source in sources for name in _IMAGE_FILES)
        for name in (*_SHARED_FILES, *own):
            self._ledger.require_free(name)
        self.folder.mkdir(parents=True, exist_ok=True)
        return images

    def add(
        self,
        image: ImageInput,
        size: tuple[int, int],
        found: Detections,
        classes: Sequence[str],
        pictures: Mapping[str, Image.Image],
    ) -> None:
        """Record an image's detections, and save its `pictures`: "drawn", "heat" or both."""
        source = self._source(image) if isinstance(image, Path) else None
        stem = self._stems[source] if source else self._new_stem(f"{len(self._results):08}")
        names = [classes[label] for label in found.labels.tolist()]
        self._results[stem] = _Result(
            source, size, found.boxes.tolist(), names, found.scores.tolist()
        )
        self._added.add(stem)
        for kind in _PICTURES:
            if kind in pictures:
                content = io.BytesIO()
                pictures[kind].save(content, "JPEG", quality=90)
                self._ledger.save(f"{kind}/{stem}.jpg", content.getvalue())
            else:  # An earlier picture would show other boxes.
                self._ledger.remove(f"{kind}/{stem}.jpg")

    def write(self, classes: Sequence[str]) -> None:
        """Bring the label files up to date, if this run added any image."""
        if not self._added:
            return
        # While earlier results remain, their classes keep their numbers.
        earlier = self._classes if self._results.keys() - self._added else []
        classes = list(dict.fromkeys([*earlier, *classes]))
        with atomic(self.folder / _RESULTS, durable=False) as partial:
            partial.write_text(json.dumps([classes, self.formats, self._results]), "ascii")

        names = self._file_names([one.source for one in self._results.values() if one.source])
        detected = []
        for stem, (source, (width, height), boxes, labels, scores) in self._results.items():
            record = LabelledImage(
                names[source] if source else Path(f"{stem}.jpg"),
                (width, height),
                np.array(boxes, np.float32).reshape(-1, 4),
                tuple(labels),
                np.zeros(len(labels), bool),
            )
            detected.append(Detected(record, scores, stem))
        for format_ in self.formats:
            for name, text in EXPORTERS[format_](detected, classes):
                content = text.encode(errors="backslashreplace")
                # Skipping what is unchanged leaves the user's corrections of earlier images.
                if not (self._ledger.is_latest(name, content) and (self.folder / name).exists()):
                    self._ledger.save(name, content)

    def _is_picture(self, image: ImageInput) -> bool:
        if not isinstance(image, Path):
            return False
        return self._ledger.knows(Path(self._source(image.resolve())).as_posix())

    def _source(self, image: Path) -> str:
        return os.path.relpath(image, self._base)

    def _file_names(self, sources: Sequence[str]) -> dict[str, Path]:
        """Each source's path from the deepest folder that holds them all."""
        files = {source: Path(os.path.normpath(self._base / source)) for source in sources}
        root = os.path.commonpath({file.parent for file in files.values()} or ["."])
        return {source: file.relative_to(root) for source, file in files.items()}

    def _new_stem(self, wanted: str) -> str:
        stem, copies = wanted, 1
        while stem.casefold() in self._taken:
            copies += 1
            stem = f"{wanted}-{copies}"
        self._taken.add(stem.casefold())
        return stem
