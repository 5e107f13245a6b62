"""Boxes in a CSV file, one to a row, as programs and spreadsheets save it."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

from kfsod.core.images import is_image
from kfsod.errors import InputError

from .entry import Box, Entry, around, as_size, read_text, reading
from .exports import Detected, Export, Listing, Overview, Section
from .parts import part_named

NAME = "CSV"
SUFFIXES = (".csv", ".tsv")
EXPECTED_COLUMNS = "filename, class, xmin, ymin, xmax and ymax"

# The comma comes last, since it may be the decimal mark of a file that uses another.
_SEPARATORS = "\t;|,"
# The table starts within this many rows. Those above it are titles.
_FIRST_ROWS = 20
# A spreadsheet runs a cell that starts with one of these as a formula.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")

_Corners = Callable[[float, float, float, float], Sequence[float]]


def _as_corners(*corners: float) -> Sequence[float]:
    return corners


def _from_top_left(x: float, y: float, width: float, height: float) -> Sequence[float]:
    return x, y, x + width, y + height


# Column names are compared in lower case, without spaces or punctuation. Earlier ones win.
_IMAGE_COLUMNS = (
    *("filename", "imagepath", "filepath", "imagename", "imagefile", "imagefilename", "imgpath"),
    *("imgname", "image", "img", "path", "file", "photo", "frame", "imageid"),
)
_CLASS_COLUMNS = (
    *("classname", "labelname", "categoryname", "class", "label", "category", "name", "labels"),
    *("object", "classid", "categoryid"),
)
_PART_COLUMNS = ("split", "subset", "set", "part")
_SIZE_COLUMNS = (("imagewidth", "imageheight"), ("imgwidth", "imgheight"), ("width", "height"))
_BOX_COLUMNS: list[tuple[tuple[str, ...], _Corners]] = [
    (("xmin", "ymin", "xmax", "ymax"), _as_corners),
    (("x1", "y1", "x2", "y2"), _as_corners),
    (("x0", "y0", "x1", "y1"), _as_corners),
    (("xtl", "ytl", "xbr", "ybr"), _as_corners),
    (("left", "top", "right", "bottom"), _as_corners),
    (("bboxx", "bboxy", "bboxwidth", "bboxheight"), _from_top_left),
    *(
        ((*place, *size), convert)
        for places, convert in [
            ([("xmin", "ymin"), ("left", "top"), ("x", "y")], _from_top_left),
            ([("xcenter", "ycenter"), ("centerx", "centery"), ("cx", "cy")], around),
        ]
        for place in places
        for size in [("w", "h"), ("width", "height")]
    ),
]
# What a polygon's or a turned box's row has beyond a box. Ignoring it would give a wrong box.
_UNREAD_COLUMNS = ("x3", "angle", "rotation")


class _Layout(NamedTuple):
    """Which column holds what."""

    image: int
    name: int
    box: Sequence[int]
    corners: _Corners = _as_corners
    size: Sequence[int] = ()
    part: int | None = None


# The layouts of files with no header, by their number of columns.
_BARE_LAYOUTS = {
    6: [_Layout(0, 5, (1, 2, 3, 4)), _Layout(0, 1, (2, 3, 4, 5))],  # RetinaNet's, and its like.
    8: [
        _Layout(0, 3, (4, 5, 6, 7), size=(1, 2)),  # TensorFlow's.
        _Layout(5, 0, (1, 2, 3, 4), _from_top_left, size=(6, 7)),  # That of makesense.ai.
    ],
}


class _Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def parse(file: Path) -> list[Entry] | None:
    """The entries of a CSV file, or None if it is no table of boxes."""
    text = read_text(file, errors="replace")
    with reading(file, NAME):
        for separator in _SEPARATORS:
            rows = _rows(text, separator)
            if table := _with_header(file, rows) or _without_header(file, rows, separator):
                read_text(file)  # Only now is an unknown encoding an error.
                return _entries(file, *table, separator)
    return None


def _rows(text: str, separator: str) -> list[_Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    rows = []
    for cells in reader:
        cells = [cell.strip() for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows.append(_Row(reader.line_num, cells))
    return rows


def _with_header(file: Path, rows: list[_Row]) -> tuple[_Layout, list[_Row]] | None:
    for index, row in enumerate(rows[:_FIRST_ROWS]):
        # Units, as in "xmin (px)", are no part of a name.
        names = [re.sub(r"\(.*\)|[\W_]", "", cell.lower()) for cell in row.cells]
        for columns, corners in _BOX_COLUMNS:
            if set(columns) <= set(names):
                return _header_layout(file, names, columns, corners), rows[index + 1 :]
    return None


def _header_layout(file: Path, names: list[str], box: Sequence[str], corners: _Corners) -> _Layout:
    def first_of(wanted: Sequence[str]) -> int | None:
        return next((names.index(name) for name in wanted if name in names), None)

    image, name = first_of(_IMAGE_COLUMNS), first_of(_CLASS_COLUMNS)
    if image is None and first_of(["name"]) != name:
        image = first_of(["name"])
    if image is None or name is None:
        missing = "filename" if image is None else "class"
        raise InputError(f"{file}: has boxes, but no column '{missing}'")
    if (unread := first_of(_UNREAD_COLUMNS)) is not None:
        raise InputError(f"{file}: has a column '{names[unread]}', but a CSV box must be upright")
    others = set(names) - set(box)
    size = next((pair for pair in _SIZE_COLUMNS if set(pair) <= others), ())
    box_columns, size_columns = list(map(names.index, box)), list(map(names.index, size))
    return _Layout(image, name, box_columns, corners, size_columns, first_of(_PART_COLUMNS))


def _without_header(
    file: Path, rows: list[_Row], separator: str
) -> tuple[_Layout, list[_Row]] | None:
    start = next((index for index, row in enumerate(rows) if _names_image(row.cells)), len(rows))
    titles, body = rows[:start], rows[start:]
    boxes = [row for row in body if len(row.cells) > 1]
    if not boxes or any(len(row.cells) >= len(boxes[0].cells) for row in titles):
        return None  # A header of other names says that the columns are other things.
    numbers = _Numbers(file, separator)

    def has_kinds_of(row: _Row, layout: _Layout) -> bool:
        values = map(row.cell, (*layout.box, *layout.size))
        return _names_image([row.cell(layout.image)]) and all(map(_NUMBER.fullmatch, values))

    layouts = [
        layout
        for layout in _BARE_LAYOUTS.get(len(boxes[0].cells), [])
        if any(has_kinds_of(row, layout) for row in boxes[:_FIRST_ROWS])
    ]
    if not layouts:
        return None

    def gives_corners(layout: _Layout) -> bool:
        numbers.study(boxes, layout)
        corners = [layout.corners(*numbers.of(row, layout.box)) for row in boxes]
        return all(x0 <= x1 and y0 <= y1 for x0, y0, x1, y1 in corners)

    fitting = list(filter(gives_corners, layouts))
    if len(fitting) != 1:
        raise InputError(
            f"{file}: its columns can be read in more than one way; add a header that names "
            f"them, such as {EXPECTED_COLUMNS} (or x, y, width and height)"
        )
    return fitting[0], body


def _names_image(cells: list[str]) -> bool:
    return any(is_image(Path(cell)) for cell in cells)


def _entries(file: Path, layout: _Layout, rows: list[_Row], separator: str) -> list[Entry]:
    numbers = _Numbers(file, separator)
    numbers.study(rows, layout)
    entries: dict[tuple, Entry] = {}
    for row in rows:
        image, name = (_from_text(row.cell(column)) for column in (layout.image, layout.name))
        has_box = any(map(row.cell, layout.box))
        if not image or bool(name) != has_box:
            missing = "box" if image and name else "class" if image else "image"
            raise InputError(f"{file}, line {row.line}: the row has no {missing}")
        is_sized = any(map(row.cell, layout.size))
        size = as_size(*numbers.of(row, layout.size)) if is_sized else (0, 0)
        part = None if layout.part is None else part_named(row.cell(layout.part))
        entry = entries.setdefault((image, part), Entry(file, [image], size, [], part=part))
        if has_box:  # A row with only a name is an image with no object.
            entry.boxes.append(Box(name, layout.corners(*numbers.of(row, layout.box))))
    return list(entries.values())


_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,\s']*(?:[eE][-+]?\d+)?")
_MAY_BE_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


class _Numbers:
    """Reads a file's numbers, in which a comma or a point may mark decimals or thousands."""

    def __init__(self, file: Path, separator: str) -> None:
        self._file, self._separator, self._decimal_mark = file, separator, "."

    def study(self, rows: list[_Row], layout: _Layout) -> None:
        """Find the decimal mark, from the numbers that leave no doubt of it."""
        cells = [(row.line, row.cell(one)) for row in rows for one in (*layout.box, *layout.size)]
        marked = [
            (line, cell) for line, cell in cells if _NUMBER.fullmatch(cell) and _last_mark(cell)
        ]
        certain = {_last_mark(cell) for _, cell in marked if not _MAY_BE_THOUSANDS.fullmatch(cell)}
        self._decimal_mark = "," if "," in certain else "."
        for line, cell in marked:
            # Where a comma separates the cells, a point is not for thousands.
            is_usual = self._separator == "," and "," not in cell
            if _MAY_BE_THOUSANDS.fullmatch(cell) and len(certain) != 1 and not is_usual:
                raise InputError(
                    f"{self._file}, line {line}: {cell} may have decimals or thousands; "
                    "save the numbers without a thousands separator, and with two decimals"
                )

    def of(self, row: _Row, columns: Sequence[int]) -> list[float]:
        return [self._number(row.cell(column), row.line) for column in columns]

    def _number(self, cell: str, line: int) -> float:
        if not _NUMBER.fullmatch(cell):
            raise InputError(f"{self._file}, line {line}: {cell!r} is not a number")
        mark = self._decimal_mark if _MAY_BE_THOUSANDS.fullmatch(cell) else _last_mark(cell)
        digits = re.sub(r"[\s'.]" if mark == "," else r"[\s',]", "", cell)
        with reading(f"{self._file}, line {line}", NAME):
            return float(digits.replace(",", "."))


def _last_mark(number: str) -> str:
    return re.sub(r"[^.,]", "", number)[-1:]


def _as_text(cell: str) -> str:
    """Keep a spreadsheet from running a name as a formula."""
    return f"'{cell}" if cell.lstrip(" ").startswith(_FORMULA_STARTS) else cell


def _from_text(cell: str) -> str:
    return cell[1:] if _as_text(cell[1:]) == cell else cell


def csv_listing(header: Sequence[str], rows: Callable[[Detected], list[list[Any]]]) -> Listing:
    """A table for spreadsheets. Cells that are `str` stay text."""

    def line(cells: Sequence[Any]) -> str:
        text = io.StringIO()
        csv.writer(text).writerow(_as_text(one) if isinstance(one, str) else one for one in cells)
        return text.getvalue()

    opening = "\ufeff" + line(header)  # The mark tells Excel that it is UTF-8.
    return Listing([Section(opening, lambda image, before: list(map(line, rows(image))))])


def _detections(overview: Overview) -> Listing:
    def rows(image: Detected) -> list[list[Any]]:
        return [
            [image.file_name, name, Decimal(f"{score:.4f}"), *(Decimal(f"{x:.2f}") for x in box)]
            for name, box, score, _ in image.objects
        ]

    return csv_listing(["file_name", "class", "score", "xmin", "ymin", "xmax", "ymax"], rows)


EXPORT = Export(listings={"detections.csv": _detections})
