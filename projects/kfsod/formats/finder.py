"""Finding the image that a label file means, though it was written on another machine.

A path that is right as it stands is taken. Otherwise the image is sought by its name. Cameras
reuse names, so a namesake is passed over wherever the labels show that it is another photo.
"""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, cached_property, lru_cache
from itertools import takewhile
from operator import eq
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from kfsod.core import images
from kfsod.core.file_tree import archive_of, is_file, is_folder, list_folder
from kfsod.errors import InputError

from . import video
from .entry import Entry
from .own_files import OwnFiles
from .parts import part_of_folders

# Labelling tools do not open these, so labels belong to the converted copy beside one.
_UNCONVERTED = (".heic", ".heif", ".hif", ".avif")


class _Address(NamedTuple):
    """What references to one folder have in common."""

    label_folder: Path
    written_folder: str
    part: str | None


class _Fit(NamedTuple):
    """How well a real folder fits an address, with the weightiest sign first."""

    folders_as_written: int
    nearness_to_labels: int
    has_the_part: bool
    folders_as_for_labels: int


class _Match(NamedTuple):
    """The image for an entry's `choice`-th reference."""

    folder: Path
    name: str
    address: _Address
    choice: int
    fit: _Fit
    is_exact: bool

    @property
    def image(self) -> Path:
        return self.folder / self.name


def find_images(
    entries: Sequence[Entry], root: Path, image_root: Path | None = None
) -> list[Path | None]:
    """Each entry's image, or None.

    Args:
        entries: Their label files lie below `root`.
        root: Where to seek an image by its name.
        image_root: Where the user says that the images are.
    """
    if image_root is None:
        return _Finder(root, is_given=False).find(entries)
    given = _Finder(image_root, is_given=True).find(entries)
    if all(given):
        return given
    # One folder of images may be given for several sets, of which this one brings its own.
    own = _Finder(root, is_given=False).find(entries)
    return own if all(own) or not any(given) else given


class _Finder:
    def __init__(self, root: Path, is_given: bool) -> None:
        self._root, self._is_given = Path(os.path.abspath(root)), is_given
        self._own_files = OwnFiles()
        # Large sets ask the same about a few folders, many thousands of times.
        self._exact_folders = cache(self._list_exact_folders)
        self._names_in = cache(self._list_names)
        self._fit = cache(self._measure_fit)
        self._is_elsewhere = cache(self._check_elsewhere)
        self._real_path = cache(Path.resolve)
        self._folder_of = lru_cache(maxsize=1)(lambda file: Path(os.path.abspath(file.parent)))

    def find(self, entries: Sequence[Entry]) -> list[Path | None]:
        matches = _drop_strays([self._match(entry) for entry in entries])
        return [match and match.image for match in _drop_rivals(matches, entries)]

    def _match(self, entry: Entry) -> _Match | None:
        label_folder = self._folder_of(entry.file)
        if entry.origin and not self._is_given:
            written_folder, name = _split(entry.origin.path)
            # The path starts from where the output folder really is, whatever link leads there.
            whole = os.path.normpath(self._real_path(label_folder) / written_folder)
            address = _Address(label_folder, whole, None)
            match = self._exact(entry, address, name, 0)
            # Once the labels have moved, the same path may lead to another photo.
            size = entry.origin.file_size
            if match and (size is None or _is_of_size(match.image, size)):
                return match
        for choice, reference in enumerate(entry.references):
            written_folder, name = _split(reference)
            address = _Address(label_folder, written_folder, entry.part)
            match = self._exact(entry, address, name, choice)
            if match := match or self._by_name(entry, address, name, choice):
                return match
        return None

    def _exact(self, entry: Entry, address: _Address, name: str, choice: int) -> _Match | None:
        for folder in self._exact_folders(address):
            names = self._names_in(folder).get(_fold(name), [])
            if names and not self._own_files.is_drawn(folder, real := _one(names, name, entry)):
                fit = self._fit(address, folder)
                return _Match(folder, real, address, choice, fit, is_exact=True)
        return None

    def _list_exact_folders(self, address: _Address) -> list[Path]:
        bases = [self._root if self._is_given else address.label_folder]
        if address.written_folder and not self._is_given:  # Paths often start at the set's root.
            bases += [one for one in bases[0].parents if one.is_relative_to(self._root)]
            if not is_folder(self._root / address.written_folder) and not self._index:
                bases.append(self._root.parent)
        folders = [Path(os.path.normpath(base / address.written_folder)) for base in bases]
        if os.path.isabs(address.written_folder):
            limit = self._root if self._is_given else archive_of(address.label_folder)
            folders = [one for one in folders[:1] if limit is None or one.is_relative_to(limit)]
        return folders

    def _list_names(self, folder: Path) -> dict[str, list[str]]:
        names = defaultdict(list)
        for name in list_folder(folder).files:
            names[_fold(name)].append(name)
            stem, suffix = os.path.splitext(_fold(name))
            if suffix in images.SUFFIXES:
                names[stem].append(name)
        return names

    @cached_property
    def _folders(self) -> list[tuple[Path, list[str]]]:
        return list(self._own_files.walk_others(self._root))

    @cached_property
    def _index(self) -> dict[str, list[tuple[Path, str]]]:
        """For each name or stem, the folder and the true name of every such image or video."""
        index = defaultdict(list)
        for folder, names in self._folders:
            for name in names:
                file, folded = (folder, name), _fold(name)
                stem, suffix = os.path.splitext(folded)
                if suffix in images.SUFFIXES:
                    # Label Studio puts underscores for spaces.
                    for key in {folded, folded.replace(" ", "_"), stem}:
                        index[key].append(file)
                elif suffix in video.SUFFIXES:
                    index[folded].append(file)
        return index

    def _by_name(self, entry: Entry, address: _Address, name: str, choice: int) -> _Match | None:
        candidates = defaultdict(list)
        for folder, real in self._index.get(_fold(name), []):
            if not self._is_elsewhere(address, folder):
                candidates[folder].append(real)
        if not candidates:
            return None
        best, *others = sorted(candidates, key=lambda one: self._fit(address, one), reverse=True)
        real, fit = _one(candidates[best], name, entry), self._fit(address, best)
        if others and self._fit(address, others[0]) == fit:
            raise _doubt(entry, name, best / real, others[0] / candidates[others[0]][0])
        return _Match(best, real, address, choice, fit, is_exact=False)

    def _measure_fit(self, address: _Address, folder: Path) -> _Fit:
        nearness = _shared(folder.parts, address.label_folder.parts)
        return _Fit(
            _shared_ending(folder.parts, address.written_folder.split("/")),
            nearness,
            address.part is not None and self._part_of(folder) == address.part,
            _shared_ending(folder.parts[nearness:], address.label_folder.parts[nearness:]),
        )

    def _check_elsewhere(self, address: _Address, folder: Path) -> bool:
        """Whether the set has a folder for `address`, and `folder` is another."""
        written = [
            name for name in address.written_folder.split("/") if name not in ("", ".", "..")
        ]
        agreeing = _shared_ending(folder.parts, written)
        if agreeing < min(len(written), len(folder.relative_to(self._root).parts)):
            beside = folder.parents[agreeing].joinpath(*written[-1 - agreeing :])
            if (
                is_folder(beside)
                and beside != address.label_folder
                and beside not in folder.parents
            ):
                return True
        part = self._part_of(folder)
        is_of_other_part = part not in (None, address.part, part_of_folders(written))
        return is_of_other_part and address.part in self._parts

    @cached_property
    def _parts(self) -> set[str]:
        """The parts that have a folder of their own."""
        parts = (self._part_of(folder) for folder, names in self._folders if names)
        return set(filter(None, parts))

    def _part_of(self, folder: Path) -> str | None:
        return part_of_folders(folder.parts[_shared(folder.parts, self._root.parts) :])


def _drop_strays(matches: list[_Match | None]) -> list[_Match | None]:
    """Drop images that were found by name away from their fellows, or in another's folder."""
    best_fits: dict[_Address, _Fit] = {}
    tenants: dict[tuple[Path, int], _Fit] = {}  # By folder, among written paths of one depth.
    placings = {(match.address, match.folder, match.fit) for match in matches if match}
    for address, folder, fit in placings:
        best_fits[address] = max(fit, best_fits.get(address, fit))
        place = folder, address.written_folder.count("/")
        tenants[place] = max(fit, tenants.get(place, fit))

    def belongs(match: _Match) -> bool:
        tenant = tenants[match.folder, match.address.written_folder.count("/")]
        return match.is_exact or match.fit >= max(best_fits[match.address], tenant)

    return [match if match and belongs(match) else None for match in matches]


def _drop_rivals(matches: list[_Match | None], entries: Sequence[Entry]) -> list[_Match | None]:
    """Where different references were led to one image, keep the one that fits it best."""

    def strength(match: _Match) -> tuple:
        return -match.choice, match.is_exact, match.fit

    claims = defaultdict(list)
    for row, match in enumerate(matches):
        if match:
            claims[match.folder, match.name].append((row, match))
    kept = list(matches)
    for rivals in claims.values():
        if len(rivals) == 1:
            continue
        best_row, best = max(rivals, key=lambda rival: strength(rival[1]))
        for row, match in rivals:
            first, second = entries[best_row], entries[row]
            is_repeat = match.address == best.address and second.references == first.references
            if match.is_exact or is_repeat:
                continue
            if strength(match) == strength(best):
                raise InputError(
                    f"{best.image}: could be '{first.references[0]}' of {first.file} or "
                    f"'{second.references[0]}' of {second.file}; keep the photos in the folders "
                    "that the labels name"
                )
            kept[row] = None
    return kept


def _one(names: list[str], wanted: str, entry: Entry) -> str:
    """The name that is meant, of those in one folder that match `wanted`."""
    if wanted in names:
        return wanted
    if len(names) > 1:
        names = [name for name in names if not name.lower().endswith(_UNCONVERTED)] or names
    if len(names) > 1:
        raise _doubt(entry, wanted, *names[:2])
    return names[0]


def _doubt(entry: Entry, name: str, *candidates: Path | str) -> InputError:
    return InputError(
        f"{entry.file}: '{name}' could be {' or '.join(map(str, candidates))}; "
        "remove one, or say where the photos are with --images"
    )


def _is_of_size(file: Path, size: int) -> bool:
    return is_file(file) if archive_of(file) else file.stat().st_size == size


def _split(reference: str) -> tuple[str, str]:
    folder, slash, name = reference.strip().replace("\\", "/").rpartition("/")
    return folder or slash, name


def _shared(first: Iterable[str], second: Iterable[str]) -> int:
    return sum(takewhile(bool, map(eq, first, second, strict=False)))


def _shared_ending(first: Sequence[str], second: Sequence[str]) -> int:
    return _shared(map(_fold, reversed(first)), map(_fold, reversed(second)))


def _fold(name: str) -> str:
    return normalize("NFC", name).casefold()
