"""Writing into a user's folder, without replacing any file that the user made or edited."""

import errno
import hashlib
import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from kfsod.errors import InputError

from . import first_release
from .database import STATE_FOLDER, Database, peek

_DIGEST_LENGTH = 16
_BLOCK_BYTES = 1 << 20

#: What a file is known by: its digest or, for a file that grows, its `line_sum`.
Mark = str | int


class Ledger:
    """Knows which files of a folder are as it wrote them. Names are relative to the folder.

    A file's next mark is recorded before the file is written, so a kill at any moment leaves a
    file that is known. The database must be locked.
    """

    def __init__(self, database: Database) -> None:
        self.folder, self._database = database.folder, database

    def marks(self, name: str) -> list[Mark]:
        """What the file may be, the latest last. There is none if it was never written."""
        query = "SELECT marks FROM files WHERE name = ?"
        row = self._database.run(query, json.dumps(name)).fetchone()
        return json.loads(row[0]) if row else []

    def record(self, name: str, *marks: Mark) -> None:
        self._database.run("REPLACE INTO files VALUES (?, ?)", json.dumps(name), json.dumps(marks))

    def announce(self, name: str, *marks: Mark) -> None:
        """Record what a file that is free is about to become."""
        self.record(name, self._present_mark(name) or "", *marks)
        self._database.commit()

    def is_free(self, name: str) -> bool:
        """Whether the file is absent, or as it was written."""
        return self._present_mark(name) is not None

    def require_free(self, name: str) -> None:
        if not self.is_free(name):
            raise InputError(
                f"{self.folder / name}: {'was edited' if self.marks(name) else 'exists'}, and is "
                "not ours to overwrite. Move it, or choose another output folder"
            )

    def save(self, name: str, content: bytes) -> bool:
        """Write a file unless the user has made or changed it. Say whether it has the content."""
        file, mark = self.folder / name, content_digest(content)
        if file.is_file() and file_digest(file) == mark:
            return True
        if not self.is_free(name):
            return False
        self.announce(name, mark)
        with self.staged(name) as temporary:
            temporary.write_bytes(content)
        return True

    def replace(self, name: str, content: bytes) -> None:
        """As `save`, but refuse if that fails."""
        if not self.save(name, content):
            self.require_free(name)

    def move_in(self, name: str, finished: Path) -> None:
        self.require_free(name)
        self.announce(name, file_digest(finished))
        with self.staged(name) as temporary:
            finished.replace(temporary)

    @contextmanager
    def staged(self, name: str) -> Iterator[Path]:
        """Yield a hidden path, and then move it to `name`. So a kill leaves no litter."""
        temporary, file = self.folder / STATE_FOLDER / "next", self.folder / name
        yield temporary
        file.parent.mkdir(parents=True, exist_ok=True)
        try:
            temporary.replace(file)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            shutil.move(temporary, file)  # Its folder is a link to another disk.

    def remove(self, name: str) -> None:
        """Delete a file, unless the user has made or changed it."""
        if self.is_free(name):
            (self.folder / name).unlink(missing_ok=True)

    def _present_mark(self, name: str) -> Mark | None:
        """That of the file as it is: "" if it is absent, and None if it is not known."""
        file = self.folder / name
        if not file.exists():
            return ""
        marks = self.marks(name) if file.is_file() else []
        if any(isinstance(mark, int) for mark in marks):
            with file.open("rb") as lines:
                if (total := line_sum(lines)) in marks:
                    return total
        return digest if any(marks) and (digest := file_digest(file)) in marks else None


def content_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:_DIGEST_LENGTH]


def file_digest(file: Path) -> str:
    digest = hashlib.sha256()
    with file.open("rb") as content:
        for block in iter(partial(content.read, _BLOCK_BYTES), b""):
            digest.update(block)
    return digest.hexdigest()[:_DIGEST_LENGTH]


def line_sum(lines: Iterable[bytes]) -> int:
    """A checksum to which more lines can be added, without reading the others again."""
    digests = (hashlib.blake2b(line, digest_size=8) for line in map(bytes.strip, lines) if line)
    return sum(int.from_bytes(digest.digest(), "big") for digest in digests)


def written_names(folder: Path) -> frozenset[str]:
    """All that was ever saved below `folder`."""
    names = [json.loads(name) for (name,) in peek(folder, "SELECT name FROM files")]
    return frozenset([*names, *first_release.read_ledger(folder)])
