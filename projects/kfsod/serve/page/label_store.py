"""The page's label file: a COCO data set that is written whole, and atomically, at every edit."""

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from threading import Lock
from typing import Any
from weakref import WeakKeyDictionary

from filelock import FileLock, Timeout

from kfsod.core.examples import NEGATIVE
from kfsod.errors import InputError
from kfsod.files import atomic
from kfsod.formats.coco import to_coco
from kfsod.formats.entry import load_json, reading

from .edits import MAX_BOXES_IN_PHOTO, Edit, apply
from .labels import Box, Labels, ObjectClass, PhotoLabels
from .photos import Photos, photo_id

LABELS = "labels.json"

_FORMAT_VERSION = 1
_DESCRIPTION = 'Made with kfsod label. Boxes of the kind "accepted" are model-labelled'


@dataclass(frozen=True)
class TakenSource:
    """Earlier work that the page started from.

    Attributes:
        path: From the folder of the label file.
        image_root: Likewise, where its photos were found, if not by themselves.
        complete: Whether every object in them is boxed.
        class_ids: By the name that it has for each class.
        has_others: Whether it has examples that are not among the page's photos. Those stay in
            it, and are read again at every start.
    """

    path: str
    image_root: str | None
    complete: bool
    class_ids: dict[str, str]
    has_others: bool


class LabelStore:
    """Holds the present `labels`, which never differ from the file's. Any thread may call it."""

    def __init__(self, folder: Path, photos: Photos) -> None:
        self.folder, self.file, self._photos = folder.resolve(), folder / LABELS, photos
        self.labels = Labels()
        self.sources: list[TakenSource] = []
        self._editing = Lock()
        self._image_ids: dict[str, int] = {}
        self._lines: WeakKeyDictionary[PhotoLabels, tuple[str, str]] = WeakKeyDictionary()
        self._claim = FileLock(folder / ".labels.lock", timeout=0, thread_local=False)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._claim.acquire()
        except Timeout as error:
            raise InputError(f"{self.file}: is open in another `kfsod label`") from error
        except OSError as error:
            raise InputError(f"{folder}: {error.strerror}; choose a folder with --out") from error
        try:
            if self.file.exists():
                self._read()
        except BaseException:
            self.close()
            raise
        self._stamp = self._file_stamp()

    def close(self) -> None:
        self._claim.release()

    def edit(self, edit: Edit, source: TakenSource | None = None) -> tuple[Labels, Edit]:
        """As `apply`, and save the result. The edit may be the taking of a `source`."""
        with self._editing:
            labels, undo = apply(self.labels, edit, self._blank)
            if labels.classes != self.labels.classes:
                self._lines.clear()
            sources = [*self.sources, source] if source else self.sources
            self._write(labels, sources)
            self.labels, self.sources = labels, sources
        return labels, undo

    def relative(self, path: Path) -> str:
        """`path` from the label file's folder, so that the two can move together."""
        try:
            return Path(os.path.relpath(path.resolve(), self.folder)).as_posix()
        except ValueError:  # It is on another Windows drive.
            return path.resolve().as_posix()

    def _blank(self, photo: str) -> PhotoLabels:
        size = self._photos.size(photo)
        return PhotoLabels(self._photos.names[photo], size)

    def _file_stamp(self) -> tuple[int, int] | None:
        status = self.file.stat() if self.file.exists() else None
        return status and (status.st_size, status.st_mtime_ns)

    def _write(self, labels: Labels, sources: list[TakenSource]) -> None:
        if self._file_stamp() not in (None, self._stamp):
            raise OSError("another program has changed it; start `kfsod label` again to read it")
        page = dict(
            format=_FORMAT_VERSION, revision=labels.revision, sources=list(map(asdict, sources))
        )
        folder = self.relative(self._photos.folder)
        categories = to_coco([], list(labels.names.values()), [])["categories"]
        for category, one in zip(categories, labels.classes.values(), strict=False):
            category.update(uid=one.id, number=one.number)
        info = dict(description=_DESCRIPTION, photo_folder=folder, kfsod_label=page)
        head = json.dumps(dict(info=info, licenses=[], categories=categories))
        lines = [self._lines_of(photo, labels) for photo in labels.photos.values()]
        images = ",\n".join(image for image, _ in lines)
        boxes = ",\n".join(boxes for _, boxes in lines if boxes)
        with atomic(self.file) as partial:
            text = f'{head[:-1]},\n"images": [\n{images}\n], "annotations": [\n{boxes}\n]}}\n'
            partial.write_text(text, "ascii")
        self._stamp = self._file_stamp()

    def _lines_of(self, photo: PhotoLabels, labels: Labels) -> tuple[str, str]:
        """A photo's entry and its annotations. They are kept, so that a large file saves fast."""
        if photo not in self._lines:
            image_id = self._image_ids.setdefault(photo.name, len(self._image_ids) + 1)
            content = to_coco([photo.record], list(labels.names), [photo.name])
            image = content["images"][0] | dict(id=image_id)
            if photo.done_for is not None:
                image.update(complete_for=sorted(labels.names[key] for key in photo.done_for))
            for annotation, box in zip(content["annotations"], photo.boxes, strict=True):
                _add_own_fields(annotation, box, image_id)
            annotations = ",\n".join(map(json.dumps, content["annotations"]))
            self._lines[photo] = json.dumps(image), annotations
        return self._lines[photo]

    def _read(self) -> None:
        content = load_json(self.file)
        info = content.get("info") if isinstance(content, dict) else None
        if not isinstance(info, dict) or "kfsod_label" not in info:
            raise InputError(
                f"{self.file}: was not written by this page, which never changes your files. "
                "Choose another folder with --out, and start from this file with --from"
            )
        with reading(self.file, "as the page's labels"):
            page, its_photos = info["kfsod_label"], (self.folder / info["photo_folder"]).resolve()
            if page["format"] > _FORMAT_VERSION:
                raise InputError(f"{self.file}: needs a newer release of kfsod")
            if its_photos != self._photos.folder and its_photos.exists():
                raise InputError(f"{self.file}: is about {its_photos}; choose another --out")
            self.labels = _to_labels(content, page["revision"])
            self.sources = [TakenSource(**source) for source in page["sources"]]


def _add_own_fields(annotation: dict[str, Any], box: Box, image_id: int) -> None:
    annotation.update(
        id=image_id * (MAX_BOXES_IN_PHOTO + 1) + annotation["id"],
        image_id=image_id,
        bbox=[round(value, 2) for value in annotation["bbox"]],
        area=round(annotation["area"], 2),
        uid=box.id,
        kind=box.kind,
    )
    if box.kind == "rejected":
        annotation.update(suggested_as=box.class_id)
    if annotation["iscrowd"]:  # A file of nothing but crowds would be read as one of objects.
        annotation.update(ignore=1)


def _to_labels(content: dict[str, Any], revision: int) -> Labels:
    classes = {
        one["id"]: ObjectClass(one["uid"], one["name"], one["number"])
        for one in content["categories"]
        if one["name"] != NEGATIVE
    }
    boxes: dict[int, list[Box]] = {image["id"]: [] for image in content["images"]}
    for one in content["annotations"]:
        is_rejected, (x, y, width, height) = one["kind"] == "rejected", one["bbox"]
        class_id = one["suggested_as"] if is_rejected else classes[one["category_id"]].id
        corners = x, y, round(x + width, 2), round(y + height, 2)
        boxes[one["image_id"]].append(Box(one["uid"], corners, class_id, one["kind"]))
    ids, photos = {one.name: one.id for one in classes.values()}, {}
    for image in content["images"]:
        name, size, done = image["file_name"], (image["width"], image["height"]), None
        if "complete_for" in image:
            done = frozenset(ids[name] for name in image["complete_for"])
        photos[photo_id(name)] = PhotoLabels(name, size, tuple(boxes[image["id"]]), done)
    return Labels({one.id: one for one in classes.values()}, photos, revision)
