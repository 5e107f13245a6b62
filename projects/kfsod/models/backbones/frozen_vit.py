"""A frozen Vision Transformer from timm, such as DINOv2.

Shapes: N images, H x W cells, C channels of one block, L blocks read.
"""

import hashlib
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn

from kfsod.hub import pretrained_file
from kfsod.precision import has_native_bfloat16


@MODELS.register_module()
class FrozenViT(nn.Module):
    """Gives the tokens of a few blocks. Its weights stay out of checkpoints.

    Args:
        name: A timm model, fetched from Hugging Face on first use.
        blocks: The indices of the blocks to read, ending with the last.
        weights: A local safetensors file to use instead.
    """

    def __init__(self, name: str, blocks: Sequence[int], weights: str | None = None) -> None:
        super().__init__()
        self.name, self.blocks, self.weights = name, tuple(blocks), weights

    def identity(self) -> str:
        """A text that differs whenever the tokens would."""
        local = self.weights and hashlib.sha256(Path(self.weights).read_bytes()).hexdigest()
        return f"{self.name} {self.blocks} {local}"

    def forward(self, inputs: Tensor) -> tuple[Tensor, ...]:
        """L maps (N, C, H, W), from images or from `tokens` that were computed earlier."""
        if inputs.dtype == torch.uint8:
            inputs = torch.stack([self.tokens(image) for image in inputs.permute(0, 2, 3, 1)])
            inputs = inputs.permute(0, 3, 1, 2)
        return inputs.chunk(len(self.blocks), dim=1)

    @torch.no_grad()
    def tokens(self, image: Tensor) -> Tensor:
        """Map one 8-bit BGR image, a whole number of patches in size, to (H, W, L * C).

        The result is bfloat16 on all hardware, so cached and fresh tokens are the same.
        """
        vit = _load(self.name, self.weights, image.device)
        mean, std = (
            torch.tensor(vit.pretrained_cfg[key]).to(image.device) for key in ("mean", "std")
        )
        pixels = ((image.flip(2) / 255 - mean) / std).to(vit.pos_embed.dtype)
        outputs = []
        with torch.autocast(image.device.type, enabled=False):
            patches = vit.patch_embed(pixels[None].permute(0, 3, 1, 2))
            x = vit._pos_embed(patches)
            for index, block in enumerate(vit.blocks):
                x = block(x)
                if index in self.blocks[:-1]:
                    outputs.append(nn.functional.layer_norm(x, x.shape[2:]))
            outputs.append(vit.norm(x))
        tokens = torch.cat(outputs, dim=2)[0, vit.num_prefix_tokens :]
        return tokens.unflatten(0, patches.shape[1:3]).bfloat16()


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


@cache
def _load(name: str, weights: str | None, device: torch.device) -> Any:
    """One copy of the network per process, shared by the model and its pipelines."""
    import timm

    file = Path(weights) if weights else pretrained_file(f"timm/{name}", "the backbone's `weights`")
    with torch.random.fork_rng(devices=[]):  # When it loads must not affect a training run.
        vit = timm.create_model(
            name,
            pretrained=True,
            pretrained_cfg_overlay=dict(file=str(file)),
            dynamic_img_size=True,
        )
    vit = vit.to(device).eval().requires_grad_(False)
    if has_native_bfloat16(device):
        vit = vit.bfloat16()
        if device.type == "cpu":
            for block in vit.blocks:
                block.attn = _HeadByHeadAttention(block.attn)
    return vit
