"""Training in several processes on loopback, and in processes that get killed."""

import json
import os
import random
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
            episode=[sample.img_path, episode.examples.names],
            sketch=block.sketches[0].buckets.tolist(),
            shots=[[str(one.path), one.names] for one in runner.benchmark.shot_images],
        )
        with open(os.path.join(runner.work_dir, f"rank{runner.rank}.jsonl"), "a") as log:
            print(json.dumps(seen), file=log)
'''

# An exit handler that is registered first runs last.
COUNT_THREADS = """
import atexit, pathlib, sys
from kfsod.cli import main

def count():
    names = [file.read_text() for file in pathlib.Path("/proc/self/task").glob("*/comm")]
    print(sum("gloo" in name for name in names))

atexit.register(count)
assert main(sys.argv[1:]) == 0
count()
"""

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it uses Linux's lo and /proc")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def as_slurm_tasks(*arguments):
    """Run two processes with the variables that `srun` sets, and return the first's output."""
    shared = dict(SLURM_NTASKS="2", SLURM_NODELIST="localhost", GLOO_SOCKET_IFNAME="lo")
    shared |= dict(MASTER_ADDR="127.0.0.1", MASTER_PORT=free_port(), OMP_NUM_THREADS="1")
    tasks = [
        subprocess.Popen(
            [sys.executable, *arguments],
            env=os.environ | shared | dict(SLURM_PROCID=rank, SLURM_LOCALID=rank),
            stdout=subprocess.PIPE,
            text=True,
        )
        for rank in "01"
    ]
    outputs = [task.communicate(timeout=200)[0] for task in tasks]
    assert [task.returncode for task in tasks] == [0, 0]
    return outputs[0]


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
    custom |= {"recipe_batch_size": None, "train_cfg.max_iters": 8}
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

    checkpoint = str(tmp_path / "run/iter_8.pth")
    scores = apis.test(config, checkpoint)
    for output in (
        launch(tmp_path, "dist_test.sh", config, checkpoint, "2"),
        as_slurm_tasks(TOOLS / "test.py", config, checkpoint, "--launcher", "slurm"),
    ):
        assert "GPU number: 2" in output
        assert all(f"{key}: {score:.4f}" in output for key, score in scores.items())


@on_linux
def test_gloo_threads_end_before_the_interpreter_does(custom, tmp_path):
    """One that outlives it aborts the process now and then, after all the work is done."""
    config = config_file(tmp_path, custom | {"recipe_batch_size": None})
    output = as_slurm_tasks("-c", COUNT_THREADS, "train", config, "--launcher", "slurm")
    after_training, at_exit = map(int, output.splitlines()[-2:])
    assert after_training > 0 and at_exit == 0


def test_a_run_killed_at_random_moments_ends_like_an_unbroken_one(custom, tmp_path):
    custom |= {"recipe_batch_size": None, "train_cfg.max_iters": 30}
    config = config_file(tmp_path, custom | {"default_hooks.checkpoint.interval": 1})
    run, rng = tmp_path / "run", random.Random(0)
    for mid_write in (True, False):
        before = set(run.glob("iter_*.pth"))
        command = [sys.executable, TOOLS / "train.py", config, "--resume"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            for waiting in (
                lambda before=before: set(run.glob("iter_*.pth")) <= before,
                lambda mid_write=mid_write: mid_write and not any(run.glob(".*.partial")),
            ):
                while waiting() and process.poll() is None:
                    time.sleep(0.001)
            time.sleep(0 if mid_write else rng.uniform(0, 0.3))
            process.kill()
        assert process.returncode < 0, "it should have been killed, not have ended"
    apis.train(config, {"resume": True})
    apis.train(config, {"work_dir": str(tmp_path / "unbroken")})
    assert same(weights(run / "iter_30.pth"), weights(tmp_path / "unbroken/iter_30.pth"))
    assert not any(run.glob(".*.partial"))
