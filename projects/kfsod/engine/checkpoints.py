"""Reading weights without running code from the file."""

import pickle
import re
from pathlib import Path

import numpy as np
import torch
from mmengine.runner import CheckpointLoader
from mmengine.utils import apply_to
from safetensors import SafetensorError
from safetensors.torch import load_file

from kfsod.errors import InputError
from kfsod.hub import pretrained_file


@CheckpointLoader.register_scheme(prefixes="hf://")
def load_from_hub(filename: str, map_location: object = None) -> dict:
    """Lets a config say ``checkpoint="hf://timm/resnet50.tv_in1k"``."""
    return load_file(pretrained_file(filename.removeprefix("hf://"), "init_cfg.checkpoint"))


@CheckpointLoader.register_scheme(prefixes=r".*\.safetensors$")
def read_checkpoint(filename: str | Path, map_location: object = None) -> dict:
    """A training checkpoint or a safetensors file, as a dict with a ``state_dict``."""
    if not Path(filename).is_file():
        raise InputError(f"{filename}: no such file")
    try:
        if Path(filename).suffix == ".safetensors":
            return dict(state_dict=load_file(filename))
        content = torch.load(filename, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise InputError(f"{filename}: holds more than tensors and plain data") from error
    except (SafetensorError, RuntimeError, EOFError, LookupError, OSError) as error:
        raise InputError(f"{filename}: not a checkpoint, or a damaged one") from error
    return content if "state_dict" in content else dict(state_dict=content)


def make_plain(checkpoint: dict) -> None:
    """Rid a training checkpoint of objects that only full unpickling could read."""
    hub = checkpoint["message_hub"]
    hub.update(log_scalars={}, resumed_keys=dict.fromkeys(hub["runtime_info"], True))
    for key in checkpoint.keys() - {"state_dict"}:
        checkpoint[key] = apply_to(
            checkpoint[key], lambda value: isinstance(value, np.generic), np.generic.item
        )


def load_weights(model: torch.nn.Module, state: dict, source: str | Path) -> None:
    """Load all of `state` into all of `model`, or say which weights do not fit.

    A part that ``starts_neutral`` changes no result until it is trained, so `state` may lack it.
    """
    own = model.state_dict()
    for name, part in model.named_modules():
        if getattr(part, "starts_neutral", False):
            part_state = part.state_dict(prefix=f"{name}.")
            state = state if part_state.keys() & state.keys() else part_state | state
    unfit = [key for key in state if key not in own or own[key].shape != state[key].shape]
    if unfit := unfit + [key for key in own if key not in state]:
        raise InputError(
            f"{source} was not made for this config: {len(unfit)} weights are missing, extra or "
            f"of another shape, such as {unfit[0]}"
        )
    model.load_state_dict(state)


def latest_checkpoint(work_dir: Path) -> Path | None:
    """The checkpoint that a run wrote last. A file of this name is always whole."""
    files = [file for file in work_dir.glob("*.pth") if re.fullmatch(r"iter_\d+", file.stem)]
    return max(
        files, key=lambda file: (file.stat().st_mtime_ns, len(file.stem), file), default=None
    )
