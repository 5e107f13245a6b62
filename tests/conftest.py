import logging
from functools import cache

import pytest
import torch
from hypothesis import HealthCheck, settings
from mmengine.config import utils as config_utils
from mmengine.registry import init_default_scope

import kfsod.register  # noqa: F401
import toy

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(autouse=True, scope="session")
def quick_configs():
    """Spare each run two chores of MMEngine's, which take longer than a tiny training itself."""
    with pytest.MonkeyPatch.context() as patch:
        # It lays a config's text out five times a run. The text means the same without that.
        patch.setattr("yapf.yapflib.yapf_api.FormatCode", lambda text, **_: (text, False))
        # It reads MMDetection's hundred metafiles again for every "mmdet::" base.
        patch.setattr(config_utils, "load", cache(config_utils.load))
        yield


@pytest.fixture(autouse=True)
def fresh_state():
    torch.manual_seed(0)
    init_default_scope("mmdet")
    logger = logging.getLogger("kfsod")
    logger.handlers, logger.propagate = [], True


@pytest.fixture
def custom(tmp_path):
    """Options for a run on a small data set of three classes."""
    toy.coco_file(tmp_path / "data/train.json", tmp_path / "data", "abc", repeats=2)
    benchmark = dict(type="CustomBenchmark", train="train.json", test="train.json", novel="c")
    benchmark.update(_delete_=True, data_root=str(tmp_path / "data"), shots=2, seed=0)
    return toy.tiny_options(benchmark=benchmark, work_dir=str(tmp_path / "run"))
