"""Searching an image of any size: a few scales, each in overlapping tiles, merged."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .classes import Classes
from .detections import Detections
from .merging import PART_PENALTY, merge
from .predictor import Predictor
from .progress import Progress, no_progress, tracked
from .tiles import Tile, cover
from .warping import resize

# The longer side of a heat map.
_HEAT_SIDE = 1024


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


def search(
    predictor: Predictor,
    classes: Classes,
    image: np.ndarray,
    score_thr: float = 0.0,
    progress: Progress = no_progress,
) -> Findings:
    """Find `classes` in a BGR image."""
    size, tiling = (image.shape[1], image.shape[0]), predictor.tiling
    levels = classes.scale.levels(max(size)) if classes.scale else [max(size) // tiling.stride]
    tiles = [tile for cells in levels for tile in cover(size, cells, tiling)]
    candidates, heat = [], _HeatMap(size)
    for tile in tracked(tiles, "Tiles", len(tiles), progress):
        (prediction,) = predictor([tile.cut(image)])
        found = prediction.found
        # An object cut by an inner edge is whole in the next tile, or at the next scale.
        is_cut = tile.cuts(found.boxes, margin=tiling.stride / 2)
        found = replace(found, scores=np.where(is_cut, PART_PENALTY * found.scores, found.scores))
        candidates.append(tile.to_image(found))
        heat.add(tile, prediction.heat)
    found = merge(Detections.join(candidates), predictor.nms_iou, score_thr)
    return Findings(found[found.labels < len(classes.reported)], heat.values)


class _HeatMap:
    """Keeps, for each place of an image, the greatest heat that any tile gave it."""

    def __init__(self, size: tuple[int, int]) -> None:
        self._zoom = min(1.0, _HEAT_SIDE / max(size))
        width, height = (int(side * self._zoom) + 1 for side in size)
        self.values = np.zeros((height, width), np.float32)

    def add(self, tile: Tile, heat: np.ndarray) -> None:
        x0, y0, x1, y1 = (int(edge * self._zoom) for edge in tile.window)
        part = self.values[y0 : y1 + 1, x0 : x1 + 1]
        np.maximum(part, resize(heat, (part.shape[1], part.shape[0])).clip(0, 1), out=part)
