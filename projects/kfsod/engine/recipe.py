"""Fitting a config's recipe to the stage of training and to the hardware."""

import logging
from typing import Any

import torch
from mmengine import Config
from mmengine.dist import get_world_size

from kfsod.errors import InputError
from kfsod.models.backbones.token_backbone import TokenBackbone
from kfsod.precision import choose_device

logger = logging.getLogger(__name__)


def switch_to_finetuning(cfg: Config) -> None:
    """Apply the config's ``finetune`` overrides, and those of its nearest ``by_shots`` entry."""
    if "finetune" not in cfg:
        raise InputError(f"{cfg.filename} has no fine-tuning recipe")
    overrides = cfg.pop("finetune")
    by_shots = overrides.pop("by_shots", [])
    cfg.merge_from_dict(overrides)
    if by_shots:
        nearest = min(by_shots, key=lambda entry: abs(entry["shots"] - cfg.benchmark.shots))
        cfg.merge_from_dict({key: value for key, value in nearest.items() if key != "shots"})


def with_backbone(
    setting: Any, backbone: torch.nn.Module, device: torch.device | None = None
) -> Any:
    """A copy of a data set's config, in which each `LoadTokens` runs `backbone` on `device`."""
    if isinstance(setting, list | tuple):
        return type(setting)(with_backbone(item, backbone, device) for item in setting)
    if not isinstance(setting, dict):
        return setting
    copy = {key: with_backbone(value, backbone, device) for key, value in setting.items()}
    if setting.get("type") == "LoadTokens":
        copy.update(backbone=backbone, device=device)
    return copy


def without_gpu_in_workers(
    dataloader: dict, backbone: torch.nn.Module, device: torch.device
) -> dict:
    """A loader's config, with no workers if they would run `backbone` on a GPU.

    Workers are forked, and a forked process cannot use its parent's GPU.
    """
    if device.type == "cpu" or not isinstance(backbone, TokenBackbone):
        return dataloader
    if dataloader.get("num_workers"):
        logger.warning("num_workers is set to 0, since the pipeline runs on %s", device)
    return dict(dataloader, num_workers=0, persistent_workers=False, prefetch_factor=None)


def use_mixed_precision(cfg: Config) -> None:
    """Mixed precision in training and testing, wherever the hardware and the model allow it."""
    on_cuda = choose_device(cfg.get("device")).type == "cuda"
    if "autocast" in cfg.model:  # Such a model knows which of its parts need float32.
        cfg.model.autocast = True
    elif on_cuda:
        cfg.test_cfg.fp16 = True
    if on_cuda:
        cfg.optim_wrapper.update(type="AmpOptimWrapper", loss_scale="dynamic")


def drop_unreached_schedulers(cfg: Config) -> None:
    """MMEngine refuses a scheduler that would begin after a shortened run has ended."""
    end = (cfg.get("train_cfg") or {}).get("max_iters")
    if end and isinstance(cfg.get("param_scheduler"), list):
        cfg.param_scheduler = [
            one
            for one in cfg.param_scheduler
            if one.get("by_epoch", True) or one.get("begin", 0) < end
        ]


def scale_to_batch(cfg: Config) -> None:
    """Keep a recipe's episode count and its learning rate per episode at the actual batch.

    The config's schedule holds for ``recipe_batch_size`` episodes a step, over all ranks.
    That key is consumed, so a second call changes nothing.
    """
    recipe = cfg.pop("recipe_batch_size", None)
    if recipe is None:
        return
    if not isinstance(recipe, int) or recipe < 1:
        raise InputError(f"recipe_batch_size must be 1 or more, or None, got {recipe!r}")
    if (cfg.get("auto_scale_lr") or {}).get("enable"):
        raise InputError(
            "recipe_batch_size and auto_scale_lr would both scale the learning rate. "
            "Set recipe_batch_size=None, or auto_scale_lr.enable=False"
        )
    batch = cfg.train_dataloader.batch_size * get_world_size()
    cfg.optim_wrapper.optimizer.lr *= (
        batch * cfg.optim_wrapper.get("accumulative_counts", 1) / recipe
    )

    def stretch(iterations: int) -> int:
        return -(-iterations * recipe // batch)

    schedulers = cfg.get("param_scheduler") or []
    for holder in (cfg.train_cfg, *([schedulers] if isinstance(schedulers, dict) else schedulers)):
        for key in {"max_iters", "val_interval", "begin", "end", "T_max"}.intersection(holder):
            holder[key] = stretch(holder[key])
        if "milestones" in holder:
            holder["milestones"] = [stretch(milestone) for milestone in holder["milestones"]]
