"""How much fine detail a place in an image has, for a given size of cell."""

import cv2
import numpy as np

from .warping import Pose

# The place is shown as a square of this many cells, each of this many pixels.
_CELLS, _CELL_PIXELS = 8, 14
# The blurs, in those pixels, that part fine detail from coarse, and coarse from none.
_FINE, _COARSE = 1.0, 4.0


def sharpness_at(image: np.ndarray, centre: np.ndarray, cell: float) -> float:
    """The contrast of fine detail over that of coarse detail, about (x, y) in a BGR image.

    It does not depend on brightness or contrast, and falls as an image is enlarged.
    """
    side = _CELLS * _CELL_PIXELS
    window = Pose(centre, _CELL_PIXELS / cell).cut(image, (side, side))
    grey = window.mean(axis=2, dtype=np.float32)
    smooth, flat = (cv2.GaussianBlur(grey, (0, 0), blur) for blur in (_FINE, _COARSE))
    return float(np.std(grey - smooth) / (np.std(smooth - flat) + 1))
