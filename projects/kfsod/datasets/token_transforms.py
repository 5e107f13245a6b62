"""Pipeline steps that hand a model a frozen backbone's tokens in place of pixels."""

from typing import Any

import numpy as np
import torch
from mmcv.transforms import BaseTransform
from mmdet.registry import TRANSFORMS
from mmdet.structures.bbox import HorizontalBoxes
from torch import Tensor

from kfsod.core.labelled import read_pixels
from kfsod.core.warping import resize
from kfsod.precision import choose_device, has_native_bfloat16

from .feature_cache import FeatureCache


@TRANSFORMS.register_module()
class LoadTokens(BaseTransform):
    """Resizes the image of ``record`` to whole cells, and puts its tokens in ``img``.

    Args:
        backbone: The model's `TokenBackbone`, which the runner supplies.
        cells: The cells along the longer side. Default: as many as keep the size of the pixels.
        flip: Mirror the image first.
        cache: Arguments of a `FeatureCache`. None computes the tokens every time.
        device: Where the backbone runs. The runner supplies its own. Default: a GPU, if any.
    """

    def __init__(
        self,
        backbone: Any,
        cells: int | None = None,
        flip: bool = False,
        cache: dict | None = None,
        device: str | torch.device | None = None,
    ) -> None:
        self.device = choose_device(device)
        self.backbone, self.stride, self.cells, self.flip = backbone, backbone.stride, cells, flip
        self.cache = None if cache is None else FeatureCache(**cache)
        # Tokens that were computed in bfloat16 differ a little from those of float32.
        precision = has_native_bfloat16(self.device)
        self.recipe = repr((backbone.identity, precision, cells, flip))

    def transform(self, results: dict) -> dict:
        record = results["record"]
        cells = self.cells or max(record.size) / self.stride
        width, height = size = tuple(
            self.stride * max(1, round(side * cells / max(record.size))) for side in record.size
        )

        def compute() -> Tensor:
            image = torch.from_numpy(resize(read_pixels(record), (width, height)))
            image = image.flip(1) if self.flip else image
            return self.backbone.tokens(image.to(self.device)).cpu()

        recipe = f"{self.recipe} {record.size}"
        # The cache knows an image by its file, which one in a zip or a video does not have.
        cache = self.cache if record.is_plain_file() else None
        tokens = cache.get(record.path, recipe, compute) if cache else compute()
        scale = tuple(new / old for new, old in zip(size, record.size, strict=True))
        results["gt_bboxes"].rescale_(scale)
        if self.flip:
            results["gt_bboxes"].flip_((height, width))
        return dict(results, img=tokens, img_shape=(height, width), scale_factor=scale)


@TRANSFORMS.register_module()
class CropTokens(BaseTransform):
    """Samples a square grid of tokens under the single box, which then fills the result.

    The tokens were computed in the whole image. They name an object better than those of a
    pixel crop, and the nearest token, unlike a blend, keeps the box's second-order statistics.

    Args:
        cells: The side of the grid.
    """

    def __init__(self, cells: int = 8) -> None:
        self.cells = cells

    def transform(self, results: dict) -> dict:
        tokens = results["img"]
        height, width, _ = tokens.shape
        stride = results["img_shape"][0] // height
        side = self.cells * stride
        low, high = results["gt_bboxes"].numpy().reshape(2, 2, 1) / stride
        xs, ys = (low + (high - low) * (np.arange(self.cells) + 0.5) / self.cells).astype(int)
        index = ys.clip(0, height - 1)[:, None] * width + xs.clip(0, width - 1)
        crop = tokens.flatten(0, 1).index_select(
            0, torch.tensor(index.ravel(), device=tokens.device)
        )
        return dict(
            results,
            img=crop.view(self.cells, self.cells, -1),
            img_shape=(side, side),
            gt_bboxes=HorizontalBoxes(torch.tensor([[0.0, 0, side, side]])),
        )
