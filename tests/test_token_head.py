"""The DINOv2 model's second stage, on an image whose every token points along the first axis."""

from math import exp, sqrt

import pytest
import torch
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData

from kfsod.models import TokenRelationHead, WhiteningNeck
from kfsod.structures import ClassBank, Pairs, Proposals

BOX, BESIDE_IT, FAR_AWAY = [0.0, 0, 4, 4], [3.0, 0, 7, 4], [5.0, 5, 8, 8]


def head(naming=None, second_order=True, **settings):
    """Always with the same weights."""
    torch.manual_seed(0)
    extractor = dict(type="TokenRoIExtractor", second_order=second_order)
    cfg = dict(jitter=0, pos_iou_thr=0.35, score_range=(0.3, 0.85), miss_weight=1)
    return TokenRelationHead(
        extractor, 2, 1, 16, naming, {**cfg, "descriptor_noise": 0, **settings}
    )


def scene(*cosines):
    """Tokens, `BOX` proposed for each class, and a bank with these cosines to the image."""
    count = len(cosines)
    feats = WhiteningNeck(4, 3)([torch.eye(4)[0, :, None, None].expand(1, 4, 8, 8)])
    pairs, boxes = Pairs.every(1, count, "cpu"), torch.tensor(BOX).expand(count, 1, 4)
    proposals = Proposals(pairs, boxes, torch.ones(count, 1), torch.ones(count, 8, 8, 2))
    means = torch.tensor([[cosine, sqrt(1 - cosine**2), 0, 0] for cosine in cosines])
    features = dict(mean=0.7 * means, descriptor=torch.ones(count, 3))
    return feats, proposals, ClassBank(tuple("abc"[:count]), torch.ones(count), features)


def score_loss(model, true_box):
    truth = InstanceData(bboxes=torch.tensor([true_box]), labels=torch.tensor([0]))
    sample = DetDataSample(gt_instances=truth, ignored_instances=truth[:0])
    return model.loss(*scene(0.6), [sample])["loss_cls"].item()


@pytest.mark.parametrize(
    ("cosines", "rivals"), [((0.6, 0.4, 0.2), (0.4, 0.6, 0.6)), ((0.6,), (0.15,))]
)
def test_naming_is_a_geometric_mean_with_the_cosines_vote(cosines, rivals):
    plain, named = (head(naming).eval().predict(*scene(*cosines)) for naming in (None, (7, 5, 2)))
    expected = [
        sqrt(score / (1 + exp(2 + 5 * rival - 7 * own)))
        for score, own, rival in zip(plain.scores.tolist(), cosines, rivals, strict=True)
    ]
    assert named.scores.tolist() == pytest.approx(expected, rel=1e-5)
    assert torch.equal(named.boxes, plain.boxes)


@pytest.mark.parametrize(("true_box", "share"), [(BOX, 1), (BESIDE_IT, 1), (FAR_AWAY, 0.25)])
def test_only_proposals_that_touch_no_object_take_the_miss_weight(true_box, share):
    full = score_loss(head(), true_box)
    assert score_loss(head(miss_weight=0.25), true_box) == pytest.approx(share * full)


@pytest.mark.parametrize(("training", "second_order"), [(True, True), (True, False), (False, True)])
def test_noise_reaches_only_the_descriptor_and_only_in_training(training, second_order):
    quiet, noisy = (
        score_loss(head(None, second_order, descriptor_noise=noise).train(training), BOX)
        for noise in (0, 0.5)
    )
    assert (noisy != quiet) == (training and second_order)
