"""Scales, tiles and merging, with a stand-in for the network."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import batched_nms

import toy
from kfsod.core.classes import Classes, Look
from kfsod.core.detections import Detections
from kfsod.core.examples import compact
from kfsod.core.focus import focused_cover
from kfsod.core.fusing import fuse
from kfsod.core.merging import merge
from kfsod.core.naming import settle_names
from kfsod.core.passes import halvings
from kfsod.core.predictor import Prediction, Tiling
from kfsod.core.scale import WorkingScale
from kfsod.core.search import SearchOptions, search

STRIDE = 14


def scene(size, boxes):
    image = np.zeros((size[1], size[0], 3), np.uint8)
    for x0, y0, x1, y1 in boxes:
        image[y0:y1, x0:x1] = 255
    return image


def examples(size, boxes, names=None):
    record = toy.record(Path("a.jpg"), names or ["a"] * len(boxes), boxes, size=size)
    return compact(record, scene(size, boxes))


def classes_of(images, cells=None):
    return Classes.from_examples(images, WorkingScale.from_examples(images, cells), 0.5)


def bright_boxes(image):
    stats = cv2.connectedComponentsWithStats((image[..., 0] > 165).astype(np.uint8))[2][1:]
    return np.c_[stats[:, :2], stats[:, :2] + stats[:, 2:4]].astype(np.float32)


class BlobFinder:
    """Boxes every bright blob with a score of 0.9. Like a network, it overlooks the thinnest."""

    tiling, nms_iou = Tiling(STRIDE, 40 * STRIDE, 6 * STRIDE), 0.45

    def __init__(self, thinnest=6):
        self.thinnest, self.cells = thinnest, 0

    def __call__(self, tiles):
        return [self.predict(tile) for tile in tiles]

    def predict(self, tile):
        assert max(tile.shape) <= self.tiling.largest and not any(np.mod(tile.shape[:2], STRIDE))
        self.cells += tile[::STRIDE, ::STRIDE, 0].size
        boxes = bright_boxes(tile)
        boxes = boxes[(boxes[:, 2:] - boxes[:, :2]).min(axis=1) >= self.thinnest]
        found = Detections(boxes, np.full(len(boxes), 0.9), np.zeros(len(boxes), int))
        heat = np.float32(tile[::STRIDE, ::STRIDE, 0] > 165)
        return Prediction(found, heat, np.zeros(len(boxes)))


def assert_found_once(found, boxes, tolerance=12):
    assert len(found) == len(boxes)
    assert np.abs(found.boxes[:, None] - boxes).max(axis=2).min(axis=0).max() < tolerance


SMALL = examples((1000, 800), [(20, 20, 70, 64)])


@pytest.mark.parametrize("size", [(1000, 800), (6000, 150), (150, 3000), (7000, 2500)])
def test_every_object_is_found_once_in_original_pixels(size):
    xs, ys = range(20, size[0] - 60, 330), range(20, size[1] - 60, 370)
    boxes = [(x, y, x + 50, y + 44) for x in xs for y in ys]
    assert_found_once(search(BlobFinder(), classes_of(SMALL), scene(size, boxes)).found, boxes)


@given(
    cells=st.sampled_from([32, 45, 64, 91, 128]),
    sides=st.tuples(st.integers(60, 990), st.integers(60, 790)),
    place=st.tuples(st.floats(0, 1), st.floats(0, 1)),
)
def test_an_object_of_any_size_is_seen_whole_at_any_working_scale(cells, sides, place):
    corner = (np.subtract((1000, 800), sides) * place).astype(int)
    boxes = [(*corner, *(corner + sides))]
    found = search(BlobFinder(), classes_of(SMALL, cells), scene((1000, 800), boxes)).found
    assert_found_once(found, boxes)


@pytest.mark.parametrize(
    "levels", [[23], [32], [45, 22], [64, 32, 16], [91, 46, 23], [128, 64, 32, 16]]
)
def test_small_examples_get_an_overview_in_which_a_close_object_is_small_too(levels):
    assert halvings(levels[0], coarsest=40) == levels


@pytest.mark.parametrize(("cells", "length", "width"), [(45, 500, 14), (64, 420, 9), (91, 300, 7)])
@pytest.mark.parametrize("upright", [False, True])
def test_a_rod_too_thin_for_the_coarser_passes_gets_a_second_look(cells, length, width, upright):
    boxes = np.array([(x, 40 + 2 * x, x + length, 40 + 2 * x + width) for x in range(30, 450, 60)])
    boxes = boxes[:, [1, 0, 3, 2]] if upright else boxes
    found = search(BlobFinder(), classes_of(SMALL, cells), scene((1000, 1000), boxes)).found
    assert_found_once(found, boxes)


def test_the_batch_size_changes_nothing():
    image = scene((1000, 800), [(x, x // 2, x + 50, x // 2 + 44) for x in range(0, 900, 90)])
    one, many = (
        search(BlobFinder(), classes_of(SMALL), image, options=SearchOptions(batch_size=size)).found
        for size in (1, 4)
    )
    np.testing.assert_array_equal(one.boxes, many.boxes)


PHOTO = np.array([(x, y, x + 50, y + 44) for x in (100, 450, 800) for y in (100, 600)])


@pytest.mark.parametrize("soft", [False, True])
def test_a_sharper_photo_costs_little_more_and_gives_the_same_objects(soft):
    small, large, photo = BlobFinder(), BlobFinder(), scene((1000, 800), PHOTO)
    assert search(small, classes_of(SMALL), photo).remark == ""
    image = cv2.resize(photo, None, fx=4, fy=4) if soft else scene((4000, 3200), 4 * PHOTO)
    findings = search(large, classes_of(SMALL), image)
    assert_found_once(findings.found, 4 * PHOTO, tolerance=20)
    assert "sharper photo of" in findings.remark and large.cells < 1.4 * small.cells


def test_a_mosaic_is_searched_at_the_examples_pixel_size_unless_a_flag_says_otherwise():
    boxes = np.concatenate([PHOTO + (1000 * i, 800 * j) * 2 for i in range(4) for j in range(4)])
    image, heard = scene((4000, 3200), boxes), []
    finder = BlobFinder(thinnest=20)
    findings = search(finder, classes_of(SMALL), image, progress=lambda *step: heard.append(step))
    assert_found_once(findings.found, boxes)
    assert "wider area, at" in findings.remark and len(heard) > 50
    forced = search(finder, classes_of(SMALL), image, options=SearchOptions("photo"))
    assert not len(forced.found) and not forced.remark


def test_empty_ground_is_skipped_at_the_finest_scale_and_no_object_is():
    image, everywhere, focused = scene((1000, 800), PHOTO), BlobFinder(20), BlobFinder(20)
    assert_found_once(search(everywhere, classes_of(SMALL, 91), image).found, PHOTO)
    classes = replace(classes_of(SMALL, 91), focus_heat=0.5)
    assert_found_once(search(focused, classes, image).found, PHOTO)
    assert focused.cells < 0.5 * everywhere.cells


@given(
    seed=st.integers(0, 999),
    count=st.sampled_from([0, 1, 3, 30, 2000]),
    size=st.sampled_from([(1000, 800), (3000, 90), (90, 1500)]),
    cells=st.sampled_from([45, 91, 181]),
)
def test_focused_tiles_show_every_warm_place_away_from_their_inner_edges(seed, count, size, cells):
    places = np.random.default_rng(seed).random((count, 2)) * size
    tiles, shown = focused_cover(places, size, cells, BlobFinder.tiling), np.zeros(count, bool)
    for tile in tiles:
        assert max(tile.size) <= BlobFinder.tiling.largest
        window = tile.window + 2.5 * max(size) / cells * np.multiply(
            tile.inner_edges, [1, 1, -1, -1]
        )
        shown |= ((places >= window[:2]) & (places <= window[2:])).all(axis=1)
    assert shown.all() and bool(tiles) == bool(count)


def test_mirrored_and_enlarged_looks_find_the_same_objects():
    classes = replace(classes_of(SMALL), looks=(Look(), Look(1.4, True), Look(0.8, True)))
    found = search(BlobFinder(), classes, scene((1000, 800), PHOTO[:3])).found
    assert_found_once(found, PHOTO[:3], tolerance=3)
    assert found.scores.tolist() == pytest.approx([0.9] * 3)


def test_a_cut_out_of_a_huge_example_is_not_enlarged_beyond_reason():
    survey, finder = classes_of(examples((9000, 4000), [(100, 100, 150, 144)])), BlobFinder()
    assert_found_once(search(finder, survey, scene((1000, 800), PHOTO)).found, PHOTO)
    assert finder.cells < 10_000


def test_small_examples_get_a_finer_scale():
    large, small = (examples((1000, 800), [(0, 0, side, side)]) for side in (300, 40))
    assert WorkingScale.from_examples(large).cells <= 32
    assert 2.5 < 40 / 1000 * WorkingScale.from_examples(small).cells < 4.5


def candidates(*rows):
    boxes, scores, labels = zip(*rows, strict=True)
    return Detections(np.float32(boxes), np.float32(scores), np.array(labels))


@given(seed=st.integers(0, 999), count=st.sampled_from([0, 1, 40, 700]))
def test_merging_keeps_what_torchvisions_nms_keeps(seed, count):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, 300, (count, 2))
    boxes = np.float32(np.c_[corners, corners + rng.uniform(20, 90, (count, 2))])
    found = Detections(boxes, rng.random(count, np.float32), rng.integers(3, size=count))
    kept = batched_nms(*map(torch.from_numpy, (boxes, found.scores, found.labels)), 0.45).numpy()
    assert sorted(merge(found, 0.45).boxes.tolist()) == sorted(boxes[kept].tolist())


WHOLE, PART, TABLET, SCREEN = (0, 0, 100, 100), (10, 10, 60, 60), (0, 0, 100, 160), (5, 9, 95, 151)


@pytest.mark.parametrize(
    ("better", "worse", "label", "companions", "both"),
    [
        (WHOLE, PART, 0, (), False),
        (PART, WHOLE, 0, (), False),
        (PART, WHOLE, 0, [(0, 0)], True),
        ((10, 10, 20, 20), WHOLE, 0, (), True),
        (WHOLE, PART, 1, (), True),
        (TABLET, SCREEN, 1, (), False),
        (TABLET, SCREEN, 1, [(0, 1)], True),
    ],
)
def test_one_box_for_each_object(better, worse, label, companions, both):
    merged = merge(candidates((worse, 0.8, label), (better, 0.9, 0)), 0.45, companions)
    assert merged[merged.scores > 0.4].boxes.tolist() == [list(better), list(worse)][: 1 + both]


def test_fusing_averages_what_searches_share_and_weakens_what_one_alone_saw():
    first = candidates((WHOLE, 0.9, 0), (WHOLE, 0.4, 1), ((300, 0, 350, 50), 0.6, 0))
    fused = fuse([first, candidates(((0, 0, 112, 100), 0.3, 0))])
    np.testing.assert_allclose(fused.boxes, [(0, 0, 103, 100), (300, 0, 350, 50), WHOLE])
    np.testing.assert_allclose(fused.scores, [0.6, 0.3, 0.2], rtol=1e-6)
    assert fused.labels.tolist() == [0, 0, 1] and not len(fuse([Detections.empty()] * 2))


def test_classes_share_a_box_only_if_that_is_the_rule_among_their_examples():
    def pairs(shared):
        boxes = [np.add(box, (200 * i, 0) * 2) for i in range(5) for box in (TABLET, SCREEN)]
        boxes = [
            box + (0, 300) * 2 if i % 2 and i > 2 * shared else box for i, box in enumerate(boxes)
        ]
        return classes_of(examples((1000, 800), boxes, ["tablet", "screen"] * 5)).companions

    assert pairs(shared=4) == ((0, 1),) and pairs(shared=1) == ()


def test_an_objects_whole_score_goes_to_the_name_that_the_evidence_favours():
    classes = classes_of(examples((1000, 800), [WHOLE, (200, 0, 250, 50)], ["large", "small"]))
    found = candidates((PART, 0.9, 0), (PART, 0.5, 1), ((500, 0, 550, 50), 0.7, 0))
    by_look = settle_names(found, np.log([1e-4, 1, 1e-4]), classes, 1.0)
    by_size = settle_names(found, np.zeros(3), replace(classes, size_weight=1.0), 1.0)
    for settled in (by_look, by_size):
        assert settled.scores.tolist() == pytest.approx([0, 1, 0.7], abs=0.03)
    enlarged = settle_names(found, np.zeros(3), replace(classes, size_weight=1.0), 2.0)
    assert enlarged.scores[:2].tolist() == pytest.approx([1, 0], abs=0.03)
