"""Knowing the files that kfsod wrote, so that no command takes its own results for input."""

import json
import os
from collections.abc import Callable, Iterator
from functools import cache
from itertools import filterfalse
from pathlib import Path

from kfsod.core.file_tree import is_file, is_folder, walk

from . import first_release
from .database import peek
from .entry import Entry, Origin
from .ledger import written_names
from .photo_paths import PhotoPaths
from .result_store import SOURCES_WITH_RESULTS

#: The folders of an output folder that hold pictures with something drawn on them.
PICTURE_FOLDERS = frozenset({"drawn", "heat", "labelled"})


class OwnFiles:
    """Answers for any path. Each output folder's ledger is read once."""

    def __init__(self) -> None:
        self._written = cache(written_names)
        self._drawn_test = cache(self._make_drawn_test)

    def is_drawn(self, folder: Path, name: str) -> bool:
        """Whether a file is a drawn picture in an output folder.

        Pictures also carry a mark, which decoding refuses; but those of version 0.1.0 do not.
        """
        return self._drawn_test(folder)(name)

    def holds_drawn(self, root: Path) -> bool:
        """Whether `root` has files, all of which are drawn pictures."""
        drawn = [self.is_drawn(folder, name) for folder, names in walk(root) for name in names]
        return bool(drawn) and all(drawn)

    def is_output_folder(self, folder: Path) -> bool:
        return bool(self._written(folder))

    def walk_others(self, root: Path) -> Iterator[tuple[Path, list[str]]]:
        """As `walk`, less drawn pictures and all that kfsod wrote to folders from `root` down."""
        for folder, names in walk(root):
            for output in (folder, *folder.parents):
                if output.is_relative_to(root) and (written := self._written(output)):
                    below = _prefix(folder, output)
                    names = [name for name in names if below + name not in written]
            yield folder, list(filterfalse(self._drawn_test(folder), names))

    def other_files(self, root: Path) -> list[Path]:
        return [folder / name for folder, names in self.walk_others(root) for name in names]

    def _make_drawn_test(self, folder: Path) -> Callable[[str], bool]:
        real = Path(os.path.realpath(folder))
        for pictures in (one for one in (real, *real.parents) if one.name in PICTURE_FOLDERS):
            output = pictures.parent
            if written := self._written(output):
                below = _prefix(real, output)
                return lambda name: below + name in written
            # A copy of an output folder may have lost its hidden files.
            has_results = is_file(output / "detections.json") and is_folder(output / "drawn")
            if has_results and pictures.name != "labelled":
                return lambda name: True
        return lambda name: False


def _prefix(folder: Path, output: Path) -> str:
    """How the ledger of `output` starts the names of the files in `folder`."""
    return "".join(f"{part}/" for part in folder.relative_to(output).parts)


def with_origins(entries: list[Entry]) -> list[Entry]:
    """Add what an output folder knows of its photos, where a file of detections does not say it.

    That of version 0.1.0 does not, nor a CSV file, nor one that a labelling tool has saved.
    """
    files = {entry.file for entry in entries if entry.origin is None}
    origins = {file: _origins(file.parent) for file in files if file.stem == "detections"}
    if not origins:
        return entries
    return [
        entry._replace(origin=entry.origin or origins.get(entry.file, {}).get(entry.references[0]))
        for entry in entries
    ]


def _origins(folder: Path) -> dict[str, Origin]:
    """By the name that the folder's label files have for each photo."""
    rows = peek(folder, SOURCES_WITH_RESULTS)
    sizes = {json.loads(path): file_size for path, file_size in rows}
    if not sizes and (state := first_release.read_state(folder)):
        sizes = dict.fromkeys(result.source for result in state.results if result.source)
    paths = PhotoPaths(str(folder.resolve()))
    root = paths.common_folder(sizes)
    return {paths.name_in(root, path): Origin(path, size) for path, size in sizes.items()}
