import json

import pytest

import toy
from kfsod.core.labelled import count_boxes
from kfsod.datasets import COCOBenchmark, CustomBenchmark, FSODBenchmark, VOCBenchmark
from kfsod.datasets.benchmarks.voc import CLASSES
from kfsod.datasets.shots import draw_shots, save_shots
from kfsod.errors import InputError


def listed(images):
    return sorted(
        (image.path.name, name, box)
        for image in images
        for name, box in zip(image.names, image.boxes.tolist(), strict=True)
    )


@pytest.fixture
def voc(tmp_path):
    toy.voc_year(tmp_path, 2007, CLASSES)
    return tmp_path


def test_voc2007_alone_follows_its_own_protocol_and_says_so(voc, caplog):
    benchmark = VOCBenchmark(2, data_root=voc, shots=1)
    assert benchmark.protocol == "VOC07-protocol" and "VOC07 protocol" in caplog.text
    assert benchmark.novel == ("aeroplane", "bottle", "cow", "horse", "sofa")
    assert count_boxes(benchmark.shot_images) == dict.fromkeys(CLASSES, 1)
    assert all("trainval" in image.path.name for image in benchmark.shot_images)


def test_standard_voc_lists_give_exactly_k_fixed_boxes(voc):
    toy.voc_year(voc, 2012, CLASSES, ["trainval"])
    with pytest.raises(InputError, match=r"box_2shot_aeroplane_train\.txt is missing"):
        VOCBenchmark(1, data_root=voc, shots=2).tasks()
    for index, name in enumerate(CLASSES):
        boxes = [(name, (i, 0, 30, 30), i == 0) for i in range(3)]
        toy.write(voc / f"VOC2012/Annotations/2011_trainval{index}.xml", toy.voc_xml(boxes))
        lines = f"/a/JPEGImages/trainval{index}.jpg\r\nC:\\b\\2011_trainval{index}.jpg\r\n\r\n"
        toy.write(voc / f"vocsplit/box_2shot_{name}_train.txt", lines)
    first, second = (VOCBenchmark(split, data_root=voc, shots=2) for split in (1, 3))
    assert first.protocol == "VOC07+12" and len(first.train_images) == 40
    assert count_boxes(first.shot_images) == dict.fromkeys(CLASSES, 2)
    assert listed(first.shot_images) == listed(second.shot_images)
    assert [0, 0, 30, 30] not in [box for *_, box in listed(first.shot_images)], "it is difficult"


@pytest.mark.parametrize(
    ("make", "hint"),
    [
        (lambda root: VOCBenchmark(1, data_root=root), "ImageSets/Main"),
        (lambda root: COCOBenchmark(data_root=root), "trainvalno5k"),
        (lambda root: FSODBenchmark(data_root=root), "fsod_train.json"),
    ],
)
def test_a_missing_folder_shows_the_layout(tmp_path, make, hint):
    with pytest.raises(InputError, match=hint):
        make(tmp_path / "absent")


def test_tfa_shot_files_are_read_as_they_are(tmp_path):
    classes = COCOBenchmark.base + COCOBenchmark.novel
    for name, folder in (("trainvalno5k", "train2014"), ("5k", "val2014")):
        file = tmp_path / f"cocosplit/datasplit/{name}.json"
        toy.coco_file(file, tmp_path / folder, classes, prefix=f"COCO_{folder}_")
    for index, name in enumerate(classes):
        content = toy.coco_content({f"COCO_train2014_{index}.jpg": [name]}, classes)
        content["images"] *= 2  # TFA lists some images twice.
        file = tmp_path / f"cocosplit/seed3/full_box_1shot_{name}_trainval.json"
        toy.write(file, json.dumps(content))
    benchmark = COCOBenchmark(data_root=tmp_path, shots=1, seed=3)
    assert (len(benchmark.base), len(benchmark.novel)) == (60, 20)
    assert [(file, name) for file, name, _ in listed(benchmark.shot_images)] == sorted(
        (f"COCO_train2014_{index}.jpg", name) for index, name in enumerate(classes)
    )


def test_fsod_episodes_keep_shots_and_queries_apart(tmp_path):
    for part, classes in (("train", "ab"), ("test", "cdefgh")):
        file = tmp_path / f"annotations/fsod_{part}.json"
        toy.coco_file(file, tmp_path / "images", classes, repeats=4, prefix=f"part_1/{part}/")
    settings = dict(data_root=tmp_path, protocol="episodic", episodes=3, shots=2, queries=3)
    tasks = FSODBenchmark(**settings).tasks()
    assert len({task.classes for task in tasks}) == 3
    for task in tasks:
        assert count_boxes(task.shots) == dict.fromkeys(task.classes, 2)
        assert count_boxes(task.queries) == dict.fromkeys(task.classes, 3)
        assert not any(box in listed(task.queries) for box in listed(task.shots))
    assert listed(tasks[0].shots) == listed(FSODBenchmark(**settings).tasks()[0].shots)


@pytest.fixture
def custom(tmp_path):
    toy.coco_file(tmp_path / "train.json", tmp_path, ["cat", "person", "dog"], repeats=4)
    return dict(data_root=tmp_path, train="train.json", test="train.json")


def test_a_bare_string_is_one_class(custom):
    benchmark = CustomBenchmark(**custom, novel=("person"))
    assert (benchmark.base, benchmark.novel) == (("cat", "dog"), ("person",))


@pytest.mark.parametrize("base", [None, ["cat"]])
def test_a_misspelt_novel_class_is_refused_before_any_training(custom, base):
    with pytest.raises(InputError, match=r"no box of 'dgo'.*'cat', 'dog', 'person'"):
        CustomBenchmark(**custom, novel=["dgo"], base=base)


def test_a_novel_class_may_be_in_the_test_images_only_but_not_respelt(custom, tmp_path):
    toy.coco_file(tmp_path / "test.json", tmp_path, ["Dog", "emu"])
    custom["test"] = "test.json"
    assert CustomBenchmark(**custom, novel="emu").base == ("cat", "dog", "person")
    with pytest.raises(InputError, match="'dog' would be trained as a base class"):
        CustomBenchmark(**custom, novel="Dog")


def test_saved_shots_are_read_back_exactly(custom, tmp_path):
    drawn = CustomBenchmark(**custom, shots=3, seed=7).shot_images
    save_shots(drawn, tmp_path / "shots.json", tmp_path)
    again = CustomBenchmark(**custom, shot_file=tmp_path / "shots.json").shot_images
    assert listed(again) == listed(drawn) != listed(CustomBenchmark(**custom, shots=3).shot_images)


def test_selection_ends_where_no_set_of_images_holds_k_boxes(tmp_path, caplog):
    images = [toy.record(tmp_path / f"{i}.jpg", ["ant"] * 7 + ["bee"]) for i in range(2)]
    assert count_boxes(draw_shots(images, ["ant", "bee"], 5, seed=0)) == dict(ant=5, bee=2)
    assert caplog.text.count("bee (2)") == 1
