"""Local descriptors: a patch's HOG, through a network.

Shapes: N images, H x W pixels, B orientation bins, K patches, D channels.
"""

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, normalize

from kfsod.ops.hog import dense_hog

# Patches pass through the network this many at a time, which keeps its maps in cache.
_CHUNK = 256


@MODELS.register_module()
class PatchEncoder(nn.Module):
    """Embeds each square patch by itself.

    Args:
        network: Config of a backbone on B channels. None gives the HOG itself, in 4 x 4 cells.
        network_channels: Of the network's last map.
        out_channels: D.
        size: A patch's side, in pixels.
        bins: B.
        cell: The side of a HOG cell, in pixels.
        floor: The contrast, on a scale of 0 to 255, below which the HOG fades.
    """

    def __init__(
        self,
        network: dict | None,
        network_channels: int = 512,
        out_channels: int = 32,
        size: int = 32,
        bins: int = 9,
        cell: int = 3,
        floor: float = 10.0,
    ) -> None:
        super().__init__()
        self.size, self.bins, self.cell, self.floor = size, bins, cell, floor
        #: A patch's HOG depends on the pixels this far from its centre.
        self.reach = size // 2 + 3 * cell // 2 + 1
        self.network = MODELS.build(network) if network else None
        self.project = nn.Linear(network_channels, out_channels) if network else nn.Identity()

    def patches(self, images: Tensor, stride: int) -> Tensor:
        """A view (N, rows, columns, size, size, B) of the HOG of 8-bit images (N, 3, H, W).

        Patch (i, j) is centred on the point ``reach + stride * (j, i)``.
        """
        hog = dense_hog(images.float().contiguous(), self.bins, self.cell, self.floor)
        rim = self.reach - self.size // 2
        hog = hog[:, :, rim:-rim, rim:-rim].permute(0, 2, 3, 1).contiguous()
        return hog.unfold(1, self.size, stride).unfold(2, self.size, stride).movedim(3, 5)

    def forward(self, patches: Tensor) -> Tensor:
        """Map (K, size, size, B) to unit vectors (K, D)."""
        maps = patches.permute(0, 3, 1, 2)
        if self.network is None:
            vectors = avg_pool2d(maps, self.size // 4).flatten(1)
            return normalize((vectors - vectors.mean(dim=1, keepdim=True)).float(), dim=1)
        return normalize(self.project(self.network(maps)[-1].mean(dim=(2, 3))).float(), dim=1)

    def grid(self, image: Tensor, stride: int) -> Tensor:
        """The vectors of all `patches` of one image (3, H, W), shape (D, rows, columns)."""
        (patches,) = self.patches(image[None], stride)
        strips = patches.split(max(1, _CHUNK // patches.size(1)))
        vectors = torch.cat([self(strip.flatten(0, 1)) for strip in strips])
        return vectors.T.unflatten(1, patches.shape[:2])
