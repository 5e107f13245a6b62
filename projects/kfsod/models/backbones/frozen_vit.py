"""A frozen Vision Transformer from timm, such as DINOv2."""

from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn

from .token_backbone import TokenBackbone


@MODELS.register_module()
class FrozenViT(TokenBackbone):
    """Gives the normalized tokens of a few blocks. Its arguments are `TokenBackbone`'s."""

    timm_options: ClassVar = dict(dynamic_img_size=True)

    def __init__(self, name: str, blocks: Sequence[int], weights: str | None = None) -> None:
        super().__init__(name, blocks, weights)
        network = self.network()
        self.channels, self.stride = network.embed_dim, network.patch_embed.patch_size[0]

    def _run(self, network: Any, pixels: Tensor) -> Tensor:
        outputs = []
        patches = network.patch_embed(pixels)
        x = network._pos_embed(patches)
        for index, block in enumerate(network.blocks):
            x = block(x)
            if index in self.blocks[:-1]:
                outputs.append(nn.functional.layer_norm(x, x.shape[2:]))
        outputs.append(network.norm(x))
        tokens = torch.cat(outputs, dim=2)[0, network.num_prefix_tokens :]
        return tokens.unflatten(0, patches.shape[1:3])

    def _load(self, device: torch.device) -> Any:
        network = super()._load(device)
        if device.type == "cpu" and network.pos_embed.dtype == torch.bfloat16:
            for block in network.blocks:
                block.attn = _HeadByHeadAttention(block.attn)
        return network


class _HeadByHeadAttention(nn.Module):
    """Self-attention for one image. On a CPU in bfloat16 it takes half the time of torch's own."""

    def __init__(self, attention: Any) -> None:
        super().__init__()
        self.qkv, self.proj = attention.qkv, attention.proj
        self.heads, self.scale = attention.num_heads, attention.scale

    def forward(self, x: Tensor, **_: Any) -> Tensor:
        queries, keys, values = self.qkv(x[0]).unflatten(1, (3, self.heads, -1)).permute(1, 2, 0, 3)
        heads = zip(queries * self.scale, keys, values, strict=True)
        return self.proj(torch.cat([(q @ k.T).softmax(dim=1) @ v for q, k, v in heads], dim=1))[
            None
        ]
