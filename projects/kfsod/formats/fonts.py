"""Finding a font for a class name in any script."""

import os
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from PIL import ImageFont

_FOLDERS = (
    *("/usr/share/fonts", "/usr/local/share/fonts", "~/.fonts", "~/.local/share/fonts"),
    *("/System/Library/Fonts", "/Library/Fonts", "~/Library/Fonts"),
    *("$WINDIR/Fonts", "$LOCALAPPDATA/Microsoft/Windows/Fonts"),
)
_PREFERRED = ("dejavusans", "arial")
# No font has this character, so it shows what a font draws for those that it lacks.
_UNASSIGNED = "\U0010fffd"
_PROBE_SIZE = 16

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont


@cache
def font_for(text: str) -> str | None:
    """The file of an installed font that has every character of `text`."""
    return next((file for file in _font_files() if _has_all(_probe(file), text + "0.")), None)


@cache
def load_font(text: str, size: int) -> Font | None:
    """A font for `text`. Pillow's own serves for Latin letters where none is installed."""
    if file := font_for(text):
        return _sized(file, size)
    return ImageFont.load_default(size) if text.isascii() else None


@cache
def _sized(file: str, size: int) -> Font:
    return ImageFont.truetype(file, size)


@cache
def _font_files() -> list[str]:
    folders = [Path(os.path.expandvars(os.path.expanduser(folder))) for folder in _FOLDERS]
    # Matplotlib brings DejaVu along, but takes long to import and need not be installed.
    if (matplotlib := find_spec("matplotlib")) and matplotlib.origin:
        folders.append(Path(matplotlib.origin).parent / "mpl-data" / "fonts" / "ttf")
    files = [file for folder in folders for file in folder.rglob("*.[otOT][tT][fcFC]")]
    files = [file for file in files if "lastresort" not in file.stem.lower()]
    # The plain style of a family has the shortest name.
    files.sort(key=lambda file: (file.stem.lower() not in _PREFERRED, len(file.stem), file))
    return list(map(str, files))


def _probe(file: str) -> Font | None:
    try:
        return ImageFont.truetype(file, _PROBE_SIZE, layout_engine=ImageFont.Layout.BASIC)
    except OSError:  # Fonts of coloured emoji have fixed sizes.
        return None


def _has_all(font: Font | None, text: str) -> bool:
    if font is None:
        return False
    absent = bytes(font.getmask(_UNASSIGNED))
    return all(bytes(font.getmask(one)) != absent for one in set(text) if not one.isspace())
