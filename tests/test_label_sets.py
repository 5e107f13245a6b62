"""Which files make up a label set: its parts, its images and its class names."""

import json

import pytest

import samples
import toy
from kfsod.errors import InputError
from kfsod.formats.label_sets import TEST_PARTS, TRAIN_PARTS, read_label_set, read_labels

ROW = "0 .5 .5 .2 .2"
XML = toy.voc_xml([("cat", toy.BOXES[0], False)])


def coco(*file_names):
    return json.dumps(toy.coco_content(dict.fromkeys(file_names, ("cat",)), ["cat"]))


def make(root, files):
    """Write {path: text}. A key that is several paths, with no text, stands for pictures."""
    for names, text in files.items():
        for name in names.split():
            toy.picture(root / name) if text is None else toy.write(root / name, text)
    return root


def found(root, source=".", parts=TRAIN_PARTS, **options):
    records = read_labels(root / source, parts, **options)
    return " ".join(sorted(record.path.relative_to(root).as_posix() for record in records))


def classes(source):
    return sorted(name for record in read_labels(source) for name in record.names)


SPLITS = {
    "folders that data.yaml names": {
        "data.yaml": "path: sets\ntrain: [one/images]\nval: train/images\nnames: [cat]",
        "sets/one/labels/a.txt sets/train/labels/b.txt": ROW,
        "sets/one/images/a.jpg sets/train/images/b.jpg": None,
    },
    "lists that data.yaml names": {
        "data.yaml": "train: x.txt\nval: y.txt\ntest:\nnames: [cat]",
        "x.txt": "./images/a.jpg\r\n",
        "y.txt": "C:\\old\\images\\b.jpg",
        "labels/a.txt labels/b.txt": ROW,
        "images/a.jpg images/b.jpg": None,
    },
    "paths of another machine": {
        "data.yaml": "path: /x/y\ntrain: ../train/images\nval: D:\\z\\valid\\images\nnames: [cat]",
        "train/labels/a.txt valid/labels/b.txt": ROW,
        "train/images/a.jpg valid/images/b.jpg": None,
    },
    "folders that were moved after data.yaml was written": {
        "data.yaml": "train: ../train/images\nval: ../valid/images\nnames: [cat]",
        "labels/train/a.txt labels/val/b.txt": ROW,
        "images/train/a.jpg images/val/b.jpg": None,
    },
    "a test part without labels": {
        "data.yaml": "train: images/x\nval: images/y\ntest: images/z\nnames: [cat]",
        "labels/x/a.txt labels/y/b.txt": ROW,
        "images/x/a.jpg images/y/b.jpg images/z/c.jpg": None,
    },
    "darknet": {
        "obj.names": "cat",
        "obj.data": "classes = 1\ntrain = data/x.txt\nvalid = data/y.txt\nbackup = backup/",
        "x.txt": "data/obj/a.jpg",
        "y.txt": "data/obj/b.jpg",
        "obj/a.txt obj/b.txt": ROW,
        "obj/a.jpg obj/b.jpg": None,
    },
    "a devkit with subfolders": {
        "VOC2007/Annotations/cam1/a.xml VOC2007/Annotations/b.xml": XML,
        "VOC2007/ImageSets/Main/train.txt": "cam1/a",
        "VOC2007/ImageSets/Main/test.txt VOC2007/ImageSets/Main/cat_train.txt": "b",
        "VOC2007/JPEGImages/cam1/a.jpg VOC2007/JPEGImages/b.jpg": None,
    },
    "trainval and val": {
        "Annotations/a.xml Annotations/b.xml": XML,
        "ImageSets/Main/trainval.txt": "a\nb",
        "ImageSets/Main/val.txt": "/old/JPEGImages/b.jpg",
        "JPEGImages/a.jpg JPEGImages/b.jpg": None,
    },
    "only a list of what is held out": {
        "Annotations/a.xml Annotations/b.xml": XML,
        "ImageSets/Main/Test.txt": "b",
        "JPEGImages/a.jpg JPEGImages/b.jpg": None,
    },
    "COCO files in folders": {
        "train/_annotations.coco.json": coco("a.jpg"),
        "valid/_annotations.coco.json": coco("b.jpg"),
        "train/a.jpg valid/b.jpg valid/a.jpg": None,
    },
    "COCO files by name": {
        "annotations/instances_train2017.json": coco("a.jpg"),
        "annotations/instances_val2017.json": coco("b.jpg"),
        "train2017/a.jpg val2017/b.jpg val2017/a.jpg": None,
    },
    "a test file beside examples": {
        "examples.json": coco("a.jpg"),
        "test.json": coco("b.jpg"),
        "a.jpg b.jpg": None,
    },
    "subsets of CVAT": {
        "annotations.xml": '<annotations><image name="a.jpg" subset="Train"/>'
        '<image name="b.jpg" subset="Validation"/></annotations>',
        "images/Train/a.jpg images/Validation/b.jpg images/Validation/a.jpg": None,
    },
    "a column": {
        "x.csv": "image,label,x1,y1,x2,y2,split\na.jpg,cat,1,1,9,9,train\nb.jpg,cat,1,1,9,9,test",
        "a.jpg b.jpg": None,
    },
    "crops by part": {"train/cat/a.jpg val/cat/b.jpg": None},
    "crops by class": {"cat/train/a.jpg cat/test/b.jpg": None},
}


@pytest.mark.parametrize("files", SPLITS.values(), ids=SPLITS)
def test_learning_and_scoring_get_their_own_parts(tmp_path, files):
    make(tmp_path, files)
    pictures = next(names for names, text in files.items() if text is None).split()
    assert [found(tmp_path, parts=parts) for parts in (TRAIN_PARTS, TEST_PARTS)] == pictures[:2]


def test_a_part_that_is_absent_is_named(tmp_path, caplog):
    make(tmp_path, {"train/x.json val/x.json": coco("a.jpg"), "train/a.jpg val/a.jpg": None})
    with pytest.raises(InputError, match="no test part, only train and val"):
        read_labels(tmp_path, ["test"])
    make(tmp_path, {"one/train/x.json": coco("a.jpg"), "one/train/a.jpg": None})
    assert found(tmp_path, "one", TEST_PARTS) == "one/train/a.jpg" and "only one" in caplog.text


@pytest.mark.parametrize(("lost", "parts"), [("train", TRAIN_PARTS), ("val", TEST_PARTS)])
def test_no_part_stands_in_for_one_that_is_lost(tmp_path, lost, parts):
    paths = dict(train="X/Images", val="X/Images") | {lost: "gone/images"}
    make(tmp_path, {"data.yaml": json.dumps(paths | dict(names=["cat"]))})
    make(tmp_path, {"x/labels/a.txt": ROW, "x/images/a.jpg": None})
    with pytest.raises(InputError, match=f"no labels for its '{lost}'"):
        read_labels(tmp_path, parts)
    assert found(tmp_path, parts=list({"train", "val"} - {lost})) == "x/images/a.jpg"


def test_a_folder_named_after_a_class_is_no_part(tmp_path):
    for name in ("bus", "test", "train"):
        xml = toy.voc_xml([(name, toy.BOXES[0], False)])
        make(tmp_path, {f"boxes/{name}/a.xml": xml, f"boxes/{name}/a.jpg crops/{name}/a.jpg": None})
    assert classes(tmp_path / "boxes") == classes(tmp_path / "crops") == ["bus", "test", "train"]


def test_a_crop_is_one_object_of_its_outermost_folder(tmp_path):
    make(tmp_path, {"cat/day1/a.jpg dog/day1/a.jpg": None, "README.txt": "See a.jpg"})
    records = [(one.names, one.boxes.tolist()) for one in read_labels(tmp_path)]
    assert records == [((name,), [[0, 0, 96, 64]]) for name in ("cat", "dog")]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"images/a.jpg": None}, "found no COCO"),
        ({"train/a.jpg test/b.jpg": None}, "found no COCO"),
        ({"train/images/a.jpg test/images/b.jpg": None}, "found no COCO"),
        ({"crops/cat/a.jpg crops/dog/a.jpg": None}, "may be one class"),
        ({"x/a.jpg": None, "x/a.txt": ROW}, "need their data.yaml"),
        ({"a.jpg b.jpg": None, "x.json": coco("a.jpg"), "y.json": coco("b.jpg")}, "name one"),
        ({"a.jpg": None, "a.xml": XML, "x.csv": "a.jpg,1,1,9,9,cat"}, "VOC XML and CSV"),
        ({"a.jpg": None, "a.txt": ROW, "x.yaml": "names: [a]", "classes.txt": "b"}, "differently"),
        ({"b/a.jpg c/a.jpg": None, "x.json": coco("a.jpg")}, "could be"),
        ({"all/a.jpg": None, "x.json": coco("cam1/a.jpg", "cam2/a.jpg")}, "could be"),
        ({"a.jpg a.png": None, "a.txt": ROW, "classes.txt": "cat"}, "could be"),
    ],
)
def test_doubt_is_named(tmp_path, files, cause):
    with pytest.raises(InputError, match=cause):
        read_labels(make(tmp_path, files))


def test_copies_in_two_formats_are_one_set_and_other_files_are_named(tmp_path):
    make(tmp_path, {"a.jpg": None, "scores.csv": "epoch,loss\n1,0.5", "notes.json": "{}"})
    samples.voc(tmp_path), samples.table(tmp_path)
    label_set = read_label_set(tmp_path)
    assert [record.names for record in label_set.images] == [samples.NAMES]
    assert "no label format (2)" in label_set.notes.summary()[0]


def test_each_folder_has_its_own_names(tmp_path):
    for name in ("cat", "dog"):
        files = {f"lists/{name}s/classes.txt": name, f"lists/{name}s/a.txt": ROW}
        files[f"yamls/{name}.yaml"] = f"path: {name}s\ntrain: images\nnames: [{name}]"
        files[f"yamls/{name}s/labels/a.txt"] = ROW
        make(tmp_path, files | {f"lists/{name}s/a.jpg yamls/{name}s/images/a.jpg": None})
    assert classes(tmp_path / "lists") == classes(tmp_path / "yamls") == ["cat", "dog"]
    assert found(tmp_path, "yamls/dog.yaml") == "yamls/dogs/images/a.jpg"
    toy.write(tmp_path / "yamls/cow.yaml", "path: cows\ntrain: images\nnames: [cow]")
    with pytest.raises(InputError, match="no labels for its 'train', cows/images"):
        read_labels(tmp_path / "yamls/cow.yaml")


def test_a_yolo_image_without_labels_has_no_object(tmp_path):
    files = {"classes.txt": "cat", "labels/a.txt": ROW, "images/a.jpg images/b.jpg plot.png": None}
    for source in (".", "labels", "classes.txt"):
        records = read_labels(make(tmp_path, files) / source)
        assert [one.names for one in records if one.path.stem == "a"] == [("cat",)]
    assert found(tmp_path) == "images/a.jpg images/b.jpg"


@pytest.mark.parametrize("written", ["b\\a.jpg", "C:\\Users\\x\\b\\a.jpg", "/home/x/B/A.jpg"])
def test_paths_from_another_machine_find_the_right_image(tmp_path, written):
    assert found(make(tmp_path, {"c/a.jpg b/a.jpg": None, "x.json": coco(written)})) == "b/a.jpg"


NAMESAKES = {
    "another camera's folder": {
        "x.json": coco("cam1/a.jpg", "cam2/a.jpg"),
        "cam1/a.jpg": None,
    },
    "an unlabelled photo of another camera": {
        "x.json": coco("/old/cam1/img/b.jpg", "/old/cam2/img/a.jpg"),
        "cam1/img/b.jpg cam1/img/a.jpg": None,
    },
    "a folder that is there": {
        "x.json": coco("b.jpg", "cam2/a.jpg"),
        "b.jpg cam1/a.jpg cam2/c.jpg": None,
    },
    "another part": {
        "data.yaml": "names: [cat]",
        "labels/train/a.txt labels/train/b.txt labels/val/a.txt": ROW,
        "images/train/b.jpg images/val/a.jpg": None,
    },
    "another part, by bare names": {
        "train.json": coco("b.jpg", "a.jpg"),
        "val.json": coco("a.jpg"),
        "train/b.jpg val/a.jpg": None,
    },
    "another batch": {
        "one/x.json": coco("b.jpg", "a.jpg"),
        "one/b.jpg two/a.jpg": None,
    },
    "a stale name": {
        "a.xml b.xml": XML.replace("<size>", "<filename>a.jpg</filename><size>"),
        "a.jpg": None,
    },
}


@pytest.mark.parametrize("files", NAMESAKES.values(), ids=NAMESAKES)
def test_a_missing_image_is_named_and_its_boxes_land_nowhere(tmp_path, files, caplog):
    (record,) = read_labels(make(tmp_path, files))
    pictures = next(names for names, text in files.items() if text is None).split()
    assert (record.path, record.names) == (tmp_path / pictures[0], ("cat",))
    assert "skipped labelled images that are not in" in caplog.text


def test_absent_images_are_counted_with_the_classes_that_they_take_along(tmp_path, caplog):
    toy.picture(tmp_path / "a.jpg")
    content = toy.coco_content({"a.jpg": ["cat"], "gone.jpg": ["cat", "dog"]}, ["cat", "dog"])
    assert len(read_labels(toy.write(tmp_path / "x.json", json.dumps(content)))) == 1
    assert "(1): gone.jpg" in caplog.text and "no box is left (1): dog" in caplog.text


def test_photos_may_be_gathered_or_sorted_after_labelling(tmp_path):
    make(tmp_path, {"flat/x.json": coco("cam1/a.jpg", "cam2/b.jpg"), "flat/all/a.jpg": None})
    make(tmp_path, {"flat/all/b.jpg sorted/1/a.jpg sorted/b.jpg": None})
    make(tmp_path, {"sorted/x.json": coco("a.jpg", "b.jpg")})
    assert found(tmp_path, "flat") == "flat/all/a.jpg flat/all/b.jpg"
    assert found(tmp_path, "sorted") == "sorted/1/a.jpg sorted/b.jpg"


def test_the_given_folder_of_images_wins_unless_it_is_another_sets(tmp_path):
    make(tmp_path, {"set/x.json": coco("a.jpg"), "set/y.json": coco("a.jpg", "b.jpg")})
    make(tmp_path, {"set/a.jpg set/b.jpg given/a.jpg": None})
    assert found(tmp_path, "set/x.json", image_root=tmp_path / "given") == "given/a.jpg"
    assert found(tmp_path, "set/y.json", image_root=tmp_path / "given") == "set/a.jpg set/b.jpg"
