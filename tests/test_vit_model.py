"""The DINOv2 model, and the zoo."""

import hashlib
from pathlib import Path

import pytest
import timm
import torch
import yaml
from mmdet.registry import MODELS
from safetensors.torch import load_file

import toy
from kfsod import apis
from kfsod.apis.configs import CONFIGS
from kfsod.apis.zoo import zoo_weights
from kfsod.cli import main
from kfsod.core.images import read_image
from kfsod.datasets.benchmarks.sample import SAMPLE
from kfsod.errors import InputError
from kfsod.hub import pretrained_file
from kfsod.models import FrozenViT
from kfsod.models.backbones import token_backbone
from test_detector import check_training_step

NAME = "vit_small_patch14_dinov2.lvd142m"
ZOO = [
    one
    for one in yaml.safe_load((CONFIGS / "metafile.yml").read_text())["Models"]
    if "Weights" in one
]


@pytest.mark.parametrize("native", [True, False])
def test_tokens_match_timm_in_float32(native, monkeypatch):
    if not native:
        monkeypatch.setattr(token_backbone, "has_native_bfloat16", lambda device: False)
    image = torch.from_numpy(read_image(SAMPLE / "images/0001.jpg")[140:280, 70:266].copy())
    pinned = dict(file=str(pretrained_file(f"timm/{NAME}", "")))
    vit = timm.create_model(
        NAME, pretrained=True, pretrained_cfg_overlay=pinned, dynamic_img_size=True
    ).eval()
    rgb = (image.flip(2) / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor(
        [0.229, 0.224, 0.225]
    )
    with torch.no_grad():
        expected = vit.forward_features(rgb.permute(2, 0, 1)[None])[0, 1:]
    backbone = FrozenViT(NAME, (2, 11))
    assert (backbone.channels, backbone.stride) == (384, 14)
    last = backbone(backbone.tokens(image).permute(2, 0, 1)[None])[-1]
    assert last.shape == (1, 384, 10, 14)
    cosines = torch.cosine_similarity(last[0].flatten(1).T.float(), expected)
    # In bfloat16, a rare token that sits between two states of the network tips over.
    assert cosines.quantile(0.02) > 0.99 if native else cosines.min() > 0.9999


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A short run on toy data: its config file and its runner."""
    folder = tmp_path_factory.mktemp("vit")
    toy.coco_file(folder / "a.json", folder, "abc", repeats=2)
    benchmark = dict(
        type="CustomBenchmark", train="a.json", test="a.json", novel="c", shots=1, seed=0
    )
    load = dict(type="LoadTokens", cells=8, cache=dict(root=str(folder / "cache")))
    options = {
        "benchmark": dict(benchmark, data_root=str(folder), _delete_=True),
        "work_dir": str(folder),
        "train_cfg.max_iters": 30,
        "param_scheduler": [],
        "custom_hooks.0.episodes": 5,
    }
    for loader in ("train_dataloader", "test_dataloader"):
        options[f"{loader}.dataset.pipeline"] = [load]
        options[f"{loader}.dataset.support_pipeline"] = [load, dict(type="CropTokens")]
    apis.load_config("kfsod_dinov2_voc_split1", options).dump(folder / "toy.py")
    return folder / "toy.py", apis.train(folder / "toy.py")


def test_training_fits_the_metric_and_caches_each_image_once(run):
    config, runner = run
    assert not torch.equal(runner.detector.neck.transform.cpu(), torch.eye(384))
    assert len(list((config.parent / "cache").iterdir())) == 6


@pytest.mark.parametrize("autocast", [True, False])
@pytest.mark.parametrize("second_order", [True, False])
def test_empty_images_give_every_gradient(run, autocast, second_order):
    options = {
        "model.autocast": autocast,
        "model.roi_head.roi_extractor.second_order": second_order,
    }
    episode = run[1].train_dataloader.dataset[0, 0]
    for sample in episode.data_samples:
        sample.gt_instances = sample.gt_instances[:0]
    losses = check_training_step(MODELS.build(apis.load_config(run[0], options).model), [episode])
    assert losses["loss_bbox"] == losses["loss_rpn_bbox"] == 0


def test_published_weights_sweep_to_the_scores_of_single_tests(run, tmp_path, capsys):
    config, checkpoint = str(run[0]), str(run[0].with_name("iter_30.pth"))
    weights = str(apis.publish(config, checkpoint, tmp_path))
    protocol, scores = apis.sweep(config, weights, shots=[1, 2], seeds=[3])
    single = apis.test(config, checkpoint, {"benchmark.shots": 2, "benchmark.seed": 3})
    assert {f"{protocol}/{key}": value for key, value in scores[2, 3].items()} == pytest.approx(
        single
    )
    assert single["custom/novel_AP50"] > 0
    assert main(["sweep", config, weights, "--shots", "1", "--seeds", "0", "1"]) == 0
    assert "±" in capsys.readouterr().out.splitlines()[-1]


def test_a_tuned_sweep_keeps_the_class_order_and_starts_each_draw_afresh(run):
    config, checkpoint = run[0], run[0].with_name("iter_30.pth")
    options = {
        "benchmark.novel": "a",  # Base classes come first, so the order is not alphabetical.
        "tuning.steps": 4,
        "tuning.views.views_per_box": 1,
        "tuning.views.sides": (8,),
        "tuning.thresholds.views": 1,
        "tuning.focus.examples": 1,
    }
    _, both = apis.sweep(config, checkpoint, [1, 2], [0], options, tune=True)
    _, alone = apis.sweep(config, checkpoint, [2], [0], options, tune=True)
    assert both[2, 0] == pytest.approx(alone[2, 0])
    assert min(alone[2, 0]["novel_AP50"], alone[2, 0]["base_AP50"]) > 30


def test_half_weights_take_half_the_room_and_load(run, tmp_path):
    config, checkpoint = run[0], run[0].with_name("iter_30.pth")
    whole, half = (apis.publish(config, checkpoint, tmp_path, half) for half in (False, True))
    assert half.stat().st_size < 0.51 * whole.stat().st_size
    loaded = apis.load_model(config, half, "cpu")[0].state_dict()
    torch.testing.assert_close(dict(loaded), load_file(whole), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("entry", ZOO, ids=lambda entry: entry["Name"])
def test_a_zoo_name_is_enough_to_load_its_small_hashed_weights(entry):
    file = zoo_weights(entry["Name"])
    assert Path(entry["Config"]).stem == entry["Name"] and file.stat().st_size <= 8e6
    assert file.stem.endswith(hashlib.sha256(file.read_bytes()).hexdigest()[:8])
    model, _ = apis.load_model(entry["Name"], device="cpu")
    assert torch.equal(model.neck.transform, load_file(file)["neck.transform"].float())


def test_weights_of_another_config_are_refused():
    with pytest.raises(InputError, match="not made for this config"):
        apis.load_model("kfsod_demo", zoo_weights("kfsod_dinov2"))
    with pytest.raises(InputError, match="no released weights"):
        apis.load_model("kfsod_demo")
