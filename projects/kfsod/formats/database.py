"""The SQLite file in which an output folder keeps its state, and the lock that guards both."""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from threading import RLock
from typing import Any

from kfsod.errors import InputError

#: The hidden folder, within an output folder, that holds its state.
STATE_FOLDER = ".kfsod"

_FILE = "state.sqlite"
_VERSION = 1
_POLL_SECONDS = 0.005
# Names and paths are stored as JSON, since a file's name need not be valid text.
_SCHEMA = f"""
BEGIN;
CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT);
CREATE TABLE files (name TEXT PRIMARY KEY, marks TEXT);
CREATE TABLE searches (id INTEGER PRIMARY KEY, key TEXT UNIQUE, classes TEXT);
CREATE TABLE sources (
    id INTEGER PRIMARY KEY, path TEXT UNIQUE, stem TEXT, folded_stem TEXT UNIQUE,
    name TEXT, file_size INTEGER
);
CREATE TABLE results (
    id INTEGER PRIMARY KEY, source INTEGER, frame INTEGER, time REAL, search INTEGER, digest TEXT,
    revision INTEGER, width INTEGER, height INTEGER, objects TEXT, UNIQUE (source, frame)
);
CREATE INDEX sources_by_name ON sources (name, file_size);
CREATE INDEX results_by_search ON results (search);
CREATE INDEX results_by_revision ON results (revision);
CREATE INDEX results_by_frame ON results (frame);
PRAGMA user_version = {_VERSION};
COMMIT;
"""


class Database:
    """The state of `folder`, which is made if need be. Use it only while it is `locked`."""

    def __init__(self, folder: Path) -> None:
        from filelock import FileLock

        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder}: is a file, and the output needs a folder")
        self.folder, self._file = folder, folder / STATE_FOLDER / _FILE
        self._file.parent.mkdir(parents=True, exist_ok=True)
        self._thread_lock = RLock()
        self._file_lock = FileLock(self._file.with_name("lock"), thread_local=False)
        with _explained(self._file):
            self._connection = sqlite3.connect(self._file, check_same_thread=False)
        self._connection.row_factory = sqlite3.Row
        with self.locked():
            # A killed process loses no commit even so, and a slow disk does not hold up the model.
            self.run("PRAGMA synchronous = OFF")
            (version,) = self.run("PRAGMA user_version").fetchone()
            if version > _VERSION:
                raise InputError(f"{folder}: was written by a newer release of kfsod")
            if version == 0:
                self._connection.executescript(_SCHEMA)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other threads and processes out of the folder. Changes are committed at the end."""
        with (
            self._thread_lock,
            self._file_lock.acquire(poll_interval=_POLL_SECONDS),
            _explained(self._file),
            self._connection,
        ):
            yield

    def run(self, statement: str, *values: object) -> sqlite3.Cursor:
        return self._connection.execute(statement, values)

    def commit(self) -> None:
        self._connection.commit()

    def get(self, key: str, default: Any = None) -> Any:
        row = self.run("SELECT value FROM settings WHERE key = ?", key).fetchone()
        value = row and json.loads(row[0])
        return default if value is None else value

    def set(self, key: str, value: object) -> None:
        self.run("REPLACE INTO settings VALUES (?, ?)", key, json.dumps(value))

    def count_up(self, key: str) -> int:
        self.set(key, count := self.get(key, 0) + 1)
        return count

    def close(self) -> None:
        with self._thread_lock:
            self._connection.close()


def peek(folder: Path, query: str) -> list[tuple]:
    """The rows of a query on a folder's state, if it has one. Nothing is made or locked."""
    file = folder / STATE_FOLDER / _FILE
    if not os.path.isfile(file):
        return []
    with _explained(file), closing(sqlite3.connect(file, timeout=60)) as connection:
        is_set_up = connection.execute("PRAGMA user_version").fetchone()[0] > 0
        return connection.execute(query).fetchall() if is_set_up else []


@contextmanager
def _explained(file: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise InputError(f"{file}: {error}") from error
    except sqlite3.DatabaseError as error:
        if type(error) is not sqlite3.DatabaseError:  # Its subclasses mean a bug.
            raise
        raise InputError(f"{file}: is damaged ({error}); choose another output folder") from error
