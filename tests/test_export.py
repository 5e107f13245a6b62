"""Exported ONNX files, and the light install that runs them."""

import json
import os
import shutil
import subprocess
import sys
from configparser import ConfigParser
from pathlib import Path

import numpy as np
import onnx
import pytest

import kfsod
import toy
from kfsod.apis import FewShotInferencer
from kfsod.apis.zoo import load_model
from kfsod.cli import main
from kfsod.core.boxes import box_ious
from kfsod.datasets.benchmarks.sample import SAMPLE
from kfsod.errors import InputError
from kfsod.formats.label_sets import read_labels
from kfsod.onnx_session import Session
from kfsod.runtime import ExportedDetector
from kfsod.runtime.export import export

PHOTOS = {int(record.path.stem): record for record in read_labels(SAMPLE / "train.json")}
EXAMPLES, NEW_STARFISH = (1, 2, 3, 7), PHOTOS[10]
LIGHT_SETUP = Path(__file__).parents[1] / "light/setup.cfg"


@pytest.fixture(scope="module")
def learnt():
    inferencer = FewShotInferencer(effort="quick", cells=20)
    records = [PHOTOS[number] for number in EXAMPLES]
    inferencer.learn([dict(image=one.path, bboxes=one.boxes, labels=one.names) for one in records])
    return inferencer


@pytest.fixture(scope="module")
def exported(learnt, tmp_path_factory):
    file = tmp_path_factory.mktemp("exported") / "sea.onnx"
    learnt.export(file)
    return file


@pytest.fixture(scope="module")
def session(exported):
    return Session(exported)


def test_it_gives_the_detections_of_the_class_file(learnt, exported):
    photos = [NEW_STARFISH.path, PHOTOS[7].path]
    detector = ExportedDetector(exported)
    assert detector.learnt_classes == learnt.learnt_classes
    wanted = learnt(photos)["predictions"]
    # Its 8-bit products move scores a little, and so may move a box across the threshold.
    for expected, found in zip(
        wanted, detector(photos, pred_score_thr=0.2)["predictions"], strict=True
    ):
        ious = box_ious(np.array(expected["bboxes"]), np.array(found["bboxes"]))
        same = ious.argmax(axis=1)
        assert ious.max(axis=1).min() > 0.85
        assert np.take(found["label_names"], same).tolist() == expected["label_names"]
        np.testing.assert_allclose(np.take(found["scores"], same), expected["scores"], atol=0.08)
        assert (
            np.delete(found["scores"], same).max(initial=0)
            < max(detector.learnt_classes.thresholds) + 0.08
        )
    assert {name for one in wanted for name in one["label_names"]} == {"penguin", "starfish"}


@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (1, 40), (40, 2), (12, 9)])
def test_the_graph_takes_a_blank_tile_of_any_size(session, rows, columns):
    stride = json.loads(session.metadata["kfsod"])["tiling"]["stride"]
    tile = np.full((rows * stride, columns * stride, 3), 128, np.uint8)
    boxes, scores, labels, naming, heat = session(tile)
    assert boxes.shape == (len(scores), 4) and scores.shape == labels.shape == naming.shape
    assert scores.max(initial=0) < 0.5
    assert heat.shape == (rows, columns)


def test_the_graph_is_standard_and_as_the_manual_says(exported):
    model = onnx.load(exported)
    onnx.checker.check_model(model)
    assert [(one.domain, one.version) for one in model.opset_import] == [("", 18)]
    assert {node.domain for node in model.graph.node} == {""} and not model.functions
    manual = (LIGHT_SETUP.parents[1] / "docs/export.md").read_text("utf-8")
    for value in (*model.graph.input, *model.graph.output):
        dtype = onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        assert f"| `{value.name}` | {dtype} |" in manual


def test_it_holds_no_photo_and_no_path(learnt, exported):
    content = exported.read_bytes()
    for example in learnt.learnt.examples:
        assert example.jpeg[:12] not in content, "the start of a JPEG file"
        assert example.pixels()[100, 100:120].tobytes() not in content
    for path in (PHOTOS[1].path.name, Path(kfsod.__file__).parent, exported.parent):
        assert os.fsencode(path) not in content


def test_a_model_that_cannot_be_exported_says_so_and_writes_nothing(learnt, tmp_path):
    model, _ = load_model("local_descriptor", None, "cpu")
    with pytest.raises(InputError, match="LocalDescriptorDetector cannot be exported"):
        export(model, learnt.predictor.bank, learnt.learnt_classes, tmp_path / "a.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("detect {} a.jpg --out out --no-mirror", "--no-mirror needs the class file"),
        ("detect {} a.jpg --out out --device cuda", "--device cuda needs the class file"),
        ("detect other.onnx a.jpg --out out", "other.onnx: not an ONNX file"),
        ("export {} --out new.onnx", "is exported already"),
        ("export a.kfsod --out other.onnx", "other.onnx: exists, and is not ours"),
        ("export a.kfsod --out a.kfsod", "must end in .onnx"),
    ],
)
def test_a_mistake_gets_one_line(exported, tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    toy.picture(tmp_path / "a.jpg")
    other = toy.write(tmp_path / "other.onnx", "another model")
    assert main([word.format(exported) for word in arguments.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and other.read_text() == "another model"


@pytest.fixture(scope="module")
def light(tmp_path_factory):
    """Runs `kfsod` with only the light install's modules, and none of the heavy packages."""
    folder, setup = tmp_path_factory.mktemp("light"), ConfigParser()
    setup.read(LIGHT_SETUP)
    for package in setup["options"]["packages"].split():
        below = Path(*package.split("."))
        (folder / below).mkdir()
        for file in (Path(kfsod.__file__).parents[1] / below).glob("*.py"):
            shutil.copy(file, folder / below)
    absent = ["torch", "mmcv", "mmdet", "mmengine", "onnx", "matplotlib", "av", "scipy"]
    code = (
        f"import sys; sys.path = {[str(folder), *sys.path]}; "
        f"sys.modules.update(dict.fromkeys({absent})); "
        "from kfsod.cli import main; sys.exit(main())"
    )

    def run(*arguments):
        command = [sys.executable, "-S", "-c", code, *arguments]  # -S hides an editable install.
        return subprocess.run(command, cwd=folder, capture_output=True, text=True)

    return run


def test_the_light_install_detects_and_scores(light, exported, tmp_path):
    done = light(
        "detect",
        exported,
        NEW_STARFISH.path,
        "--out",
        tmp_path,
        "--device",
        "cpu",
        "--format",
        "yolo",
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert "| starfish | 1 " in done.stdout and "1 detection in 1 image," in done.stdout
    done = light("eval", exported, tmp_path / "detections.json")
    assert "precision 100.0, recall 100.0" in done.stdout


@pytest.mark.parametrize("arguments", ["learn . --out a.kfsod", "train kfsod_demo"])
def test_the_light_install_says_what_needs_the_full_one(light, arguments):
    done = light(*arguments.split())
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1 and "need the full install" in line
