"""A folder of crops: one subfolder per class, in which each picture is one object."""

from collections.abc import Sequence
from pathlib import Path

from kfsod.core.file_tree import is_archive
from kfsod.core.images import is_image
from kfsod.errors import InputError

from .entry import Box, Entry, Group, Notes, first_few
from .parts import group_by_part, part_named

NAME = "crops"

# Folders of these names hold the photos of a set whose labels are missing.
_PHOTO_FOLDERS = frozenset({"images", "imgs", "img", "jpegimages", "photos"})


def find_groups(folder: Path, files: Sequence[Path], notes: Notes) -> list[Group]:
    """The crops among `files`, or nothing if the folders do not look like classes."""
    images = list(filter(is_image, files))
    folders = {image: list(image.relative_to(folder).parts[:-1]) for image in images}
    if is_archive(folder) and _wrapper(folders):
        folders = {image: names[1:] for image, names in folders.items()}
    loose = [image for image, names in folders.items() if not names]
    folders = {image: names for image, names in folders.items() if names}
    parts = _take_parts(folders)

    classes = {names[0] for names in folders.values()}
    if all(map(part_named, classes)) or any(name.lower() in _PHOTO_FOLDERS for name in classes):
        return []
    inner = sorted({names[1] for names in folders.values() if len(names) > 1})
    if (wrapper := _wrapper(folders)) and len(inner) > 1:
        raise InputError(
            f"{folder}: '{wrapper}' may be one class, or hold the classes {first_few(inner)}; "
            "give that folder itself, or put its pictures directly into it"
        )
    notes.add("skipped pictures that lie in no class folder", *loose)
    entries = [
        Entry(image, [image.name], (0, 0), [Box(names[0], (0, 0, 1, 1))], True, parts.get(image))
        for image, names in folders.items()
    ]
    return group_by_part(NAME, entries)


def _wrapper(folders: dict[Path, list[str]]) -> str | None:
    """The one folder that holds all the pictures, if it holds none of them directly."""
    outer = {names[0] if len(names) > 1 else None for names in folders.values()}
    return outer.pop() if len(outer) == 1 else None


def _take_parts(folders: dict[Path, list[str]]) -> dict[Path, str | None]:
    """Remove the level of folders that names parts, as in ``train/cat`` or ``cat/train``."""
    for level in (0, 1):
        if all(len(names) > 1 and part_named(names[level]) for names in folders.values()):
            return {image: part_named(names.pop(level)) for image, names in folders.items()}
    return {}
