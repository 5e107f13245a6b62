from zlib import crc32

import pytest
import torch
from mmdet.registry import MODELS
from mmengine.dataset import Compose
from mmengine.registry import init_default_scope

import toy
from kfsod.apis import load_config
from kfsod.datasets.loading import load_examples, load_query
from kfsod.models.roi_heads.relation_roi_head import hardest_examples, merge_regions
from kfsod.structures import Episode

EXTRACTOR = "model.roi_head.bbox_roi_extractor"
BLOCK = f"{EXTRACTOR}.kernel_block"
HEAD = "model.roi_head.bbox_head"


def build(options):
    return MODELS.build(load_config("kfsod_voc_split1", options).model)


def episode(folder, names=("a",), classes=("a", "b"), size=(96, 64), resize=None):
    path = toy.picture(folder / f"{size}.png", size)
    support = toy.record(path, classes, toy.BOXES[: len(classes)], size=size)
    crop = Compose([dict(type="LoadImage"), dict(type="CropExample", size=48)])
    examples = load_examples([(support, row) for row in range(len(classes))], classes, crop)
    pipeline = Compose([dict(type="LoadImage"), *([resize] if resize else [])])
    image, sample = load_query(toy.record(path, names, size=size), classes, pipeline, True)
    return Episode(examples, [image], [sample])


def check_training_step(model, episodes):
    losses = model.loss(episodes)
    assert set(losses) == {"loss_rpn_cls", "loss_rpn_bbox", "loss_cls", "loss_bbox"}
    sum(losses.values()).backward()
    for name, parameter in model.named_parameters():
        assert not parameter.requires_grad or parameter.grad.isfinite().all(), name
    return losses


def test_the_full_size_model_trains(tmp_path):
    check_training_step(build({"model.train_cfg.rcnn.sampler.num": 4}), [episode(tmp_path)])


GENTLE_SLOPE_LOGIT = -6.0
KERNELS_ON_LOW_MAP = {f"{EXTRACTOR}.kernel_levels": [1], f"{EXTRACTOR}.kernel_strides": [16]}


def losses_with_fixed_weights(options, one):
    """The losses of a model in which each weight depends on its name and shape alone."""
    model = build(toy.tiny_options() | options)
    with torch.no_grad():
        for name, weight in model.named_parameters():
            torch.manual_seed(crc32(name.encode()))
            if ".slopes." in name:  # In groups this narrow, the usual slope saturates SigmE.
                weight.fill_(GENTLE_SLOPE_LOGIT if name.endswith("bias") else 0)
            elif weight.ndim > 1:  # Some start as zeros or the identity, and would hide a switch.
                weight.normal_(std=weight[0].numel() ** -0.5)
            elif not name.startswith("backbone"):
                weight.normal_(std=0.1)
    torch.manual_seed(0)
    return {name: loss.item() for name, loss in check_training_step(model, [one]).items()}


@pytest.fixture(scope="module")
def unswitched(tmp_path_factory):
    """An episode, and its losses under the default settings."""
    init_default_scope("mmdet")
    one = episode(tmp_path_factory.mktemp("switches"))
    return one, losses_with_fixed_weights({}, one)


def test_the_losses_repeat_where_no_switch_is_set(unswitched):
    assert losses_with_fixed_weights({}, unswitched[0]) == unswitched[1]


@pytest.mark.parametrize(
    ("options", "reaches_rpn"),
    [
        ({f"{BLOCK}.mode": "centred"}, True),
        ({f"{BLOCK}.pooling": "sosc"}, True),
        ({f"{BLOCK}.pooling": "first_order"}, True),
        ({f"{BLOCK}.eta": 3}, True),
        ({f"{BLOCK}.learned": False}, True),
        ({f"{BLOCK}.noise_std": 0.01}, True),
        ({f"{BLOCK}.kernels": [dict(type="LinearKernel")]}, True),
        (KERNELS_ON_LOW_MAP | {"model.frozen": ["neck"]}, True),
        ({"model.rpn_head.attention": "mean"}, True),
        ({"model.autocast": True}, True),
        ({f"{BLOCK}.sketch_ratio": 1}, False),
        ({f"{HEAD}.descriptor_channels": None}, False),
        ({f"{HEAD}.first_order": False}, False),
        ({f"{HEAD}.local_conv": False}, False),
        ({f"{HEAD}.channels": 8}, False),
    ],
    ids=str,
)
def test_each_switch_trains_and_changes_just_its_stages(
    unswitched, monkeypatch, options, reaches_rpn
):
    monkeypatch.setattr("kfsod.models.detectors.few_shot.has_native_bfloat16", lambda device: True)
    one, before = unswitched
    after = losses_with_fixed_weights(options, one)
    changed = {name for name in before if after[name] != pytest.approx(before[name], rel=1e-4)}
    assert "loss_cls" in changed
    assert bool(changed & {"loss_rpn_cls", "loss_rpn_bbox"}) == reaches_rpn


def test_an_empty_image_gives_the_same_losses_and_every_gradient(tmp_path):
    losses = check_training_step(build(toy.tiny_options()), [episode(tmp_path, names=())])
    assert losses["loss_bbox"] == losses["loss_rpn_bbox"] == 0 < losses["loss_cls"]


def test_an_absent_class_turns_other_objects_into_negatives(tmp_path):
    model, one = build(toy.tiny_options()), episode(tmp_path, classes=("a",))
    one.data_samples[0].gt_instances.labels += 1
    losses = model.loss([one])
    assert losses["loss_bbox"] == losses["loss_rpn_bbox"] == 0
    sum(losses.values()).backward()
    assert (model.rpn_head.rpn_cls.bias.grad >= 0).all(), "no anchor is pulled towards a match"


def test_hard_negatives_come_one_to_two_to_one():
    scores = torch.arange(32.0)
    match, decoy = scores < 2, scores >= 16
    assert hardest_examples(scores, match, decoy).tolist() == [1, 0, 15, 14, 13, 12, 31, 30]


@torch.no_grad()
def test_a_batch_equals_one_by_one_and_boxes_are_in_original_pixels(tmp_path):
    model = build(toy.tiny_options()).eval()
    resize = dict(type="Resize", scale=(128, 128), keep_ratio=True)
    sizes = [(900, 64), (96, 700), (900, 64)]
    episodes = [episode(tmp_path, size=size, resize=resize) for size in sizes]
    bank = model.encode_support(episodes[0].examples)
    inputs, samples = [e.inputs[0] for e in episodes], [e.data_samples[0] for e in episodes]
    together = [one.pred_instances for one in model.predict(inputs, samples, bank)]
    for found, image, sample, size in zip(together, inputs, samples, sizes, strict=True):
        alone = model.predict([image], [sample], bank)[0].pred_instances
        torch.testing.assert_close(found.bboxes, alone.bboxes)
        assert (found.bboxes <= torch.tensor(size * 2)).all() and found.bboxes.max() > 128


def test_proposals_merge_only_within_an_image_and_into_the_best():
    rois = torch.tensor(
        [[0, 0, 0, 10, 10], [0, 0, 0, 10, 11], [0, 0, 0, 10, 30], [1, 0, 0, 10, 10.0]]
    )
    kept, nearest = merge_regions(rois, torch.tensor([0.5, 0.9, 0.1, 0.2]), 0.7)
    assert kept[nearest].tolist() == [1, 1, 2, 3]


@torch.no_grad()
@pytest.mark.parametrize("merge_iou", [0.999, 1])
def test_sharing_equal_regions_gives_each_class_its_own_result(tmp_path, merge_iou):
    options = {"model.roi_head.merge_iou": merge_iou, "model.test_cfg.rcnn.score_thr": 0}
    model, one = build(toy.tiny_options() | options).eval(), episode(tmp_path)
    model.rpn_head.rpn_reg.weight.zero_()  # All classes then propose from the same boxes.
    bank = model.encode_support(one.examples)
    together = model.predict(one.inputs, one.data_samples, bank)[0].pred_instances
    for label in range(2):
        features = {key: value[[label]] for key, value in bank.features.items()}
        own = bank._replace(names=("",), features=features)
        alone = model.predict(one.inputs, one.data_samples, own)[0].pred_instances
        found = together[together.labels == label]
        torch.testing.assert_close((found.bboxes, found.scores), (alone.bboxes, alone.scores))
