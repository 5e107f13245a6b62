import json

import numpy as np
import pytest

import toy
from kfsod.errors import InputError
from kfsod.formats.label_sets import TEST_PARTS, read_labels

NAMES = ("кот / cat", "no")
BOM = "\ufeff"


def coco(folder, file_name="a.jpg", change=lambda content: None):
    content = toy.coco_content({file_name: NAMES}, ["unused dummy", *NAMES])
    change(content)
    return toy.write(folder / "labels.json", BOM + json.dumps(content))


def voc(folder, stem="a"):
    objects = [(name, box, False) for name, box in zip(NAMES, toy.BOXES, strict=True)]
    xml = toy.voc_xml(objects, header="<filename>other.jpg</filename><path>C:\\x\\y.jpg</path>\r\n")
    xml = xml.replace("<difficult>0</difficult>", "").replace("</xmax>", ".0</xmax>")
    return toy.write(folder / f"{stem}.xml", BOM + xml)


def yolo(folder):
    rows = "0 0.25 0.4375 0.33333333 0.625\r\n\r\n1 0.54166667 0.25 0.91666667 0.5 0.6 0.875\r\n"
    toy.write(folder / "labels/a.txt", BOM + rows)
    return toy.write(folder / "data.yaml", f"train: /Users/x/images\nnames:\n- {NAMES[0]}\n- no\n")


def labelme(folder, *more):
    shapes = [
        dict(label=NAMES[0], shape_type="rectangle", points=[[40, 48], [8, 8]]),
        dict(label="no", shape_type="polygon", group_id=1, points=[[52, 16], [60, 16], [60, 30]]),
        dict(label="no", shape_type="polygon", group_id=1, points=[[88, 56], [70, 56], [70, 40]]),
        *more,
    ]
    return toy.write(folder / "a.json", json.dumps(dict(shapes=shapes, imagePath="..\\x\\a.jpg")))


@pytest.mark.parametrize("writer", [coco, voc, yolo, labelme])
@pytest.mark.parametrize("image", ["a.jpg", "images/a.JPG"])
def test_every_format_gives_the_same_record(tmp_path, writer, image):
    path, file = toy.picture(tmp_path / image), writer(tmp_path)
    for source in (file, tmp_path):
        (record,) = read_labels(source)
        assert (record.path, record.size, record.names) == (path, (96, 64), NAMES)
        np.testing.assert_allclose(record.boxes, toy.BOXES, atol=1e-4)


@pytest.mark.parametrize("written", ["b\\a.jpg", "C:\\Users\\x\\b\\a.jpg", "/home/x/b/a.jpg"])
def test_paths_from_another_machine_find_the_right_image(tmp_path, written):
    toy.picture(tmp_path / "c/a.jpg")
    wanted = toy.picture(tmp_path / "b/a.jpg")
    assert read_labels(coco(tmp_path, written))[0].path == wanted


def test_an_ambiguous_image_is_refused(tmp_path):
    for folder in "bc":
        toy.picture(tmp_path / folder / "a.jpg")
    with pytest.raises(InputError, match="could be"):
        read_labels(coco(tmp_path))


def test_circles_are_boxed_and_lines_are_named(tmp_path, caplog):
    toy.picture(tmp_path / "a.jpg")
    circle = dict(label="ball", shape_type="circle", points=[[20, 20], [23, 24]])
    line = dict(label="horizon", shape_type="line", points=[[0, 0], [9, 9]])
    (record,) = read_labels(labelme(tmp_path, circle, line))
    assert record.boxes[2:].tolist() == [[15, 15, 25, 25]] and "horizon" in caplog.text


@pytest.mark.parametrize(("crowds", "ignored"), [([1, 1], [False, False]), ([0, 1], [False, True])])
def test_crowds_are_ignored_unless_the_tool_marks_everything(tmp_path, crowds, ignored):
    def mark(content):
        for annotation, crowd in zip(content["annotations"], crowds, strict=True):
            annotation["iscrowd"] = crowd

    toy.picture(tmp_path / "a.jpg")
    assert read_labels(coco(tmp_path, change=mark))[0].ignored.tolist() == ignored


def test_boxes_are_clipped_and_empty_ones_named(tmp_path, caplog):
    toy.picture(tmp_path / "a.jpg")
    objects = [("out", (-9, 50, 20, 99), False), ("flat", (5, 5, 5, 30), False)]
    (record,) = read_labels(toy.write(tmp_path / "a.xml", toy.voc_xml(objects)))
    assert record.boxes.tolist() == [[0, 50, 20, 64]] and "'flat' in a.jpg" in caplog.text


def test_absent_images_are_counted_with_the_classes_that_they_take_along(tmp_path, caplog):
    toy.picture(tmp_path / "a.jpg")
    content = toy.coco_content({"a.jpg": ["cat"], "gone.jpg": ["cat", "dog"]}, ["cat", "dog"])
    assert len(read_labels(toy.write(tmp_path / "x.json", json.dumps(content)))) == 1
    assert all(part in caplog.text for part in ("1 labelled images", "gone.jpg", "left of dog"))


def test_a_split_export_gives_the_wanted_part(tmp_path):
    for part in ("train", "valid"):
        toy.picture(tmp_path / part / "a.jpg")
        coco(tmp_path / part)
    assert [one.path.parent.name for one in read_labels(tmp_path)] == ["train"]
    assert [one.path.parent.name for one in read_labels(tmp_path, TEST_PARTS)] == ["valid"]


def test_folders_of_crops_are_classes_even_if_one_is_called_train(tmp_path):
    for name in ("bus", "train"):
        toy.picture(tmp_path / name / "1.png")
    found = [(one.names, one.boxes.tolist()) for one in read_labels(tmp_path)]
    assert found == [((name,), [[0, 0, 96, 64]]) for name in ("bus", "train")]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("x.json", '{"images": [', "not valid JSON"),
        ("x.json", '{"images": [], "annotations": []}', "'categories' is missing"),
        ("a.xml", "<annotation><object>", "not valid VOC XML"),
        ("a.xml", "<annotation><object><name>x</name></object></annotation>", "bndbox/xmin"),
        ("a.txt", "0 0,5 0,5 0,1 0,1", "line 1"),
        ("a.txt", "\n7 0.5 0.5 0.1 0.1", "line 2: class 7"),
        ("a.txt", "0 nan 0.5 0.1 0.1", "no number"),
        ("a.json", '{"shapes": [{"label": null, "points": [[0, 0], [9, 9]]}]}', "is empty"),
        ("a.txt", "0 50 50 10 10", "not pixels"),
    ],
)
def test_bad_files_are_named_with_the_cause(tmp_path, name, text, cause):
    toy.picture(tmp_path / "a.jpg")
    toy.write(tmp_path / "classes.txt", "cat\n")
    toy.write(tmp_path / name, text)
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read_labels(tmp_path)
