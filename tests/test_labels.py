"""What each label format means, and how bad files are refused."""

import base64
import json
import pickle
import shutil
import zipfile

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import samples
import toy
from kfsod.core.images import read_image
from kfsod.core.labelled import read_pixels
from kfsod.errors import InputError
from kfsod.formats.label_sets import read_label_set, read_labels
from samples import NAMES, annotation, coco, cvat, label_studio, labelme, region, voc


def assert_sample(records):
    (record,) = records
    assert (record.size, record.names) == ((96, 64), NAMES)
    np.testing.assert_allclose(record.boxes, toy.BOXES, atol=1e-4)
    return record


def boxes_of(source):
    (record,) = read_labels(source)
    return record.boxes.round(3).tolist()


@pytest.fixture
def folder(tmp_path):
    toy.picture(tmp_path / "a.jpg")
    return tmp_path


@pytest.mark.parametrize("writer", samples.WRITERS)
@pytest.mark.parametrize("image", ["a.jpg", "images/a.JPG"])
def test_every_format_gives_the_same_record(tmp_path, writer, image):
    path, file = toy.picture(tmp_path / image), writer(tmp_path)
    for source in (file, tmp_path):
        assert assert_sample(read_labels(source)).path == path


@pytest.mark.parametrize("writer", samples.WRITERS)
def test_every_format_reads_from_a_zip(tmp_path, writer):
    pixels = read_image(toy.picture(tmp_path / "set/export/images/a.jpg"))
    writer(tmp_path / "set/export")
    toy.write(tmp_path / "set/__MACOSX/export/._a.json", "litter")
    archive = shutil.make_archive(tmp_path / "set", "zip", tmp_path / "set")
    shutil.rmtree(tmp_path / "set")
    record = pickle.loads(pickle.dumps(assert_sample(read_labels(archive))))
    np.testing.assert_array_equal(read_pixels(record), pixels)
    assert [file.name for file in tmp_path.iterdir()] == ["set.zip"]


@pytest.mark.parametrize("writer", samples.WRITERS)
def test_photos_that_lie_elsewhere_are_asked_for_and_found(tmp_path, writer):
    photo, file = toy.picture(tmp_path / "photos/day 1/a.jpg"), writer(tmp_path / "export")
    for source in (file, tmp_path / "export"):
        with pytest.raises(InputError, match="--images"):
            read_labels(source)
        assert assert_sample(read_labels(source, image_root=tmp_path / "photos")).path == photo


@pytest.mark.parametrize("writer", samples.WRITERS)
def test_utf_16_reads_alike(folder, writer):
    writer(folder)
    for file in folder.rglob("*.*"):
        if file.suffix != ".jpg":
            file.write_text(file.read_text("utf-8-sig"), "utf-16")
    assert_sample(read_labels(folder))


def test_zips_from_other_systems_keep_their_names(tmp_path):
    photo = toy.picture(tmp_path / "a.jpg")
    with zipfile.ZipFile(tmp_path / "crops.zip", "w") as archive:
        archive.writestr("crops\\XXXXXX\\a.jpg", photo.read_bytes())
        archive.writestr("../crops/dog/a.jpg", photo.read_bytes())
    content = (tmp_path / "crops.zip").read_bytes().replace(b"XXXXXX", "кот".encode())
    records = read_labels(toy.write(tmp_path / "crops.zip", content))
    assert [record.names for record in records] == [("dog",), ("кот",)]


def test_bad_zips_are_refused_unread(tmp_path, monkeypatch):
    monkeypatch.setattr("kfsod.core.file_tree.MAX_ZIP_BYTES", 10**5)
    with zipfile.ZipFile(tmp_path / "bomb.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.json", " " * 10**6)
    with pytest.raises(InputError, match="over the limit"):
        read_labels(tmp_path / "bomb.zip")
    with pytest.raises(InputError, match="cut short"):
        read_labels(toy.write(tmp_path / "cut.zip", (tmp_path / "bomb.zip").read_bytes()[:-30]))


def test_labelme_uses_the_image_that_it_holds(tmp_path):
    photo = toy.picture(tmp_path / "elsewhere/a.png")
    data = base64.b64encode(photo.read_bytes()).decode()
    for stated in (dict(), dict(imageWidth=96, imageHeight=64)):
        record = assert_sample(read_labels(labelme(tmp_path / "set", imageData=data, **stated)))
        np.testing.assert_array_equal(read_pixels(record), read_image(photo))
    toy.picture(tmp_path / "set/a.jpg", size=(200, 100))  # It was resized after labelling.
    np.testing.assert_array_equal(read_pixels(*read_labels(tmp_path / "set")), read_image(photo))


def test_round_shapes_are_boxed_and_open_ones_named(folder, caplog):
    circle = dict(label="ball", shape_type="circle", points=[[20, 20], [23, 24]])
    line = dict(label="horizon", shape_type="line", points=[[0, 0], [9, 9]])
    assert boxes_of(labelme(folder, circle, line))[2:] == [[15, 15, 25, 25]]
    more = (
        '<ellipse label="egg" cx="30" cy="30" rx="10" ry="5" rotation="90"/>'
        '<mask label="spot" rle="0, 6" left="1" top="2" width="3" height="2"/>'
        '<polyline label="wire" points="0,0;9,9"/>'
    )
    assert boxes_of(cvat(folder, more))[1:3] == [[25, 20, 35, 40], [1, 2, 4, 4]]
    assert "horizon" in caplog.text and "wire" in caplog.text


@given(degrees=st.integers(-360, 360))
def test_a_turned_box_gives_the_bounds_that_opencv_does(tmp_path_factory, degrees):
    folder = tmp_path_factory.mktemp("turned")
    toy.picture(folder / "a.jpg")
    points = cv2.boxPoints(((48, 32), (40, 10), degrees))
    expected = [*points.min(axis=0), *points.max(axis=0)]

    def turn(content):
        content["annotations"][0].update(bbox=[28, 27, 40, 10], attributes=dict(rotation=degrees))

    attribute = f"<attribute><name>rotation</name><value>{degrees}</value></attribute>"
    voc = toy.voc_xml([("x", (28, 27, 68, 37), False)])
    voc = voc.replace("</object>", f"<attributes>{attribute}</attributes></object>")
    x, y = points[1].tolist()  # Label Studio turns a box about the corner that was its top left.
    result = annotation(region("x", (x, y, x + 40, y + 10), rotation=degrees))
    task = dict(data=dict(image="a.jpg"), annotations=[result])
    box = f'<box label="x" xtl="28" ytl="27" xbr="68" ybr="37" rotation="{degrees}"/>'
    found = [
        boxes_of(coco(folder, change=turn))[0],
        boxes_of(toy.write(folder / "a.xml", voc))[0],
        boxes_of(toy.write(folder / "tasks.json", json.dumps([task])))[0],
        boxes_of(cvat(folder, box))[1],
    ]
    np.testing.assert_allclose(found, [expected] * 4, atol=0.01)


def test_cvat_tracks_give_the_frames_in_which_they_show(tmp_path):
    for number in range(2):
        toy.picture(tmp_path / f"images/frame_{number:06}.PNG")
    box = '<box frame="{}" outside="{}" xtl="1" ytl="2" xbr="30" ybr="40"/>'
    track = f'<track id="0" label="car">{box.format(0, 0)}{box.format(1, 1)}</track>'
    toy.write(tmp_path / "annotations.xml", f"<annotations>{track}</annotations>")
    assert boxes_of(tmp_path) == [[1, 2, 30, 40]]


def test_label_studio_gives_the_annotation_that_counts(folder, caplog):
    toy.picture(folder / "my photo.jpg")
    old, new, cancelled = (region(name, toy.BOXES[0]) for name in ("old", "new", "cancelled"))
    versions = [annotation(new, updated_at="2"), annotation(old, updated_at="1")]
    tasks = [
        dict(data=dict(image="s3://x/a.jpg"), annotations=[], predictions=[annotation(old)]),
        dict(
            data=dict(image="/data/upload/1/0123abcd-my_photo.jpg"),
            annotations=[*versions, annotation(cancelled, was_cancelled=True, updated_at="3")],
        ),
    ]
    (record,) = read_labels(toy.write(folder / "tasks.json", json.dumps(tasks)))
    assert (record.path.name, record.names) == ("my photo.jpg", ("new",))
    assert "not annotated (1): /a.jpg" in caplog.text


@pytest.mark.parametrize(("crowds", "ignored"), [([1, 1], [False, False]), ([0, 1], [False, True])])
def test_crowds_are_ignored_unless_the_tool_marks_everything(folder, crowds, ignored):
    def mark(content):
        for one, crowd in zip(content["annotations"], crowds, strict=True):
            one["iscrowd"] = crowd

    assert read_labels(coco(folder, change=mark))[0].ignored.tolist() == ignored


def test_boxes_are_clipped_and_empty_ones_named(folder, caplog):
    objects = [("out", (-9, 50, 20, 99), False), ("flat", (5, 5, 5, 30), False)]
    content = toy.coco_content({"a.jpg": ["out", "flat"]}, ["out", "flat"])
    for one, (_, (x0, y0, x1, y1), _) in zip(content["annotations"], objects, strict=True):
        one["bbox"] = [x0, y0, x1 - x0, y1 - y0]
    assert boxes_of(toy.write(folder / "a.json", json.dumps(content))) == [[0, 50, 20, 64]]
    assert "'flat' in a.jpg" in caplog.text


@pytest.mark.parametrize(
    "name", ["red\u00a0fox", "red\u202ffox\u200b", "\ufeffred f\u00adox\u200e"]
)
def test_characters_that_do_not_show_make_no_new_class(folder, name):
    rows = f"{HEADER}a.jpg,red fox,1,1,9,9\na.jpg,{name},11,1,19,9"
    assert read_labels(toy.write(folder / "a.csv", rows))[0].names == ("red fox", "red fox")


@pytest.mark.parametrize(
    ("first", "second", "warns"),
    [
        ("cat", "cat.", True),
        ("cat", "ｃａｔ", True),
        ("red fox", "Red_Fox", True),
        ("A", "A-", False),
        ("1-2", "12", False),
    ],
)
def test_names_that_a_slip_may_have_parted_get_a_warning(folder, caplog, first, second, warns):
    rows = f"{HEADER}a.jpg,{first},1,1,9,9\na.jpg,{second},11,1,19,9"
    assert read_labels(toy.write(folder / "a.csv", rows))[0].names == (first, second)
    assert ("almost alike" in caplog.text) == warns


@pytest.mark.parametrize(
    ("write", "good", "bad", "message"),
    [
        (coco, "[8, 8,", "[null, 8,", r"bbox \[null, 8, 32, 40\] of image 0"),
        (labelme, "[40, 48]", "[40, null]", "a.json: .* null is not a number"),
        (label_studio, '"y": 12.5', '"y": null', "image /data/.*a.jpg: .* null is not a number"),
        (cvat, '"40.00"', '"40,5"', 'image a.jpg: .* "40,5" is not a number'),
        (voc, ">9<", ">9 px<", 'a.xml: .* "9 px" is not a number'),
    ],
)
def test_a_bad_number_is_named_with_its_image(folder, write, good, bad, message):
    file = write(folder)
    toy.write(file, file.read_text("utf-8").replace(good, bad))
    with pytest.raises(InputError, match=message):
        read_labels(file)


@pytest.mark.parametrize("name", ["sea.kfsod", "sea.ONNX"])
def test_a_model_given_as_labels_is_called_by_its_name(tmp_path, name):
    with pytest.raises(InputError, match=r"is (a class file|an exported model).*give labels"):
        read_labels(toy.write(tmp_path / name, "weights"))


def test_a_yolo_folder_in_another_letter_case_keeps_its_images_without_labels(tmp_path):
    for name in ("a.jpg", "empty.jpg"):
        toy.picture(tmp_path / "images" / name)
    toy.write(tmp_path / "labels/a.txt", "0 0.5 0.5 0.25 0.25")
    records = read_labels(toy.write(tmp_path / "data.yaml", "train: Images\nnames: [cat]"))
    assert {one.path.name: one.names for one in records} == {"a.jpg": ("cat",), "empty.jpg": ()}


def test_spellings_that_look_alike_are_one_class(folder, caplog):
    names = ["cat", " cat", "cat\u00a0", "Cat", "caf\u00e9", "cafe\u0301"]
    shapes = [dict(label=name, points=[[1, 1], [9, 9]]) for name in names]
    (record,) = read_labels(toy.write(folder / "a.json", json.dumps(dict(shapes=shapes))))
    assert set(record.names) == {"cat", "Cat", "café"} and "'Cat' and 'cat'" in caplog.text


@pytest.mark.parametrize(
    ("rest", "declared"),
    [
        ("", ""),
        (" .93", ""),
        (" 17", ""),
        (" .93 1", ""),
        (" .45 .45 2 .55 .45 2 .45 .55 0 .55 .55 1", ""),
        (" .5 .5 2" * 17, ""),
        (" .1 .1 .9 .9", "kpt_shape: [2, 2]"),
        (" .1 .1 .8 .9 .9 .7 .93 4", "kpt_shape: [2, 3]"),
    ],
)
def test_keypoints_scores_and_tracks_are_no_corners(folder, rest, declared):
    toy.write(folder / "data.yaml", f"names: [cat]\n{declared}")
    toy.write(folder / "a.txt", f"0 .5 .5 .25 .25{rest}")
    assert boxes_of(folder) == [[36, 24, 60, 40]]


def test_a_triangle_on_the_edge_is_no_track(folder):
    toy.write(folder / "classes.txt", "cat")
    toy.write(folder / "a.txt", "0 .25 .5 .75 .5 .5 1\n0 0,5 0,5 0,25 0,25")
    assert boxes_of(folder) == [[24, 32, 72, 64], [36, 24, 60, 40]]


@pytest.mark.parametrize(
    "text",
    [
        "filename,class,xmin,ymin,xmax,ymax\na.jpg,cat,8.5,8,40,48",
        "sep=;\r\nMy boxes;;\r\n;;\r\nImage Name;Label;X Min;Y Min;X Max;Y Max;\r\n"
        "a.jpg;cat;8,5;8;40;48;\r\n;;;;;;\r\n",
        '\ufeff"y2"\t"x2"\t"y1"\t"x1"\t"name"\t"path"\r"48"\t"4e1"\t"8"\t"8.5"\t"cat"\t"a.jpg"\r',
        "label_name, bbox_x, bbox_y, bbox_width, bbox_height, image_name\n"
        "cat, 8.5, 8, 31.5, 40, a.jpg",
        'image,class,x,y,width,height\na.jpg,cat,"8,5",8,"31,5",40',
        "image|class|cx|cy|w|h\na.jpg|cat|24.25|28|31.5|40",
        "a.jpg,8.5,8,40,48,cat",
        "a.jpg;cat;8,5;8;40;48",
        "a.jpg,96,64,cat,8.5,8,40,48",
        "cat,8.5,8,31.5,40,a.jpg,96,64",
    ],
)
def test_tables_read_as_spreadsheets_save_them(folder, text):
    (record,) = read_labels(toy.write(folder / "boxes.CSV", text))
    assert (record.names, record.boxes.tolist()) == (("cat",), [[8.5, 8, 40, 48]])


@pytest.mark.parametrize("numbers", ['"1,200.5";"1,300"', "1.200,5;1.300", "1\u00a0200,5;1 300"])
def test_thousands_are_read_where_the_file_shows_its_decimal_mark(tmp_path, numbers):
    toy.picture(tmp_path / "a.jpg", size=(1400, 64))
    text = f"filename;class;ymin;ymax;xmin;xmax\na.jpg;cat;8;48;{numbers}"
    assert boxes_of(toy.write(tmp_path / "a.csv", text)) == [[1200.5, 8, 1300, 48]]


def test_a_row_without_a_box_is_an_image_without_objects(folder):
    toy.picture(folder / "b.jpg")
    records = read_labels(toy.write(folder / "a.csv", "b.jpg,,,,,\na.jpg,1,1,9,9,cat\n"))
    assert [(one.path.name, one.names) for one in records] == [("b.jpg", ()), ("a.jpg", ("cat",))]


HEADER = "filename,class,xmin,ymin,xmax,ymax\n"
SHARES = toy.coco_content({"a.jpg": ["cat"]}, ["cat"])
SHARES["annotations"][0]["bbox"] = [0.4, 0.4, 0.2, 0.2]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("x.json", '{"images": [', "not valid JSON"),
        ("x.json", "[" * 5000, "not valid JSON"),
        ("x.json", '{"images": [], "annotations": []}', "'categories' is missing"),
        ("x.json", json.dumps(SHARES), "shares of the image"),
        ("via.json", '{"a.jpg1": {"regions": []}}', "no label format.*COCO.*CSV"),
        ("boxes.xlsx", "PK", "no label format"),
        ("boxes.txt", "a.jpg 1,2,30,40,0", "no label format"),
        ("a.xml", "<annotation><object>", "not valid VOC XML"),
        ("a.xml", "<annotation><object><name>x</name></object></annotation>", "bndbox/xmin"),
        ("a.txt", "0 0.5 0.5 wide 0.1", "line 1"),
        ("a.txt", "\n7 0.5 0.5 0.1 0.1", "line 2: class 7 has no name in .*classes.txt"),
        ("x.json", "", "is empty"),
        ("a.xml", "\r\n", "is empty"),
        ("a.txt", "0 nan 0.5 0.1 0.1", "no number"),
        ("a.txt", "0 50 50 10 10", "not pixels"),
        ("a.txt", "0 .5 .5 .2 .2 .1 .1 .9", "kpt_shape"),
        ("data.yaml", "names:\n  - name: cat", "list of names"),
        ("a.json", '{"shapes": [{"label": null, "points": [[0, 0], [9, 9]]}]}', "is empty"),
        ("x.csv", HEADER + "a.jpg,cat,0.1,0.1,0.5,0.5", "shares of the image"),
        ("x.csv", HEADER + "a.jpg,cat,1,n/a,9,9", "line 2: 'n/a'"),
        ("x.csv", HEADER + "a.jpg,,1,1,9,9", "line 2: the row has no class"),
        ("x.csv", HEADER + 'a.jpg,cat,1,1,"1,200",9', "decimals or thousands"),
        ("x.csv", (HEADER + "a.jpg,café,1,1,9,9").encode("cp1252"), "line 2 is not UTF-8"),
        ("x.csv", "a.jpg,?,2,30,40,cat\na.jpg,1,2,30,40,cat", "line 1: '.' is not a number"),
        ("x.csv", "a.jpg,1,2,30,40,50", "add a header"),
        ("x.csv", "a.jpg,50,40,10,10,cat", "add a header"),
        ("x.csv", "photo,a,b,c,d,kind\na.jpg,1,2,30,40,cat", "no label format"),
    ],
)
def test_bad_files_are_named_with_the_cause(folder, name, text, cause):
    toy.write(folder / "classes.txt", "cat\n")
    toy.write(folder / "empty.txt", "" if name == "data.yaml" else "Nothing here")
    toy.write(folder / name, text)
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read_label_set(folder)
