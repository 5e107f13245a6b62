"""The ResNet recipe with a frozen, cached trunk, and its ablations."""

import pytest
import torch
from mmdet.registry import MODELS

from kfsod import apis
from kfsod.apis.configs import CONFIGS
from kfsod.core.images import read_image
from kfsod.datasets.benchmarks.sample import SAMPLE
from kfsod.models import FrozenResNet

ABLATIONS = sorted(CONFIGS.glob("ablation/kfsod_small_*.py"))


@torch.no_grad()
def test_the_frozen_trunk_is_the_full_recipes_c4():
    image = torch.from_numpy(read_image(SAMPLE / "images/0001.jpg")[140:268, 70:262].copy())
    full = apis.load_config("kfsod_voc_split1").model
    trunk, preprocessor = MODELS.build(full.backbone), MODELS.build(full.data_preprocessor)
    trunk.init_weights()
    trunk.eval()
    expected = trunk(preprocessor.stack([image.permute(2, 0, 1)]))[-1]
    (actual,) = FrozenResNet("resnet50.tv_in1k").tokens(image).permute(2, 0, 1)[None, None]
    assert torch.cosine_similarity(actual.float(), expected).min() > 0.98


@pytest.mark.parametrize("config", ABLATIONS, ids=lambda file: file.stem)
def test_each_ablation_trains_every_weight_that_is_not_frozen(config, custom):
    load = dict(type="LoadTokens", cells=6)
    options = {key: custom[key] for key in ("benchmark", "work_dir")} | {
        "train_cfg.max_iters": 1,
        "default_hooks.checkpoint": None,
        "train_dataloader.dataset.pipeline": [load],
        "train_dataloader.dataset.support_pipeline": [load, dict(type="CropTokens")],
    }
    runner = apis.train(config, options)
    stepped = runner.optim_wrapper.optimizer.state
    for name, weight in runner.detector.named_parameters():
        assert (weight in stepped) != name.startswith("roi_head.shared_head"), name
