"""Paths to photos as an output folder records them: from that folder, with forward slashes.

They stay right when the results and the photos move together, and tell no more of the user's
machine than it takes to find the photos. Only a photo on another Windows drive has a whole path.
"""

from collections.abc import Iterable
from os import PathLike, path


class PhotoPaths:
    """For the output folder at the absolute path `base`."""

    def __init__(self, base: str) -> None:
        self._base = base

    def record(self, file: str | PathLike[str]) -> str:
        try:
            return path.relpath(file, self._base).replace(path.sep, "/")
        except ValueError:
            return path.abspath(file).replace(path.sep, "/")

    def whole(self, recorded: str) -> str:
        return path.normpath(path.join(self._base, recorded))

    def common_folder(self, files: Iterable[str], folder: str | None = None) -> str | None:
        """The deepest folder that holds `files` and `folder`, or "" if they share no drive."""
        folders = {path.dirname(self.whole(file)) for file in files}
        if folder == "" or not folders:
            return folder
        if folder is not None:
            folders.add(self.whole(folder))
        try:
            return self.record(path.commonpath(list(folders)))
        except ValueError:
            return ""

    def name_in(self, folder: str | None, file: str) -> str:
        """The path of `file` from a `common_folder`."""
        whole = self.whole(file)
        name = whole[len(self.whole(folder)) :].lstrip(path.sep) if folder else whole
        return name.replace(path.sep, "/")

    def stem_in(self, folder: str | None, file: str) -> str:
        """That path without its suffix, and with any drive as a folder."""
        drive, rest = path.splitdrive(self.name_in(folder, file))
        return path.splitext(drive.replace(":", "") + rest)[0].lstrip("/")
