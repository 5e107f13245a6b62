"""Finding the image that a label file means, though it was written on another machine."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import takewhile
from operator import eq
from pathlib import Path
from unicodedata import normalize

from kfsod.core.images import is_image, walk_files
from kfsod.errors import InputError


class ImageFinder:
    """Resolves references to images below `root`."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def find(self, references: Sequence[str], label_file: Path) -> Path | None:
        """The image for the first of `references` that has one.

        A reference is a path or a bare stem. If it is not right as it stands, the image with
        that name whose folders agree most with it wins, and then the one nearest the label file.
        """
        for reference in references:
            written = reference.strip().replace("\\", "/")
            direct = os.path.normpath(os.path.join(label_file.parent, written))
            if not os.path.isabs(written) and os.path.isfile(direct):
                return Path(direct)
            parts = _fold(written).split("/")
            if candidates := self._index.get(parts[-1]):
                return _closest(candidates, parts, label_file)
            if os.path.isfile(direct):
                return Path(direct)
        return None

    @cached_property
    def _index(self) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for path in filter(is_image, walk_files(self.root)):
            index[_fold(path.name)].append(path)
            index[_fold(path.stem)].append(path)
        return index


def _closest(candidates: list[Path], parts: list[str], label_file: Path) -> Path:
    def agreement(path: Path) -> tuple[int, ...]:
        folders = [_fold(part) for part in path.parent.parts]
        return (
            _shared(reversed(folders), reversed(parts[:-1])),
            _shared(path.parts, label_file.parts),
            path.parent.name in label_file.stem.split("_"),
            _shared(reversed(path.parent.parts), reversed(label_file.parent.parts)),
        )

    if len(candidates) == 1:
        return candidates[0]
    best, second, *_ = sorted(candidates, key=agreement, reverse=True)
    if agreement(best) == agreement(second):
        raise InputError(f"{label_file}: '{parts[-1]}' could be {best} or {second}")
    return best


def _shared(first: Iterable[str], second: Iterable[str]) -> int:
    return sum(takewhile(bool, map(eq, first, second)))


def _fold(name: str) -> str:
    return normalize("NFC", name).casefold()
