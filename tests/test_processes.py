"""Training in several processes on loopback, and in processes that get killed."""

import atexit
import json
import multiprocessing
import os
import random
import runpy
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from kfsod import apis
from test_training import config_file, same, weights

TOOLS = Path(__file__).parents[1] / "tools"

SPY = '''
import json, os
from mmdet.registry import HOOKS
from mmengine.hooks import Hook

@HOOKS.register_module()
class Spy(Hook):
    """Logs what each rank sees, and empties the images of rank 1."""

    def before_train_iter(self, runner, batch_idx, data_batch):
        (episode,) = data_batch["episodes"]
        sample = episode.data_samples[0]
        if runner.rank == 1:
            sample.gt_instances = sample.gt_instances[:0]
        block = runner.detector.roi_head.bbox_roi_extractor.kernel_block
        seen = dict(
            seed=runner.seed,
            episode=[sample.img_path, episode.examples.names],
            sketch=block.sketches[0].buckets.tolist(),
            shots=[[str(one.path), one.names] for one in runner.benchmark.shot_images],
        )
        with open(os.path.join(runner.work_dir, f"rank{runner.rank}.jsonl"), "a") as log:
            print(json.dumps(seen), file=log)
'''

# Importing takes longer than these runs, so their processes are forked from one that has done it.
FORKS = multiprocessing.get_context("forkserver" if os.name == "posix" else "spawn")
FORKS.set_forkserver_preload(["kfsod.apis"])

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it uses Linux's lo and /proc")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def run_tool(script, *arguments):
    sys.argv = [script, *map(str, arguments)]
    with pytest.raises(SystemExit, match=r"^0$"):
        runpy.run_path(str(TOOLS / script), run_name="__main__")


def gloo_threads():
    return sum("gloo" in file.read_text() for file in Path("/proc/self/task").glob("*/comm"))


def slurm_task(variables, arguments):
    """Run a tool, and then the exit handlers that it left, which a forked process would skip."""
    os.environ.update(variables)
    atexit._clear()
    run_tool(*arguments, "--launcher", "slurm")
    assert gloo_threads() > 0
    atexit._run_exitfuncs()
    # One that outlives the interpreter aborts the process now and then, after all the work is done.
    assert gloo_threads() == 0


def as_slurm_tasks(*arguments):
    """Run two processes with the variables that `srun` sets, and return their exit codes."""
    shared = dict(SLURM_NTASKS="2", SLURM_NODELIST="localhost", GLOO_SOCKET_IFNAME="lo")
    shared |= dict(MASTER_ADDR="127.0.0.1", MASTER_PORT=free_port())
    tasks = [
        FORKS.Process(
            target=slurm_task,
            args=(shared | dict(SLURM_PROCID=rank, SLURM_LOCALID=rank), arguments),
        )
        for rank in "01"
    ]
    for task in tasks:
        task.start()
    for task in tasks:
        task.join(200)
        task.kill()
    return [task.exitcode for task in tasks]


def launch(folder, script, *arguments):
    settings = dict(PYTHON=sys.executable, PORT=free_port(), PYTHONPATH=str(folder))
    done = subprocess.run(
        [TOOLS / script, *arguments],
        env=os.environ | settings | dict(GLOO_SOCKET_IFNAME="lo"),
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@on_linux
def test_two_ranks_differ_in_episodes_and_agree_on_all_else(custom, tmp_path):
    (tmp_path / "spy.py").write_text(SPY)
    custom |= {
        "recipe_batch_size": None,
        "train_cfg.max_iters": 8,
        "randomness.diff_rank_seed": True,
    }
    config = config_file(tmp_path, custom | {"optim_wrapper.accumulative_counts": 2})
    hooks = "[dict(type='SketchRedrawHook'), dict(type='Spy')]"
    (tmp_path / "spied.py").write_text(
        f"_base_ = 'config.py'\ncustom_imports = dict(imports=['spy'])\ncustom_hooks = {hooks}"
    )
    launch(tmp_path, "dist_train.sh", tmp_path / "spied.py", "2")
    logs = [(tmp_path / f"run/rank{rank}.jsonl").read_text().splitlines() for rank in (0, 1)]
    first, second = (
        {key: [json.loads(line)[key] for line in log] for key in json.loads(log[0])} for log in logs
    )
    assert first["episode"] != second["episode"] and first["shots"] == second["shots"]
    assert first["sketch"] == second["sketch"] and first["sketch"][0] != first["sketch"][-1]
    assert first["seed"] == second["seed"], "the token metric is fitted to that seed's episodes"

    checkpoint = str(tmp_path / "run/iter_8.pth")
    scores = apis.test(config, checkpoint)
    work_dir = tmp_path / "slurm"
    assert as_slurm_tasks("test.py", config, checkpoint, "--work-dir", work_dir) == [0, 0]
    under_slurm = next(work_dir.glob("*/*[0-9].log")).read_text()
    under_torchrun = launch(tmp_path, "dist_test.sh", config, checkpoint, "1")
    assert "GPU number: 2" in under_slurm and "launcher: pytorch" in under_torchrun
    for output in (under_slurm, under_torchrun):
        assert all(f"{key}: {score:.4f}" in output for key, score in scores.items())


@on_linux
def test_cpu_ranks_may_leave_weights_unused_and_end_their_threads(custom, tmp_path):
    idle_kernels = {
        "model.rpn_head.attention": "mean",
        "model.roi_head.bbox_head.descriptor_channels": None,
    }
    custom |= {"recipe_batch_size": None, "find_unused_parameters": True, "device": "cpu"}
    assert as_slurm_tasks("train.py", config_file(tmp_path, custom | idle_kernels)) == [0, 0]


def test_a_run_killed_at_random_moments_ends_like_an_unbroken_one(custom, tmp_path):
    custom |= {"recipe_batch_size": None, "train_cfg.max_iters": 12}
    config = config_file(tmp_path, custom | {"default_hooks.checkpoint.interval": 1})
    run, rng = tmp_path / "run", random.Random(0)
    for mid_write in (True, False):
        before = set(run.glob("iter_*.pth"))
        process = FORKS.Process(target=run_tool, args=("train.py", config, "--resume"))
        process.start()
        for waiting in (
            lambda before=before: set(run.glob("iter_*.pth")) <= before,
            lambda mid_write=mid_write: mid_write and not any(run.glob(".*.partial")),
        ):
            while waiting() and process.is_alive():
                time.sleep(0.001)
        time.sleep(0 if mid_write else rng.uniform(0, 0.3))
        process.kill()
        process.join()
        assert process.exitcode < 0, "it should have been killed, not have ended"
    apis.train(config, {"resume": True})
    apis.train(config, {"work_dir": str(tmp_path / "unbroken")})
    assert same(weights(run / "iter_12.pth"), weights(tmp_path / "unbroken/iter_12.pth"))
    assert not any(run.glob(".*.partial"))
