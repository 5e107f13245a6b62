"""Bringing the label files of an output folder up to date with its results."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from kfsod.core.file_tree import walk_files
from kfsod.core.images import encode_image, read_image
from kfsod.errors import InputError

from . import coco, counts, label_studio, table, voc, yolo
from .database import Database
from .entry import first_few
from .exports import Detected, Export, encode, is_copied, other_photo_suffixes, photo_suffix
from .ledger import Ledger, content_digest, file_digest
from .listing_file import ListingFile
from .result_store import ResultStore

logger = logging.getLogger(__name__)

EXPORTS: dict[str, Export] = {
    "coco": coco.EXPORT,
    "counts": counts.EXPORT,
    "csv": table.EXPORT,
    "yolo": yolo.EXPORT,
    "voc": voc.EXPORT,
    "label-studio": label_studio.EXPORT,
}
_ALWAYS = ("coco", "counts")


def check_formats(formats: Sequence[str]) -> None:
    if unknown := [name for name in formats if name not in EXPORTS]:
        optional = [name for name in EXPORTS if name not in _ALWAYS]
        raise InputError(f"unknown format {unknown[0]!r}; use {', '.join(optional)}")


class ExportFiles:
    """The files of all the formats that a folder holds. Its database must be locked."""

    def __init__(self, database: Database, store: ResultStore) -> None:
        self._database, self._store, self._ledger = database, store, Ledger(database)
        self._folder = database.folder
        self._added: Sequence[str] = ()
        self._revision_at_start = 0
        self._unfetched: list[Path] = []

    @property
    def formats(self) -> list[str]:
        """Those that the folder holds, and those that this run adds."""
        return list(dict.fromkeys([*_ALWAYS, *self._database.get("formats", []), *self._added]))

    @property
    def in_use(self) -> list[Export]:
        return [EXPORTS[name] for name in self.formats]

    def start(self, formats: Sequence[str]) -> None:
        """Add `formats` to those that the folder holds, if none would overwrite a user's file."""
        kept = []
        for name in self.formats:
            was_written = self._database.get(f"revision of {name}") is not None
            if was_written and not (self._folder / EXPORTS[name].top).exists():
                self._database.set(f"revision of {name}", None)
                self._database.set(f"numbering of {name}", None)
            else:
                kept.append(name)
        self._database.set("formats", kept)
        self._added = formats
        for export in self.in_use:
            for name in export.listings:
                self.listing_file(name).require_free()
            for name in export.settings:
                self._ledger.require_free(name)
        self._revision_at_start = self._store.revision

    def take_over(self, formats: Sequence[str], classes: Sequence[str]) -> None:
        """Carry on the files that version 0.1.0 wrote."""
        self._database.set("formats", formats)
        for name in formats:
            self._database.set(f"revision of {name}", 0)
            self._database.set(f"numbering of {name}", [classes, classes])

    def listing_file(self, name: str) -> ListingFile:
        return ListingFile(name, self._database, self._store)

    def label_names(self, stem: str) -> list[str]:
        """The label files of one image."""
        return [export.image_file.format(stem) for export in self.in_use if export.image_file]

    def photo_names(self, stem: str, suffix: str) -> list[str]:
        """The copies of one image."""
        return [f"{export.photos}/{stem}{suffix}" for export in self.in_use if export.photos]

    def save_photo(self, stem: str, suffix: str, content: bytes) -> None:
        for other in other_photo_suffixes(suffix):  # Those of a photo that once had this stem.
            for name in self.photo_names(stem, other):
                self._ledger.remove(name)
        for name in self.photo_names(stem, suffix):
            if not self._ledger.save(name, content):
                logger.warning("%s: is another image, and was left as it is", self._folder / name)

    def restore_labels(self, result: Detected) -> None:
        """Have an image's label files written again, if one has gone."""
        if not all((self._folder / name).exists() for name in self.label_names(result.stem)):
            for name in self.formats:
                if EXPORTS[name].image_file and self._database.get(f"revision of {name}"):
                    self._database.set(f"revision of {name}", 0)

    def update(self) -> None:
        overview = self._store.overview()
        if overview is None:
            return
        self._database.set("formats", self.formats)
        for format_ in self.formats:
            export = EXPORTS[format_]
            classes = self._numbering(format_, overview.classes)
            for name, text in export.settings.items():
                self._ledger.replace(name, encode(text(classes)))
            for name, listing in export.listings.items():
                self.listing_file(name).update(listing(overview), overview)
            if export.image_file or export.photos:
                self._update_images(
                    export, classes, self._database.get(f"revision of {format_}", 0)
                )
            self._database.set(f"revision of {format_}", self._store.revision)

    def _update_images(self, export: Export, classes: Sequence[str], revision: int) -> None:
        kept = []
        for result in self._store.changed_after(revision):
            if export.image_text:
                name = export.image_file.format(result.stem)
                if not self._ledger.save(name, encode(export.image_text(result, classes))):
                    kept.append(name)
            # The photos of this run are saved by the run, which has their pixels at hand.
            if export.photos and result.revision <= self._revision_at_start:
                self._fetch_photo(export, result)
        if export.cache and revision < self._store.revision:
            (self._folder / export.cache).unlink(missing_ok=True)
        if kept:
            logger.warning(
                "kept label files that you made or edited (%d): %s", len(kept), first_few(kept)
            )

    def warn_of_missing_photos(self) -> None:
        if missing := [file for file in self._unfetched if not file.exists()]:
            logger.warning(
                "exports lack images of earlier runs, until you give those again (%d): %s",
                *(len(missing), first_few(missing)),
            )

    def _fetch_photo(self, export: Export, result: Detected) -> None:
        """Copy the photo of an earlier run, if it is still as it was."""
        suffix = photo_suffix(result.source, result.frame is not None)
        copy = self._folder / f"{export.photos}/{result.stem}{suffix}"
        if not copy.exists() and result.source and not result.frame:
            file = Path(self._store.paths.whole(result.source))
            with suppress(FileNotFoundError, InputError):
                if result.digest in (None, file_digest(file)):
                    content = photo_content(file, result.digest, suffix, lambda: read_image(file))
                    self.save_photo(result.stem, suffix, content)
        if not copy.exists():
            self._unfetched.append(copy)

    def _numbering(self, format_: str, classes: list[str]) -> list[str]:
        """The order of the classes. They keep their numbers while any file must keep its rows."""
        if not EXPORTS[format_].numbers_classes:
            return classes
        key = f"numbering of {format_}"
        earlier_classes, numbered = self._database.get(key, [None, []])
        if classes != earlier_classes:
            if numbered != classes[: len(numbered)] and self._remove_labels(format_):
                numbered = []
            numbered = list(dict.fromkeys([*numbered, *classes]))
            self._database.set(key, [classes, numbered])
            self._database.commit()
        return numbered

    def _remove_labels(self, format_: str) -> bool:
        """Remove all of a format's per-image files, if all can be written again."""
        template = EXPORTS[format_].image_file
        current = {template.format(result.stem) for result in self._store.everything()}
        files = walk_files((self._folder / template).parent)
        names = [file.relative_to(self._folder).as_posix() for file in files]
        if not all(name in current and self._ledger.is_free(name) for name in names):
            return False
        self._database.set(f"revision of {format_}", 0)
        self._database.commit()
        for name in names:
            self._ledger.remove(name)
        return True


def photo_content(
    file: Path | None, digest: str | None, suffix: str, pixels: Callable[[], np.ndarray]
) -> bytes:
    """An image for an export: its `file`, if every tool opens that, or else its pixels.

    A camera may have replaced the file since it was searched, and then it has another `digest`.
    """
    if file is not None and is_copied(file.name):
        with suppress(FileNotFoundError):
            content = file.read_bytes()
            if digest in (None, content_digest(content)):
                return content
    return encode_image(pixels(), suffix)
