"""RoIs as ranges of whole feature cells.

Shapes: N images, C channels, H x W cells, R regions.
"""

import torch
from torch import Tensor

from kfsod.precision import has_float64


def roi_cells(rois: Tensor, spatial_scale: float, shape: torch.Size) -> Tensor:
    """The cells ``floor(x0 * scale)`` to ``ceil(x1 * scale)``, clipped, at least one.

    Args:
        rois: Rows of (image index, x0, y0, x1, y1) in pixels, shape (R, 5).
        spatial_scale: Cells per pixel.
        shape: The feature map's shape, (N, C, H, W).

    Returns:
        Integer rows of (image index, x0, y0, x1, y1), half-open, shape (R, 5).
    """
    if len(shape) != 4 or rois.ndim != 2 or rois.size(1) != 5:
        raise ValueError(
            f"expected features (N, C, H, W) and RoIs (R, 5), got {tuple(shape)} "
            f"and {tuple(rois.shape)}"
        )
    rois = rois.detach().to(torch.promote_types(rois.dtype, torch.float32))
    image = rois[:, :1]
    # The sweeps index memory with these values, unchecked.
    if not (rois.isfinite().all() and ((image >= 0) & (image < shape[0])).all()):
        raise ValueError(f"RoIs must be finite, with an image index in [0, {shape[0]})")
    size = rois.new_tensor([shape[3], shape[2]])
    first = (rois[:, 1:3] * spatial_scale).floor().clamp(min=0).minimum(size - 1)
    last = (rois[:, 3:] * spatial_scale).ceil().minimum(size).maximum(first + 1)
    return torch.cat([image, first, last], dim=1).long()


def cell_count(cells: Tensor) -> Tensor:
    """The number of cells in each region, shape (R,)."""
    return (cells[:, 3:] - cells[:, 1:3]).prod(dim=1)


def cell_mean(features: Tensor, cells: Tensor) -> Tensor:
    """The mean feature of each region, shape (R, C), from features (N, C, H, W)."""
    if not has_float64(features.device):
        return cell_mean(features.cpu(), cells.cpu()).to(features.device)
    # Float32 differences of large sums would blur small regions.
    table = torch.nn.functional.pad(features.double(), (1, 0, 1, 0)).cumsum(2).cumsum(3)
    n, x0, y0, x1, y1 = cells.unbind(dim=1)
    sums = table[n, :, y1, x1] - table[n, :, y1, x0] - table[n, :, y0, x1] + table[n, :, y0, x0]
    return (sums / cell_count(cells)[:, None]).to(features.dtype)
