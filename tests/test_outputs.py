"""Exports, drawing, and the analyses that learn and eval print."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from mmengine.structures import InstanceData
from torch.nn.functional import normalize

import toy
from kfsod.apis.drawing import draw, font_for
from kfsod.apis.output_folder import OutputFolder
from kfsod.apis.report import Report
from kfsod.apis.review import find_suspects
from kfsod.datasets import read_labels
from kfsod.errors import InputError
from test_metrics import result

NAMES = ("=1+1", '../<кот> & "$x^$", 猫')


def detections():
    boxes, scores = torch.tensor(toy.BOXES).float(), torch.tensor([0.9, 0.5])
    return InstanceData(bboxes=boxes, scores=scores, labels=torch.tensor([0, 1]))


def run(inputs, folder, formats=()):
    output = OutputFolder(folder, formats)
    for image in output.open(inputs):
        picture = draw(np.zeros((64, 96, 3), np.uint8), detections(), NAMES)
        output.add(image, (96, 64), detections(), NAMES, dict(drawn=picture))
    output.write(NAMES)
    output.remove_earlier()


@pytest.mark.parametrize("export", ["detections.json", "voc", "yolo"])
def test_exports_read_back_as_typed(tmp_path, export):
    run(toy.picture(tmp_path / "in/a.png"), tmp_path / "out", ["voc", "yolo"])
    if export == "yolo":
        toy.picture(tmp_path / "out/yolo/images/a.png")
    (record,) = read_labels(tmp_path / "out" / export, image_root=tmp_path / "in")
    assert record.names == NAMES
    np.testing.assert_allclose(record.boxes, toy.BOXES, atol=0.01)


def test_a_spreadsheet_gets_text_and_no_formula(tmp_path):
    run(toy.picture(tmp_path / "@a.png"), tmp_path / "out", ["csv"])
    with (tmp_path / "out/detections.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = [(row["file_name"], row["class"]) for row in csv.DictReader(file)]
    assert rows == [("'@a.png", "'=1+1"), ("'@a.png", NAMES[1])]


def test_images_of_one_name_keep_their_own_outputs_and_a_rerun_skips_them(tmp_path):
    names = ["x/a.jpg", "x/a.png", "y/a.jpg"]
    for name in names:
        toy.picture(tmp_path / name)
    for _ in range(2):
        run(tmp_path, tmp_path, ["voc"])
        content = json.loads((tmp_path / "detections.json").read_text("utf-8"))
        assert [image["file_name"] for image in content["images"]] == names
        assert len(list(tmp_path.glob("drawn/*/*"))) == len(list(tmp_path.glob("voc/*/*"))) == 3


def test_inputs_and_other_peoples_files_are_never_overwritten(tmp_path):
    image = toy.picture(tmp_path / "theirs/drawn/a.jpg")
    with pytest.raises(InputError, match="not ours to overwrite"):
        run(image, tmp_path / "theirs")
    run(image, tmp_path / "ours")
    with pytest.raises(InputError, match="would be overwritten"):
        run(tmp_path / "ours/drawn", tmp_path / "ours")


@pytest.mark.parametrize("name", ["voc/a.xml", "voc/mine.xml", "detections.json"])
def test_a_second_run_keeps_what_the_user_corrected_or_added(tmp_path, name):
    image = toy.picture(tmp_path / "a.jpg")
    run(image, tmp_path / "out", ["voc"])
    file = toy.write(tmp_path / "out" / name, "corrected")
    with pytest.raises(InputError, match=f"{file.name}: .* not ours"):
        run(image, tmp_path / "out", ["voc"])
    assert file.read_text() == "corrected"


def test_a_second_run_leaves_nothing_of_the_first(tmp_path):
    run(toy.picture(tmp_path / "é\n.jpg"), tmp_path / "out", ["voc", "csv"])
    run(toy.picture(tmp_path / "b.jpg"), tmp_path / "out")
    left = {file.name for file in (tmp_path / "out").rglob("[!.]*.*")}
    assert left == {"b.jpg", "detections.json"}


def test_names_are_drawn_only_with_a_font_that_has_them():
    assert Path(font_for("кот ψ é")).is_file()
    assert font_for("\U0010fffd") is None


def test_errors_are_told_apart(tmp_path):
    truth = [([100 * i, 0, 100 * i + 50, 50], 0, False) for i in range(4)]
    found = [(truth[0][0], 0, 0.9), (truth[1][0], 1, 0.9), ([200, 0, 220, 50], 0, 0.9)]
    found += [([0, 200, 50, 250], 0, 0.8), (truth[3][0], 0, 0.1)]
    report = Report.of([result(found, truth)], NAMES[::-1], score_thr=0.5)
    expected = {"found": 1, "misnamed": 1, "loose": 1, "missed": 1, "false alarms": 1}
    assert report.outcomes == {NAMES[1]: expected}
    assert report.plot(tmp_path)[0].stat().st_size > 5000


def test_mislabelled_and_odd_examples_are_reported():
    kinds = torch.tensor([0, 0, 0, 0, 1, 1, 1, 1, 1, 2])
    labels = torch.tensor([0, 0, 0, 0, 0, 1, 1, 1, 1, 1])
    vectors = normalize(torch.eye(64)[kinds] + 0.02 * torch.randn(10, 64), dim=1)
    assert find_suspects(vectors, labels, ["a", "b"]) == [(4, "b"), (9, None)]
