"""Where an image resembles the examples."""

import numpy as np

from .tiles import Tile
from .warping import resize

# The most places along a map's longer side.
_SIDE = 512


class HeatMap:
    """Keeps, for each place of an image of `size`, the greatest heat that any tile gave it."""

    def __init__(self, size: tuple[int, int]) -> None:
        self._zoom = min(1.0, _SIDE / max(size))
        width, height = (int(side * self._zoom) + 1 for side in size)
        self.values = np.zeros((height, width), np.float32)

    def add(self, tile: Tile, heat: np.ndarray) -> None:
        x0, y0, x1, y1 = (int(edge * self._zoom) for edge in tile.window)
        part = self.values[y0 : y1 + 1, x0 : x1 + 1]
        np.maximum(part, resize(heat, (part.shape[1], part.shape[0])).clip(0, 1), out=part)

    def hottest(self, count: int, apart: float) -> list[np.ndarray]:
        """The (x, y) of up to `count` peaks, which lie at least `apart` pixels from each other."""
        values, reach = self.values.copy(), int(apart * self._zoom) + 1
        peaks: list[np.ndarray] = []
        while len(peaks) < count and values.max() >= 0:
            y, x = divmod(int(values.argmax()), values.shape[1])
            values[max(0, y - reach) : y + reach, max(0, x - reach) : x + reach] = -1
            peaks.append(np.array([x, y]) / self._zoom)
        return peaks
