"""A metric for ViT tokens, in which a few examples say more about a class.

Shapes: N images, H x W cells, C channels, D descriptor channels, S examples.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn
from torch.nn.functional import normalize

from kfsod.models.channels import check_channels


class Tokens(NamedTuple):
    """The neck's maps, all channels-last: (N, H, W, channels).

    Attributes:
        early: The earlier blocks, which keep edges and position.
        centred: The last block less the mean token.
        whitened: `centred`, in the class metric.
        unit: `whitened`, scaled to unit length.
        principal: The D leading principal components of `unit`, for IRA.
        detail: The backbone's pixels of each cell, if it gives them.
    """

    early: Sequence[Tensor]
    centred: Tensor
    whitened: Tensor
    unit: Tensor
    principal: Tensor
    detail: Tensor | None = None


@MODELS.register_module()
class WhiteningNeck(nn.Module):
    """Damps the directions in which examples of one class differ, such as pose and size.

    Those directions are much the same for all classes, so the metric carries over to new ones.
    It is fitted in closed form, by `WhiteningHook`, and names no class.

    Args:
        channels: C.
        principal_channels: D.
        detail: Whether the backbone's first map is its `detail`.
    """

    mean: Tensor
    transform: Tensor
    basis: Tensor

    def __init__(self, channels: int, principal_channels: int, detail: bool = False) -> None:
        super().__init__()
        self.detail = detail
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("transform", torch.eye(channels))
        self.register_buffer("basis", torch.eye(channels, principal_channels))

    def forward(self, blocks: Sequence[Tensor]) -> Tokens:
        check_channels("the backbone", blocks[-1].size(1), "neck.channels", len(self.mean))
        dtype = (self.mean[None] @ self.basis).dtype  # Autocast's, if it is on.
        *early, last = (block.permute(0, 2, 3, 1).to(dtype) for block in blocks)
        detail = early.pop(0) if self.detail else None
        centred = last - self.mean.to(dtype)
        whitened = centred @ self.transform
        unit = normalize(whitened, dim=3).to(dtype)
        return Tokens(early, centred, whitened, unit, unit @ self.basis, detail)

    @torch.no_grad()
    def fit(
        self,
        tokens: Tensor,
        examples: Tensor,
        labels: Tensor,
        shrinkage: float = 1.0,
        mean_share: float = 1.0,
    ) -> None:
        """Refine the current metric, which starts as the identity.

        Args:
            tokens: A sample of the last block's tokens from whole images, shape (any, C).
            examples: The same block pooled over each example's box, shape (S, C).
            labels: Shape (S,).
            shrinkage: Added to the within-class variances, as a multiple of their mean.
            mean_share: How far the centre moves towards the mean of `tokens`.
        """
        tokens, examples = tokens.float(), examples.float() @ self.transform
        groups = [examples[labels == label] for label in labels.unique()]
        scatter = sum(
            (one.T.cov() for one in groups if len(one) > 1), torch.zeros_like(self.transform)
        )
        variances, axes = torch.linalg.eigh(scatter)
        relative = variances / variances.mean().clamp(min=1e-12)
        self.transform.copy_(self.transform @ axes * (1 + relative / shrinkage).rsqrt() @ axes.T)
        self.mean.lerp_(tokens.mean(dim=0), mean_share)
        unit = normalize((tokens - self.mean) @ self.transform, dim=1)
        self.basis.copy_(torch.linalg.eigh(unit.T.cov())[1][:, -self.basis.size(1) :])
