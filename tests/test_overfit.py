"""The paper's model learns: it fits a handful of real photos, and follows its examples."""

import json

import pytest
import torch
from mmdet.models import ResNet

import toy
from kfsod import apis
from kfsod.datasets.benchmarks.sample import SAMPLE
from kfsod.datasets.loading import load_query

PHOTOS = [f"images/{number:04}.jpg" for number in (1, 10, 11, 40, 48, 55)]


def remembering(forward):
    """A frozen backbone's `forward`, run once for each image: the same few come at every step."""
    seen = {}

    def recall(backbone, batch):
        keys = [image.numpy(force=True).tobytes() for image in batch]
        for key, image in zip(keys, batch, strict=True):
            if key not in seen:
                seen[key] = forward(backbone, image[None])
        return tuple(map(torch.cat, zip(*(seen[key] for key in keys), strict=True)))

    return recall


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    folder = tmp_path_factory.mktemp("overfit")
    labels = json.loads((SAMPLE / "train.json").read_text())
    labels["images"] = [image for image in labels["images"] if image["file_name"] in PHOTOS]
    kept = {image["id"] for image in labels["images"]}
    labels["annotations"] = [one for one in labels["annotations"] if one["image_id"] in kept]
    for image in labels["images"]:
        toy.write(folder / image["file_name"], (SAMPLE / image["file_name"]).read_bytes())
    toy.write(folder / "all.json", json.dumps(labels))

    benchmark = dict(
        type="CustomBenchmark", train="all.json", test="all.json", data_root=str(folder)
    )
    pipeline = [dict(type="LoadImage"), dict(type="Resize", scale=(224, 224), keep_ratio=True)]
    options = {
        "benchmark": dict(benchmark, _delete_=True),
        "work_dir": str(folder),
        "train_cfg.max_iters": 400,
        "optim_wrapper.optimizer.lr": 1.5e-3,
        "train_dataloader.dataset.ways": 3,
        "train_dataloader.dataset.balance": 1,
        # These objects are large, so both stages read the low-resolution map, as in the paper.
        "model.rpn_head.levels": [1],
        "model.rpn_head.anchor_generator.strides": [16],
        "model.rpn_head.anchor_generator.scales": [3, 5, 8],
        "model.roi_head.bbox_roi_extractor.levels": [1],
        "model.roi_head.bbox_roi_extractor.featmap_strides": [16],
        "model.roi_head.bbox_roi_extractor.roi_layer.output_size": 5,
        "model.roi_head.bbox_roi_extractor.kernel_block.sketch_ratio": 3,
        "model.roi_head.bbox_head.local_conv": False,
        "model.roi_head.rpn_score_power": 1,
        "model.train_cfg.rpn_proposal.max_per_img": 30,
        "model.train_cfg.rcnn.sampler.num": 10,
        "model.frozen": ["backbone"],
        "train_dataloader.dataset.shots": 1,
        "train_dataloader.dataset.pipeline": pipeline,
        "test_dataloader.dataset.pipeline": pipeline,
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ResNet, "forward", remembering(ResNet.forward))
        return apis.train("kfsod_demo", options)


def test_it_overfits(runner):
    assert runner.test()["custom/base_AP50"] > 90


@torch.no_grad()
def test_swapping_the_support_class_changes_what_it_finds(runner):
    dataset, model = runner.test_dataloader.dataset, runner.detector.eval()
    photo = next(image for _, image in dataset.queries if image.path.name == "0011.jpg")
    assert sorted(photo.names) == ["shark", "starfish"]
    for name, box in zip(photo.names, photo.boxes, strict=True):
        bank = model.encode_support(dataset.examples(dataset.tasks[0].shots, [name]))
        image, sample = load_query(photo, [name], dataset.pipeline, training=False)
        best = model.predict([image], [sample], bank)[0].pred_instances.bboxes[0]
        assert best.tolist() == pytest.approx(box.tolist(), abs=50)
