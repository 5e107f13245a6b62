"""Searching an image of any size: a few scales, each in overlapping tiles, merged."""

from dataclasses import dataclass, replace
from math import inf
from typing import Literal, NamedTuple, get_args

import numpy as np

from kfsod.errors import InputError

from .classes import Classes, Look
from .detections import Detections
from .framing import FAR_LARGER, is_mosaic
from .fusing import fuse
from .merging import merge
from .passes import Passes, halvings
from .predictor import Predictor
from .progress import Progress, no_progress

LargeImages = Literal["auto", "photo", "mosaic"]

_REMARKS = {
    False: "searched as a sharper photo of a scene like the examples'; "
    "if it shows a wider area, give --large-images mosaic",
    True: "searched as a wider area, at the examples' size in pixels; "
    "if it is only a sharper photo, --large-images photo is faster",
}


@dataclass(frozen=True)
class SearchOptions:
    """A user's choices.

    Attributes:
        large_images: Whether an image far larger than the examples is a sharper "photo" of a like
            scene, or a "mosaic" of a wider area. "auto" decides for each image.
        batch_size: The most tiles that a model gets at once. It changes no result.
    """

    large_images: LargeImages = "auto"
    batch_size: int = 1

    def __post_init__(self) -> None:
        if self.large_images not in get_args(LargeImages):
            choices = ", ".join(get_args(LargeImages))
            raise InputError(f"large_images is {self.large_images!r}; use one of {choices}")


class Findings(NamedTuple):
    """The result of a search.

    Attributes:
        found: One box for each object of a reported class, best first.
        heat: How much each place resembles the examples, from 0 to 1, on a grid over the image.
        remark: What the search decided about this image, where the user should know.
    """

    found: Detections
    heat: np.ndarray
    remark: str = ""


class _Levels(NamedTuple):
    """The arguments of `halvings`, and the `zoom` of `Passes.candidates`."""

    finest: float
    coarsest: float
    zoom: float = 1.0


def search(
    predictor: Predictor,
    classes: Classes,
    image: np.ndarray,
    score_thr: float | None = None,
    options: SearchOptions = SearchOptions(),
    progress: Progress = no_progress,
) -> Findings:
    """Find `classes` in a BGR image. A `score_thr` takes the place of their own thresholds."""
    passes = Passes(predictor, classes, image, progress, options.batch_size)
    levels, remark = _choose_levels(passes, classes, options)
    searches = [_search_in(look, passes, levels) for look in classes.looks]
    found = fuse(searches) if len(searches) > 1 else searches[0]
    thresholds = np.take(classes.thresholds, found.labels) if score_thr is None else score_thr
    wanted = (found.labels < len(classes.reported)) & (found.scores >= thresholds)
    return Findings(found[wanted], passes.heat.values, remark)


def _choose_levels(passes: Passes, classes: Classes, options: SearchOptions) -> tuple[_Levels, str]:
    """The scales at which to search an image, and a remark if that took a decision."""
    scale, tiling, side = classes.scale, passes.predictor.tiling, max(passes.size)
    if scale is None:
        return _Levels(max(1, side // tiling.stride), coarsest=inf), ""
    one_tile, area_cells = tiling.largest // tiling.stride, scale.area_cells(side)
    as_mosaic = _Levels(area_cells, one_tile)
    if options.large_images == "mosaic":
        return as_mosaic, ""
    # A small image may be a cut-out, whose objects fill more of it than the examples do.
    coarsest = min(one_tile, 2 * area_cells) if scale.keeps_pixel_size else one_tile
    photo_cells = scale.photo_cells(side)
    as_photo = _Levels(photo_cells, coarsest, zoom=photo_cells / area_cells)
    if options.large_images == "photo" or side <= FAR_LARGER * scale.side:
        return as_photo, ""
    wider = is_mosaic(passes, _search_in(Look(), passes, as_photo), classes, scale)
    return as_mosaic if wider else as_photo, _REMARKS[wider]


def _search_in(look: Look, passes: Passes, levels: _Levels) -> Detections:
    if look.mirrored:
        passes = passes.mirrored()
    candidates = passes.candidates(
        halvings(look.zoom * levels.finest, levels.coarsest), levels.zoom
    )
    found = merge(candidates, passes.predictor.nms_iou, passes.classes.companions)
    if look.mirrored:
        x0, y0, x1, y1 = found.boxes.T
        found = replace(found, boxes=np.c_[passes.size[0] - x1, y0, passes.size[0] - x0, y1])
    return found
