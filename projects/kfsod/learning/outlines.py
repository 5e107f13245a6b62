"""Each found object's outline, by SAM 2.1. It needs the ``outlines`` extra."""

from dataclasses import replace

import cv2
import numpy as np
import torch

from kfsod.core.boxes import long_and_short_sides, shares_inside
from kfsod.core.detections import Detections
from kfsod.core.warping import resize
from kfsod.errors import InputError
from kfsod.precision import has_native_bfloat16

MODEL = "facebook/sam2.1-hiera-tiny"

# SAM sees squares of this side, and gives masks of a quarter of it.
_INPUT = 1024
_RGB_MEAN, _RGB_STD = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
# An object is outlined in a window at most this many times its length, so that its mask has detail.
_WINDOW_LENGTHS = 24
_BOXES_AT_ONCE = 16
# A polygon may leave its mask's edge by this many pixels.
_TOLERANCE = 0.5


class Outliner:
    """Turns boxes into polygons, on `device`. It changes no box."""

    def __init__(self, device: torch.device) -> None:
        try:
            from transformers import Sam2Model
            from transformers.utils import logging
        except ImportError as error:
            raise InputError("outlines need SAM: in a clone, pip install '.[outlines]'") from error
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        try:
            self._sam = Sam2Model.from_pretrained(MODEL).eval().to(device)
        except OSError as error:
            raise InputError(f"could not download https://huggingface.co/{MODEL}") from error
        self._device = device

    def __call__(self, image: np.ndarray, found: Detections) -> Detections:
        """`found` with its outlines, for a BGR image."""
        size = np.array(image.shape[1::-1])
        lengths = long_and_short_sides(found.boxes)[:, 0]
        outlines: dict[int, np.ndarray] = {}
        waiting = np.argsort(lengths)
        while len(waiting):  # The smallest object sets a window, which serves all that it holds.
            first = waiting[0]
            extent = np.minimum(size, np.ceil(max(_WINDOW_LENGTHS * lengths[first], _INPUT / 2)))
            centre = found.boxes[first].reshape(2, 2).mean(axis=0)
            low = (centre - extent / 2).clip(0, size - extent).astype(int)
            window = np.r_[low, low + extent.astype(int)]
            held = (shares_inside(found.boxes[waiting], window[None])[:, 0] > 0.999) | (
                waiting == first
            )
            rows, waiting = waiting[held], waiting[~held]
            outlines |= zip(
                rows.tolist(), self._outline(image, window, found.boxes[rows]), strict=True
            )
        return replace(found, outlines=tuple(outlines[row] for row in range(len(found))))

    @torch.no_grad()
    def _outline(
        self, image: np.ndarray, window: np.ndarray, boxes: np.ndarray
    ) -> list[np.ndarray]:
        x0, y0, x1, y1 = window.tolist()
        rgb = torch.from_numpy(resize(image[y0:y1, x0:x1], (_INPUT, _INPUT))).flip(2) / 255
        pixels = ((rgb - _RGB_MEAN) / _RGB_STD).permute(2, 0, 1)[None].to(self._device)
        shares = (boxes - [x0, y0] * 2) / ([x1 - x0, y1 - y0] * 2)
        masks: list[np.ndarray] = []
        with torch.autocast(self._device.type, torch.bfloat16, has_native_bfloat16(self._device)):
            embedded = self._sam.get_image_embeddings(pixels)
            for some in torch.from_numpy(shares * _INPUT).to(pixels).split(_BOXES_AT_ONCE):
                output = self._sam(
                    image_embeddings=embedded, input_boxes=some[None], multimask_output=False
                )
                masks += list(output.pred_masks[0, :, 0].float().cpu().numpy())
        return [to_polygon(*one) for one in zip(masks, shares, boxes, strict=True)]


def to_polygon(logits: np.ndarray, share: np.ndarray, box: np.ndarray) -> np.ndarray:
    """The edge of a mask's largest piece within `box`, or that box's corners if it has none.

    Args:
        logits: The mask over a window.
        share: The box, from 0 to 1 over that window.
        box: The box in the image's pixels, in which the result is too.
    """
    sides = box[2:] - box[:2]
    samples = np.clip(np.ceil(sides), 64, 512).astype(int)
    step = (share[2:] - share[:2]) * logits.shape[::-1] / samples
    shift = share[:2] * logits.shape[::-1] + step / 2 - 0.5
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    inside = (
        cv2.warpAffine(
            logits, np.c_[np.diag(step), shift], samples.tolist(), None, flags, cv2.BORDER_REPLICATE
        )
        > 0
    )
    contours, _ = cv2.findContours(
        inside.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    polygons = [cv2.approxPolyDP(one, _TOLERANCE, closed=True)[:, 0] for one in contours]
    if not (polygons := [one for one in polygons if len(one) >= 3]):
        return box[[0, 1, 2, 1, 2, 3, 0, 3]].reshape(4, 2)
    # A contour runs through the middles of the outermost samples.
    return (box[:2] + max(polygons, key=cv2.contourArea) / (samples - 1) * sides).astype(np.float32)
