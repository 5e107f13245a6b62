"""Knowing the files that kfsod wrote, so that no command takes its own results for input."""

import os
from collections.abc import Callable, Iterator
from functools import cache
from itertools import filterfalse
from pathlib import Path

from kfsod.core.file_tree import is_file, walk

from .ledger import written_names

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
        outputs = [one.parent for one in (real, *real.parents) if one.name in PICTURE_FOLDERS]
        for output in outputs:
            if written := self._written(output):
                below = _prefix(real, output)
                return lambda name: below + name in written
            if is_file(output / "detections.json"):  # A copy that lost its hidden files.
                return lambda name: True
        return lambda name: False


def _prefix(folder: Path, output: Path) -> str:
    """How the ledger of `output` starts the names of the files in `folder`."""
    return "".join(f"{part}/" for part in folder.relative_to(output).parts)
