"""The Multi-head Relation Net (Fig. 2b).

Shapes: R regions, C channels after the shared head, S x S bins, D descriptor channels.
"""

from typing import NamedTuple

import torch
from mmdet.registry import MODELS, TASK_UTILS
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, relu

from kfsod.models.channels import check_channels

# At the start, the local head's logit is this multiple of a cosine's lead over an even match.
_SHARPNESS, _EVEN_MATCH = 20.0, 0.6


class Embedding(NamedTuple):
    """One side of a relation, R regions or classes, as each of the three heads reads it."""

    summary: Tensor
    local: Tensor
    patch: Tensor

    def select(self, rows: Tensor) -> Embedding:
        return Embedding(*(field[rows] for field in self))


@MODELS.register_module()
class RelationBBoxHead(nn.Module):
    """Scores a region against a class with three heads, whose logits are summed.

    The global and local heads see both orders of features. The patch head sees first-order
    maps only, and also regresses the box. Untrained, the local head is the cosine of the two
    maps, so the detector tells classes apart from its first step.

    Args:
        in_channels: C.
        descriptor_channels: D. None leaves the descriptors out, which is Fan et al.'s head.
        bbox_coder: Config of the box coder. Only a `RelationRoIHead` needs it and the losses.
        loss_cls: Config of the loss on the two logits (match, no match).
        loss_bbox: Config of the loss on box deltas.
        first_order: False hides the maps from the global and local heads.
        channels: The width of the global and patch heads. Default: C.
        patch_channels: The patch head's bottleneck. Default: C / 4.
        local_conv: False leaves out the local head's C x C layer, which starts as the identity.
    """

    def __init__(
        self,
        in_channels: int,
        descriptor_channels: int | None,
        bbox_coder: dict | None = None,
        loss_cls: dict | None = None,
        loss_bbox: dict | None = None,
        first_order: bool = True,
        channels: int | None = None,
        patch_channels: int | None = None,
        local_conv: bool = True,
    ) -> None:
        super().__init__()
        if not (first_order or descriptor_channels):
            raise ValueError("first_order=False needs descriptor_channels")
        self.in_channels, self.descriptor_channels = in_channels, descriptor_channels
        self.first_order = first_order
        self.bbox_coder = bbox_coder and TASK_UTILS.build(bbox_coder)
        self.loss_cls = loss_cls and MODELS.build(loss_cls)
        self.loss_bbox = loss_bbox and MODELS.build(loss_bbox)

        wide, narrow = channels or in_channels, patch_channels or in_channels // 4
        self.descriptor_fc = (
            nn.Linear(descriptor_channels, in_channels) if descriptor_channels else None
        )
        # A layer on the concatenated pair is split in two, so that each side's half runs once.
        self.global_inputs = nn.ModuleList(nn.Linear(in_channels, wide) for _ in range(2))
        self.patch_inputs = nn.ModuleList(nn.Conv2d(in_channels, narrow, 1) for _ in range(2))
        self.global_head = nn.Sequential(
            nn.ReLU(), nn.Linear(wide, wide), nn.ReLU(), nn.Linear(wide, 2)
        )
        self.local_conv: nn.Module = nn.Identity()
        if local_conv and first_order:
            self.local_conv = nn.Conv2d(in_channels, in_channels, 1, bias=False)
            nn.init.dirac_(self.local_conv.weight)
        self.local_fc = nn.Linear(in_channels, 2)
        self.patch_convs = nn.Sequential(
            nn.Conv2d(narrow, narrow, 3, bias=False),
            nn.ReLU(),
            nn.Conv2d(narrow, wide, 1, bias=False),
            nn.ReLU(),
        )
        self.patch_fc, self.box_fc = nn.Linear(wide, 2), nn.Linear(wide, 4)
        with torch.no_grad():
            self.local_fc.weight.copy_(torch.tensor([[_SHARPNESS / in_channels**0.5], [0]]))
            self.local_fc.bias.copy_(torch.tensor([-_SHARPNESS * _EVEN_MATCH, 0]))
            self.box_fc.weight.normal_(std=0.001)
            self.box_fc.bias.zero_()

    def embed(self, maps: Tensor, descriptors: Tensor | None, is_class: bool) -> Embedding:
        """The work that needs only one side: maps (R, C, S, S) and descriptors (R, D)."""
        source = "the RoI extractor or shared_head"
        check_channels(source, maps.size(1), "bbox_head.in_channels", self.in_channels)
        energy = maps.float().square().mean(dim=(1, 2, 3), keepdim=True)
        maps = maps * (energy + 1e-6).rsqrt().to(maps.dtype)
        # Both orders are columns of (R, C, any). The local head sums their products.
        summaries, columns = [], []
        if self.first_order:
            summaries.append(maps.mean(dim=(2, 3)))
            columns.append(self.local_conv(maps).flatten(2) / maps.size(2))
        if self.descriptor_fc is not None:
            summaries.append(self.descriptor_fc(descriptors))
            columns.append(summaries[-1][..., None])
        summary = self.global_inputs[is_class](torch.stack(summaries).sum(dim=0))
        return Embedding(summary, torch.cat(columns, dim=2), self.patch_inputs[is_class](maps))

    def forward(self, query: Embedding, support: Embedding) -> tuple[Tensor, Tensor]:
        """Relate each of R regions to its class: logits (R, 2), match first, and deltas (R, 4)."""
        logits = self.global_head(query.summary + support.summary).float()
        agreement = relu((query.local * support.local).sum(dim=2)).float()
        with torch.autocast(logits.device.type, enabled=False):  # Its bias would swamp half floats.
            logits = logits + self.local_fc(agreement / self.in_channels**0.5)
        patches = relu(query.patch + support.patch)
        patches = avg_pool2d(patches, min(3, patches.size(2) - 2), stride=1)
        patches = self.patch_convs(patches).mean(dim=(2, 3))
        return logits + self.patch_fc(patches), self.box_fc(patches).float()
