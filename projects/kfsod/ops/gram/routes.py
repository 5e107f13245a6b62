"""Which scheme computes each region's Gram matrix."""

import logging
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Literal, NamedTuple, get_args

import torch
from torch import Tensor

from kfsod.ops.cells import cell_count
from kfsod.precision import has_native_bfloat16

from . import direct, streamed
from .tiles import SIDE

logger = logging.getLogger(__name__)

Method = Literal["auto", "streamed", "triton", "direct"]

# A sweep costs about as much as matrix products over this many whole maps.
_SWEEP_COST = {torch.bfloat16: 5, torch.float32: 2, torch.float64: 2}
# Starting a product costs as much as this many multiplications, and a sweep eight times that.
_CALL_COST = 1_000_000
# A look-up subtracts sums over the whole map, so a region that is a smaller share of it
# than this would lose digits. Its matrix product is cheap anyway.
_SMALLEST_SWEPT_SHARE = 1 / 256


class Route(NamedTuple):
    """A module with the functions of `direct`, and the regions of one image that it takes."""

    scheme: ModuleType
    image: int
    rows: Tensor


def plan_routes(terms: Tensor, cells: Tensor, method: Method) -> Iterator[Route]:
    """Cover each of `cells` (R, 5) once, for `terms` of shape (N, H, W, M, C)."""
    if method not in get_args(Method) or (method == "streamed" and not terms.is_cpu):
        raise ValueError(f"method {method!r} is not available on {terms.device}")
    on_gpu = terms.dtype != torch.float64 and _runs_triton(terms.device)
    use_triton = method == "triton" or (method == "auto" and on_gpu)
    rest = import_module(".triton_kernels", __package__) if use_triton else direct
    map_cells, counts = terms.size(1) * terms.size(2), cell_count(cells)
    call = _CALL_COST // (terms.size(3) * terms.size(4) ** 2)
    sweep = map_cells * _SWEEP_COST[direct.product_dtype(terms)] + 8 * call
    for image in cells[:, 0].unique().tolist():
        here = cells[:, 0] == image
        swept = here & (counts >= map_cells * _SMALLEST_SWEPT_SHARE)
        pays = (counts[swept] + call).sum() > sweep
        if not (method == "streamed" or (method == "auto" and terms.is_cpu and pays)):
            swept = torch.zeros_like(here)
        for scheme, chosen in ((streamed, swept), (rest, here & ~swept)):
            if chosen.any():
                yield Route(scheme, image, chosen.nonzero()[:, 0])


@cache
def _runs_triton(device: torch.device) -> bool:
    """The kernels need Triton 3, and an NVIDIA GPU with bfloat16 tensor cores."""
    return bool(
        device.type == "cuda"
        and torch.version.cuda
        and has_native_bfloat16(device)
        and find_spec("triton")
        and int(import_module("triton").__version__.split(".")[0]) >= 3
        and _launches_triton(device)
    )


def _launches_triton(device: torch.device) -> bool:
    """Try one cell. Triton builds its launcher on first use, which can fail in many ways."""
    terms = torch.ones(1, 1, 1, SIDE, device=device)
    box, row = torch.tensor([[0, 0, 1, 1]]), torch.tensor([0])
    try:
        kernels = import_module(".triton_kernels", __package__)
        kernels.forward(terms, box, row, terms.new_empty(1, SIDE, SIDE))
    except Exception as error:
        logger.warning(
            "Triton cannot run here, so plain torch sums the regions. Triton needs a C compiler, "
            "Python.h (on Debian: python3-dev) and a TRITON_CACHE_DIR that it can write to. "
            "Its error was %r",
            error,
        )
        return False
    return True
