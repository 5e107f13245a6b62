"""KFSOD's parts beside MMDetection's, and the package around them."""

import configparser
import subprocess
import sys
from pathlib import Path

import huggingface_hub
import pytest
import torch
from mmdet.registry import MODELS

import toy
from kfsod import apis, hub
from kfsod.apis.configs import CONFIGS
from kfsod.errors import InputError
from test_detector import BLOCK, EXTRACTOR, build, episode


@pytest.mark.parametrize("config", sorted(CONFIGS.glob("mixed/*.py")), ids=lambda file: file.stem)
def test_mixed_configs_train_and_test(config, tmp_path):
    toy.coco_file(tmp_path / "train.json", tmp_path, [*"abcde", "puffin", "stingray"])
    toy.coco_file(tmp_path / "test.json", tmp_path, "a", repeats=1)
    options = {
        "benchmark.data_root": str(tmp_path),
        "benchmark.shots": 1,
        "work_dir": str(tmp_path / "run"),
        "train_cfg.max_iters": 2,
        "model.backbone.init_cfg": None,
        "model.test_cfg.rpn.max_per_img": 5,
        "model.train_cfg.rcnn.sampler.num": 8,
    }
    pipelines = apis.load_config(config, options)
    for loader in ("train_dataloader", "test_dataloader"):
        for index, step in enumerate(pipelines[loader].dataset.pipeline):
            if step.type == "Resize":
                options[f"{loader}.dataset.pipeline.{index}.scale"] = (128, 128)
    apis.train(config, options)
    scores = apis.test(config, str(tmp_path / "run/iter_2.pth"), options, amp=True)
    assert "sample/base_AP50" in scores


def test_the_extractor_takes_each_roi_from_its_own_level():
    extractor = MODELS.build(
        dict(
            type="IRARoIExtractor",
            roi_layer=dict(type="RoIAlign", output_size=2),
            out_channels=256,
            featmap_strides=[8, 16],
            kernel_block=dict(type="KernelBlock", in_channels=256),
        )
    )
    feats = [torch.randn(1, 256, 32, 32), torch.randn(1, 256, 16, 16)]
    rois = torch.tensor([[0, 0, 0, 200, 200], [0, 8, 8, 40, 40.0]])
    appended = extractor(feats, rois)[:, 256:, 0, 0]
    torch.testing.assert_close(appended[:1], extractor.kernel_block(feats[1], rois[:1], 1 / 16))
    torch.testing.assert_close(appended[1:], extractor.kernel_block(feats[0], rois[1:], 1 / 8))


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"model.neck.in_channels": (32, 48)}, r"backbone.* 64 .*neck.in_channels\[1\] is 48"),
        ({"model.rpn_head.in_channels": 48}, "neck gives 64 .*rpn_head.in_channels is 48"),
        ({f"{EXTRACTOR}.out_channels": 48}, "neck gives 64 .*extractor.out_channels is 48"),
        ({f"{BLOCK}.in_channels": 48}, "kernel_block gives 48 .*descriptor_channels is 64"),
        (
            {"model.roi_head.bbox_head.in_channels": 48},
            "extractor.* 64 .*bbox_head.in_channels is 48",
        ),
    ],
)
def test_a_mismatch_of_channels_names_both_parts(tmp_path, setting, message):
    with pytest.raises(InputError, match=message):
        build(toy.tiny_options() | setting).loss([episode(tmp_path)])


def test_no_network_and_no_cache_names_the_file_and_the_setting(monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match=r"model\.safetensors.*timm/absent.*set backbone\.weights"):
        hub.pretrained_file("timm/absent", "backbone.weights")


def test_importing_is_silent():
    done = subprocess.run([sys.executable, "-c", "import kfsod.apis"], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


def test_a_missing_libgl_gets_a_remedy(tmp_path):
    toy.write(tmp_path / "cv2.py", "raise ImportError('libGL.so.1: cannot open shared object')")
    command = [sys.executable, "-m", "kfsod", "learn", "a", "--out", "a.kfsod"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1 and "apt-get install libgl1" in done.stderr
    assert "Traceback" not in done.stderr


def test_the_wheel_lists_every_package():
    root, setup = Path(__file__).parents[1], configparser.ConfigParser()
    setup.read(root / "setup.cfg")
    folders = (
        file.parent.relative_to(root / "projects") for file in root.glob("projects/**/__init__.py")
    )
    assert set(setup["options"]["packages"].split()) == {".".join(one.parts) for one in folders} | {
        "kfsod.configs"
    }
