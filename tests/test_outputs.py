"""Exports, drawing, and the analyses that inspect, learn and eval print."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from pycocotools.coco import COCO
from torch.nn.functional import normalize

import samples
import toy
from kfsod.cli import main
from kfsod.core.detections import Detections
from kfsod.core.images import read_image
from kfsod.core.labelled import read_pixels
from kfsod.evaluation.report import Report
from kfsod.formats.drawing import colour, draw, font_for
from kfsod.formats.label_sets import read_labels
from kfsod.learning.review import find_suspects
from stand_in import NAMES, StandIn, rows
from test_metrics import result

FORMATS = ["voc", "yolo", "csv", "label-studio"]
TRIANGLES = tuple(np.float32([(x0, y0), (x1, y0), (x0, y1)]) for x0, y0, x1, y1 in toy.BOXES)


@pytest.mark.parametrize("outlines", [None, TRIANGLES])
@pytest.mark.parametrize("export", ["detections.json", "voc", "yolo", "label-studio"])
def test_exports_read_back_as_typed_with_the_photo(tmp_path, export, outlines):
    photo = toy.picture(tmp_path / "in/a #1+ü.tif")
    StandIn(outlines=outlines)(photo, out_dir=tmp_path / "out", formats=FORMATS)
    (record,) = read_labels(tmp_path / "out" / export)
    assert record.names == NAMES
    np.testing.assert_allclose(record.boxes, toy.BOXES, atol=0.01)
    np.testing.assert_array_equal(read_pixels(record), read_image(photo))


def test_a_spreadsheet_gets_text_and_no_formula(tmp_path):
    StandIn()(toy.picture(tmp_path / "@a.png"), out_dir=tmp_path / "out", formats=["csv"])
    table = [row[:2] for row in rows(tmp_path / "out/detections.csv")[1:]]
    assert table == [["'@a.png", "'=1+1"], ["'@a.png", NAMES[1]]]
    counts = [["file_name", "'=1+1", NAMES[1]], ["'@a.png", "1", "1"]]
    assert rows(tmp_path / "out/counts.csv") == counts
    assert read_labels(tmp_path / "out/detections.csv", image_root=tmp_path)[0].names == NAMES


def test_outlines_are_returned_stored_and_exported(tmp_path):
    photo, detector = toy.picture(tmp_path / "a.jpg"), StandIn(outlines=TRIANGLES)
    for _ in range(2):
        (prediction,) = detector(photo, out_dir=tmp_path / "out", formats=["yolo"])["predictions"]
        assert prediction["outlines"] == [triangle.tolist() for triangle in TRIANGLES]
    coco = COCO(tmp_path / "out/detections.json")
    for annotation, triangle in zip(coco.anns.values(), TRIANGLES, strict=True):
        assert annotation["area"] == cv2.contourArea(triangle)
        assert coco.annToMask(annotation).sum() == pytest.approx(annotation["area"], rel=0.05)
    polygons = np.loadtxt(tmp_path / "out/yolo/labels/a.txt")[:, 1:].reshape(2, 3, 2)
    np.testing.assert_allclose(polygons * (96, 64), TRIANGLES, atol=0.01)


def test_label_studio_gets_the_scores(tmp_path):
    StandIn()(np.full((64, 96, 3), 204, np.uint8), out_dir=tmp_path, formats=["label-studio"])
    (task,) = json.loads((tmp_path / "label-studio/tasks.json").read_bytes())
    assert [region["score"] for region in task["predictions"][0]["result"]] == [0.8, 0.5]
    assert (tmp_path / task["data"]["image"].partition("?d=")[2]).is_file()


def drawn(boxes, outlines=None):
    count = len(boxes)
    found = Detections(np.float32(boxes), np.ones(count), np.arange(count) % 2, outlines)
    return np.asarray(draw(np.zeros((400, 600, 3), np.uint8), found, ["cell", "кот"]))


@pytest.mark.parametrize("side", [3, 12])
def test_captions_hide_no_small_object(side):
    corners = [(100 + 18 * x, 100 + 18 * y) for x in range(side) for y in range(side)]
    picture = drawn([(x, y, x + 14, y + 14) for x, y in corners] + [(90, 90, 500, 380)])
    assert not any(picture[y + 2 : y + 13, x + 2 : x + 13].any() for x, y in corners)
    legend = picture[:40, :40].reshape(-1, 3).tolist()
    assert list(colour(0)) in legend, "the boxes without a caption are named"


def test_a_lone_box_gets_its_caption_and_its_outline():
    picture = drawn([(100, 100, 300, 300)], (np.float32([(100, 100), (300, 100), (100, 300)]),))
    assert picture[88:98, 100:130].any() and not picture[:80].any()
    assert tuple(picture[200, 200]) == colour(0)


def test_names_are_drawn_only_with_a_font_that_has_them():
    assert Path(font_for("кот ψ é")).is_file()
    assert font_for("\U0010fffd") is None


@pytest.mark.parametrize("is_zipped", [False, True])
def test_inspect_shows_what_is_read(tmp_path, capsys, is_zipped):
    for part in ("train", "test"):
        toy.picture(tmp_path / "set" / part / f"{part}.jpg")
        gone = dict(id=9, file_name="gone.jpg")
        samples.coco(
            tmp_path / "set" / part, f"{part}.jpg", lambda c, x=gone: c["images"].append(x)
        )
    source = tmp_path / "set"
    source = shutil.make_archive(source, "zip", source) if is_zipped else str(source)
    for part in ("train", "test"):
        assert main(["inspect", source, "--part", part, "--out", str(tmp_path / "set/out")]) == 0
        printed = capsys.readouterr().out
        assert f"Format: COCO\nPart: {part}" in printed and "gone.jpg" in printed
        assert "| кот / cat | 1     |" in printed
    coco = COCO(tmp_path / "set/out/labels.json")
    file = Path(coco.imgs[1]["file_name"])
    assert file.is_absolute() and file.read_bytes() == (tmp_path / "set/test/test.jpg").read_bytes()
    assert [one["bbox"] for one in coco.anns.values()] == [[8, 8, 32, 40], [52, 16, 36, 40]]
    assert [one.name for one in (tmp_path / "set/out/labelled").iterdir()] == ["test.jpg"]


def test_inspect_names_what_learning_would_refuse_and_spares_the_labels(tmp_path, capsys):
    toy.picture(tmp_path / "a.jpg", size=(200, 100))
    labels = samples.coco(tmp_path).read_bytes()
    assert main(["inspect", str(tmp_path)]) == 1
    assert "200 x 100 but its labels say 96 x 64" in capsys.readouterr().out
    assert main(["inspect", str(tmp_path), "--out", str(tmp_path)]) == 1
    assert "not ours" in capsys.readouterr().err
    assert (tmp_path / "labels.json").read_bytes() == labels


def test_inspect_fails_where_there_is_no_box(tmp_path, capsys):
    toy.picture(tmp_path / "a.jpg")
    toy.write(tmp_path / "a.xml", toy.voc_xml([]))
    assert main(["inspect", str(tmp_path)]) == 1
    assert "no box to learn from" in capsys.readouterr().out


def test_inspect_loads_nothing_slow(tmp_path):
    toy.picture(tmp_path / "a.jpg")
    code = (
        "import sys; from kfsod.cli import main; assert main(sys.argv[1:]) == 0; "
        "assert not {'torch', 'matplotlib', 'av', 'tifffile'} & sys.modules.keys()"
    )
    arguments = ["inspect", samples.voc(tmp_path), "--out", tmp_path / "out"]
    assert subprocess.run([sys.executable, "-c", code, *arguments]).returncode == 0


def test_errors_are_told_apart(tmp_path):
    truth = [([100 * i, 0, 100 * i + 50, 50], 0, False) for i in range(4)]
    found = [(truth[0][0], 0, 0.9), (truth[1][0], 1, 0.9), ([200, 0, 220, 50], 0, 0.9)]
    found += [([0, 200, 50, 250], 0, 0.8), (truth[3][0], 0, 0.1)]
    report = Report.of([result(found, truth)], NAMES[::-1], [0.5, 0.5])
    expected = {"found": 1, "misnamed": 1, "loose": 1, "missed": 1, "false alarms": 1}
    assert report.outcomes == {NAMES[1]: expected} and report.totals == expected
    assert report.plot(tmp_path)[0].stat().st_size > 5000


def test_mislabelled_and_odd_examples_are_reported():
    kinds = torch.tensor([0, 0, 0, 0, 1, 1, 1, 1, 1, 2])
    labels = torch.tensor([0, 0, 0, 0, 0, 1, 1, 1, 1, 1])
    vectors = normalize(torch.eye(64)[kinds] + 0.02 * torch.randn(10, 64), dim=1)
    assert find_suspects(vectors, labels, ["a", "b"]) == [(4, "b"), (9, None)]
