"""Tensor maths, free of OpenMMLab imports."""

from .cells import cell_mean, roi_cells
from .gram.integral import IntegralRoIGram, cell_gram, integral_roi_gram
from .sketch import CountSketch

__all__ = [
    "CountSketch",
    "IntegralRoIGram",
    "cell_gram",
    "cell_mean",
    "integral_roi_gram",
    "roi_cells",
]
