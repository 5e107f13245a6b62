"""The Kernel-InfoNCE loss (Zhou et al., Eq. 6).

Shapes: N samples, D channels.
"""

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn


@MODELS.register_module()
class KernelInfoNCELoss(nn.Module):
    """The cross-entropy between two graphs: the wanted one, and that of a kernel on embeddings.

    The kernel is ``exp(-distance ** exponent / temperature)`` between unit vectors. No sample is
    its own neighbour, and samples without a wanted neighbour serve only as negatives.

    Args:
        temperature: Lower values ask for smaller distances between classes.
        exponent: 2 is a Gaussian kernel, and 1 a Laplacian.
        loss_weight: A factor on the result.
    """

    def __init__(
        self, temperature: float = 0.1, exponent: float = 2.0, loss_weight: float = 1.0
    ) -> None:
        super().__init__()
        self.temperature, self.exponent, self.loss_weight = temperature, exponent, loss_weight

    def forward(self, embeddings: Tensor, target: Tensor) -> Tensor:
        """The mean over samples.

        Args:
            embeddings: Shape (N, D), of any length.
            target: The wanted graph's non-negative weights (N, N), whose rows need not sum to 1;
                or labels (N,), which link all samples of one label equally.
        """
        dtype = torch.promote_types(embeddings.dtype, torch.float32)
        itself = torch.eye(len(embeddings), dtype=torch.bool, device=embeddings.device)
        weights = (target[:, None] == target if target.ndim == 1 else target).to(dtype) * ~itself
        with torch.autocast(embeddings.device.type, enabled=False):
            unit = nn.functional.normalize(embeddings.to(dtype), dim=1)
            squared = (2 - 2 * unit @ unit.T).clamp(min=1e-12)
        logits = -(squared ** (self.exponent / 2)) / self.temperature
        surprise = -logits.masked_fill(itself, torch.finfo(dtype).min / 2).log_softmax(dim=1)
        totals = weights.sum(dim=1)
        linked = totals > 0
        rows = (weights * surprise).sum(dim=1)[linked] / totals[linked]
        return self.loss_weight * rows.sum() / max(1, len(rows))
