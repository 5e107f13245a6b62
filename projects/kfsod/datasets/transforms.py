"""Pipeline steps for pixels. MMDetection's own transforms fit between them."""

import numpy as np
from mmcv.transforms import BaseTransform
from mmdet.registry import TRANSFORMS
from mmdet.structures.bbox import HorizontalBoxes

from kfsod.core.labelled import read_pixels
from kfsod.core.warping import MEAN_COLOUR, Colour, Pose


@TRANSFORMS.register_module()
class LoadImage(BaseTransform):
    """Reads the pixels of ``record`` into ``img``."""

    def transform(self, results: dict) -> dict:
        image = read_pixels(results["record"])
        return dict(results, img=image, img_shape=image.shape[:2])


@TRANSFORMS.register_module()
class CropExample(BaseTransform):
    """Cuts a square around the single box, and resizes it.

    Args:
        size: The side of the result.
        context: Source pixels added at each end of the box's longer side.
        relative_context: More of them, as a share of that side.
        fill: The BGR colour beyond the image's edge. None draws the edge out.
    """

    def __init__(
        self,
        size: int = 320,
        context: int = 16,
        relative_context: float = 0.0,
        fill: Colour | None = MEAN_COLOUR,
    ) -> None:
        self.size, self.context, self.fill = size, context, fill
        self.relative_context = relative_context

    def transform(self, results: dict) -> dict:
        corners = results["gt_bboxes"].numpy().reshape(2, 2)
        longer = (corners[1] - corners[0]).max()
        side = int(np.ceil(longer * (1 + 2 * self.relative_context))) + 2 * self.context
        origin = np.round(corners.mean(axis=0) - side / 2)
        pose = Pose(origin + side / 2, self.size / side)
        box = (corners - origin).reshape(1, 4) * pose.zoom
        return dict(
            results,
            img=pose.cut(results["img"], (self.size, self.size), self.fill),
            img_shape=(self.size, self.size),
            crop_zoom=results.get("scale_factor", (1.0,))[0] * self.size / side,
            gt_bboxes=HorizontalBoxes(box.astype(np.float32)),
        )
