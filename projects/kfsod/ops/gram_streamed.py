"""Region Gram matrices by a streamed integral image, on all CPU cores.

The integral tensor is never stored. For one channel i at a time, a sweep down the map keeps a
single row of the integral image of ``f_i * f_j``, and reads it where a box's top or bottom
edge passes. The backward pass is the adjoint sweep. The arguments are those of `gram_direct`.
"""

import numba
import numpy as np
import torch
from torch import Tensor

# Rows of the upper triangle start at a multiple of this, to keep vector loops whole.
_LANES = 16

_kernel = numba.njit(parallel=True, fastmath={"reassoc", "contract"}, cache=True, nogil=True)


def forward(terms: Tensor, boxes: Tensor, rows: Tensor, grams: Tensor) -> None:
    """Write each box's mean outer product into its row of `grams`."""
    _share_torch_threads()
    _sweep(terms.numpy(), *_edges(boxes, rows, len(terms)), grams.numpy())
    _mirror(rows.numpy(), grams.numpy())


def backward(terms: Tensor, boxes: Tensor, rows: Tensor, weights: Tensor, grad: Tensor) -> None:
    """Add to `grad` each cell's terms times the weights of the boxes that cover it."""
    _share_torch_threads()
    by_channel = terms.new_empty(terms.size(3), *terms.shape[:3])
    edges = _edges(boxes, rows, len(terms))
    _adjoint_sweep(terms.numpy(), *edges, weights.numpy(), by_channel.numpy())
    grad += by_channel.permute(1, 2, 3, 0)


def _share_torch_threads() -> None:
    threads = torch.get_num_threads()
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
    # Numba's first launch resets the OpenMP pool that it shares with torch.
    torch.set_num_threads(threads)


def _edges(boxes: Tensor, rows: Tensor, height: int) -> tuple[np.ndarray, np.ndarray]:
    """The horizontal edges of the boxes, from the top of the map down.

    Returns:
        Rows of (output row, x0, x1, cells), where cells is 0 for a top edge; and `starts`,
        such that ``edges[starts[y]:starts[y + 1]]`` lie just above the cells of row y.
    """
    x0, y0, x1, y1 = boxes.numpy().T
    tops = np.stack([rows.numpy(), x0, x1, np.zeros_like(x0)], axis=1)
    bottoms = np.stack([rows.numpy(), x0, x1, (x1 - x0) * (y1 - y0)], axis=1)
    levels = np.concatenate([y0, y1])
    order = levels.argsort()
    return np.concatenate([tops, bottoms])[order], levels[order].searchsorted(np.arange(height + 2))


@_kernel
def _sweep(terms: np.ndarray, edges: np.ndarray, starts: np.ndarray, grams: np.ndarray) -> None:
    height, width, depth, channels = terms.shape
    for task in numba.prange(channels):
        # Long and short rows of the triangle alternate, so that threads get equal work.
        half = np.int64(task) // 2
        i = channels - 1 - half if task % 2 else half
        first = i - i % _LANES
        length = channels - first
        integral = np.zeros((width + 1, length), terms.dtype)
        prefix = np.empty(length, terms.dtype)
        for y in range(height + 1):
            for e in range(starts[y], starts[y + 1]):
                out, cells = grams[edges[e, 0], i, first:], edges[e, 3]
                left, right = integral[edges[e, 1]], integral[edges[e, 2]]
                if cells == 0:
                    for j in range(length):
                        out[j] = right[j] - left[j]
                else:
                    share = terms.dtype.type(1 / cells)
                    for j in range(length):
                        out[j] = (right[j] - left[j] - out[j]) * share
            if starts[y + 1] == len(edges):
                break
            prefix[:] = 0
            for x in range(width):
                for m in range(depth - 1):
                    value, vector = terms[y, x, m, i], terms[y, x, m, first:]
                    for j in range(length):
                        prefix[j] += value * vector[j]
                # The last term shares its loop with the update of the integral row.
                value, vector = terms[y, x, depth - 1, i], terms[y, x, depth - 1, first:]
                column = integral[x + 1]
                for j in range(length):
                    total = prefix[j] + value * vector[j]
                    prefix[j] = total
                    column[j] += total


@_kernel
def _mirror(rows: np.ndarray, grams: np.ndarray) -> None:
    for b in numba.prange(len(rows)):
        gram = grams[rows[b]]
        for i in range(len(gram)):
            for j in range(i - i % _LANES):
                gram[i, j] = gram[j, i]


@_kernel
def _adjoint_sweep(
    terms: np.ndarray, edges: np.ndarray, starts: np.ndarray, weights: np.ndarray, grad: np.ndarray
) -> None:
    height, width, depth, channels = terms.shape
    for i in numba.prange(channels):
        # Along a row, the running sum of `steps` is the total weight of the covering boxes.
        steps = np.zeros((width + 1, channels), terms.dtype)
        covering = np.empty(channels, terms.dtype)
        for y in range(height):
            for e in range(starts[y], starts[y + 1]):
                weight = weights[edges[e, 0], i]
                up, down = steps[edges[e, 1]], steps[edges[e, 2]]
                if edges[e, 3]:
                    up, down = down, up
                for j in range(channels):
                    up[j] += weight[j]
                    down[j] -= weight[j]
            covering[:] = 0
            for x in range(width):
                step = steps[x]
                for j in range(channels):
                    covering[j] += step[j]
                for m in range(depth):
                    vector, total = terms[y, x, m], terms.dtype.type(0)
                    for j in range(channels):
                        total += covering[j] * vector[j]
                    grad[i, y, x, m] = total
