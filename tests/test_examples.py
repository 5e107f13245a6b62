"""Keeping a user's examples, and drawing views of them."""

import json
from dataclasses import replace
from itertools import chain

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from safetensors import safe_open
from safetensors.numpy import save_file

import toy
from kfsod.core.scale import WorkingScale
from kfsod.core.settings import LearningSettings
from kfsod.formats.class_file import BaseModel, LearntClasses, fingerprint
from kfsod.formats.example_sources import gather_examples
from kfsod.learning.views import ViewDrawer, ViewPlan
from test_search import SCREEN, TABLET, bright_boxes, classes_of, examples, scene

PLAN = ViewPlan(9000, 8, 50, (16, 22, 30), 0.15, (-0.5, 0.4), 0.3, 0.2, 0.5)


@given(seed=st.integers(0, 999), side=st.sampled_from([300, 1500]), box=st.integers(15, 250))
def test_views_carry_their_boxes_through_every_augmentation(seed, side, box):
    images = examples((side, 280), [(30, 10, 30 + box, 10 + box * 2 // 3)])
    scale, rng = WorkingScale.from_examples(images), np.random.default_rng(seed)
    views = list(chain.from_iterable(ViewDrawer(images, scale, PLAN, 14, True, rng)))
    assert sum(view.plain for view, _ in views) == 1
    for view, pixels in views:
        if view.record.usable():
            (seen,), (stated,) = bright_boxes(pixels), view.record.boxes
            np.testing.assert_allclose(seen, stated, atol=3 + np.ptp(stated) / box)


def test_a_huge_example_is_kept_as_windows_around_its_boxes():
    boxes = [(100, 100, 140, 140), (300, 90, 340, 130), (8000, 3900, 8040, 3940)]
    kept = examples((9000, 4000), boxes)
    assert [len(one.record.usable()) for one in kept] == [2, 1]
    for one in kept:
        assert one.record.size == (2048, 2048)
        assert sorted(bright_boxes(one.pixels()).tolist()) == sorted(one.record.boxes.tolist())


def store(images, file):
    nothing = np.zeros(1, np.float32)
    LearntClasses(
        BaseModel(), LearningSettings(), classes_of(images), {}, {}, nothing, images
    ).save(file)
    return file


def labels_of(images):
    """Each box once, in its photo's pixels."""
    return {
        (name, *(one.record.boxes[row] + one.origin * 2).round().tolist())
        for one in images
        for row, name in one.record.usable()
    }


@pytest.mark.parametrize("size", [(600, 400), (3000, 2000), (6000, 4000)])
@pytest.mark.parametrize("stored", ["neither", "first", "both"])
def test_a_box_drawn_again_takes_its_new_name_at_any_size(tmp_path, size, stored):
    """The second source's small box changes the resolution at which the photo is kept."""
    big, other, small = (100, 100, 400, 380), (420, 100, 590, 300), (10, 10, 50, 50)
    image = scene(size, [big, other, small])
    sources = [
        dict(image=image, bboxes=[big, other], labels=["cat", "cat"]),
        dict(image=image, bboxes=[(104, 100, 400, 380), small], labels=["dog", "ant"]),
    ]
    for index in range(dict(neither=0, first=1, both=2)[stored]):
        sources[index] = store(gather_examples([sources[index]]), tmp_path / f"{index}.kfsod")
    expected = {("dog", 104, 100, 400, 380), ("cat", *other), ("ant", *small)}
    assert labels_of(gather_examples(sources)) == expected


def test_drawing_a_tablet_again_leaves_its_screen():
    image = scene((300, 300), [TABLET])
    first = dict(image=image, bboxes=[SCREEN, TABLET], labels=["screen", "tablet"])
    again = dict(image=image, bboxes=[(2, 4, 98, 156)], labels=["tablet"])
    expected = {("screen", *SCREEN), ("tablet", 2, 4, 98, 156)}
    assert labels_of(gather_examples([first, again])) == expected


def test_a_photo_is_not_complete_for_classes_that_come_later(tmp_path):
    first, later = (
        dict(image=scene((side, 99), toy.BOXES), bboxes=toy.BOXES[:1], labels=[name])
        for side, name in ((100, "cat"), (120, "dog"))
    )
    file = store(gather_examples([first], complete=True), tmp_path / "a.kfsod")
    images = gather_examples([file, later], complete=True)
    assert [one.complete_for for one in images] == [{"cat"}, {"cat", "dog"}]


def test_a_class_file_holds_no_file_name_and_no_hidden_pixel(tmp_path):
    pixels = np.zeros((64, 96, 4), np.uint8)
    pixels[:, :48, 3] = 255
    pixels[10:50, 60:90, 0] = 255  # A red patch that no viewer shows.
    Image.fromarray(pixels).save(photo := tmp_path / "patient-smith.png")
    images = gather_examples([dict(image=photo, bboxes=toy.BOXES[:1], labels=["a"])])
    file = store(images, tmp_path / "a.kfsod")
    assert b"smith" not in file.read_bytes()
    (example,) = LearntClasses.load(file).examples
    assert np.ptp(example.pixels()[:, 56:]) < 8


def write_format_1(file, images, weights, bank, model="kfsod_dinov2", base_weights="0" * 16):
    """As version 0.1.0 wrote class files."""
    names = sorted({name for one in images for name in one.record.names})
    header = dict(
        model=model,
        base_weights=base_weights,
        classes=names,
        scale=dict(cells=32, side=500.0, largest=9.5, keeps_pixel_size=False),
        score_thr=0.5,
        examples=[
            dict(
                name="secret.jpg",
                size=one.record.size,
                source_side=one.source_side,
                boxes=one.record.boxes.tolist(),
                names=one.record.names,
                ignored=one.record.ignored.tolist(),
                complete=True,
            )
            for one in images
        ],
    )
    arrays = {f"weights/{key}": value for key, value in weights.items()}
    arrays |= {f"bank/{key}": value for key, value in bank.items()}
    arrays |= {f"examples/{i}": np.frombuffer(one.jpeg, np.uint8) for i, one in enumerate(images)}
    arrays["shots"], text = np.full(len(names), 5), json.dumps(header)
    save_file(arrays, file, dict(kfsod_format="1", header=text, checksum=fingerprint(arrays, text)))
    return file


def test_format_1_opens_whole_and_its_photos_are_known_again(tmp_path):
    rng = np.random.default_rng(0)
    photo = cv2.resize(rng.integers(256, size=(20, 30, 3), dtype=np.uint8), (3000, 2000))
    next_frame = cv2.circle(photo.copy(), (2000, 900), 40, (255, 255, 255), -1)
    box = (100, 100, 900, 800)
    images = gather_examples([dict(image=photo, bboxes=[box], labels=["cat"])])
    file = write_format_1(tmp_path / "old.kfsod", images, dict(w=np.ones(2)), dict(mean=np.ones(3)))
    old = LearntClasses.load(file)
    assert replace(old.classes.scale, sharpness=0) == WorkingScale(32, 500, False)
    assert (old.classes.names, old.classes.thresholds) == (("cat",), (0.5,))
    assert (old.weights["w"].sum(), old.bank["mean"].sum()) == (2, 3)
    assert (old.examples[0].jpeg, old.examples[0].complete_for) == (images[0].jpeg, {"cat"})
    old.save(tmp_path / "new.kfsod")
    with safe_open(tmp_path / "new.kfsod", "numpy") as new:
        assert new.metadata()["kfsod_format"] == "2" and "secret" not in new.metadata()["header"]

    for image, names in ((photo, {"dog"}), (next_frame, {"cat", "dog"})):
        both = gather_examples([file, dict(image=image, bboxes=[box], labels=["dog"])])
        assert {name for name, *_ in labels_of(both)} == names
