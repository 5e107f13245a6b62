"""What the writers share: one image's results, and the files that make up a format."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple
from xml.etree import ElementTree

from .video import Frame

#: A polygon's (x, y) points.
Outline = list[list[float]]


class FoundObject(NamedTuple):
    name: str
    box: list[float]
    score: float
    outline: Outline | None

    @property
    def polygon(self) -> Outline | None:
        """The outline, if it encloses anything."""
        return self.outline if self.outline and len(self.outline) >= 3 else None


class Detected(NamedTuple):
    """The results of one image, or of one frame of a video.

    Attributes:
        id: A number that no other has.
        revision: That of the output folder's results, when these were stored.
        source: The photo or video, as a path from the output folder, if it is a file.
        source_name: That file, as a path from the folder that holds all the photos.
        file_size: That file's bytes, if they are known.
        digest: That of its content, if it is known.
        frame: Which frame of the video it is.
        stem: A relative path without a suffix, unique among the images, for per-image files.
        size: (width, height).
        classes: Those that it was searched for.
        objects: What was found, best first.
    """

    id: int
    revision: int
    source: str | None
    source_name: str | None
    file_size: int | None
    digest: str | None
    frame: Frame | None
    stem: str
    size: tuple[int, int]
    classes: Sequence[str]
    objects: list[FoundObject]

    @property
    def file_name(self) -> str:
        """The image's name in the label files."""
        if self.frame:
            return f"{self.source_name}/frame_{self.frame.number:06}.jpg"
        return self.source_name or f"{self.stem}.jpg"

    def fractions(self, points: Sequence[Sequence[float]]) -> list[float]:
        """(x, y) points as x, y, x, y and so on, in fractions of the image's size."""
        pairs = (pair for point in points for pair in zip(point, self.size, strict=True))
        return [min(max(value / side, 0), 1) for value, side in pairs]


class Overview(NamedTuple):
    """What is true of all the results in a folder.

    Attributes:
        classes: In the order that numbers them.
        photo_folder: The deepest folder that holds all the photos, from the output folder.
        has_frames: Whether any result is from a video.
    """

    classes: list[str]
    photo_folder: str
    has_frames: bool


class Section(NamedTuple):
    """A stretch of a file that grows with every image.

    Attributes:
        opening: The text before its first item.
        items: Gives an image's items, given how many precede them. Each is whole lines.
        separator: The text between two items, which starts the later one's line.
    """

    opening: str
    items: Callable[[Detected, int], list[str]]
    separator: str = ""


class Listing(NamedTuple):
    """A file that lists all the images. Only white space may be added between its sections."""

    sections: Sequence[Section]
    closing: str = ""


class Export(NamedTuple):
    """The files of one format, by their paths in the output folder.

    Attributes:
        listings: The files that list all the images.
        settings: The small files that depend only on the classes.
        image_file: The path of each image's own file, with braces for its stem.
        image_text: That file's content.
        photos: The folder in which the format's tool expects the images.
        numbers_classes: Whether those files give classes by their number.
        cache: A file in which the tool remembers the labels, even after they have changed.
    """

    listings: dict[str, Callable[[Overview], Listing]] = {}  # noqa: RUF012
    settings: dict[str, Callable[[Sequence[str]], str]] = {}  # noqa: RUF012
    image_file: str = ""
    image_text: Callable[[Detected, Sequence[str]], str] | None = None
    photos: str = ""
    numbers_classes: bool = False
    cache: str = ""

    @property
    def shared_files(self) -> list[str]:
        return [*self.listings, *self.settings]

    @property
    def top(self) -> str:
        """The file or folder that holds, or stands for, the whole export."""
        return [*self.shared_files, self.image_file][0].partition("/")[0]


# Browsers and Ultralytics both open these as they are.
_COPIED_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp")


def is_copied(source: str) -> bool:
    return source.lower().endswith(_COPIED_SUFFIXES)


def photo_suffix(source: str | None, is_frame: bool) -> str:
    """The suffix under which an export holds an image. Photos lose nothing on the way."""
    if source is None or is_frame:
        return ".jpg"
    return "." + source.rpartition(".")[2].lower() if is_copied(source) else ".png"


def other_photo_suffixes(suffix: str) -> Iterator[str]:
    return (other for other in _COPIED_SUFFIXES if other != suffix)


def encode(text: str) -> bytes:
    """UTF-8, with an escape for each byte of a file name that is in another encoding."""
    return text.encode(errors="backslashreplace")


def to_json(content: object) -> str:
    return json.dumps(content, ensure_ascii=False)


def json_array(opening: str, items: Callable[[Detected, int], list[dict]]) -> Section:
    """The items of an array that `opening` opens, one to a line."""

    def lines(image: Detected, before: int) -> list[str]:
        return [to_json(item) + "\n" for item in items(image, before)]

    return Section(opening + "\n", lines, ",")


def to_xml(root: ElementTree.Element) -> str:
    ElementTree.indent(root)
    # XML has no way to write control characters.
    return re.sub(r"[\x00-\x08\x0b-\x1f]", " ", ElementTree.tostring(root, "unicode")) + "\n"
