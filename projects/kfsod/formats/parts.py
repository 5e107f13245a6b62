"""The parts of a split label set, and which of them to read."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from kfsod.errors import InputError

from .entry import Entry, Group, Notes

#: The parts to learn from and to score on. The first that a set has is read.
TRAIN_PARTS = ("trainval", "train")
TEST_PARTS = ("test", "val")

_SPELLINGS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
    "trainval": "trainval",
}
# As in "obj_train_data" and "test_images".
_FILLERS = frozenset({"obj", "data", "dataset", "set", "images", "imgs", "labels", "annotations"})


def part_named(name: str) -> str | None:
    """The part that a name such as "Validation" or "train2017" stands for."""
    words = [word for word in _words(name) if word not in _FILLERS]
    return _SPELLINGS.get(words[0]) if len(words) == 1 else None


def part_in_file_name(file: Path) -> str | None:
    """The part of a file for many images, such as ``instances_val2017.json``."""
    parts = {_SPELLINGS[word] for word in _words(file.stem) if word in _SPELLINGS}
    return parts.pop() if len(parts) == 1 else None


def part_of_folders(folders: Iterable[str], classes: Collection[str] = ()) -> str | None:
    """The part that the innermost such folder names. A folder named after a class is no part."""
    names = {name.casefold() for name in classes}
    parts = [part_named(folder) for folder in folders if folder.casefold() not in names]
    return next(filter(None, reversed(parts)), None)


def group_by_part(format_: str, entries: Iterable[Entry]) -> list[Group]:
    by_part = defaultdict(list)
    for entry in entries:
        by_part[entry.part].append(entry)
    return [Group(format_, part, members.copy) for part, members in by_part.items()]


def read_part(
    groups: Sequence[Group], wanted: Sequence[str], source: Path, notes: Notes
) -> tuple[str | None, list[Entry]]:
    """The name and the entries of the first `wanted` part. A set with no parts is read whole."""
    readers = defaultdict(list)
    for group in groups:
        readers[group.part].append(group.read)

    def read(part: str | None) -> list[Entry]:
        return [entry._replace(part=part) for reader in readers[part] for entry in reader()]

    if list(readers) == [None]:
        return None, read(None)
    if None in readers and readers.keys().isdisjoint(TRAIN_PARTS):
        readers["train"] = readers.pop(None)  # What is not held out is there to learn from.
    if readers.keys() >= {"train", "val"} and "test" not in readers:
        readers.pop("trainval", None)  # It holds the images that will be scored.

    names = [part_named(name) or name for name in wanted]
    chosen = next((name for name in names if name in readers), None)
    if chosen is None and len(readers) > 1:
        raise InputError(
            f"{source}: has no {' or '.join(dict.fromkeys(names))} part, only "
            f"{' and '.join(filter(None, readers))}; give the file or folder that you mean"
        )
    if chosen is None:
        (chosen,) = readers
        notes.add(f"there is no {names[-1]} part, so the only one was read", chosen)
    if None in readers:
        unplaced = dict.fromkeys(entry.file for entry in read(None))
        notes.add("skipped label files that belong to no part", *unplaced)
    return chosen, read(chosen)


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", name.lower())
