"""Exports, drawing, and the analyses that learn and eval print."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from torch.nn.functional import normalize

import toy
from kfsod.core.detections import Detections
from kfsod.errors import InputError
from kfsod.evaluation.report import Report
from kfsod.formats.drawing import draw, font_for
from kfsod.formats.label_sets import read_labels
from kfsod.formats.output_folder import OutputFolder
from kfsod.learning.review import find_suspects
from test_metrics import result

NAMES = ("=1+1", '../<кот> & "$x^$", 猫')


def detections():
    return Detections(np.float32(toy.BOXES), np.float32([0.9, 0.5]), np.array([0, 1]))


def run(inputs, folder, formats=(), names=NAMES, pictures=True):
    output = OutputFolder(folder, formats)
    for image in output.open(inputs):
        picture = draw(np.zeros((64, 96, 3), np.uint8), detections(), names)
        output.add(image, (96, 64), detections(), names, dict(drawn=picture) if pictures else {})
    output.write(names)


def listed(folder):
    content = json.loads((folder / "detections.json").read_text("utf-8"))
    return [image["file_name"] for image in content["images"]]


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
        assert listed(tmp_path) == names
        assert len(list(tmp_path.glob("drawn/*/*"))) == len(list(tmp_path.glob("voc/*/*"))) == 3


def test_inputs_and_other_peoples_files_are_never_overwritten(tmp_path):
    image = toy.picture(tmp_path / "theirs/drawn/a.jpg")
    with pytest.raises(InputError, match="not ours to overwrite"):
        run(toy.picture(tmp_path / "a.png"), tmp_path / "theirs")
    run(image, tmp_path / "ours")
    with pytest.raises(InputError, match="would be overwritten"):
        run(tmp_path / "ours/drawn", tmp_path / "ours")


@pytest.mark.parametrize("name", ["voc/a.xml", "drawn/a.jpg", "detections.json"])
def test_a_rerun_keeps_what_the_user_corrected(tmp_path, name):
    image = toy.picture(tmp_path / "a.jpg")
    run(image, tmp_path / "out", ["voc"])
    file = toy.write(tmp_path / "out" / name, "corrected")
    with pytest.raises(InputError, match=f"{file.name}: .* not ours"):
        run(image, tmp_path / "out", ["voc"])
    assert file.read_text() == "corrected"


def test_a_loop_of_runs_gives_what_one_run_does(tmp_path):
    images = [toy.picture(tmp_path / name) for name in ("é\n.jpg", "b.jpg")]
    images += [np.zeros((64, 96, 3), np.uint8)] * 2
    run(images, tmp_path / "once", ["voc", "yolo", "csv"])
    for image, formats in zip(images, (["voc"], [], ["yolo", "csv"], []), strict=True):
        run(image, tmp_path / "loop", formats)
    once, loop = (
        {file.relative_to(folder): file.read_bytes() for file in folder.rglob("[!.]*.*")}
        for folder in (tmp_path / "once", tmp_path / "loop")
    )
    assert loop == once and len(once) == 3 * 4 + 3


def test_later_runs_keep_namesakes_other_classes_and_corrections(tmp_path):
    out = tmp_path / "out"
    run(toy.picture(tmp_path / "x/a.jpg"), out, ["voc", "yolo"], names=("m", "n"))
    corrected = toy.write(out / "voc/a.xml", "corrected")
    run(toy.picture(tmp_path / "y/a.jpg"), out, names=("k", "m"))
    records = read_labels(out / "detections.json", image_root=tmp_path)
    assert listed(out) == ["x/a.jpg", "y/a.jpg"]
    assert [record.names for record in records] == [("m", "n"), ("k", "m")]
    assert yaml.safe_load((out / "yolo/data.yaml").read_text())["names"] == {0: "m", 1: "n", 2: "k"}
    assert corrected.read_text() == "corrected" and len(list(out.rglob("*.jpg"))) == 2


def test_searching_an_image_again_replaces_all_its_results(tmp_path):
    image, out = toy.picture(tmp_path / "a.jpg"), tmp_path / "out"
    run(image, out, ["voc", "csv"], names=("old", "older"))
    run(image, out, names=("new", "newer"), pictures=False)
    texts = [file.read_text("utf-8") for file in out.rglob("[!.]*.*")]
    assert len(texts) == 3 and all("newer" in text and "older" not in text for text in texts)


def test_without_its_detections_a_folder_starts_afresh(tmp_path):
    run(toy.picture(tmp_path / "a.jpg"), tmp_path / "out")
    (tmp_path / "out/detections.json").unlink()
    run(toy.picture(tmp_path / "b.jpg"), tmp_path / "out")
    assert listed(tmp_path / "out") == ["b.jpg"]


def test_the_users_images_are_searched_wherever_they_lie(tmp_path):
    toy.picture(tmp_path / "voc/a.jpg")
    run(tmp_path, tmp_path)
    assert listed(tmp_path) == ["a.jpg"]


def test_names_are_drawn_only_with_a_font_that_has_them():
    assert Path(font_for("кот ψ é")).is_file()
    assert font_for("\U0010fffd") is None


def test_errors_are_told_apart(tmp_path):
    truth = [([100 * i, 0, 100 * i + 50, 50], 0, False) for i in range(4)]
    found = [(truth[0][0], 0, 0.9), (truth[1][0], 1, 0.9), ([200, 0, 220, 50], 0, 0.9)]
    found += [([0, 200, 50, 250], 0, 0.8), (truth[3][0], 0, 0.1)]
    report = Report.of([result(found, truth)], NAMES[::-1], score_thr=0.5)
    expected = {"found": 1, "misnamed": 1, "loose": 1, "missed": 1, "false alarms": 1}
    assert report.outcomes == {NAMES[1]: expected} and report.totals == expected
    assert report.plot(tmp_path)[0].stat().st_size > 5000


def test_mislabelled_and_odd_examples_are_reported():
    kinds = torch.tensor([0, 0, 0, 0, 1, 1, 1, 1, 1, 2])
    labels = torch.tensor([0, 0, 0, 0, 0, 1, 1, 1, 1, 1])
    vectors = normalize(torch.eye(64)[kinds] + 0.02 * torch.randn(10, 64), dim=1)
    assert find_suspects(vectors, labels, ["a", "b"]) == [(4, "b"), (9, None)]
