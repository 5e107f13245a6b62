"""A frozen Vision Transformer from timm, such as DINOv2."""

from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn
from torch.nn.functional import interpolate, layer_norm

from kfsod.ops.int8_linear import Int8Linear

from .token_backbone import TokenBackbone

# The most cells along a side of an input.
_MOST_CELLS = 128
# Rounding these first blocks to 8 bits would cause most of the error.
_EXACT_BLOCKS = 3


@MODELS.register_module()
class FrozenViT(TokenBackbone):
    """Gives the normalized tokens of a few blocks. Its arguments are `TokenBackbone`'s.

    The ViT must have a class token and learnt positions, as DINOv2's has.
    """

    timm_options: ClassVar = dict(dynamic_img_size=True)

    def __init__(
        self, name: str, blocks: Sequence[int], weights: str | None = None, detail: int = 0
    ) -> None:
        super().__init__(name, blocks, weights, detail)
        network = self.network()
        self.channels, self.stride = network.embed_dim, network.patch_embed.patch_size[0]

    def _run(self, network: Any, pixels: Tensor) -> Tensor:
        patches = network.patch_embed.proj(pixels).permute(0, 2, 3, 1)
        count, height, width, _ = patches.shape
        x = network.positions(patches)
        outputs = []
        for index, block in enumerate(network.blocks):
            x = block(x)
            if index in self.blocks[:-1]:
                outputs.append(layer_norm(x, (self.channels,)))
        outputs.append(network.norm(x))
        cells = torch.cat(outputs, dim=2)[:, network.num_prefix_tokens :]
        return cells.reshape(count, height, width, -1)

    def _prepare(self, network: Any, head_by_head: bool) -> None:
        network.positions = _Positions(network)
        for block in network.blocks:
            block.ls1 = _fold_scale(block.ls1, block.attn.proj)
            block.ls2 = _fold_scale(block.ls2, block.mlp.fc2)
            if head_by_head:
                block.attn = _HeadByHeadAttention(block.attn)

    def _round_weights(self, network: Any) -> None:
        for block in network.blocks[_EXACT_BLOCKS:]:
            for part, name in (
                (block.attn, "qkv"),
                (block.attn, "proj"),
                (block.mlp, "fc1"),
                (block.mlp, "fc2"),
            ):
                setattr(part, name, Int8Linear(getattr(part, name)))


def _fold_scale(scale: Any, layer: nn.Linear) -> nn.Module:
    """Move a LayerScale into the layer before it, and return what takes its place."""
    if hasattr(scale, "gamma"):
        layer.weight.mul_(scale.gamma[:, None])
        layer.bias.mul_(scale.gamma)
    return nn.Identity()


class _Positions(nn.Module):
    """Adds the positions to patches (N, H, W, C), and puts the class and register tokens first.

    The learnt grid of positions is resized as timm does it, but by two matrix products, which are
    faster and can be exported for any size.
    """

    resizers: Tensor
    grid: Tensor
    prefix: Tensor

    def __init__(self, network: Any) -> None:
        super().__init__()
        side, _ = network.patch_embed.grid_size
        tokens = [one for one in (network.cls_token, network.reg_token) if one is not None]
        prefix = torch.cat(tokens, dim=1)[0]
        if not network.no_embed_class:
            prefix = prefix + network.pos_embed[0, : len(prefix)]
        resizers = torch.zeros(_MOST_CELLS + 1, _MOST_CELLS, side)
        for cells in range(1, _MOST_CELLS + 1):
            identity = torch.eye(side)[None, None]
            resizers[cells, :cells] = interpolate(
                identity, (cells, side), mode="bicubic", antialias=True
            )
        self.register_buffer("prefix", prefix)
        self.register_buffer("grid", network.pos_embed[0, -side * side :].view(side, side, -1))
        self.register_buffer("resizers", resizers)

    def forward(self, patches: Tensor) -> Tensor:
        count, height, width, _ = patches.shape
        rows = self.resizers[height][:height] @ self.grid.flatten(1)
        positions = self.resizers[width][:width] @ rows.view(height, *self.grid.shape[1:])
        prefix = self.prefix.expand(count, -1, -1)
        return torch.cat([prefix, (patches + positions).flatten(1, 2)], dim=1)


class _HeadByHeadAttention(nn.Module):
    """Self-attention, one image and one head at a time. On a CPU it is faster than torch's own."""

    def __init__(self, attention: Any) -> None:
        super().__init__()
        self.qkv, self.proj = attention.qkv, attention.proj
        self.heads, self.head_channels = attention.num_heads, attention.head_dim
        queries = slice(self.heads * self.head_channels)
        self.qkv.weight[queries] *= attention.scale
        self.qkv.bias[queries] *= attention.scale

    def forward(self, x: Tensor, **_: Any) -> Tensor:
        return torch.stack([self._attend(x[image]) for image in range(len(x))])

    def _attend(self, x: Tensor) -> Tensor:
        parts = self.qkv(x).split(self.head_channels, dim=1)
        heads = [parts[head :: self.heads] for head in range(self.heads)]
        mixed = [(queries @ keys.T).softmax(dim=1) @ values for queries, keys, values in heads]
        return self.proj(torch.cat(mixed, dim=1))
