"""Pipeline steps that hand a model a frozen backbone's tokens in place of pixels."""

import cv2
import numpy as np
import torch
from mmcv.transforms import BaseTransform
from mmdet.registry import MODELS, TRANSFORMS
from mmdet.structures.bbox import HorizontalBoxes
from mmengine.device import get_device
from torch import Tensor

from .feature_cache import FeatureCache
from .transforms import read_pixels


def resize(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Resize to (width, height), averaging where cubic interpolation would alias."""
    shrinks = size[0] < 0.75 * image.shape[1]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC)


@TRANSFORMS.register_module()
class LoadTokens(BaseTransform):
    """Resizes the image of ``record`` to whole cells, and puts its tokens in ``img``.

    Args:
        backbone: Config of a `FrozenViT`.
        stride: Its pixels per cell.
        cells: The cells along the longer side.
        flip: Mirror the image first.
        cache: Arguments of a `FeatureCache`. None computes the tokens every time.
    """

    def __init__(
        self, backbone: dict, stride: int, cells: int, flip: bool = False, cache: dict | None = None
    ) -> None:
        self.backbone = MODELS.build(backbone)
        self.stride, self.cells, self.flip = stride, cells, flip
        self.cache = None if cache is None else FeatureCache(**cache)
        self.recipe = repr((self.backbone.identity(), stride, cells, flip))

    def transform(self, results: dict) -> dict:
        record = results["record"]
        width, height = size = tuple(
            self.stride * max(1, round(side * self.cells / max(record.size)))
            for side in record.size
        )

        def compute() -> Tensor:
            image = torch.from_numpy(resize(read_pixels(record), (width, height)))
            return self.backbone.tokens(
                (image.flip(1) if self.flip else image).to(get_device())
            ).cpu()

        recipe = f"{self.recipe} {record.size}"
        tokens = self.cache.get(record.path, recipe, compute) if self.cache else compute()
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
        stride: Pixels per cell.
        cells: The side of the grid.
    """

    def __init__(self, stride: int, cells: int = 8) -> None:
        self.stride, self.cells = stride, cells

    def transform(self, results: dict) -> dict:
        tokens, side = results["img"], self.cells * self.stride
        height, width, _ = tokens.shape
        low, high = results["gt_bboxes"].numpy().reshape(2, 2, 1) / self.stride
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
