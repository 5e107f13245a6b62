"""Spending the finest scale only where a coarser pass saw something.

At half the scale a small object is too vague to box, but it still warms the heat map. Most of a
survey is empty ground, which stays cold.

Shapes: P places. Places and windows are in cells of the finest scale.
"""

from collections.abc import Iterable

import numpy as np

from .predictor import Tiling
from .tiles import Tile, cover, grid_size, tile_of_cells

# A window reaches this far beyond its warm places, and has at least that side.
_MARGIN, _SMALLEST = 4, 14
# Attention doubles the cost of a cell in a tile of this many. A call costs as much as that many.
_ATTENTION_CELLS, _CALL_CELLS = 1900, 40
# Places are never split more unevenly than this, which bounds the depth of the recursion.
_LEAST_SHARE = 0.2


def warm_places(tile: Tile, heat: np.ndarray, threshold: float) -> np.ndarray:
    """The (x, y) in the image's pixels of each place where a tile's `heat` reaches `threshold`."""
    corner, far_corner = np.reshape(tile.window, (2, 2))
    cells = np.argwhere(heat >= threshold)[:, ::-1] + 0.5
    return corner + cells / heat.shape[::-1] * (far_corner - corner)


def focused_cover(
    places: np.ndarray, size: tuple[int, int], cells: int, tiling: Tiling
) -> list[Tile]:
    """Tiles like `cover`'s that show all `places` (P, 2), given in pixels, at the least cost."""
    grid = np.array(grid_size(size, cells))
    windows = _windows(np.unique((places * grid / size).astype(int), axis=0), grid, tiling)
    focused = [tile_of_cells(window, size, cells, tiling) for window in windows]
    return min(cover(size, cells, tiling), focused, key=lambda tiles: _total(tiles, tiling))


def _windows(places: np.ndarray, grid: np.ndarray, tiling: Tiling) -> list[np.ndarray]:
    """One window around all `places`, or else those of their two halves, whichever costs less."""
    if not len(places):
        return []
    low, high = places.min(axis=0), places.max(axis=0) + 1
    sides = _sides(high - low, grid)
    corner = ((low + high - sides) // 2).clip(0, grid - sides)
    whole = [np.r_[corner, corner + sides]]
    if sides.max() <= _SMALLEST:
        return whole
    parts = [window for half in _split(places, grid) for window in _windows(half, grid, tiling)]
    fits = sides.max() <= tiling.largest // tiling.stride
    cheaper = _cost(sides.prod()) <= sum(_cost(np.prod(one[2:] - one[:2])) for one in parts)
    return whole if fits and cheaper else parts


def _split(places: np.ndarray, grid: np.ndarray) -> list[np.ndarray]:
    """Cut across the longer side, where the two windows would cost least."""
    axis = np.ptp(places, axis=0).argmax()
    places = places[np.argsort(places[:, axis], kind="stable")]
    along = places[:, axis]

    def running_costs(ordered: np.ndarray) -> np.ndarray:
        spans = np.maximum.accumulate(ordered) - np.minimum.accumulate(ordered) + 1
        return _cost(_sides(spans, grid).prod(axis=1))

    costs = running_costs(places)[:-1] + running_costs(places[::-1])[::-1][1:]
    reach = _LEAST_SHARE * (along[-1] - along[0])
    allowed = (along[1:] > along[:-1]) & (along[1:] > along[0] + reach)
    allowed &= along[:-1] < along[-1] - reach
    return np.split(places, [np.where(allowed, costs, np.inf).argmin() + 1])


def _sides(spans: np.ndarray, grid: np.ndarray) -> np.ndarray:
    return np.minimum(np.maximum(spans + 2 * _MARGIN, _SMALLEST), grid)


def _cost(cells: np.ndarray | float) -> np.ndarray | float:
    return _CALL_CELLS + cells * (1 + cells / _ATTENTION_CELLS)


def _total(tiles: Iterable[Tile], tiling: Tiling) -> float:
    return sum(float(_cost(np.prod(tile.size) / tiling.stride**2)) for tile in tiles)
