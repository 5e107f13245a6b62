"""The hidden files in which version 0.1.0 kept the state of an output folder."""

import json
import os
from pathlib import Path
from typing import NamedTuple

from .entry import load_json, reading
from .exports import FoundObject

_LEDGER, _RESULTS = ".kfsod-output", ".kfsod-results.json"


class OldResult(NamedTuple):
    """One image's detections. `source` is its path from the output folder, if it is a file."""

    stem: str
    source: str | None
    size: tuple[int, int]
    objects: list[FoundObject]


class OldState(NamedTuple):
    classes: list[str]
    formats: list[str]
    results: list[OldResult]


def read_ledger(folder: Path) -> dict[str, str]:
    """The last digest of each file that was written."""
    if not os.path.isfile(folder / _LEDGER):
        return {}
    with reading(folder / _LEDGER, "record of written files"):
        rows = [line.partition(" ") for line in (folder / _LEDGER).read_text("ascii").splitlines()]
        return {json.loads(name): digest for digest, _, name in rows if name.endswith('"')}


def read_state(folder: Path) -> OldState | None:
    if not os.path.isfile(folder / _RESULTS):
        return None
    with reading(folder / _RESULTS, "record of earlier results"):
        classes, formats, rows = load_json(folder / _RESULTS)
        results = []
        for stem, (source, (width, height), boxes, names, scores) in rows.items():
            objects = [
                FoundObject(name, box, score, None)
                for name, box, score in zip(names, boxes, scores, strict=True)
            ]
            path = source and source.replace(os.sep, "/")
            results.append(OldResult(stem, path, (width, height), objects))
        return OldState(classes, formats, results)
