from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mmdet.structures.bbox import HorizontalBoxes

import toy
from kfsod.core.labelled import count_boxes
from kfsod.datasets import CropExample, CustomBenchmark, EpisodeDataset, WindowDataset
from kfsod.datasets.episodes import EpisodeDrawer
from kfsod.errors import InputError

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


def test_a_scarce_class_uses_what_exists_and_training_says_so_once(caplog):
    images = [toy.record(Path("only"), ["rare", "rare"], ignored=[False, True])]
    drawer = EpisodeDrawer(images, ways=2, shots=5)
    for seed in range(3):
        assert drawer.draw(np.random.default_rng(seed)) == (("rare",), [(images[0], 0)], images)
    assert drawer.scarce == ["rare"] and not caplog.text
    benchmark = SimpleNamespace(classes=lambda group: ("rare",), train_sets=[images], root="data")
    EpisodeDataset(benchmark, [], [], ways=2, shots=5)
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


def test_a_misspelt_source_does_not_train_on_every_novel_box(tmp_path):
    toy.coco_file(tmp_path / "a.json", tmp_path, "abc")
    benchmark = CustomBenchmark("a.json", "a.json", novel="b", data_root=tmp_path)
    with pytest.raises(InputError, match="source must be"):
        EpisodeDataset(benchmark, [], [], source="shot", classes="all")


@pytest.mark.parametrize(("novel", "expected"), [("b", (6, 1, 6)), (["a", "b", "c"], (1, 1, 1))])
def test_windows_show_all_base_boxes_and_only_the_novel_shots(tmp_path, novel, expected):
    toy.coco_file(tmp_path / "a.json", tmp_path, "abc", repeats=3)
    benchmark = CustomBenchmark("a.json", "a.json", novel=novel, data_root=tmp_path, shots=1)
    records = [image.record for image in WindowDataset(benchmark).images]
    assert count_boxes(records) == dict(zip("abc", expected, strict=True))
    assert all(record.names for record in records)
    used, shots = (
        [(one.path.name, one.only("b").boxes.tolist()) for one in images if "b" in one.names]
        for images in (records, benchmark.shot_images)
    )
    assert used == shots


@pytest.mark.parametrize("box", [(30, 20, 60, 40), (0, 0, 96, 10), (90, 30, 96, 64), (4, 4, 5, 5)])
def test_a_crop_carries_its_box_along(box):
    image = np.zeros((64, 96, 3), np.uint8)
    image[box[1] : box[3], box[0] : box[2]] = 255
    results = dict(img=image, gt_bboxes=HorizontalBoxes(np.float32([box])))
    results = CropExample(size=200, fill=(0, 0, 0))(results)
    ys, xs = np.nonzero(results["img"][..., 0] > 127)
    bright = [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]
    assert results["gt_bboxes"].numpy()[0] == pytest.approx(bright, abs=1)
