"""Showing an image to a predictor at several scales, so that every object is seen whole."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .boxes import long_and_short_sides, shared_areas, shares_inside
from .classes import Classes
from .detections import Detections
from .focus import focused_cover, warm_places
from .heat import HeatMap
from .merging import DOUBT
from .naming import settle_names
from .predictor import Prediction, Predictor
from .progress import Progress
from .tiles import Tile, cover, tile_around

# A box within this many cells of a tile's inner edge may have been cut by it.
_EDGE_MARGIN = 0.5
# A finer pass sees objects of up to this many cells better than a coarser one, and sees them whole.
_SMALL_CELLS = 3
# A model that was tuned on small examples overlooks objects that fill a frame of more cells.
_OVERVIEW_CELLS = 24
# An object of fewer cells across than this is lost at half the scale.
_THIN_CELLS = 2
# A thin, cut box of this score gets a second look, unless a good, whole box holds that share.
_WORTH_A_LOOK, _EXPLAINED = 0.3, 0.8
# A second look leaves this many cells around the pieces, and is at least that many wide.
_LOOK_MARGIN, _LOOK_CELLS = 3, 16
# Added to a box, this grows it by one on each side.
_OUTWARD = np.array([-1, -1, 1, 1])


def halvings(cells: float, coarsest: float) -> list[int]:
    """`cells` and its halves, down to `coarsest` or less.

    Tiles overlap by a few cells, so an object up to that size is whole in one of them. Each halving
    doubles the size for which that holds, until one tile shows the whole frame.

    Where that takes several levels, the examples are small, and a close object may still be far
    larger than they are at the last one. An overview then follows, which costs little beside them.
    """
    levels = [cells]
    while levels[-1] > max(1, coarsest):
        levels.append(levels[-1] / 2)
    if len(levels) > 1 and levels[-1] > _OVERVIEW_CELLS:
        levels.append(levels[-1] / 2)
    return [max(1, round(level)) for level in levels]


class Passes:
    """The predictions for one image. No tile is predicted twice.

    Args:
        predictor: The model.
        classes: What it finds.
        image: BGR pixels.
        progress: Hears of each tile.
        batch_size: The most tiles that the predictor gets at once.
    """

    def __init__(
        self,
        predictor: Predictor,
        classes: Classes,
        image: np.ndarray,
        progress: Progress,
        batch_size: int = 1,
    ) -> None:
        self.predictor, self.classes, self.image = predictor, classes, image
        self.progress, self.batch_size = progress, batch_size
        self.size = image.shape[1], image.shape[0]
        self.heat = HeatMap(self.size)
        self._predictions: dict[Tile, Prediction] = {}

    def mirrored(self) -> Passes:
        """New passes over the same image, with left and right exchanged."""
        image = self.image[:, ::-1]
        return Passes(self.predictor, self.classes, image, self.progress, self.batch_size)

    def candidates(self, levels: Sequence[int], zoom: float) -> Detections:
        """Search at each of `levels`: cells along the longer side, finest first.

        `zoom` would bring the image's objects to the examples' size in pixels.
        """
        coarser = [cover(self.size, cells, self.predictor.tiling) for cells in levels[1:]]
        coarser_tiles = [tile for tiles in coarser for tile in tiles]
        large, large_pieces = self.look(coarser_tiles, zoom, _SMALL_CELLS)
        whole, pieces = self.look(self._finest(levels[0], coarser), zoom)
        whole, pieces = Detections.join([whole, large]), Detections.join([pieces, large_pieces])
        second_looks = self._second_looks(whole, pieces, max(self.size) / levels[0])
        seen_again, _ = self.look(second_looks, zoom)
        return Detections.join([whole, seen_again, replace(pieces, scores=DOUBT * pieces.scores)])

    def look(
        self, tiles: Sequence[Tile], zoom: float, fewest_cells: float = 0
    ) -> tuple[Detections, Detections]:
        """The boxes that are whole in `tiles`, and those that an inner edge may have cut."""
        self._predict(tiles)
        stride, whole, pieces = self.predictor.tiling.stride, [], []
        for tile in tiles:
            found, _, naming = self._predictions[tile]
            found = settle_names(found, naming, self.classes, zoom / tile.zoom.mean())
            found = found[long_and_short_sides(found.boxes)[:, 0] >= fewest_cells * stride]
            is_cut = tile.cuts(found.boxes, _EDGE_MARGIN * stride)
            whole.append(tile.to_image(found[~is_cut]))
            pieces.append(tile.to_image(found[is_cut]))
        return Detections.join(whole), Detections.join(pieces)

    def _finest(self, cells: int, coarser: Sequence[Sequence[Tile]]) -> list[Tile]:
        """The tiles of the finest level, once the `coarser` levels have been predicted."""
        tiling, threshold = self.predictor.tiling, self.classes.focus_heat
        if not (coarser and threshold):
            return cover(self.size, cells, tiling)
        places = [warm_places(tile, self._predictions[tile].heat, threshold) for tile in coarser[0]]
        return focused_cover(np.concatenate(places), self.size, cells, tiling)

    def _predict(self, tiles: Sequence[Tile]) -> None:
        new = [tile for tile in dict.fromkeys(tiles) if tile not in self._predictions]
        for start in range(0, len(new), self.batch_size):
            batch = new[start : start + self.batch_size]
            predictions = self.predictor([tile.cut(self.image) for tile in batch])
            for tile, prediction in zip(batch, predictions, strict=True):
                self._predictions[tile] = prediction
                self.heat.add(tile, prediction.heat)
            self.progress("Tiles", start + len(batch), len(new))

    def _second_looks(self, whole: Detections, pieces: Detections, cell: float) -> list[Tile]:
        """A tile around each thin object that was seen well only in pieces.

        A long, thin object is cut at the finest scale, whose cells have `cell` pixels, and has
        too little width at the others.
        """
        thin = long_and_short_sides(pieces.boxes)[:, 1] < _THIN_CELLS * cell
        pieces = pieces[thin & (pieces.scores >= _WORTH_A_LOOK)].best_first()
        whole = whole[whole.scores >= _WORTH_A_LOOK]
        tiles: list[Tile] = []
        handled = np.zeros(len(pieces), bool)
        for row, (box, label) in enumerate(zip(pieces.boxes, pieces.labels, strict=True)):
            rivals = whole[
                (whole.labels == label) & (whole.scores >= _EXPLAINED * pieces.scores[row])
            ]
            if handled[row] or (shares_inside(box[None], rivals.boxes) > _EXPLAINED).any():
                continue
            touching = (pieces.labels == label) & (shared_areas(box[None], pieces.boxes)[0] > 0)
            parts = pieces.boxes[touching]
            bounds = np.r_[parts[:, :2].min(axis=0), parts[:, 2:].max(axis=0)]
            handled |= touching
            windows = np.array([tile.window for tile in tiles]).reshape(-1, 4)
            if not (shares_inside(bounds[None] + cell * _OUTWARD, windows) == 1).any():
                sides = np.maximum((bounds[2:] - bounds[:2]) / cell + 2 * _LOOK_MARGIN, _LOOK_CELLS)
                centre = (bounds[:2] + bounds[2:]) / 2
                tiles.append(tile_around(centre, sides, cell, self.size, self.predictor.tiling))
        return tiles
