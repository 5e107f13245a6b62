"""Optimizers that MMEngine lacks."""

from typing import Any

from mmdet.registry import OPTIMIZERS
from torch.optim import Optimizer


@OPTIMIZERS.register_module("LARS")
def lars(params: Any, **settings: Any) -> Optimizer:
    """timm's LARS. Parameters without weight decay take plain SGD steps."""
    from timm.optim import Lars

    return Lars(params, **settings)
