"""The rows of YOLO label files: a class, and then numbers whose meaning is not stated.

They are a box (centre and size, in fractions of the image) with perhaps keypoints, a score and a
track number after it; or else a polygon. One row may fit several of these, so a set's rows are
judged together.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from kfsod.errors import InputError

from .entry import Box, around, bounds, read_text, reading
from .records import LARGEST_FRACTION
from .yolo_sets import Declaration

_NUMBER = r"[-+]?[\d.,]+(?:[eE][-+]?\d+)?"
_ROW = re.compile(rf"\s*{_NUMBER}(?:[\s;]+{_NUMBER}){{4}}|\s*\d+(?:,[\d.]+){{4}}")
# A keypoint's third number says whether it is absent, hidden or visible.
_VISIBILITIES, _VISIBLE = {0, 1, 2}, 2


class Row(NamedTuple):
    place: str
    label: float
    values: list[float]
    ends_in_integer: bool


def starts_with_row(file: Path) -> bool:
    return bool(_ROW.match(read_text(file, errors="replace")))


def read_rows(file: Path) -> list[Row]:
    rows = []
    for number, line in enumerate(read_text(file).splitlines(), start=1):
        if line.strip() and not line.lstrip().startswith("#"):
            place, words = f"{file}, line {number}", _words(line)
            with reading(place, "YOLO labels"):
                label, *values = map(float, words)
            rows.append(Row(place, label, values, words[-1].isdecimal()))
    return rows


def _words(line: str) -> list[str]:
    """Commas within words are decimal ones, unless nothing else separates the numbers."""
    words = [word.rstrip(",") for word in line.replace(";", " ").split()]
    return words[0].split(",") if len(words) == 1 else [word.replace(",", ".") for word in words]


class RowReader:
    """Turns the rows of one set into boxes.

    Args:
        rows: All its rows.
        declaration: Its class names and keypoints.
    """

    def __init__(self, rows: Sequence[Row], declaration: Declaration) -> None:
        self._name_file, self._names, keypoint_values, _ = declaration
        self._box_lengths = {4, 5}
        if keypoint_values:
            self._box_lengths |= {4 + keypoint_values + extra for extra in (0, 1, 2)}
        self._box_lengths |= {len(row.values) for row in rows if _shows_keypoints(row.values)}
        if _are_tracks(rows):
            self._box_lengths.add(6)

    def box(self, row: Row) -> Box:
        place, label, values, ends_in_integer = row
        if label not in self._names or not self._names[int(label)].strip():
            raise InputError(
                f"{place}: class {label:g} has no name in {self._name_file}; classes count from 0"
            )
        if len(values) == 5 and not (0 <= values[4] <= 1 or ends_in_integer):
            raise InputError(f"{place}: {values[4]:g} is neither a score nor a track number")
        if len(values) in self._box_lengths:
            corners = around(*values[:4])
        elif len(values) >= 6 and len(values) % 2 == 0:
            corners = bounds(list(zip(values[::2], values[1::2], strict=True)))
        else:
            raise InputError(
                f"{place}: {len(values)} numbers are neither a box nor a polygon; "
                "if they are keypoints, give kpt_shape in data.yaml"
            )
        if max(corners) > LARGEST_FRACTION:
            raise InputError(f"{place}: coordinates must be fractions of the image, not pixels")
        return Box(self._names[int(label)], corners)


def _shows_keypoints(values: list[float]) -> bool:
    if len(values) < 7 or (len(values) - 4) % 3:
        return False
    flags = set(values[6::3])
    return flags <= _VISIBILITIES and _VISIBLE in flags


def _are_tracks(rows: Sequence[Row]) -> bool:
    """Whether rows of six numbers are boxes with a score and a track number, and not triangles.

    A triangle ends in an integer only if its last corner lies on the image's edge.
    """
    sixes = [row for row in rows if len(row.values) == 6]
    if not all(row.ends_in_integer for row in sixes):
        return False
    has_others = any(len(row.values) not in (5, 6) for row in rows)
    return not has_others or any(row.values[5] > 1 for row in sixes)
