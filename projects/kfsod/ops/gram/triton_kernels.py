"""Region Gram matrices on a GPU, by tensor-core products over ragged regions.

One launch covers all the boxes of an image, and nothing is cropped or copied. Every output has
one writer, so results repeat exactly. The arguments are those of `direct`.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

#: The side of a block of the matrix, the length of a product's step, and a patch's side in cells.
BLOCKS = dict(BLOCK=64, STEP=32, PATCH=8)


def forward(terms: Tensor, boxes: Tensor, rows: Tensor, grams: Tensor) -> None:
    """Write each box's mean outer product into its row of `grams`."""
    blocks = triton.cdiv(terms.size(3), BLOCKS["BLOCK"])
    grid, table = (len(boxes), blocks, blocks), _table(boxes, rows, terms)
    with torch.cuda.device_of(terms):
        forward_kernel[grid](terms.contiguous(), table, grams, *terms.shape[1:], **BLOCKS)


def backward(terms: Tensor, boxes: Tensor, rows: Tensor, weights: Tensor, grad: Tensor) -> None:
    """Add to `grad` each cell's terms times the weights of the boxes that cover it."""
    height, width, depth, channels = terms.shape
    patches = triton.cdiv(height, BLOCKS["PATCH"]) * triton.cdiv(width, BLOCKS["PATCH"])
    grid = patches, depth, triton.cdiv(channels, BLOCKS["BLOCK"])
    terms, table = terms.contiguous(), _table(boxes, rows, terms)
    with torch.cuda.device_of(terms):
        backward_kernel[grid](terms, table, weights, grad, len(boxes), *terms.shape, **BLOCKS)


def _table(boxes: Tensor, rows: Tensor, terms: Tensor) -> Tensor:
    """Rows of (output row, x0, y0, x1, y1), on the device."""
    return torch.cat([rows[:, None], boxes], dim=1).to(terms.device, torch.int32)


@triton.jit
def forward_kernel(
    terms: tl.tensor,
    table: tl.tensor,
    grams: tl.tensor,
    width: tl.tensor,
    depth: tl.tensor,
    channels: tl.tensor,
    BLOCK: tl.constexpr,
    STEP: tl.constexpr,
    PATCH: tl.constexpr,
) -> None:
    """One block of one box's matrix, and its mirror image."""
    if tl.program_id(1) <= tl.program_id(2):
        box = table + 5 * tl.program_id(0)
        x0, y0, x1, y1 = tl.load(box + 1), tl.load(box + 2), tl.load(box + 3), tl.load(box + 4)
        i = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[:, None]
        j = tl.program_id(2) * BLOCK + tl.arange(0, BLOCK)[None, :]
        run = (x1 - x0) * depth  # This many vectors lie side by side in each row of the box.
        total = tl.full((BLOCK, BLOCK), 0.0, tl.float32)
        for start in range(0, run * (y1 - y0), STEP):
            k = start + tl.arange(0, STEP)
            y = y0 + k // run
            vectors = terms + ((y * width + x0) * depth + k % run).to(tl.int64) * channels
            left = tl.load(vectors[None, :] + i, (y < y1)[None, :] & (i < channels), other=0.0)
            right = tl.load(vectors[:, None] + j, (y < y1)[:, None] & (j < channels), other=0.0)
            total = tl.dot(left, right, total, input_precision="tf32x3")
        total /= (x1 - x0) * (y1 - y0)
        gram = grams + tl.load(box).to(tl.int64) * channels * channels
        tl.store(gram + i * channels + j, total, (i <= j) & (j < channels))
        tl.store(gram + j * channels + i, total, (i < j) & (j < channels))


@triton.jit
def backward_kernel(
    terms: tl.tensor,
    table: tl.tensor,
    weights: tl.tensor,
    grad: tl.tensor,
    boxes: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    depth: tl.tensor,
    channels: tl.tensor,
    BLOCK: tl.constexpr,
    STEP: tl.constexpr,
    PATCH: tl.constexpr,
) -> None:
    """One block of channels of one term, over a square patch of cells."""
    across = (width + PATCH - 1) // PATCH
    top, left = tl.program_id(0) // across * PATCH, tl.program_id(0) % across * PATCH
    cell = tl.arange(0, PATCH * PATCH)[:, None]
    y, x = top + cell // PATCH, left + cell % PATCH
    vectors = ((y * width + x) * depth + tl.program_id(1)).to(tl.int64) * channels
    j = tl.program_id(2) * BLOCK + tl.arange(0, BLOCK)[None, :]
    total = tl.full((PATCH * PATCH, BLOCK), 0.0, tl.float32)
    for index in range(boxes):
        box = table + 5 * index
        x0, y0, x1, y1 = tl.load(box + 1), tl.load(box + 2), tl.load(box + 3), tl.load(box + 4)
        if (x0 < left + PATCH) & (x1 > left) & (y0 < top + PATCH) & (y1 > top):
            covered = (x >= x0) & (x < x1) & (y >= y0) & (y < y1)
            weight = weights + tl.load(box).to(tl.int64) * channels * channels
            for start in range(0, channels, STEP):
                k = start + tl.arange(0, STEP)
                real = k < channels
                values = tl.load(terms + vectors + k[None, :], covered & real[None, :], other=0.0)
                block = weight + k[:, None] * channels + j
                factors = tl.load(block, real[:, None] & (j < channels), other=0.0)
                total = tl.dot(values.to(tl.float32), factors, total, input_precision="tf32x3")
    inside = (y < height) & (x < width) & (j < channels)
    tl.store(grad + vectors + j, tl.load(grad + vectors + j, inside) + total, inside)
