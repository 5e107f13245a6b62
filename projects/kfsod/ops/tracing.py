"""Tracing a function of one image to ONNX."""

import io
import warnings
from collections.abc import Callable, Mapping
from importlib.util import find_spec
from inspect import signature
from typing import Any

import torch
from torch import Tensor, nn

from kfsod.onnx_session import INPUT

_OPSET = 18
# The image that a function is traced on, in cells. The graph takes any size.
_TRACED_CELLS = (11, 13)


def can_trace() -> bool:
    """Whether ONNX and its runtime are installed, beside a torch that is recent enough."""
    installed = find_spec("onnx") and find_spec("onnxruntime")
    return bool(installed) and "dynamo" in signature(torch.onnx.export).parameters


class _Graph(nn.Module):
    def __init__(self, function: Callable[[Tensor], Any], owner: nn.Module) -> None:
        super().__init__()
        self.function, self.owner = function, owner

    def forward(self, tile: Tensor) -> Any:
        return self.function(tile)


@torch.no_grad()
def trace(
    function: Callable[[Tensor], Any],
    owner: nn.Module,
    stride: int,
    outputs: Mapping[str, tuple[str, ...]],
) -> bytes:
    """An ONNX model of `function`, which takes 8-bit pixels (H, W, 3) in whole cells of `stride`.

    Args:
        function: It may use Python's control flow only where no image would change it.
        owner: The module whose weights it uses.
        stride: Pixels per cell.
        outputs: The name of each, and the names of its leading axes that vary.
    """
    height, width = (cells * stride for cells in _TRACED_CELLS)
    noise = torch.randint(256, (height, width, 3), generator=torch.Generator().manual_seed(0))
    axes = {INPUT: ("height", "width"), **outputs}
    model: Any = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            _Graph(function, owner).eval(),
            (noise.to(torch.uint8),),
            model,
            input_names=[INPUT],
            output_names=list(outputs),
            dynamic_axes={name: dict(enumerate(own)) for name, own in axes.items()},
            opset_version=_OPSET,
            dynamo=False,
        )
    return model.getvalue()
