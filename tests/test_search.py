"""Scales, tiles, views and merging, with no network involved."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import toy
from kfsod.core.classes import Classes
from kfsod.core.detections import Detections
from kfsod.core.examples import compact
from kfsod.core.predictor import Prediction, Tiling
from kfsod.core.scale import WorkingScale
from kfsod.core.search import search
from kfsod.learning.views import draw_views


def scene(size, boxes):
    image = np.zeros((size[1], size[0], 3), np.uint8)
    for x0, y0, x1, y1 in boxes:
        image[y0:y1, x0:x1] = 255
    return image


def examples(size, boxes):
    record = toy.record(Path("a.jpg"), ["a"] * len(boxes), boxes, size=size)
    return compact(replace(record, complete=False), scene(size, boxes))


def bright_boxes(image):
    stats = cv2.connectedComponentsWithStats((image[..., 0] > 165).astype(np.uint8))[2][1:]
    return np.c_[stats[:, :2], stats[:, :2] + stats[:, 2:4]].astype(np.float32)


class BlobFinder:
    """Stands in for a detector: it boxes every bright blob, with a score of 0.9."""

    tiling, nms_iou = Tiling(14, 40 * 14, 6 * 14), 0.45

    def __call__(self, tiles):
        return [self.predict(tile) for tile in tiles]

    def predict(self, tile):
        assert max(tile.shape) <= self.tiling.largest
        boxes = bright_boxes(tile)
        found = Detections(boxes, np.full(len(boxes), 0.9), np.zeros(len(boxes), int))
        return Prediction(found, np.float32(tile[::14, ::14, 0] > 165))


@pytest.mark.parametrize("size", [(1000, 800), (6000, 150), (150, 3000), (9000, 2500)])
def test_every_object_is_found_once_in_original_pixels(size):
    xs, ys = range(20, size[0] - 60, 330), range(20, size[1] - 60, 370)
    boxes = [(x, y, x + 50, y + 44) for x in xs for y in ys]
    scale = WorkingScale.from_examples(examples((1000, 800), [(20, 20, 70, 64)]))
    found = search(BlobFinder(), Classes(("a",), scale, 0.5), scene(size, boxes), 0.5).found.boxes
    assert len(found) == len(boxes)
    assert np.abs(found[:, None] - boxes).max(axis=2).min(axis=0).max() < 12


def test_small_examples_get_a_finer_scale_and_photos_scale_with_their_resolution():
    large = WorkingScale.from_examples(examples((1000, 800), [(0, 0, 400, 300)]))
    small = WorkingScale.from_examples(examples((1000, 800), [(0, 0, 40, 40)]))
    assert large.levels(1000) == large.levels(4000) == [32]
    assert 3 < 40 * small.levels(1000)[0] / 1000 < 4.5
    assert {4 * small.cells, small.cells} <= set(small.levels(4000))


@given(seed=st.integers(0, 999), side=st.sampled_from([300, 1500]), box=st.integers(15, 250))
def test_views_carry_their_boxes_through_every_augmentation(seed, side, box):
    images = examples((side, 280), [(30, 10, 30 + box, 10 + box * 2 // 3)])
    scale = WorkingScale.from_examples(images)
    views = list(draw_views(images, scale, 8, 14, True, np.random.default_rng(seed)))
    assert sum(view.shows is not None for view in views) == 1
    for record, pixels, _ in views:
        if record.usable():
            np.testing.assert_allclose(bright_boxes(pixels), record.boxes, atol=3)


def test_a_huge_example_is_kept_as_windows_around_its_boxes():
    kept = examples(
        (9000, 4000), [(100, 100, 140, 140), (300, 90, 340, 130), (8000, 3900, 8040, 3940)]
    )
    assert [len(one.record.usable()) for one in kept] == [2, 1]
    for one in kept:
        assert one.record.size == (2048, 2048)
        assert sorted(bright_boxes(one.pixels()).tolist()) == sorted(one.record.boxes.tolist())
