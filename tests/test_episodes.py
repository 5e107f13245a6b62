from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mmdet.structures.bbox import HorizontalBoxes

import toy
from kfsod.datasets import CropExample, CustomBenchmark, EpisodeDataset
from kfsod.datasets.episodes import EpisodeDrawer

IMAGES = [toy.record(Path(str(i)), names) for i, names in enumerate(toy.class_pairs("abcde", 3))]


@given(seed=st.integers(0, 999), ways=st.integers(1, 4), shots=st.integers(1, 5))
def test_an_episode_has_one_present_class_and_examples_from_other_images(seed, ways, shots):
    classes, examples, (query,) = EpisodeDrawer(IMAGES, ways, shots).draw(
        np.random.default_rng(seed)
    )
    assert [name in query.names for name in classes] == [True] + [False] * (ways - 1)
    assert Counter(image.names[row] for image, row in examples) == dict.fromkeys(classes, shots)
    assert len(set(examples)) == len(examples)
    assert all(image is not query for image, _ in examples)


def test_a_scarce_class_uses_what_exists_and_says_so_once(caplog):
    images = [toy.record(Path("only"), ["rare", "rare"], ignored=[False, True])]
    drawer = EpisodeDrawer(images, ways=2, shots=5)
    for seed in range(3):
        assert drawer.draw(np.random.default_rng(seed)) == (("rare",), [(images[0], 0)], images)
    assert caplog.text.count("rare") == 1


def test_base_training_never_sees_a_novel_box(tmp_path):
    toy.coco_file(tmp_path / "a.json", tmp_path, "abc", repeats=2)
    benchmark = CustomBenchmark("a.json", "a.json", novel="b", data_root=tmp_path)
    pipeline = [dict(type="LoadImage"), dict(type="RandomFlip", prob=0.5)]
    dataset = EpisodeDataset(benchmark, pipeline, pipeline, shots=1)
    assert {name for image in dataset.sets[0] for name in image.names} == {"a", "c"}
    first = [dataset[0, index].inputs[0] for index in range(12)]
    again = [dataset[0, index].inputs[0] for index in reversed(range(12))]
    assert all(a.equal(b) for a, b in zip(first, reversed(again), strict=True))


@pytest.mark.parametrize("box", [(30, 20, 60, 40), (0, 0, 96, 10), (90, 30, 96, 64), (4, 4, 5, 5)])
def test_a_crop_carries_its_box_along(box):
    image = np.zeros((64, 96, 3), np.uint8)
    image[box[1] : box[3], box[0] : box[2]] = 255
    results = dict(img=image, gt_bboxes=HorizontalBoxes(np.float32([box])))
    results = CropExample(size=200, fill=(0, 0, 0))(results)
    ys, xs = np.nonzero(results["img"][..., 0] > 127)
    bright = [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]
    assert results["gt_bboxes"].numpy()[0] == pytest.approx(bright, abs=1)
