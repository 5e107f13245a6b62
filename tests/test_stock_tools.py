"""MMDetection's own functions, and mim, on this project's configs."""

from configparser import ConfigParser
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from mmdet.apis import DetInferencer, inference_detector, init_detector
from safetensors.torch import load_file

import kfsod
from kfsod import apis
from kfsod.apis.configs import CONFIGS
from kfsod.apis.zoo import zoo_weights
from kfsod.errors import InputError


def test_init_detector_builds_a_zoo_model_and_inference_names_the_way_on():
    name = "kfsod_dinov2_voc_split1"
    weights = str(zoo_weights(name))
    model = init_detector(CONFIGS / f"{name}.py", weights, device="cpu")
    assert torch.equal(model.neck.transform, load_file(weights)["neck.transform"])
    with pytest.raises(InputError, match="FewShotInferencer"):
        inference_detector(model, np.zeros((32, 32, 3), np.uint8))


def test_det_inferencer_names_the_few_shot_one():
    with pytest.raises(InputError, match="FewShotInferencer"):
        DetInferencer(str(CONFIGS / "local_descriptor.py"), device="cpu")


def test_det_inferencer_runs_the_mixed_faster_rcnn():
    cfg = apis.load_config("kfsod_faster_rcnn", {"model.test_cfg.rpn.max_per_img": 2})
    cfg.test_dataloader.dataset.pipeline[1].scale = (64, 64)
    inferencer = DetInferencer(cfg, device="cpu", show_progress=False)
    (found,) = inferencer(np.full((40, 40, 3), 99, np.uint8))["predictions"]
    assert found["labels"] and set(found["labels"]) <= set(range(7))


def test_mim_finds_one_index_in_a_clone_and_in_an_installed_package():
    """In a wheel, `configs` lies inside the package, and mim looks beside it."""
    root, setup = Path(__file__).parents[1], ConfigParser()
    setup.read(root / "setup.cfg")
    index = (root / "model-index.yml").read_text()
    assert Path(kfsod.__file__).with_name("model-index.yml").read_text() == index
    assert "model-index.yml" in setup["options.package_data"]["kfsod"].split(", ")
    (metafile,) = yaml.safe_load(index)["Import"]
    models = yaml.safe_load((root / metafile).read_text())["Models"]
    assert models and all((root / model["Config"]).is_file() for model in models)
