"""The interface of frozen backbones, whose output can be computed once and kept.

Shapes: N images, H x W cells, C channels of one map, L maps.
"""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from kfsod.hub import pretrained_file
from kfsod.models.channels import check_channels
from kfsod.precision import has_native_bfloat16


class TokenBackbone(nn.Module, ABC):
    """A timm network that training never changes. Checkpoints leave it out.

    `tokens` runs the network, in a pipeline's `LoadTokens` step or on a tile. The model's
    input is then those tokens, which `forward` hands to the neck.

    Args:
        name: A timm model, fetched from Hugging Face on first use.
        blocks: The indices of the L blocks to read, ending with the last.
        weights: A local safetensors file to use instead.

    Attributes:
        channels: C.
        stride: Pixels per cell.
    """

    #: Arguments of ``timm.create_model``.
    timm_options: ClassVar[dict[str, Any]] = {}
    channels: int
    stride: int

    def __init__(self, name: str, blocks: Sequence[int], weights: str | None = None) -> None:
        super().__init__()
        self.name, self.blocks = name, tuple(blocks)
        self.file = Path(weights or pretrained_file(f"timm/{name}", "the backbone's `weights`"))
        self._networks = _Networks({torch.device("cpu"): self._load(torch.device("cpu"))})

    @cached_property
    def identity(self) -> str:
        """A text that differs whenever the tokens would."""
        return f"{self.name} {self.blocks} {hashlib.sha256(self.file.read_bytes()).hexdigest()}"

    def network(self, device: torch.device | str = "cpu") -> Any:
        """The frozen network, in the fastest precision that `device` has."""
        device = torch.device(device)
        if device not in self._networks:
            self._networks[device] = self._load(device)
        return self._networks[device]

    def forward(self, tokens: Tensor) -> tuple[Tensor, ...]:
        """Split a batch of `tokens` (N, L * C, H, W) into L maps (N, C, H, W)."""
        expected = len(self.blocks) * self.channels
        check_channels("the pipeline", tokens.size(1), "what LoadTokens would give", expected)
        return tokens.chunk(len(self.blocks), dim=1)

    @torch.no_grad()
    def tokens(self, image: Tensor) -> Tensor:
        """Map one 8-bit BGR image, a whole number of cells in size, to (H, W, L * C).

        The result is bfloat16 on all hardware, so cached and fresh tokens are the same.
        """
        network = self.network(image.device)
        mean = torch.tensor(network.pretrained_cfg["mean"], device=image.device)
        std = torch.tensor(network.pretrained_cfg["std"], device=image.device)
        rgb = image.flip(2) / 255
        pixels = ((rgb - mean) / std).to(next(network.parameters()).dtype)
        with torch.autocast(image.device.type, enabled=False):
            return self._run(network, pixels[None].permute(0, 3, 1, 2)).bfloat16()

    @abstractmethod
    def _run(self, network: Any, pixels: Tensor) -> Tensor:
        """Map normalized pixels (1, 3, height, width) to (H, W, L * C)."""

    def _load(self, device: torch.device) -> Any:
        import timm

        with torch.random.fork_rng(devices=[]):  # Loading must not affect a training run.
            network = timm.create_model(
                self.name,
                pretrained=True,
                pretrained_cfg_overlay=dict(file=str(self.file)),
                **self.timm_options,
            )
        network = network.to(device, memory_format=torch.channels_last).eval().requires_grad_(False)
        return network.bfloat16() if has_native_bfloat16(device) else network


class _Networks(dict):
    """The network on each device. It never changes, so copies of a model share it."""

    def __deepcopy__(self, memo: dict) -> "_Networks":
        return self
