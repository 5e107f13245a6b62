"""The Multi-head Relation Net (Fig. 2b).

Shapes: R regions, C channels after the shared head, D descriptor channels.
"""

from typing import NamedTuple

import torch
from mmdet.registry import MODELS, TASK_UTILS
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, relu

from kfsod.models.channels import check_channels


class Regions(NamedTuple):
    """Query RoIs or class means: maps (R, C, 7, 7) and, with kernels, descriptors (R, D)."""

    maps: Tensor
    descriptors: Tensor | None


@MODELS.register_module()
class RelationBBoxHead(nn.Module):
    """Scores a region against a class with three heads, whose logits are summed.

    The global and local heads see both orders of features. The patch head sees first-order
    maps only, and also regresses the box.

    Args:
        in_channels: C.
        descriptor_channels: D. None leaves the descriptors out, which is Fan et al.'s head.
        first_order: False hides the maps from the global and local heads.
        bbox_coder: Config of the box coder.
        loss_cls: Config of the loss on the two logits (match, no match).
        loss_bbox: Config of the loss on box deltas.
    """

    def __init__(
        self,
        in_channels: int,
        descriptor_channels: int | None,
        bbox_coder: dict,
        loss_cls: dict,
        loss_bbox: dict,
        first_order: bool = True,
    ) -> None:
        super().__init__()
        if not (first_order or descriptor_channels):
            raise ValueError("first_order=False needs descriptor_channels")
        self.descriptor_channels, self.first_order = descriptor_channels, first_order
        self.bbox_coder = TASK_UTILS.build(bbox_coder)
        self.loss_cls, self.loss_bbox = MODELS.build(loss_cls), MODELS.build(loss_bbox)

        wide, narrow = in_channels, in_channels // 4
        self.descriptor_fc = nn.Linear(descriptor_channels, wide) if descriptor_channels else None
        self.global_head = nn.Sequential(
            nn.Linear(2 * wide, wide),
            nn.ReLU(),
            nn.Linear(wide, wide),
            nn.ReLU(),
            nn.Linear(wide, 2),
        )
        self.local_conv = nn.Conv2d(wide, wide, 1, bias=False) if first_order else None
        self.local_fc = nn.Linear(wide, 2)
        # One convolution over the concatenated pair, split so that the class's half runs once.
        self.patch_query = nn.Conv2d(wide, narrow, 1, bias=False)
        self.patch_support = nn.Conv2d(wide, narrow, 1, bias=False)
        self.patch_convs = nn.Sequential(
            nn.Conv2d(narrow, narrow, 3, bias=False),
            nn.ReLU(),
            nn.Conv2d(narrow, wide, 1, bias=False),
            nn.ReLU(),
        )
        self.patch_fc = nn.Linear(wide, 2)
        self.box_fc = nn.Linear(wide, 4)

        # The published 0.01 is for 2048 channels. Narrower heads get the same output scale.
        std = 0.01 * (2048 / wide) ** 0.5
        for layer in self.modules():
            if isinstance(layer, nn.Linear | nn.Conv2d):
                nn.init.normal_(layer.weight, std=0.001 if layer is self.box_fc else std)
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)

    def forward(self, query: Regions, support: Regions) -> tuple[Tensor, Tensor]:
        """Relate R regions to one class: logits (R, 2), match first, and deltas (R, 4)."""
        given, expected = query.maps.size(1), self.box_fc.in_features
        check_channels("the RoI extractor or shared_head", given, "bbox_head.in_channels", expected)
        summaries = torch.broadcast_tensors(*map(self._summarize, (query, support)))
        logits = self.global_head(torch.cat(summaries, dim=1))
        logits = logits + self.local_fc(relu(self._correlate(query, support)))

        patches = relu(self.patch_query(query.maps) + self.patch_support(support.maps))
        patches = self.patch_convs(avg_pool2d(patches, 3, stride=1)).mean(dim=(2, 3))
        return (logits + self.patch_fc(patches)).float(), self.box_fc(patches).float()

    def _summarize(self, regions: Regions) -> Tensor:
        if self.descriptor_fc is None:
            return regions.maps.mean(dim=(2, 3))
        kernelized = self.descriptor_fc(regions.descriptors)
        return kernelized + regions.maps.mean(dim=(2, 3)) if self.first_order else kernelized

    def _correlate(self, query: Regions, support: Regions) -> Tensor:
        products = []
        if self.local_conv is not None:
            aligned = self.local_conv(query.maps) * self.local_conv(support.maps)
            products.append(aligned.sum(dim=(2, 3)))
        if (project := self.descriptor_fc) is not None:
            products.append(project(query.descriptors) * project(support.descriptors))
        return torch.stack(products).sum(dim=0)
