"""Learning and detecting with the released model, on the bundled photos, briefly tuned."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import toy
from kfsod.apis import FewShotInferencer, load_config
from kfsod.apis.zoo import zoo_weights
from kfsod.cli import main
from kfsod.core.images import read_image
from kfsod.datasets.benchmarks.sample import SAMPLE
from kfsod.errors import InputError
from kfsod.formats.class_file import LearntClasses
from kfsod.formats.label_sets import read_labels

BRIEF = {"tuning.views.cells": 12_000, "tuning.steps": 15}
PHOTOS = {int(record.path.stem): record for record in read_labels(SAMPLE / "train.json")}
STARFISH, PENGUINS, NEW_STARFISH = (1, 2, 3), (7, 51), 10


def example(number, rename=None):
    record = PHOTOS[number]
    names = [rename or name for name in record.names]
    return dict(image=record.path, bboxes=record.boxes, labels=names)


def brief(**settings):
    inferencer = FewShotInferencer(**settings)
    inferencer.cfg.merge_from_dict(BRIEF)
    return inferencer


@pytest.fixture(scope="module")
def learnt():
    inferencer = brief()
    summary = inferencer.learn([example(number) for number in STARFISH + PENGUINS])
    assert {name: one.examples for name, one in summary.items()} == dict(penguin=3, starfish=5)
    return inferencer


@pytest.fixture(scope="module")
def class_file(learnt, tmp_path_factory):
    file = tmp_path_factory.mktemp("classes") / "sea.kfsod"
    learnt.save(file)
    return file


def predict(inferencer, image, **settings):
    found = inferencer(image, **settings)["predictions"][0]
    return {key: value for key, value in found.items() if key != "img_path"}


def test_it_finds_the_object_once_and_nothing_where_there_is_none(learnt):
    found = predict(learnt, PHOTOS[NEW_STARFISH].path)
    assert found["label_names"] == ["starfish"]
    np.testing.assert_allclose(found["bboxes"], PHOTOS[NEW_STARFISH].boxes, atol=25)
    for image in (np.full((300, 400, 3), 128, np.uint8), np.zeros((1, 1), np.uint8)):
        assert predict(learnt, image)["bboxes"] == []


def test_paths_pil_images_arrays_and_batches_agree(learnt, tmp_path):
    pixels = read_image(PHOTOS[NEW_STARFISH].path)
    picture = Image.fromarray(pixels[..., ::-1])
    picture.save(tmp_path / "a.png")
    inputs = [
        str(tmp_path / "a.png"),
        picture.convert("RGBA"),
        pixels,
        pixels.astype(np.uint16) * 257,
    ]
    results = learnt(inputs, batch_size=4, return_vis=True, return_datasamples=True)
    for sample, drawn in zip(results["predictions"], results["visualization"], strict=True):
        assert sample.pred_instances.bboxes.tolist() == predict(learnt, pixels)["bboxes"]
        assert drawn.shape == pixels.shape


def test_a_new_process_gives_the_same_detections_and_survives_a_bad_image(
    learnt, class_file, tmp_path
):
    photo = PHOTOS[NEW_STARFISH].path
    toy.write(tmp_path / "in/good.jpg", photo.read_bytes())
    toy.write(tmp_path / "in/bad.jpg", "not an image")
    command = [sys.executable, "-m", "kfsod", "detect", class_file, tmp_path / "in"]
    done = subprocess.run([*command, "--out", tmp_path / "out"], capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr == f"kfsod: {tmp_path / 'in/bad.jpg'}: not a readable image\n"
    content = json.loads((tmp_path / "out/detections.json").read_text())
    scores = [annotation["score"] for annotation in content["annotations"]]
    assert scores == pytest.approx(predict(learnt, photo)["scores"], abs=1e-4)
    assert (tmp_path / "out/drawn/good.jpg").is_file()


@pytest.mark.parametrize(
    ("labelled_set", "message"),
    [
        ("absent", "kfsod: absent: no such file or folder\n"),
        (".", "kfsod: a.kfsod: no such file\n"),  # This one gets as far as importing MMDetection.
    ],
)
def test_eval_prints_no_remarks_on_optional_packages(tmp_path, labelled_set, message):
    toy.coco_file(tmp_path / "labels.json", tmp_path, "ab")
    command = [sys.executable, "-m", "kfsod", "eval", "a.kfsod", labelled_set]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("", message)


def test_finished_results_are_kept_on_ctrl_c(learnt, tmp_path):
    def interrupt(stage, done, total):
        if (stage, done) == ("Detecting", 1):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        learnt([PHOTOS[NEW_STARFISH].path, PHOTOS[1].path], out_dir=tmp_path, progress=interrupt)
    assert len(json.loads((tmp_path / "detections.json").read_text())["images"]) == 1


def test_a_class_file_alone_learns_the_same_again(learnt, class_file):
    again = brief()
    again.learn(class_file)
    assert predict(again, PHOTOS[NEW_STARFISH].path) == predict(learnt, PHOTOS[NEW_STARFISH].path)


def test_adding_renames_repeated_boxes_and_negatives_are_never_reported(class_file):
    inferencer = brief()
    more = [example(1), *(example(number, "not: bird") for number in PENGUINS), example(40)]
    summary = inferencer.learn([class_file, *more], negatives=PHOTOS[55].path)
    counts = {name: one.examples for name, one in summary.items()}
    assert counts == {"fish": 1, "starfish": 5, "not: bird": 3}
    assert inferencer.classes == ("fish", "starfish")
    assert predict(inferencer, PHOTOS[7].path)["bboxes"] == []


def test_other_weights_are_refused_with_the_way_out(class_file):
    with pytest.raises(InputError, match=r"other weights.*kfsod learn"):
        FewShotInferencer("kfsod_dinov2_voc_split1").load(class_file)


def test_bad_class_files_say_what_is_wrong(class_file, tmp_path):
    content = class_file.read_bytes()
    with safe_open(class_file, "pt") as opened:
        save_file(
            load_file(class_file), tmp_path / "new", opened.metadata() | {"kfsod_format": "3"}
        )
    torch.save(dict(code=print), tmp_path / "pickle")
    cases = {
        "cut short": toy.write(tmp_path / "cut", content[:-9]),
        "checksum": toy.write(tmp_path / "flipped", content[:-9] + b"123456789"),
        "newer release": tmp_path / "new",
        "not a class file": tmp_path / "pickle",
        "as a class file": zoo_weights("kfsod_dinov2"),
    }
    for cause, file in cases.items():
        with pytest.raises(InputError, match=cause):
            LearntClasses.load(file)


def test_learn_from_crops_and_eval_on_the_command_line(tmp_path, capsys):
    for number in STARFISH:
        with Image.open(PHOTOS[number].path) as photo:
            (tmp_path / "crops/starfish").mkdir(parents=True, exist_ok=True)
            photo.crop(PHOTOS[number].boxes[0].tolist()).save(
                tmp_path / f"crops/starfish/{number}.png"
            )
    photo = PHOTOS[NEW_STARFISH]
    toy.write(tmp_path / "set/a.jpg", photo.path.read_bytes())
    toy.write(tmp_path / "set/a.xml", toy.voc_xml([("starfish", photo.boxes[0], False)], header=""))
    load_config("kfsod_dinov2", BRIEF).dump(tmp_path / "brief.py")
    model = ["--model", str(tmp_path / "brief.py"), "--weights", str(zoo_weights("kfsod_dinov2"))]

    learn = ["learn", str(tmp_path / "crops"), "--out", str(tmp_path / "a.kfsod"), *model]
    assert main(learn) == 0
    assert main(learn) == 1, "an existing class file is added to, or left alone"
    score = [
        "eval",
        str(tmp_path / "a.kfsod"),
        str(tmp_path / "set"),
        "--out",
        str(tmp_path),
        *model,
    ]
    assert main(score) == 0
    row = next(line for line in capsys.readouterr().out.splitlines() if line.startswith("| all"))
    assert float(row.split("|")[3]) == 100
    assert (tmp_path / "precision-recall-1.png").is_file()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("learn absent --out a.kfsod", "absent: no such file"),
        ("learn . --out labels.json", "must end in .kfsod"),
        ("learn . --out a.kfsod --model nope", "nope: neither a config"),
        ("learn . --out a.kfsod --device abacus", "abacus"),
        ("detect a.kfsod absent --out out", "absent: no such file"),
        ("detect a.kfsod . --out a.jpg", "a.jpg: is a file"),
        ("detect . . --out out", "found no COCO"),
    ],
)
def test_a_mistake_gets_one_line(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    toy.picture(tmp_path / "a.jpg")
    assert main(arguments.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_help_imports_no_torch():
    code = "import sys, kfsod.cli; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
