"""The model zoo: trained heads that ship in the package, and the tool that puts them there."""

import hashlib
from pathlib import Path

import torch
import yaml
from mmdet.registry import MODELS
from mmengine import Config
from mmengine.registry import init_default_scope
from safetensors.torch import save

import kfsod
from kfsod.engine.checkpoints import load_weights, read_checkpoint
from kfsod.errors import InputError
from kfsod.files import atomic
from kfsod.learning.learner import build_learner
from kfsod.models import FewShotDetector
from kfsod.precision import choose_device

from .configs import CONFIGS, Options, load_config

ZOO = Path(kfsod.__file__).with_name("zoo")


def zoo_weights(config: str | Path) -> Path:
    """The released weights of the packaged config with this name or path."""
    models = yaml.safe_load((CONFIGS / "metafile.yml").read_text("utf-8"))["Models"]
    files = {model["Name"]: Path(model["Weights"]).name for model in models if "Weights" in model}
    if (name := Path(config).stem) not in files:
        raise InputError(
            f"{name} has no released weights, so give a checkpoint. The zoo has {', '.join(files)}"
        )
    return ZOO / files[name]


def load_model(
    model: str | Path,
    weights: str | Path | None = None,
    device: str | None = None,
    options: Options | None = None,
) -> tuple[FewShotDetector, Config]:
    """A detector in evaluation mode, and its config.

    Args:
        model: A zoo name, or a config file.
        weights: A checkpoint or a safetensors file. No code in it is run. Default: the zoo's,
            or untrained ones for a model that learns from scratch.
        device: Default: the config's ``device``, or else a GPU if there is one.
        options: Dotted overrides of the config.
    """
    cfg = load_config(model, options)
    init_default_scope("mmdet")
    # Layers that get no weights start from torch's own defaults, the same in every process.
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(cfg.get("randomness", {}).get("seed") or 0)
        detector = MODELS.build(cfg.model)
    if weights or "type" not in cfg.get("tuning", {}) or build_learner(cfg).needs_weights:
        weights = weights or zoo_weights(model)
        load_weights(detector, read_checkpoint(weights)["state_dict"], weights)
    return detector.to(choose_device(device or cfg.get("device"))).eval(), cfg


def publish(config: str | Path, checkpoint: str | Path, folder: Path, half: bool = False) -> Path:
    """Write a checkpoint's weights alone, as ``{config's stem}-{hash}.safetensors``.

    With `half` they are stored as float16, which halves the file.
    """
    detector, _ = load_model(config, checkpoint, "cpu")
    state: dict[str, torch.Tensor] = (detector.half() if half else detector).state_dict()
    content = save({key: value.contiguous() for key, value in state.items()})
    file = folder / f"{Path(config).stem}-{hashlib.sha256(content).hexdigest()[:8]}.safetensors"
    with atomic(file) as partial:
        partial.write_bytes(content)
    return file
