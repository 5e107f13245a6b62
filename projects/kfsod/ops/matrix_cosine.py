"""Matrix cosine similarity between templates and every window of a grid (Zhou et al., Eq. 7-8).

Shapes: D channels, H x W patches of an image, T templates of h x w patches.
"""

from torch import Tensor
from torch.nn.functional import conv2d

_LARGEST = 1 - 1e-4


def matrix_cosine(grid: Tensor, templates: Tensor) -> Tensor:
    """The mean cosine over aligned patches, shape (T, H - h + 1, W - w + 1).

    Args:
        grid: Unit vectors, shape (D, H, W).
        templates: Unit vectors, shape (T, D, h, w).
    """
    return conv2d(grid[None], templates / (templates.size(2) * templates.size(3)))[0]


def lawley_hotelling(similarity: Tensor) -> Tensor:
    """``rho^2 / (1 - rho^2)``, where a negative rho counts as 0, so that order is kept."""
    squared = similarity.clamp(0, _LARGEST).square()
    return squared / (1 - squared)
