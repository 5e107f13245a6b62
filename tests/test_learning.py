"""The steps of tuning, and the released model on drawn scenes in which a person misses nothing."""

from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from mmengine import ConfigDict

import toy
from kfsod.apis import FewShotInferencer
from kfsod.core.boxes import box_ious
from kfsod.core.examples import compact
from kfsod.errors import InputError
from kfsod.learning.calibration import Scores, best_threshold
from kfsod.learning.outlines import to_polygon
from kfsod.learning.pasting import Ground, crowd
from kfsod.learning.recipe import Recipe
from kfsod.learning.unboxed import Unboxed

RED, BLUE, GREY = (40, 40, 210), (200, 90, 30), (70, 70, 70)


@pytest.fixture(scope="module")
def quick():
    return FewShotInferencer(effort="quick")


def tray(boxes, colours, size=(448, 336)):
    """Caps on a speckled tray, each of which fills its box."""
    image = np.random.default_rng(len(boxes)).normal(190, 4, (size[1], size[0], 3)).astype(np.uint8)
    for box, colour in zip(boxes, colours, strict=True):
        (x0, y0, x1, y1), rim = box, [channel // 2 for channel in colour]
        for share, shade in ((1, rim), (0.75, colour)):
            sides = share * (x1 - x0), share * (y1 - y0)
            cv2.ellipse(image, (((x0 + x1) / 2, (y0 + y1) / 2), sides, 0), shade, -1, cv2.LINE_AA)
    return image


def squares(corners, sides):
    return np.float32(np.c_[corners, np.add(corners, np.reshape(sides, (-1, 1)))])


def assert_each_found_once(prediction, boxes, names):
    assert len(prediction["bboxes"]) == len(boxes)
    ious = box_ious(boxes, np.float32(prediction["bboxes"]))
    assert ious.max(axis=1).min() > 0.6
    assert [prediction["label_names"][row] for row in ious.argmax(axis=1)] == names


def test_one_box_in_a_crowd_finds_all_the_others(quick):
    boxes = squares([(x, y) for x in range(8, 400, 48) for y in range(6, 290, 46)], 40)
    image = tray(boxes, [RED] * len(boxes))
    quick.learn(dict(image=image, bboxes=boxes[30:31], labels=["cap"]))
    assert_each_found_once(quick(image)["predictions"][0], boxes, ["cap"] * 63)


def test_an_unboxed_object_is_spared_as_background_only_for_its_own_class(quick, monkeypatch):
    seen, weigh = [], Unboxed.weights

    def recorded(self, view, classes, tokens):
        weights = weigh(self, view, classes, tokens)
        if view.path.suffix != ".crowded":
            seen.append(dict(zip(classes, weights, strict=True)))
        return weights

    monkeypatch.setattr(Unboxed, "weights", recorded)
    boxes = squares([(x, y) for x in range(8, 400, 48) for y in range(6, 290, 46)], 40)
    image = tray(boxes, [RED] * len(boxes))
    cv2.rectangle(image, (200, 144), (240, 184), BLUE, -1)
    quick.learn(dict(image=image, bboxes=boxes[[23, 31]], labels=["cap", "tile"]))
    spared = {
        name: np.mean([float((one[name] < 1).float().mean()) for one in seen]) for name in seen[0]
    }
    assert spared["cap"] > 0.5 > spared["tile"]


def test_size_and_colour_tell_classes_apart_without_a_flag(quick):
    kinds = {"small": (48, RED), "large": (84, RED), "blue": (48, BLUE)}
    places = [(x, y) for x in (20, 170, 320) for y in (40, 200)]

    def scene(seed):
        names = np.random.default_rng(seed).permutation(2 * list(kinds)).tolist()
        sides, colours = zip(*map(kinds.get, names), strict=True)
        boxes = squares(np.add(places, 7 * seed), sides)
        return dict(image=tray(boxes, colours), bboxes=boxes, labels=names)

    quick.learn([scene(0), scene(1)], complete=True)
    new = scene(2)
    assert_each_found_once(quick(new["image"])["predictions"][0], new["bboxes"], new["labels"])


def test_crops_alone_tune_nothing_and_find_their_objects_in_a_scene():
    def crop(name, colour, side):
        box = squares([(0, 0)], side)
        return dict(image=tray(box, [colour], (side, side)), bboxes=box, labels=[name])

    inferencer, colours = FewShotInferencer("kfsod_dinov2"), {"red": RED, "blue": BLUE}
    inferencer.learn([crop(*kind, side) for kind in colours.items() for side in (70, 80)])
    tuned, untuned = inferencer.model, inferencer._base.detector
    assert all(map(torch.equal, tuned.parameters(), untuned.parameters(), strict=True))
    assert torch.equal(tuned.neck.mean, untuned.neck.mean)
    assert inferencer.learnt_classes.thresholds == (0.36, 0.36)
    assert inferencer.learnt_classes.focus_heat == 0

    boxes, names = squares([(30, 40), (300, 30), (170, 200)], 75), ["red", "blue", "red"]
    scene = tray(boxes, [colours[name] for name in names])
    assert_each_found_once(inferencer(scene)["predictions"][0], boxes, names)


def test_a_batch_of_tiles_gives_what_each_gives_alone():
    backbone = FewShotInferencer("kfsod_dinov2")._base.detector.backbone
    shapes = [(56, 70, 3), (28, 28, 3), (56, 70, 3)]
    tiles = [torch.randint(256, shape, dtype=torch.uint8) for shape in shapes]
    for tile, tokens in zip(tiles, backbone.tokens_of_many(tiles), strict=True):
        assert (
            torch.cosine_similarity(tokens.float(), backbone.tokens(tile).float(), 2).min() > 0.97
        )


@pytest.mark.parametrize(
    ("absent", "expected"),
    [([], 0.5), ([0.2, 0.4], 0.5), ([0.555, 0.625], 0.63), ([0.97], 0.5)],
)
def test_a_threshold_rises_only_as_far_as_known_false_alarms_ask(absent, expected):
    assert best_threshold(Scores(examples=[0.9, 0.8, 0.85, 0.95], absent=absent), 0.5) == expected


def test_a_pasted_crop_keeps_its_pixels_and_stands_on_the_ground_of_its_corners():
    crop = np.full((60, 60, 3), BLUE, np.uint8)
    cv2.circle(crop, (30, 30), 22, RED, -1)
    crops = compact(toy.record(Path("a.png"), ["cap"], [(0, 0, 60, 60)], size=(60, 60)), crop)
    window = np.pad(crop, ((100, 64), (30, 134), (0, 0)))
    scene = Ground(crops, 14, np.random.default_rng(0)).around(window, np.r_[30.0, 100, 90, 160])
    np.testing.assert_array_equal(scene[100:160, 30:90], crop)
    scene[100:160, 30:90] = BLUE
    assert np.abs(scene.astype(int) - BLUE).max() < 12


@pytest.mark.parametrize("seed", range(4))
def test_a_pasted_crowd_has_a_box_for_each_copy_and_hides_no_example(seed):
    boxes = squares([(90, 100), (150, 30)], [40, 60])
    window = tray(boxes, [RED, BLUE], (224, 224))
    scene, copies = crowd(window, boxes, np.random.default_rng(seed))
    assert len(copies) > 3
    for x0, y0, x1, y1 in copies.astype(int):
        np.testing.assert_array_equal(scene[y0:y1, x0:x1], window[100:140, 90:130])
    np.testing.assert_array_equal(scene[30:90, 150:210], window[30:90, 150:210])


def test_steps_grow_with_the_labels_and_a_misspelt_setting_is_refused(quick):
    recipe = Recipe.from_config(quick.cfg.tuning, "default")
    steps = [recipe.steps_for(boxes) for boxes in (1, 10, 100, 400, 10**6)]
    assert steps == sorted(set(steps)) and steps[-1] == recipe.most_steps
    with pytest.raises(InputError, match="has no likeness"):
        Recipe.from_config(ConfigDict(quick.cfg.tuning, likeness=0.3), "default")


def test_an_outline_follows_its_mask_in_the_images_pixels():
    ys, xs = np.mgrid[:256, :256] + 0.5
    disc = np.float32(32 - np.hypot(xs - 128, ys - 64))
    box = np.float32([1000, 500, 1200, 700])
    polygon = to_polygon(disc, np.divide([96, 32, 160, 96], 256), box)
    np.testing.assert_allclose(np.hypot(*(polygon - (1100, 600)).T), 100, atol=1.5)
    assert cv2.contourArea(polygon) == pytest.approx(np.pi * 100**2, rel=0.02)
    assert cv2.contourArea(to_polygon(disc - 99, np.divide([96, 32, 160, 96], 256), box)) == 200**2
