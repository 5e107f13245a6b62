"""``counts.csv``: a row for each image or frame, and a column for each class."""

from collections import Counter
from typing import Any

from .exports import Detected, Export, Listing, Overview
from .table import csv_listing


def _counts(overview: Overview) -> Listing:
    first_columns = ["file_name", "frame", "time"] if overview.has_frames else ["file_name"]
    columns = [f"{name} (class)" if name in first_columns else name for name in overview.classes]

    def rows(image: Detected) -> list[list[Any]]:
        place = [image.file_name, *(image.frame or ("", ""))][: len(first_columns)]
        counts = Counter(found.name for found in image.objects)
        # An image that was not searched for a class has no count of it, and not one of zero.
        searched = set(image.classes)
        return [[*place, *(counts[name] if name in searched else "" for name in overview.classes)]]

    return csv_listing([*first_columns, *columns], rows)


EXPORT = Export(listings={"counts.csv": _counts})
