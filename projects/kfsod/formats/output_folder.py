"""A folder that gathers the results of any number of runs, which may overlap or be killed.

An image is finished once its detections are in the folder's database. Every other file is made
from those, and is made again if it is missing.
"""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from time import monotonic
from typing import NamedTuple

import numpy as np
from PIL import Image

from kfsod.core.detections import Detections
from kfsod.errors import InputError

from . import first_release
from .coco import DETECTIONS
from .database import Database
from .drawing import to_jpeg
from .export_files import EXPORTS, ExportFiles, check_formats, photo_content
from .exports import FoundObject, photo_suffix
from .ledger import Ledger, file_digest
from .result_store import ResultStore, Search, Source
from .staged_video import StagedVideo, remove_abandoned
from .video import Frame, is_video

#: The kinds of picture. Each is also the name of its folder.
DRAWN, HEAT = "drawn", "heat"
_PICTURES = (DRAWN, HEAT)
# During a run, updating the label files takes no more than one part in so many of its time.
_UPDATE_SPACING = 10


class Finished(NamedTuple):
    """What an earlier run left of an image.

    Attributes:
        found: Its detections.
        pictures: The kinds of picture that it has.
        has_photos: Whether every export that needs a copy of the image has one.
    """

    found: Detections
    pictures: frozenset[str]
    has_photos: bool


class OutputFolder:
    """Collects detections, and writes them in COCO format, as counts, and in any of `formats`.

    A run adds to the results of earlier ones, and replaces those of the inputs that it searches
    again. It is refused if that would overwrite a file that the user made or edited. Any thread
    may call it. Use it in a ``with`` block, at whose end the label files are up to date.

    Args:
        folder: Made if need be.
        formats: Any of "yolo", "voc", "csv" and "label-studio". Those already in the folder are
            kept up to date.
    """

    def __init__(self, folder: Path, formats: Sequence[str] = ()) -> None:
        check_formats(formats)
        self.folder, self._database = folder, Database(folder)
        self._ledger, self._store = Ledger(self._database), ResultStore(self._database)
        self._exports = ExportFiles(self._database, self._store)
        self._videos: dict[tuple[Source, str], StagedVideo] = {}
        self._next_update = 0.0
        try:
            with self._database.locked():
                self._start(formats)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> OutputFolder:
        return self

    def __exit__(self, *error: object) -> None:
        try:
            for video, kind in list(self._videos):  # What was drawn before an interruption is kept.
                self._publish(video, kind)
            with self._database.locked():
                self._exports.update()
            self._exports.warn_of_missing_photos()
        finally:
            self.close()

    def close(self) -> None:
        """Leave the folder without writing any more."""
        self._database.close()

    def _start(self, formats: Sequence[str]) -> None:
        if not self._database.get("was opened"):
            self._take_over_first_release()
            self._database.set("was opened", True)
        if self._exports.listing_file(DETECTIONS).was_taken_away():  # That asks for a fresh start.
            self._store.clear()
            self._ledger.record(DETECTIONS)
        self._exports.start(formats)
        remove_abandoned(self.folder)

    def _take_over_first_release(self) -> None:
        for name, digest in first_release.read_ledger(self.folder).items():
            self._ledger.record(name, digest)
        if state := first_release.read_state(self.folder):
            search = Search("version 0.1.0", state.classes)
            for stem, path, size, objects in state.results:
                self._store.add(Source(path, stem), None, search, size, objects)
            self._exports.take_over(state.formats, state.classes)

    def holds(self, path: Path) -> bool:
        """Whether `path` lies where results go."""
        names = [*(export.top for export in EXPORTS.values()), *_PICTURES]
        return any(path.resolve().is_relative_to((self.folder / name).resolve()) for name in names)

    def plan(self, files: Sequence[Path], search: Search | None = None) -> list[Source]:
        """Make room for the results of `files`, or refuse before any work is done.

        Without a `search`, it is not known which of them are finished, so edits are let pass.
        """
        with self._database.locked():
            sources = self._store.sources_of(files)
            for file, source in zip(files, sources, strict=True):
                if self._ledger.marks(source.path or ""):
                    raise InputError(f"{file}: would be overwritten; choose another output folder")
                names = [_picture_name(source, kind) for kind in _PICTURES]
                for name in names + self._exports.label_names(source.stem):
                    is_free = self._ledger.is_free(name)
                    if not is_free and not self._may_stay(name, file, source, search):
                        self._ledger.require_free(name)
        return sources

    def _may_stay(self, name: str, file: Path, source: Source, search: Search | None) -> bool:
        """Whether a user's file is an edit of one that this run will not write again."""
        if not self._ledger.marks(name):
            return False
        if search is None:
            return True
        frame = Frame(0, 0) if is_video(file) else None
        return self._store.earlier(with_content(source, file), frame, search) is not None

    def unnamed_source(self) -> Source:
        with self._database.locked():
            return self._store.unnamed_source()

    def finished(self, source: Source, frame: Frame | None, search: Search) -> Finished | None:
        """What there is of an image, if this very search has been done on it."""
        with self._database.locked():
            if (result := self._store.earlier(source, frame, search)) is None:
                return None
            self._exports.restore_labels(result)
            suffix = photo_suffix(source.path, frame is not None)
            photos = self._exports.photo_names(result.stem, suffix)
        pictures = [kind for kind in _PICTURES if self._exists(_picture_name(source, kind))]
        found = _to_detections(result.objects, search.classes)
        return Finished(found, frozenset(pictures), all(map(self._exists, photos)))

    def add(
        self,
        source: Source,
        frame: Frame | None,
        search: Search,
        size: tuple[int, int],
        found: Detections,
    ) -> None:
        """Record an image's detections. From now on, they survive any kill."""
        objects = _to_objects(found, search.classes)
        suffix = photo_suffix(source.path, frame is not None)
        with self._database.locked():
            # Earlier pictures show other boxes, and earlier copies perhaps another photo.
            pictures = [] if frame else [_picture_name(source, kind) for kind in _PICTURES]
            for name in pictures + self._exports.photo_names(source.image_stem(frame), suffix):
                self._ledger.remove(name)
            self._store.add(source, frame, search, size, objects)

    def save_images(
        self,
        source: Source,
        frame: Frame | None,
        search: Search,
        pixels: np.ndarray,
        pictures: Mapping[str, Image.Image],
    ) -> None:
        """Save the `pictures` of an image that was added, and the copies that exports need."""
        suffix, photo = photo_suffix(source.path, frame is not None), None
        with self._database.locked():
            needs_photo = bool(self._exports.photo_names(source.stem, suffix))
        if needs_photo:
            file = Path(self._store.paths.whole(source.path)) if source.path else None
            photo = photo_content(file, source.digest, suffix, lambda: pixels)
        contents = {kind: to_jpeg(picture) for kind, picture in pictures.items()}
        with self._database.locked():
            if source.path and self._store.earlier(source, frame, search) is None:
                return  # Another run has replaced its results in the meantime.
            for kind, content in contents.items():
                self._ledger.replace(_picture_name(source, kind), content)
            if photo is not None:
                self._exports.save_photo(source.image_stem(frame), suffix, photo)

    def update_now_and_then(self) -> None:
        """Bring the label files up to date, unless that was done a moment ago."""
        if (start := monotonic()) >= self._next_update:
            # Windows locks a file while a spreadsheet shows it. The last update reports that.
            with suppress(PermissionError), self._database.locked():
                self._exports.update()
            self._next_update = start + _UPDATE_SPACING * (monotonic() - start)

    def finished_videos(self, video: Source, search: Search, every: int) -> frozenset[str]:
        """The kinds of picture in which the whole of a video has been drawn for this search."""
        with self._database.locked():
            *drawn_for, kinds = self._database.get(_video_key(video), [[]])
        if drawn_for != [search.key, video.digest, every]:
            return frozenset()
        return frozenset(kind for kind in kinds if self._exists(_picture_name(video, kind)))

    def add_video_pictures(
        self, video: Source, frame: Frame, rate: Fraction, pictures: Mapping[str, Image.Image]
    ) -> None:
        for kind, picture in pictures.items():
            if (video, kind) not in self._videos:
                with self._database.locked():
                    self._videos[video, kind] = StagedVideo(self.folder, rate)
            self._videos[video, kind].add(np.asarray(picture), frame.time)

    def finish_video(self, video: Source, search: Search, every: int) -> None:
        """Publish the drawn video, and drop what other searches gave for its frames."""
        drawn = [kind for kind in _PICTURES if (video, kind) in self._videos]
        whole = self.finished_videos(video, search, every).union(drawn)
        for kind in drawn:
            self._publish(video, kind)
        with self._database.locked():
            self._database.set(_video_key(video), [search.key, video.digest, every, sorted(whole)])
            for kind in set(_PICTURES) - whole:
                self._ledger.remove(_picture_name(video, kind))
            for result in self._store.drop_other_frames(video, search, every):
                names = self._exports.photo_names(result.stem, photo_suffix(video.path, True))
                for name in names + self._exports.label_names(result.stem):
                    self._ledger.remove(name)

    def _publish(self, video: Source, kind: str) -> None:
        with self._videos.pop((video, kind)).finished() as file, self._database.locked():
            if file is not None:
                self._database.set(_video_key(video), None)
                self._ledger.move_in(_picture_name(video, kind), file)

    def _exists(self, name: str) -> bool:
        return os.path.exists(self.folder / name)


def with_content(source: Source, file: Path) -> Source:
    """A source, with what tells whether its file has changed."""
    return source._replace(digest=file_digest(file), file_size=file.stat().st_size)


def _picture_name(source: Source, kind: str) -> str:
    return f"{kind}/{source.stem}.{'mp4' if is_video(Path(source.path or '')) else 'jpg'}"


def _video_key(video: Source) -> str:
    return f"pictures of {video.stem!a}"


def _to_objects(found: Detections, classes: Sequence[str]) -> list[FoundObject]:
    names = [classes[label] for label in found.labels.tolist()]
    outlines = [outline.tolist() for outline in found.outlines or ()] or [None] * len(found)
    rows = zip(names, found.boxes.tolist(), found.scores.tolist(), outlines, strict=True)
    return [FoundObject(*row) for row in rows]


def _to_detections(objects: list[FoundObject], classes: Sequence[str]) -> Detections:
    has_outlines = any(one.outline is not None for one in objects)
    return Detections(
        np.array([one.box for one in objects]).reshape(-1, 4),
        np.array([one.score for one in objects]),
        np.array([classes.index(one.name) for one in objects], np.int64),
        tuple(np.array(one.outline).reshape(-1, 2) for one in objects) if has_outlines else None,
    )
