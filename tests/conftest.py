import logging

import pytest
import torch
from hypothesis import HealthCheck, settings
from mmengine.registry import init_default_scope

import kfsod.register  # noqa: F401

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def fresh_state():
    torch.manual_seed(0)
    init_default_scope("mmdet")
    logger = logging.getLogger("kfsod")
    logger.handlers, logger.propagate = [], True
