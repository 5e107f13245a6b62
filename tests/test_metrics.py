import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mmdet.evaluation.functional import eval_map

from kfsod.evaluation.matching import ImageResult, class_curves
from kfsod.evaluation.metrics import (
    BreakEvenMetric,
    FewShotCOCOMetric,
    FewShotVOCMetric,
    FSODMetric,
)

BOX, FAR = [0, 0, 10, 10], [50, 50, 60, 60]


def result(found, truth, task=0):
    """From rows of (box, label, score) and (box, label, ignored)."""

    def columns(rows, last):
        boxes = np.array([row[0] for row in rows], np.float32).reshape(-1, 4)
        return boxes, np.array([r[1] for r in rows], int), np.array([r[2] for r in rows], last)

    return ImageResult(*columns(found, np.float32), *columns(truth, bool), task)


def random_result(rng):
    truth = []
    for _ in range(rng.integers(6)):
        corner = rng.integers(60, size=2)
        box = np.r_[corner, corner + rng.integers(8, 40, 2)]
        truth.append((box, rng.integers(3), rng.random() < 0.2))
    found = [
        (box + rng.normal(0, 2, 4), label if rng.random() < 0.8 else rng.integers(3), rng.random())
        for box, label, _ in truth
        for _ in range(rng.integers(3))
    ]
    return result(sorted(found, key=lambda row: -row[2]), truth)


@pytest.mark.parametrize(("mode", "method"), [("11points", "eleven_point"), ("area", "area")])
@settings(max_examples=5)
@given(seed=st.integers(0, 999), iou=st.sampled_from([0.5, 0.75]))
def test_voc_ap_agrees_with_mmdetection(mode, method, seed, iou):
    rng = np.random.default_rng(seed)
    results = [random_result(rng) for _ in range(40)]
    xml = np.float32([1, 1, 0, 0])  # The reference takes VOC's own inclusive pixels.
    detections = [
        [np.c_[one.boxes + xml, one.scores][one.labels == label] for label in range(3)]
        for one in results
    ]
    truth = [
        dict(
            bboxes=one.true_boxes[~one.ignored] + xml,
            labels=one.true_labels[~one.ignored],
            bboxes_ignore=one.true_boxes[one.ignored] + xml,
            labels_ignore=one.true_labels[one.ignored],
        )
        for one in results
    ]
    _, expected = eval_map(
        detections,
        truth,
        None,
        iou,
        logger="silent",
        nproc=1,
        use_legacy_coordinate=True,
        eval_mode=mode,
    )
    for label, curve in class_curves(results, iou).items():
        assert getattr(curve, method)() == pytest.approx(expected[label]["ap"], abs=1e-6)


def scores(metric, results):
    metric.dataset_meta = dict(classes=("a", "b", "c"), novel=("b", "c"), protocol="P")
    return metric.compute_metrics(results)


@pytest.mark.parametrize("metric", [FewShotVOCMetric, FewShotCOCOMetric, FSODMetric])
def test_groups_are_apart_and_classes_without_objects_do_not_count(metric):
    found = [(FAR, 1, 0.9), (BOX, 0, 0.8), (BOX, 1, 0.7), (BOX, 2, 0.6)]
    found = scores(metric(), [result(found, [(BOX, 0, False), (BOX, 1, False)]), result([], [])])
    assert (found["P/base_AP50"], found["P/novel_AP50"]) == pytest.approx((100, 50))


@pytest.mark.parametrize("metric", [FewShotVOCMetric, FewShotCOCOMetric, FSODMetric])
def test_no_detection_scores_zero(metric):
    assert scores(metric(), [result([], [(BOX, 1, False)])])["P/novel_AP50"] == 0


def test_voc_needs_more_than_the_threshold():
    half = result([([0, 0, 10, 5], 1, 1)], [(BOX, 1, False)])
    assert scores(FewShotVOCMetric(), [half])["P/novel_AP50"] == 0


def test_coco_ap_averages_ten_thresholds_and_forgives_crowds():
    truth = [(BOX, 1, False), ([40, 40, 90, 90], 1, True)]
    found = scores(FewShotCOCOMetric(), [result([(FAR, 1, 0.9), ([0, 0, 10, 7.2], 1, 0.5)], truth)])
    assert found == pytest.approx({"P/novel_AP": 50, "P/novel_AP50": 100, "P/novel_AP75": 0})


def test_episodes_are_scored_one_by_one():
    truth = [(BOX, 1, False)]
    results = [result([(BOX, 1, 0.1)], truth, task=0), result([(FAR, 1, 0.9)], truth, task=1)]
    assert scores(FSODMetric(), results)["P/novel_AP50"] == 50  # Pooled, they would give 25.


@given(seed=st.integers(0, 999))
def test_break_even_is_the_share_right_among_as_many_detections_as_objects(seed):
    rng = np.random.default_rng(seed)
    right, objects = rng.random(rng.integers(1, 12)) < 0.6, 12 - rng.integers(6)
    right[objects:] &= right.sum() < objects
    results = [result([], [(BOX, 0, False)])] * (objects - right.sum())
    for rank, is_right in enumerate(right):
        results.append(result([(BOX, 0, 1 - rank / 20)], [(BOX, 0, False)] * int(is_right)))
    ((_, score),) = BreakEvenMetric().class_scores(results)["BEP"]
    assert score == pytest.approx(right[:objects].sum() / objects)
