"""What a class file keeps when it is added to, and when a later release opens it."""

import toy
from kfsod.apis import FewShotInferencer
from kfsod.cli import main
from kfsod.core.labelled import count_boxes
from kfsod.core.settings import LearningSettings
from kfsod.formats.class_file import LearntClasses
from kfsod.formats.example_sources import gather_examples
from test_examples import write_format_1


def labels(folder, classes):
    """One picture for each class."""
    return str(toy.coco_file(folder / "labels.json", folder, classes, prefix=classes))


def boxes_of(examples):
    return count_boxes(example.record for example in examples)


def test_adding_examples_keeps_the_model_and_the_settings(tmp_path):
    file, model = tmp_path / "a.kfsod", "kfsod_dinov2_voc_split1"
    choices = ["--model", model, "--effort", "quick", "--no-mirror", "--cells", "8"]
    assert main(["learn", labels(tmp_path / "first", "a"), "--out", str(file), *choices]) == 0
    assert main(["learn", str(file), labels(tmp_path / "more", "b"), "--out", str(file)]) == 0
    stored = LearntClasses.load(file)
    assert stored.base.name == model
    assert stored.settings == LearningSettings(effort="quick", mirror=False, cells=8)
    assert boxes_of(stored.examples) == dict(a=2, b=2)


def test_format_1_is_learnt_again_once_and_left_as_it_is(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("kfsod.apis.inferencer.cache_folder", lambda: tmp_path / "cache")
    examples = gather_examples([labels(tmp_path, "ab")])
    file = write_format_1(tmp_path / "old.kfsod", examples, weights={}, bank={})
    content, inferencer = file.read_bytes(), FewShotInferencer(effort="quick", cells=8)

    inferencer.load(file)
    (notice,) = caplog.messages
    assert "old.kfsod: was learnt with other weights" in notice and "learnt again" in notice
    first = inferencer.identity

    def refuse_to_learn(stage, done, total):
        raise AssertionError(f"{stage} ran again")

    inferencer.load(file, progress=refuse_to_learn)
    assert (caplog.messages, inferencer.identity) == ([notice], first)
    assert inferencer.classes == ("a", "b")
    assert boxes_of(inferencer.learnt.examples) == dict(a=2, b=2)
    assert file.read_bytes() == content
    (kept,) = (tmp_path / "cache").rglob("*.kfsod")
    assert LearntClasses.load(kept).examples == [], "the cache holds no photo"
