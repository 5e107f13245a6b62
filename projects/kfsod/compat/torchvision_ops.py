"""NMS and RoIAlign with the signatures of mmcv's compiled extension."""

from collections.abc import Callable
from typing import NoReturn

import torch
import torchvision
from torch import Tensor

_AVERAGE_POOLING = 1


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
    boxes = boxes.float() + boxes.new_tensor([0, 0, offset, offset])
    return torchvision.ops.nms(boxes, scores.float(), iou_threshold)


def roi_align_forward(
    features: Tensor,
    rois: Tensor,
    output: Tensor,
    *argmax: Tensor,
    aligned_height: int,
    aligned_width: int,
    spatial_scale: float,
    sampling_ratio: int,
    pool_mode: int,
    aligned: bool,
) -> None:
    if pool_mode != _AVERAGE_POOLING:
        _refuse("RoIAlign with pool_mode='max'")
    size = (aligned_height, aligned_width)
    output.copy_(
        torchvision.ops.roi_align(features, rois, size, spatial_scale, sampling_ratio, aligned)
    )


def roi_align_backward(
    grad_output: Tensor,
    rois: Tensor,
    argmax_y: Tensor,
    argmax_x: Tensor,
    grad_input: Tensor,
    *,
    spatial_scale: float,
    sampling_ratio: int,
    aligned: bool,
    **_: int,
) -> None:
    shapes = (*grad_output.shape[2:], *grad_input.shape)
    grad_input.copy_(
        torch.ops.torchvision._roi_align_backward(
            grad_output, rois, spatial_scale, *shapes, sampling_ratio, aligned
        )
    )


def _refuse(name: str) -> NoReturn:
    raise NotImplementedError(
        f"{name} needs an mmcv with compiled ops. Without them, kfsod supplies NMS and RoIAlign."
    )


def __getattr__(name: str) -> Callable[..., NoReturn]:
    """mmcv checks at import that every op exists, so the others fail only when called."""
    if name.startswith("__"):
        raise AttributeError(name)
    return lambda *args, **kwargs: _refuse(name)
