"""A linear layer that is exported to ONNX as a product of 8-bit integers."""

from typing import Any

import torch
from torch import Tensor, nn

_LARGEST = 127


class Int8Linear(nn.Module):
    """`layer` with its weights rounded. An ONNX runtime also rounds each input, as it comes."""

    weights: Tensor
    scales: Tensor
    bias: Tensor

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        scales = layer.weight.abs().amax(dim=1).clamp(min=1e-12) / _LARGEST
        self.register_buffer(
            "weights", (layer.weight.T / scales).round().to(torch.int8).contiguous()
        )
        self.register_buffer("scales", scales)
        self.register_buffer("bias", layer.bias.detach())

    def forward(self, x: Tensor) -> Tensor:
        return _Product.apply(x, self.weights, self.scales) + self.bias


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weights: Tensor, scales: Tensor) -> Tensor:
        return x @ weights.to(x.dtype) * scales

    @staticmethod
    def symbolic(graph: Any, x: Any, weights: Any, scales: Any) -> Any:
        rounded, scale, zero = graph.op("DynamicQuantizeLinear", x, outputs=3)
        no_offset = graph.op("Constant", value_t=torch.tensor(0, dtype=torch.int8))
        product = graph.op("MatMulInteger", rounded, weights, zero, no_offset)
        as_float = graph.op("Cast", product, to_i=torch.onnx.TensorProtoDataType.FLOAT)
        return graph.op("Mul", as_float, graph.op("Mul", scale, scales))
