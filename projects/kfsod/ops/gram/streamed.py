"""Region Gram matrices by a streamed integral image, on all CPU cores.

The integral tensor is never stored. For one 16 x 16 tile of the matrix at a time, a sweep down
the map keeps a single row of that tile's integral image, and reads it where a box's top or bottom
edge passes. The backward pass is the adjoint sweep. The arguments are those of `direct`,
and 16 must divide the channels.

Shapes: H x W cells, M terms, B boxes, T tiles along a side of the matrix.
"""

import numba
import numpy as np
import torch
from torch import Tensor

from .launch import as_tiles, empty, kernel, share_torch_threads
from .tiles import SIDE, add_product, load, outer, store, transpose


def forward(terms: Tensor, boxes: Tensor, rows: Tensor, grams: Tensor) -> None:
    """Write each box's mean outer product into its row of `grams`."""
    share_torch_threads()
    vectors = _packed(terms, grams)
    tasks = np.stack(np.triu_indices(len(vectors)), axis=1)
    _sweep(vectors, tasks, *_edges(boxes, len(terms)), rows.numpy(), as_tiles(grams))


def backward(terms: Tensor, boxes: Tensor, rows: Tensor, weights: Tensor, grad: Tensor) -> None:
    """Add to `grad` each cell's terms times the weights of the boxes that cover it."""
    share_torch_threads()
    vectors = _packed(terms, weights)
    sums = np.zeros_like(vectors)
    _adjoint_sweep(vectors, *_edges(boxes, len(terms)), rows.numpy(), as_tiles(weights), sums)
    _by_tile(grad).add_(torch.from_numpy(sums))


def _by_tile(terms: Tensor) -> Tensor:
    """View (H, W, M, C) as (T, H, W, M, 16)."""
    return terms.unflatten(3, (-1, SIDE)).movedim(3, 0)


def _packed(terms: Tensor, like: Tensor) -> np.ndarray:
    """A copy in which each sweep reads straight through memory."""
    vectors = _by_tile(terms)
    return empty(*vectors.shape, dtype=like.dtype, device=like.device).copy_(vectors).numpy()


def _edges(boxes: Tensor, height: int) -> tuple[np.ndarray, np.ndarray]:
    """The horizontal edges of the boxes, from the top of the map down.

    Returns:
        Rows of (box, x0, x1, cells), where cells is 0 for a top edge; and `starts`,
        such that ``edges[starts[y]:starts[y + 1]]`` lie just above the cells of row y.
    """
    x0, y0, x1, y1 = boxes.numpy().T
    tops = np.stack([np.arange(len(x0)), x0, x1, np.zeros_like(x0)], axis=1)
    bottoms = np.stack([np.arange(len(x0)), x0, x1, (x1 - x0) * (y1 - y0)], axis=1)
    levels = np.concatenate([y0, y1])
    order = levels.argsort()
    return np.concatenate([tops, bottoms])[order], levels[order].searchsorted(np.arange(height + 2))


@numba.njit(cache=True)
def _blank_tiles(count: int, like: np.ndarray) -> np.ndarray:
    """Zeros of shape (count, 16, 16), aligned so that no vector straddles two cache lines."""
    memory = np.zeros((count * SIDE + 1) * SIDE, like.dtype)
    skip = -np.int64(memory.ctypes.data) % 64 // memory.itemsize
    return memory[skip : skip + count * SIDE * SIDE].reshape(count, SIDE, SIDE)


@kernel
def _sweep(
    vectors: np.ndarray,
    tasks: np.ndarray,
    edges: np.ndarray,
    starts: np.ndarray,
    rows: np.ndarray,
    grams: np.ndarray,
) -> None:
    _, height, width, depth, _ = vectors.shape
    for task in numba.prange(len(tasks)):
        i, j = tasks[task, 0], tasks[task, 1]
        integral, above = _blank_tiles(width + 1, vectors), _blank_tiles(len(rows), vectors)
        for y in range(height + 1):
            for e in range(starts[y], starts[y + 1]):
                box, x0, x1, cells = edges[e, 0], edges[e, 1], edges[e, 2], edges[e, 3]
                strip = load(integral, (x1,)) - load(integral, (x0,))
                if cells == 0:
                    store(above, (box,), strip)
                else:
                    mean = (strip - load(above, (box,))) * (1 / cells)
                    store(grams, (rows[box], i, j), mean)
                    store(grams, (rows[box], j, i), transpose(mean))
            if 0 < starts[y + 1] < len(edges):
                prefix = load(integral, (0,))
                for x in range(width):
                    for m in range(depth):
                        prefix = prefix + outer(vectors, (i, y, x, m), vectors, (j, y, x, m))
                    store(integral, (x + 1,), load(integral, (x + 1,)) + prefix)


@kernel
def _adjoint_sweep(
    vectors: np.ndarray,
    edges: np.ndarray,
    starts: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
) -> None:
    count, height, width, depth, _ = vectors.shape
    for task in numba.prange(count):
        j = np.int64(task)
        for i in range(count):
            # Along a row, the running sum of `steps` is the total weight of the covering boxes.
            steps = _blank_tiles(width + 1, vectors)
            for y in range(height):
                for e in range(starts[y], starts[y + 1]):
                    weight = load(weights, (rows[edges[e, 0]], i, j))
                    up, down = edges[e, 1], edges[e, 2]
                    if edges[e, 3]:
                        up, down = down, up
                    store(steps, (up,), load(steps, (up,)) + weight)
                    store(steps, (down,), load(steps, (down,)) - weight)
                covering = load(steps, (0,))
                for x in range(width):
                    for m in range(depth):
                        add_product(sums, (j, y, x, m), vectors, (i, y, x, m), covering)
                    covering = covering + load(steps, (x + 1,))
