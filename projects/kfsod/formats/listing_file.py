"""Keeping a file that lists all results up to date, at a cost that does not grow with it.

New results are written into the file's end, and into spaces that are left at the end of its
earlier sections. It is written anew only when those are full, or when earlier results change.
"""

import json
import logging
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import accumulate, islice
from math import ceil, log
from pathlib import Path
from typing import IO, NamedTuple

from .database import Database
from .exports import Detected, Listing, Overview, Section, encode
from .ledger import Ledger, line_sum
from .result_store import ResultStore

logger = logging.getLogger(__name__)

# A section is padded to a power of this, so it is full after growing by a quarter at most.
_GROWTH = 1.25
# A smaller file is changed in a copy, so that a reader never sees half of a change.
_COPIED_BYTES = 1 << 20
# Results are added in batches of this many, which bounds the memory that it takes.
_BATCH = 1000
# A file is dated back by this, so that even an edit within one tick of the clock shows.
_BACKDATING_NS = 1000


class _Extent(NamedTuple):
    """A section's number of items, the offset of their end, and that of the next section."""

    items: int
    end: int
    limit: int


class _State(NamedTuple):
    """How a file was left.

    Attributes:
        version: Differs whenever anything in the file would, but for results at its end.
        revision: That of the store.
        stamp: The file's size and date.
        checksum: Its `line_sum`.
        extents: Those of its sections.
    """

    version: str
    revision: int
    stamp: list[int]
    checksum: int
    extents: list[_Extent]


class ListingFile:
    """The file `name` of an output folder, whose database must be locked."""

    def __init__(self, name: str, database: Database, store: ResultStore) -> None:
        self._name, self._file, self._key = name, database.folder / name, f"state of {name}"
        self._database, self._ledger, self._store = database, Ledger(database), store

    def was_taken_away(self) -> bool:
        return len(self._ledger.marks(self._name)) == 1 and not self._file.exists()

    def require_free(self) -> None:
        """Refuse if the user made or edited the file."""
        if self._untouched_state():
            return
        if len(self._ledger.marks(self._name)) > 1 and not self._ledger.is_free(self._name):
            # A kill came amid a write. The user may have edited the file since, so it is kept.
            aside = f"{self._file.stem}.{self._file.stat().st_mtime_ns}{self._file.suffix}.old"
            logger.warning("%s: may be incomplete, and is now %s", self._file, aside)
            self._file.rename(self._file.with_name(aside))
        self._ledger.require_free(self._name)

    def update(self, listing: Listing, overview: Overview) -> None:
        openings = [section.opening for section in listing.sections]
        version = json.dumps([self._store.edition, overview, openings])
        while (state := self._untouched_state()) and state.version == version:
            if state.revision == self._store.revision:
                return
            if not self._extend(listing, state):
                break
        self._rewrite(listing, version)

    def _untouched_state(self) -> _State | None:
        if not (saved := self._database.get(self._key)) or not self._file.is_file():
            return None
        *fields, extents = saved
        state = _State(*fields, [_Extent(*extent) for extent in extents])  # type: ignore
        return state if state.stamp == _stamp(self._file) else None

    def _rewrite(self, listing: Listing, version: str) -> None:
        self.require_free()
        checksum, extents = _checksum(encode(listing.closing)), []
        with self._ledger.staged(self._name) as temporary:
            with temporary.open("wb") as file:
                for section in listing.sections:
                    start, items = file.tell(), 0
                    file.write(opening := encode(section.opening))
                    checksum += _checksum(opening)
                    for item in _items(section, self._store.everything(), 0):
                        file.write(item)
                        checksum, items = checksum + _checksum(item), items + 1
                    end = file.tell()
                    if section is not listing.sections[-1]:
                        file.write(b" " * _padding(end - start))
                    extents.append(_Extent(items, end, file.tell()))
                file.write(encode(listing.closing))
            self._announce(checksum)
        self._settle(version, self._store.revision, checksum, extents)

    def _extend(self, listing: Listing, state: _State) -> bool:
        """Add a batch of new results, if there is room for them. Each has the next revision."""
        results = list(islice(self._store.changed_after(state.revision), _BATCH))
        revision = min(state.revision + _BATCH, self._store.revision)
        additions, extents = [], []
        for section, (before, end, limit) in zip(listing.sections, state.extents, strict=True):
            items = list(_items(section, results, before))
            additions.append(b"".join(items))
            extents.append(_Extent(before + len(items), end + len(additions[-1]), limit))
        if any(extent.end > extent.limit for extent in extents[:-1]):
            return False
        checksums = list(accumulate(map(_checksum, additions), initial=state.checksum))
        self._announce(*checksums[1:])
        additions[-1] += encode(listing.closing)
        with self._opened() as file:
            for extent, addition in zip(state.extents, additions, strict=True):
                file.seek(extent.end)
                file.write(addition)
        self._settle(state.version, revision, checksums[-1], extents)
        return True

    @contextmanager
    def _opened(self) -> Iterator[IO[bytes]]:
        if self._file.stat().st_size > _COPIED_BYTES:
            with self._file.open("r+b") as file:
                yield file
        else:
            with self._ledger.staged(self._name) as temporary:
                shutil.copyfile(self._file, temporary)
                with temporary.open("r+b") as file:
                    yield file

    def _announce(self, *checksums: int) -> None:
        earlier = self._ledger.marks(self._name) if self._file.exists() else [""]
        self._ledger.record(self._name, *dict.fromkeys(earlier), *checksums)
        self._database.commit()

    def _settle(self, version: str, revision: int, checksum: int, extents: list[_Extent]) -> None:
        status = self._file.stat()
        with suppress(PermissionError):  # Some shared drives keep their own dates.
            os.utime(self._file, ns=(status.st_atime_ns, status.st_mtime_ns - _BACKDATING_NS))
        state = _State(version, revision, _stamp(self._file), checksum, extents)
        self._database.set(self._key, state)
        self._ledger.record(self._name, checksum)
        self._database.commit()


def _items(section: Section, results: Iterable[Detected], before: int) -> Iterator[bytes]:
    for result in results:
        for item in section.items(result, before):
            yield encode(section.separator + item if before else item)
            before += 1


def _padding(length: int) -> int:
    return max(0, ceil(_GROWTH ** ceil(log(length, _GROWTH))) - length)


def _checksum(text: bytes) -> int:
    return line_sum(text.split(b"\n"))


def _stamp(file: Path) -> list[int]:
    status = file.stat()
    return [status.st_size, status.st_mtime_ns]
