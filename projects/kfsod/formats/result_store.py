"""All the results of an output folder. Adding one costs the same however many there are."""

import json
import os
import posixpath
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

from .database import Database
from .exports import Detected, FoundObject, Overview
from .ledger import file_digest
from .photo_paths import PhotoPaths
from .video import Frame

SOURCES_WITH_RESULTS = """
SELECT path, file_size FROM sources WHERE path NOT NULL AND id IN (SELECT source FROM results)
"""

_NO_FRAME = -1
_SELECT = """
SELECT results.*, path, stem, file_size, classes
FROM results JOIN sources ON sources.id = source JOIN searches ON searches.id = search
"""


class Search(NamedTuple):
    """What is sought. Searches of one `key` give the same results for the same image."""

    key: str
    classes: Sequence[str]


class Source(NamedTuple):
    """An input.

    Attributes:
        path: From the output folder, if it is a file.
        stem: A relative path without a suffix, unique among the sources, for its own files.
        digest: Of that file's content.
        file_size: Its bytes.
    """

    path: str | None
    stem: str
    digest: str | None = None
    file_size: int | None = None

    def image_stem(self, frame: Frame | None) -> str:
        """The stem for the files of the image, or of one frame of the video."""
        if frame is None:
            return self.stem
        return f"{self.stem}{posixpath.splitext(self.path or '')[1]}_{frame.number:06}"


class ResultStore:
    """The database must be locked."""

    def __init__(self, database: Database) -> None:
        self._database, self._run = database, database.run
        self.paths = PhotoPaths(str(database.folder.resolve()))

    @property
    def revision(self) -> int:
        """How often a result was added or changed."""
        return self._database.get("revision", 0)

    @property
    def edition(self) -> int:
        """How often the results changed in another way than by one more at the end."""
        return self._database.get("edition", 0)

    def sources_of(self, files: Sequence[Path]) -> list[Source]:
        """Give each file a stem: its path from the folder that holds all the photos."""
        paths = [self.paths.record(file) for file in files]
        unknown = [path for path in paths if self._stem_of(path) is None]
        if [path for path in unknown if self._follow_move(path)]:
            known = (json.loads(path) for path, _ in self._run(SOURCES_WITH_RESULTS))
            self._database.set("photo folder", self.paths.common_folder(known))
        folder = self.paths.common_folder(paths, self._database.get("photo folder"))
        return [
            Source(
                path,
                self._stem_of(path) or self._add_source(path, self.paths.stem_in(folder, path)),
            )
            for path in paths
        ]

    def unnamed_source(self) -> Source:
        """A source for an image that is no file."""
        (sources,) = self._run("SELECT coalesce(max(id), 0) FROM sources").fetchone()
        return Source(None, self._add_source(None, f"{sources:08}"))

    def earlier(self, source: Source, frame: Frame | None, search: Search) -> Detected | None:
        """The results of this very search on this very content."""
        condition = "WHERE path = ? AND frame = ? AND digest = ? AND key = ?"
        values = json.dumps(source.path), _number(frame), source.digest, search.key
        return next(self._select(condition, *values), None)

    def add(
        self,
        source: Source,
        frame: Frame | None,
        search: Search,
        size: tuple[int, int],
        objects: list[FoundObject],
    ) -> None:
        """Store an image's results, in place of any earlier ones."""
        row, number = self._row_of(source), _number(frame)
        self._run("UPDATE sources SET file_size = ? WHERE id = ?", source.file_size, row)
        if self._run(
            "SELECT 1 FROM results WHERE source = ? AND frame >= ?", row, number
        ).fetchone():
            self._database.count_up("edition")
        self._run(
            """
            REPLACE INTO results VALUES (
                (SELECT id FROM results WHERE source = ?1 AND frame = ?2),
                ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9
            )
            """,
            *(row, number, frame and frame.time, self._search_id(search), source.digest),
            *(self._database.count_up("revision"), *size, json.dumps(objects)),
        )
        if source.path is not None:
            folder = self.paths.common_folder([source.path], self._database.get("photo folder"))
            self._database.set("photo folder", folder)

    def drop_other_frames(self, video: Source, search: Search, every: int) -> list[Detected]:
        """Drop, and return, the results of a video that this search did not give."""
        condition = "WHERE path = ? AND (key != ? OR digest != ? OR frame % ? != 0)"
        dropped = list(
            self._select(condition, json.dumps(video.path), search.key, video.digest, every)
        )
        for result in dropped:
            self._run("DELETE FROM results WHERE id = ?", result.id)
        if dropped:
            self._database.count_up("edition")
        return dropped

    def clear(self) -> None:
        for table in ("results", "sources", "searches"):
            self._run(f"DELETE FROM {table}")
        self._database.set("photo folder", None)
        self._database.count_up("edition")

    def overview(self) -> Overview | None:
        """None if there is no result. Classes are in the order in which they first came."""
        self._run(
            "DELETE FROM searches "
            "WHERE NOT EXISTS (SELECT 1 FROM results WHERE search = searches.id)"
        )
        searches = self._run("SELECT classes FROM searches ORDER BY id").fetchall()
        if not searches:
            return None
        classes = dict.fromkeys(name for (names,) in searches for name in json.loads(names))
        has_frames = self._run("SELECT 1 FROM results WHERE frame > ?", _NO_FRAME).fetchone()
        return Overview(list(classes), self._database.get("photo folder", ""), bool(has_frames))

    def everything(self) -> Iterator[Detected]:
        return self._select("ORDER BY source, frame")

    def changed_after(self, revision: int) -> Iterator[Detected]:
        return self._select("WHERE revision > ? ORDER BY revision", revision)

    def _select(self, condition: str, *values: object) -> Iterator[Detected]:
        folder = self._database.get("photo folder")
        for row in self._run(_SELECT + condition, *values):
            path = row["path"] and json.loads(row["path"])
            frame = None if row["frame"] == _NO_FRAME else Frame(row["frame"], row["time"])
            yield Detected(
                id=row["id"],
                revision=row["revision"],
                source=path,
                source_name=path and self.paths.name_in(folder, path),
                file_size=row["file_size"],
                digest=row["digest"],
                frame=frame,
                stem=Source(path, json.loads(row["stem"])).image_stem(frame),
                size=(row["width"], row["height"]),
                classes=json.loads(row["classes"]),
                objects=[FoundObject(*one) for one in json.loads(row["objects"])],
            )

    def _stem_of(self, path: str) -> str | None:
        row = self._run("SELECT stem FROM sources WHERE path = ?", json.dumps(path)).fetchone()
        return row and json.loads(row[0])

    def _add_source(self, path: str | None, wanted: str) -> str:
        """Add a source under the `wanted` stem or, if that is taken, one like it."""
        for copy in count(1):
            stem = wanted if copy == 1 else f"{wanted}-{copy}"
            added = self._run(
                "INSERT OR IGNORE INTO sources (path, stem, folded_stem, name) VALUES (?, ?, ?, ?)",
                *(path and json.dumps(path), json.dumps(stem), json.dumps(stem.casefold())),
                json.dumps(posixpath.basename(path or "")),
            )
            if added.rowcount:
                break
        return stem

    def _row_of(self, source: Source) -> int:
        """It is added if need be, since another run may have started the folder afresh."""
        column, value = ("path", source.path) if source.path else ("folded_stem", source.stem)
        query = f"SELECT id FROM sources WHERE {column} = ?"
        if not self._run(query, json.dumps(value)).fetchone():
            self._add_source(source.path, source.stem)
        return self._run(query, json.dumps(value)).fetchone()[0]

    def _search_id(self, search: Search) -> int:
        classes = json.dumps(list(search.classes))
        self._run(
            "INSERT OR IGNORE INTO searches (key, classes) VALUES (?, ?)", search.key, classes
        )
        return self._run("SELECT id FROM searches WHERE key = ?", search.key).fetchone()[0]

    def _follow_move(self, path: str) -> bool:
        """If a known file has gone, and this one is the same, let it take over the results."""
        file = Path(self.paths.whole(path))
        if not os.path.isfile(file) or self._stem_of(path):
            return False
        namesakes = self._run(
            """
            SELECT id, path, (SELECT digest FROM results WHERE source = sources.id)
            FROM sources WHERE name = ? AND file_size = ?
            """,
            *(json.dumps(file.name), file.stat().st_size),
        )
        for row, old_path, digest in namesakes.fetchall():
            has_gone = not os.path.exists(self.paths.whole(json.loads(old_path)))
            if has_gone and digest == file_digest(file):
                self._run("UPDATE sources SET path = ? WHERE id = ?", json.dumps(path), row)
                revision = self._database.count_up("revision")
                self._run("UPDATE results SET revision = ? WHERE source = ?", revision, row)
                self._database.count_up("edition")
                return True
        return False


def _number(frame: Frame | None) -> int:
    return _NO_FRAME if frame is None else frame.number
