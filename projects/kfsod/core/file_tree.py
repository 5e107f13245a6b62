"""Folders and zip archives, read alike. ``set.zip/train/a.jpg`` is a path into an archive.

Nothing is ever unpacked to disk.
"""

import errno
import io
import logging
import os
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import IO, NamedTuple
from zipfile import BadZipFile, ZipFile, ZipInfo

from kfsod.errors import InputError

logger = logging.getLogger(__name__)

#: An archive may unpack to this many bytes, or else to `MAX_ZIP_RATIO` times its own size.
MAX_ZIP_BYTES, MAX_ZIP_RATIO = 500_000_000, 100

_HIDDEN = (".", "__MACOSX")
_ENCRYPTED_FLAG, _UTF8_FLAG = 0x1, 0x800


class Listing(NamedTuple):
    """The names in one folder, sorted."""

    folders: list[str]
    files: list[str]


def is_archive(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.is_file()


def archive_of(path: Path) -> Path | None:
    """The zip file that `path` is, or lies in."""
    if ".zip" not in str(path).lower():
        return None
    return next(filter(is_archive, [path, *path.parents]), None)


def is_folder(path: Path) -> bool:
    """Whether `path` is a folder, an archive, or a folder in an archive."""
    if archive := _open_archive(path):
        return path in archive.listings
    return os.path.isdir(path)


def is_file(path: Path) -> bool:
    if archive := _open_archive(path):
        return path in archive.members
    return os.path.isfile(path)


def open_file(path: Path) -> IO[bytes]:
    archive = _open_archive(path)
    if archive is None or path == archive.path:
        return path.open("rb")
    return io.BytesIO(archive.read(path))


def read_file(path: Path) -> bytes:
    with open_file(path) as file:
        return file.read()


def list_folder(folder: Path) -> Listing:
    """What lies directly in `folder`, which is nothing if there is no such folder."""
    if archive := _open_archive(folder):
        return archive.listings.get(folder, Listing([], []))
    listing = Listing([], [])
    if os.path.isdir(folder):
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            logger.warning("%s: left out: %s", folder, error.strerror)
            return listing
        for entry in entries:
            leads_to_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
            (listing.folders if leads_to_folder else listing.files).append(entry.name)
    return listing


def walk(folder: Path) -> Iterator[tuple[Path, list[str]]]:
    """Each folder from `folder` down with its files, less hidden ones and macOS's zip litter."""
    seen, waiting = set(), [folder]
    while waiting:
        parent = waiting.pop()
        if (real := os.path.realpath(parent)) in seen:  # Links may form a loop.
            continue
        seen.add(real)
        folders, files = list_folder(parent)
        yield parent, [name for name in files if not name.startswith(_HIDDEN)]
        waiting += [parent / name for name in reversed(folders) if not name.startswith(_HIDDEN)]


def walk_files(folder: Path) -> list[Path]:
    """All the files of `walk`, in a stable order."""
    return [parent / name for parent, names in walk(folder) for name in names]


class _Archive:
    """An open zip file, with its members by their whole paths."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._zip = ZipFile(path)
        except (BadZipFile, NotImplementedError, ValueError) as error:
            raise InputError(f"{path}: not a zip file, or one that was cut short") from error
        members = [one for one in self._zip.infolist() if not one.filename.endswith(("/", "\\"))]
        self._check(members)
        self.members = {path.joinpath(*_member_parts(one)): one for one in members}
        self.members.pop(path, None)
        folders, files = defaultdict(set), defaultdict(set)
        for member in self.members:
            files[member.parent].add(member.name)
        for folder in list(files):
            while folder != path:
                folders[folder.parent].add(folder.name)
                folder = folder.parent
        self.listings = {
            folder: Listing(sorted(folders[folder]), sorted(files[folder]))
            for folder in {path, *folders, *files}
        }

    def _check(self, members: list[ZipInfo]) -> None:
        if any(member.flag_bits & _ENCRYPTED_FLAG for member in members):
            raise InputError(f"{self.path}: needs a password; unpack it, and give the folder")
        unpacked = sum(member.file_size for member in members)
        if unpacked > max(MAX_ZIP_BYTES, MAX_ZIP_RATIO * self.path.stat().st_size):
            raise InputError(
                f"{self.path}: unpacks to {unpacked // 10**6:,} MB, over the limit of "
                f"{MAX_ZIP_RATIO} times its size; unpack it, and give the folder"
            )

    def read(self, path: Path) -> bytes:
        if path not in self.members:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
        try:
            with self._zip.open(self.members[path]) as member:
                return member.read(self.members[path].file_size)
        except (BadZipFile, NotImplementedError, EOFError, zlib.error) as error:
            raise InputError(f"{path}: cannot be unpacked: {error}") from error


def _member_parts(member: ZipInfo) -> list[str]:
    name = member.filename
    if not member.flag_bits & _UTF8_FLAG:  # The zip tools of macOS and Linux omit the flag.
        with suppress(UnicodeError):
            name = name.encode("cp437").decode("utf-8")
    parts = name.replace("\\", "/").split("/")
    return [part for part in parts if part not in ("", ".", "..") and not part.endswith(":")]


def _open_archive(path: Path) -> _Archive | None:
    if (file := archive_of(path)) is None:
        return None
    status = file.stat()
    # A forked data loader must not share its parent's position in the file.
    return _cached_archive(file, (status.st_ino, status.st_size, status.st_mtime_ns, os.getpid()))


@lru_cache(maxsize=4)
def _cached_archive(file: Path, state: tuple[int, ...]) -> _Archive:
    return _Archive(file)
