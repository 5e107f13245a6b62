"""The interface of frozen backbones, whose output can be computed once and kept.

Shapes: N images, H x W cells, C channels of one map, L maps.
"""

import contextlib
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, pixel_unshuffle

from kfsod import __version__
from kfsod.files import atomic, cache_folder
from kfsod.hub import pretrained_file
from kfsod.models.channels import check_channels
from kfsod.onnx_session import Session
from kfsod.ops.tracing import trace
from kfsod.precision import has_native_bfloat16

from .token_memo import TokenMemo


class TokenBackbone(nn.Module, ABC):
    """A timm network that training never changes. Checkpoints leave it out.

    `tokens` runs the network, in a pipeline's `LoadTokens` step or on a tile. The model's
    input is then those tokens, which `forward` hands to the neck.

    Args:
        name: A timm model, fetched from Hugging Face on first use.
        blocks: The indices of the L blocks to read, ending with the last.
        weights: A local safetensors file to use instead.
        detail: Also give each cell's own pixels, averaged to this many a side, as a first map.
            Tokens alone cannot place an edge much finer than a cell.

    Attributes:
        channels: C.
        stride: Pixels per cell.
        memo: If a caller sets one, pixels that come again cost no time.
    """

    #: Arguments of ``timm.create_model``.
    timm_options: ClassVar[dict[str, Any]] = {}
    channels: int
    stride: int

    def __init__(
        self, name: str, blocks: Sequence[int], weights: str | None = None, detail: int = 0
    ) -> None:
        super().__init__()
        self.name, self.blocks, self.detail = name, tuple(blocks), detail
        self.file = Path(weights or pretrained_file(f"timm/{name}", "the backbone's `weights`"))
        self._kept_dtype = torch.bfloat16
        self.memo: TokenMemo | None = None
        self._int8: Session | None = None
        self._networks = _Networks({torch.device("cpu"): self._load(torch.device("cpu"))})

    @cached_property
    def identity(self) -> str:
        """A text that differs whenever the tokens would."""
        content = hashlib.sha256(self.file.read_bytes()).hexdigest()
        return f"{self.name} {self.blocks} {self.detail} {content}"

    def network(self, device: torch.device | str = "cpu") -> Any:
        """The frozen network, in the fastest precision that `device` has."""
        device = torch.device(device)
        if device not in self._networks:
            self._networks[device] = self._load(device)
        return self._networks[device]

    def forward(self, tokens: Tensor) -> tuple[Tensor, ...]:
        """Split a batch of `tokens` (N, any, H, W) into the detail, if any, and the L maps."""
        widths = [self.channels] * len(self.blocks)
        if self.detail:
            widths.insert(0, 3 * self.detail**2)
        check_channels("the pipeline", tokens.size(1), "what LoadTokens would give", sum(widths))
        return tokens.split(widths, dim=1)

    def maps(self, tokens: Tensor) -> tuple[Tensor, ...]:
        """The L maps (H, W, C) within one image's `tokens`."""
        return tokens[..., -len(self.blocks) * self.channels :].split(self.channels, dim=2)

    @torch.no_grad()
    def tokens(self, image: Tensor) -> Tensor:
        """Map one 8-bit BGR image, a whole number of cells in size, to all its maps (H, W, any).

        The result is bfloat16 on all hardware, which halves what caches hold.
        """
        if self.memo is not None:
            return self.memo.get(self.identity, image, self._compute_tokens)
        return self._compute_tokens(image)

    @torch.no_grad()
    def tokens_of_many(self, images: Sequence[Tensor]) -> list[Tensor]:
        """The `tokens` of each image. Those of one size run as one batch, which suits a GPU."""
        tokens = {}
        for shape in {image.shape for image in images}:
            rows = [row for row, image in enumerate(images) if image.shape == shape]
            batch = self._encode(torch.stack([images[row] for row in rows]))
            tokens.update(zip(rows, batch.to(self._kept_dtype), strict=True))
        return [tokens[row] for row in range(len(images))]

    def _compute_tokens(self, image: Tensor) -> Tensor:
        if self._int8 is not None and image.is_cpu:
            return torch.from_numpy(self._int8(image.contiguous().numpy())[0]).bfloat16()
        return self._encode(image[None])[0].to(self._kept_dtype)

    def prepare_export(self) -> None:
        """From now on, trace to float32 and 8-bit products, whatever the hardware has."""
        cpu = torch.device("cpu")
        network = self._load(cpu, torch.float32)
        self._round_weights(network)
        self.memo = None
        self._networks, self._kept_dtype, self._int8 = (
            _Networks({cpu: network}),
            torch.float32,
            None,
        )

    def use_int8(self) -> None:
        """From now on, run in ONNX Runtime on a CPU, as an exported file does.

        Where bfloat16 is not native, that is several times as fast as float32 in torch.
        """
        text = f"{self.identity} {__version__}"
        file = (
            cache_folder() / "backbones" / f"{hashlib.sha256(text.encode()).hexdigest()[:16]}.onnx"
        )
        model: bytes | Path = file
        if not file.exists():
            twin = copy(self)
            twin.prepare_export()
            model = trace(twin.tokens, twin, self.stride, dict(tokens=("rows", "columns")))
            with contextlib.suppress(OSError), atomic(file) as partial:  # It only saves time.
                partial.write_bytes(model)
        self._int8 = _SharedSession(model, torch.get_num_threads())

    def _encode(self, images: Tensor) -> Tensor:
        """Map 8-bit BGR images (N, height, width, 3) to (N, H, W, any)."""
        network, device = self.network(images.device), images.device
        mean = torch.tensor(network.pretrained_cfg["mean"], device=device)
        std = torch.tensor(network.pretrained_cfg["std"], device=device)
        rgb = images.flip(3) / 255
        pixels = ((rgb - mean) / std).permute(0, 3, 1, 2)
        with torch.autocast(device.type, enabled=False):
            maps = self._run(network, pixels.to(next(network.parameters()).dtype))
        if not self.detail:
            return maps
        by_cell = pixel_unshuffle(avg_pool2d(pixels, self.stride // self.detail), self.detail)
        return torch.cat([by_cell.permute(0, 2, 3, 1).to(maps.dtype), maps], dim=3)

    @abstractmethod
    def _run(self, network: Any, pixels: Tensor) -> Tensor:
        """Map normalized pixels (N, 3, height, width) to (N, H, W, L * C)."""

    def _prepare(self, network: Any, head_by_head: bool) -> None:
        """Rearrange a float32 network for speed, in place."""

    def _round_weights(self, network: Any) -> None:
        """Put `Int8Linear` in the place of the layers that bear it, in place."""

    def _load(self, device: torch.device, dtype: torch.dtype | None = None) -> Any:
        import timm

        with torch.random.fork_rng(devices=[]):  # Loading must not affect a training run.
            network = timm.create_model(
                self.name,
                pretrained=True,
                pretrained_cfg_overlay=dict(file=str(self.file)),
                **self.timm_options,
            )
        self._prepare(network.eval().requires_grad_(False), head_by_head=device.type == "cpu")
        dtype = dtype or (torch.bfloat16 if has_native_bfloat16(device) else torch.float32)
        return network.to(device, dtype, memory_format=torch.channels_last)


class _Shared:
    """Something that never changes, so that copies of a model may share it."""

    def __deepcopy__(self, memo: dict) -> Any:
        return self


class _Networks(_Shared, dict):
    """The network on each device."""


class _SharedSession(_Shared, Session):
    """The network in ONNX Runtime."""
