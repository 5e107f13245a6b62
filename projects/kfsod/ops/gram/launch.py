"""Running Numba kernels on torch's tensors and threads."""

import numba
import numpy as np
import torch
from torch import Tensor

from kfsod.compat.numba_cache import ensure_numba_cache

from .tiles import SIDE

ensure_numba_cache()
kernel = numba.njit(parallel=True, cache=True, nogil=True)


def share_torch_threads() -> None:
    threads = torch.get_num_threads()
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
    if torch.get_num_threads() != threads:  # Numba's start resets the pool that the two share.
        torch.set_num_threads(threads)


def as_tiles(matrices: Tensor) -> np.ndarray:
    """View contiguous (R, C, C) matrices as (R, C / 16, C / 16, 16, 16)."""
    count = matrices.size(1) // SIDE
    return matrices.detach().numpy().reshape(-1, count, SIDE, count, SIDE).swapaxes(2, 3)


def empty(*shape: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """`torch.empty` for float32 or float64. NumPy asks for huge pages, which fill faster."""
    if device.type != "cpu":
        return torch.empty(shape, dtype=dtype, device=device)
    return torch.from_numpy(np.empty(shape, f"f{dtype.itemsize}"))
