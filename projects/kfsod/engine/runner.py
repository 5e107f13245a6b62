"""MMEngine's runner, with one benchmark behind all of its data loaders."""

import atexit
import gc
import logging
import os
from functools import cached_property
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from mmdet.registry import DATASETS, TASK_UTILS
from mmengine import Config
from mmengine.dist import init_dist, is_distributed, is_main_process, master_only
from mmengine.model import is_model_wrapper
from mmengine.registry import RUNNERS
from mmengine.runner import Runner
from torch.utils.data import DataLoader

from kfsod.datasets import Benchmark
from kfsod.datasets.shots import save_shots
from kfsod.errors import InputError
from kfsod.files import atomic
from kfsod.precision import choose_device

from .checkpoints import latest_checkpoint, load_weights, make_plain, read_checkpoint
from .recipe import drop_unreached_schedulers, scale_to_batch, with_backbone, without_gpu_in_workers


def start_processes(cfg: Config) -> None:
    """Join the launcher's process group, so that the world size is known."""
    launcher = cfg.get("launcher", "none")
    if launcher == "none" or is_distributed():
        return
    wanted = cfg.get("device")
    if wanted not in (None, "cpu", "cuda"):
        raise InputError(f"device {wanted}: a launcher gives each process its own. Use cpu or cuda")
    if choose_device(wanted).type == "cuda":
        init_dist(launcher, **cfg.env_cfg.dist_cfg)
    else:
        with patch("torch.cuda.set_device"):  # Each of MMEngine's launchers insists on a GPU.
            init_dist(launcher, **dict(cfg.env_cfg.dist_cfg, backend="gloo"))
        atexit.register(_stop_gloo)


def _stop_gloo() -> None:
    """End gloo's threads: one that frees a tensor while Python shuts down aborts the process."""
    gc.collect()  # Finished runners still hold the group, and its threads live as long as it does.
    if is_distributed():
        torch.distributed.destroy_process_group()


@RUNNERS.register_module()  # MMDetection's train.py looks in the root registry.
class FewShotRunner(Runner):
    """Hands a config's ``benchmark``, if it has one, to its data sets.

    It runs on the config's ``device``, which defaults to a usable CUDA GPU or else the CPU.
    Its checkpoints are written atomically, and hold only tensors and plain data.
    """

    _seed: int
    _resume: bool | str
    _load_from: str | None

    @classmethod
    def from_cfg(cls, cfg: Config) -> FewShotRunner:
        cfg = cfg.copy()
        start_processes(cfg)
        scale_to_batch(cfg)
        drop_unreached_schedulers(cfg)
        runner = super().from_cfg(cfg)
        logging.getLogger("kfsod").handlers = list(runner.logger.handlers)
        return runner

    @cached_property
    def benchmark(self) -> Benchmark:
        return TASK_UTILS.build(self.cfg.benchmark)

    @cached_property
    def device(self) -> torch.device:
        device = choose_device(self.cfg.get("device"))
        if device.type == "cuda":  # MMEngine's loss scaler and memory figures use the current one.
            torch.cuda.set_device(device)
        return device

    @property
    def detector(self) -> Any:
        return self.model.module if is_model_wrapper(self.model) else self.model

    def set_randomness(self, seed: int | None, diff_rank_seed: bool = False, **kwargs: Any) -> None:
        """Keep ``seed`` the same on all ranks, which draw one sketch and one metric from it."""
        super().set_randomness(seed, diff_rank_seed, **kwargs)
        if diff_rank_seed:
            self._seed -= self.rank

    def build_dataloader(self, dataloader: dict, **kwargs: Any) -> DataLoader:
        if "benchmark" not in self.cfg:
            return super().build_dataloader(dataloader, **kwargs)
        backbone = self.detector.backbone
        dataloader = without_gpu_in_workers(dataloader, backbone, self.device)
        dataset = with_backbone(dataloader["dataset"], backbone, self.device)
        dataset["benchmark"] = self.benchmark
        loader = super().build_dataloader(
            dict(dataloader, dataset=DATASETS.build(dataset)), **kwargs
        )
        if "shot_images" in vars(self.benchmark) and is_main_process():
            shots = self.benchmark.shot_images
            save_shots(shots, Path(self.log_dir, "shots.json"), self.benchmark.root)
        return loader

    def wrap_model(self, model_wrapper_cfg: dict | None, model: torch.nn.Module) -> torch.nn.Module:
        if self.distributed and self.device.type == "cpu":
            find_unused = self.cfg.get("find_unused_parameters", False)
            default = dict(broadcast_buffers=False, find_unused_parameters=find_unused)
            model_wrapper_cfg = dict(model_wrapper_cfg or default, device_ids=None)
        # MMEngine's own choice is any accelerator that it sees, whether or not it works.
        with patch("mmengine.runner.runner.get_device", return_value=self.device):
            return super().wrap_model(model_wrapper_cfg, model)

    def load_or_resume(self) -> None:
        # A run that was killed before its first checkpoint starts again from `load_from`.
        if self._resume is True and not self._has_loaded:
            latest = latest_checkpoint(Path(self.work_dir))
            for leftover in Path(self.work_dir).glob(".*.pth.*.partial"):
                leftover.unlink(missing_ok=True)
            self._resume = latest is not None
            self._load_from = str(latest) if latest else self._load_from
        elif isinstance(self._resume, str):
            self._load_from = self._resume
        super().load_or_resume()

    def load_checkpoint(self, filename: str, *args: Any, **kwargs: Any) -> dict:
        checkpoint = read_checkpoint(filename)
        self.call_hook("after_load_checkpoint", checkpoint=checkpoint)
        load_weights(self.detector, checkpoint["state_dict"], filename)
        self._has_loaded = True
        self.logger.info(f"Loaded {filename}")
        return checkpoint

    @master_only
    def save_checkpoint(self, out_dir: str, filename: str, *args: Any, **kwargs: Any) -> None:
        if not all(weights.isfinite().all() for weights in self.detector.parameters()):
            raise InputError(f"weights are not finite, so {filename} was not written")
        if getattr(self.train_dataloader.dataset, "uses_shots", False):
            benchmark = self.benchmark
            file = benchmark.shot_file and os.path.abspath(benchmark.shot_file)
            tuned_on = dict(shots=benchmark.shots, seed=benchmark.seed, shot_file=file)
            kwargs["meta"] = dict(kwargs.get("meta") or {}, tuned_on=tuned_on)
        with atomic(Path(out_dir, filename)) as partial:
            super().save_checkpoint(out_dir, partial.name, *args, **kwargs)

    def call_hook(self, fn_name: str, **kwargs: Any) -> None:
        super().call_hook(fn_name, **kwargs)
        if fn_name == "before_save_checkpoint":
            make_plain(kwargs["checkpoint"])
