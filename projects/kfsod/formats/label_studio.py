"""Label Studio's JSON: a list of tasks, each an image with regions in percent of its size."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any
from urllib.parse import parse_qs, quote, unquote, urlsplit
from xml.etree.ElementTree import Element, SubElement

from kfsod import __version__
from kfsod.core.images import is_image

from .entry import Box, Entry, Notes, Turn, around, as_name, as_number, as_size, bounds, reading
from .exports import (
    Detected,
    Export,
    FoundObject,
    Listing,
    Overview,
    json_array,
    photo_suffix,
    to_xml,
)

NAME = "Label Studio JSON"

_PHOTOS = "label-studio/images"
# Label Studio puts this before the name of an uploaded file.
_UPLOAD_PREFIX = re.compile(r"(?<=/)[0-9a-f]{8}-(?=[^/]+$)")


def recognises(content: Any) -> bool:
    task = content[0] if isinstance(content, list) and content else content
    if not isinstance(task, dict):
        return False
    is_whole = isinstance(task.get("data"), dict) and {"annotations", "predictions"} & task.keys()
    return bool(is_whole) or {"annotation_id", "annotator"} <= task.keys() or _is_short(task)


def _is_short(task: dict) -> bool:
    """Whether this is a task of the export "JSON-MIN", which has its regions at the top."""
    return any("original_width" in region for region in _short_regions(task))


def _short_regions(task: dict) -> list[dict]:
    lists = [value for value in task.values() if isinstance(value, list)]
    return [region for regions in lists for region in regions if isinstance(region, dict)]


def parse(file: Path, content: Any, notes: Notes) -> list[Entry]:
    """The entries of an export. Predictions count only if no task was annotated."""
    with reading(file, NAME):
        tasks = content if isinstance(content, list) else [content]
        tasks = [task if "data" in task else _lengthen(task) for task in tasks]
        key = "annotations" if any(task.get("annotations") for task in tasks) else "predictions"
        if key == "predictions":
            notes.add("no task is annotated, so these model-labelled predictions were read", file)

        # The short export repeats a task for each of its annotations.
        versions: dict[str, list[dict]] = {}
        for task in tasks:
            kept = [one for one in task.get(key) or [] if not one.get("was_cancelled")]
            versions.setdefault(_image_path(task["data"]), []).extend(kept)
        entries = []
        for path, annotations in versions.items():
            if not annotations:
                notes.add("skipped tasks that were not annotated", path)
                continue
            if len(annotations) > 1:
                notes.add("of several annotations, read the ground truth or else the last", path)
            chosen = max(reversed(annotations), key=_authority)
            with reading(f"{file}, image {path}", NAME):
                entries.append(_entry(file, path, chosen["result"]))
    return entries


def _lengthen(task: dict) -> dict:
    results = [dict(region, value=region) for region in _short_regions(task)]
    annotation = dict(result=results, updated_at=task.get("updated_at"))
    return dict(data=task, annotations=[annotation])


def _authority(annotation: dict) -> tuple[bool, str]:
    return bool(annotation.get("ground_truth")), annotation.get("updated_at") or ""


def _image_path(data: dict) -> str:
    """The path in a task's URL, under whichever key the project gave it."""
    paths = {key: _url_path(value) for key, value in data.items() if isinstance(value, str)}
    images = [path for path in paths.values() if is_image(Path(path))]
    return images[0] if len(images) == 1 else paths["image"]


def _url_path(url: str) -> str:
    path, _, query = url.partition("?")
    if local := parse_qs(query.replace("+", "%2B")).get("d"):
        return local[0]
    return unquote(urlsplit(path).path if re.match(r"\w+://[\w.:-]+/", path) else path)


def _entry(file: Path, path: str, results: list[dict]) -> Entry:
    # A region's shape and its label may be two results of one id.
    regions: dict[object, dict] = {}
    size = 0, 0
    for index, result in enumerate(results):
        if "value" in result:  # Relations have none.
            regions.setdefault(result.get("id") or index, {}).update(result["value"])
            size = max(size, as_size(result.get("original_width"), result.get("original_height")))

    boxes, skipped = [], []
    for region in regions.values():
        names = [as_name(name) for key in region if key.endswith("labels") for name in region[key]]
        shape = _shape(region)
        if shape and names:
            percents, turn = shape
            boxes += [Box(name, [one / 100 for one in percents], turn=turn) for name in names]
        else:
            skipped.append(f"region '{names[0]}'" if names else "a region with no label")
    references = list(dict.fromkeys([path, _UPLOAD_PREFIX.sub("", path)]))
    return Entry(file, references, size, boxes, relative=True, skipped=skipped)


def _shape(region: dict) -> tuple[tuple[float, ...], Turn | None] | None:
    """A region's corners and turn, unless it is a point, a brush stroke or no shape at all."""

    def numbers(*keys: str) -> list[float]:
        return [as_number(region[key]) for key in keys]

    degrees = float(region.get("rotation") or 0)
    if "height" in region:
        x, y, width, height = numbers("x", "y", "width", "height")
        turn = Turn(degrees, about_top_left=True)
        return (x, y, x + width, y + height), turn if degrees else None
    if "radiusX" in region:
        x, y, radius_x, radius_y = numbers("x", "y", "radiusX", "radiusY")
        return around(x, y, 2 * radius_x, 2 * radius_y), Turn(degrees, is_ellipse=True)
    if region.get("points"):
        return bounds(region["points"]), None
    return None


def _config(classes: Sequence[str]) -> str:
    """The labelling interface that the tasks are written for."""
    view = Element("View")
    SubElement(view, "Image", name="image", value="$image", zoom="true")
    labels = SubElement(view, "RectangleLabels", name="label", toName="image")
    for name in classes:
        SubElement(labels, "Label", value=name)
    return to_xml(view)


def _tasks(overview: Overview) -> Listing:
    return Listing([json_array("[", _task)], "]\n")


def _task(image: Detected, before: int) -> list[dict]:
    photo = f"{_PHOTOS}/{image.stem}{photo_suffix(image.source, image.frame is not None)}"
    data = dict(image=f"/data/local-files/?d={quote(os.fsencode(photo))}")
    return [dict(data=data, predictions=[to_prediction(image.id, image.size, image.objects)])]


def to_prediction(
    image_id: int,
    size: tuple[int, int],
    objects: Sequence[FoundObject],
    from_name: str = "label",
    to_name: str = "image",
) -> dict[str, Any]:
    """A task's prediction, for an interface whose labels and image have these two names."""
    results = [
        dict(id=f"{image_id}-{number}", from_name=from_name, to_name=to_name) | _result(size, found)
        for number, found in enumerate(objects)
    ]
    prediction: dict[str, Any] = dict(model_version=f"kfsod {__version__}", result=results)
    if results:
        prediction.update(score=round(fmean(found.score for found in objects), 4))
    return prediction


def _result(size: tuple[int, int], found: FoundObject) -> dict[str, Any]:
    shares = (min(max(value / side, 0), 1) for value, side in zip(found.box, size * 2, strict=True))
    x0, y0, x1, y1 = (round(100 * share, 4) for share in shares)
    box = dict(x=x0, y=y0, width=round(x1 - x0, 4), height=round(y1 - y0, 4), rotation=0)
    return dict(
        type="rectanglelabels",
        original_width=size[0],
        original_height=size[1],
        image_rotation=0,
        value=box | dict(rectanglelabels=[found.name]),
        score=round(found.score, 4),
    )


EXPORT = Export(
    listings={"label-studio/tasks.json": _tasks},
    settings={"label-studio/config.xml": _config},
    photos=_PHOTOS,
)
