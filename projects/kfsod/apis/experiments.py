"""Training and testing from a config."""

from pathlib import Path

from mmengine import Config

from kfsod.engine import FewShotRunner
from kfsod.engine.checkpoints import read_checkpoint
from kfsod.engine.recipe import scale_to_batch, switch_to_finetuning, use_mixed_precision
from kfsod.engine.runner import start_processes

from .configs import Options, load_config, override
from .zoo import zoo_weights


def train(
    config: str | Path,
    options: Options | None = None,
    finetune: str | None = None,
    amp: bool = False,
) -> FewShotRunner:
    """Train on the base classes or, given a checkpoint to `finetune`, on the K shots.

    Args:
        config: A file, or a packaged config's name.
        options: Dotted overrides. They hold as given, after fine-tuning's overrides and the
            scaling of the schedule to the batch size.
        finetune: The checkpoint of base training.
        amp: Use mixed precision.
    """
    cfg, options = load_config(config, options), dict(options or {})
    name = Path(cfg.filename).stem
    if finetune:
        switch_to_finetuning(cfg)
        override(cfg, dict(options, load_from=finetune))
        name += f"_{cfg.benchmark.shots}shot_seed{cfg.benchmark.seed}"
    start_processes(cfg)
    scale_to_batch(cfg)
    options.pop("recipe_batch_size", None)  # It has been applied, and must not scale again.
    override(cfg, options)
    if amp:
        use_mixed_precision(cfg)
    runner = _runner(cfg, name)
    runner.train()
    return runner


def test(
    config: str | Path,
    checkpoint: str | None = None,
    options: Options | None = None,
    amp: bool = False,
) -> dict[str, float]:
    """Score a checkpoint, or the zoo's weights.

    A fine-tuned checkpoint defaults to the shots that it was tuned on.
    """
    checkpoint = checkpoint or str(zoo_weights(config))
    tuned_on = read_checkpoint(checkpoint).get("meta", {}).get("tuned_on", {})
    defaults = {f"benchmark.{key}": value for key, value in tuned_on.items()}
    if {"benchmark.shots", "benchmark.seed"} & set(options or {}):
        defaults.pop("benchmark.shot_file", None)
    cfg = load_config(config, {**defaults, **(options or {})})
    cfg.update(load_from=checkpoint, resume=False)
    if amp:
        use_mixed_precision(cfg)
    return _runner(cfg, Path(cfg.filename).stem).test()


def _runner(cfg: Config, name: str) -> FewShotRunner:
    cfg.setdefault("work_dir", str(Path("work_dirs", name)))
    return FewShotRunner.from_cfg(cfg)
