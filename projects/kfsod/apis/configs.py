"""Finding and overriding configs."""

from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

from mmengine import Config

import kfsod.configs
from kfsod.errors import InputError

CONFIGS = Path(kfsod.configs.__file__).parent

#: Settings by dotted key, such as ``{"train_cfg.max_iters": 100}``.
Options = Mapping[str, Any]


def load_config(config: str | Path, options: Options | None = None) -> Config:
    """Read a config file, or the packaged config with that stem, and apply `options`."""
    packaged = {
        file.stem: file for file in CONFIGS.rglob("[!_]*.py") if file.parent.name != "_base_"
    }
    file = Path(config) if Path(config).is_file() else packaged.get(str(config))
    if file is None:
        names = ", ".join(sorted(packaged))
        raise InputError(f"{config}: neither a config file nor one of {names}")
    cfg = Config.fromfile(file)
    override(cfg, options or {})
    return cfg


def override(cfg: Config, options: Options) -> None:
    cfg.merge_from_dict(deepcopy(dict(options)))  # Merging consumes their `_delete_` keys.
