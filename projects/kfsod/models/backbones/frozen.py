"""What frozen backbones from timm share.

Shapes: N images, H x W cells, C channels of one map, L maps.
"""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from kfsod.hub import pretrained_file
from kfsod.precision import has_native_bfloat16

# One copy of each network per process, shared by the model and its pipelines.
_networks: dict[tuple, Any] = {}


class FrozenBackbone(nn.Module, ABC):
    """Gives maps that training never changes, so they can be cached. Checkpoints leave it out.

    Args:
        name: A timm model, fetched from Hugging Face on first use.
        blocks: The indices of the L blocks to read, ending with the last.
        weights: A local safetensors file to use instead.
    """

    #: Arguments of ``timm.create_model``.
    timm_options: ClassVar[dict[str, Any]] = {}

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
        """Map one 8-bit BGR image, a whole number of cells in size, to (H, W, L * C).

        The result is bfloat16 on all hardware, so cached and fresh tokens are the same.
        """
        key = self.name, self.weights, image.device
        if key not in _networks:
            _networks[key] = self._load(image.device)
        network = _networks[key]
        mean, std = (
            torch.tensor(network.pretrained_cfg[key]).to(image.device) for key in ("mean", "std")
        )
        pixels = ((image.flip(2) / 255 - mean) / std).to(next(network.parameters()).dtype)
        with torch.autocast(image.device.type, enabled=False):
            return self._run(network, pixels[None].permute(0, 3, 1, 2)).bfloat16()

    @abstractmethod
    def _run(self, network: Any, pixels: Tensor) -> Tensor:
        """Map normalized pixels (1, 3, height, width) to (H, W, L * C)."""

    def _load(self, device: torch.device) -> Any:
        import timm

        file = self.weights or pretrained_file(f"timm/{self.name}", "the backbone's `weights`")
        with torch.random.fork_rng(devices=[]):  # When it loads must not affect a training run.
            network = timm.create_model(
                self.name,
                pretrained=True,
                pretrained_cfg_overlay=dict(file=str(file)),
                **self.timm_options,
            )
        network = network.to(device, memory_format=torch.channels_last).eval().requires_grad_(False)
        return network.bfloat16() if has_native_bfloat16(device) else network
