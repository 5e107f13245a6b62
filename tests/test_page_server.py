"""What stands behind the page: its labels, models and exports, through its HTTP interface."""

import json
from contextlib import contextmanager
from pathlib import Path
from secrets import token_hex

import cv2
import numpy as np
import pytest
from fastapi.testclient import TestClient

from kfsod.core.labelled import count_boxes
from kfsod.errors import InputError
from kfsod.formats.class_file import LearntClasses
from kfsod.formats.example_sources import gather_examples
from kfsod.serve.page import background, worker
from kfsod.serve.page.app import page_app
from kfsod.serve.page.learners import Learners
from kfsod.serve.page.photos import photo_id
from kfsod.serve.page.quality import set_aside
from kfsod.serve.page.start import Source
from kfsod.serve.page.views import workspace_key
from kfsod.serve.page.workspace import Workspace
from squares import BLUE, RED, SMALL_RED, ColourLearners, eventually, write_photos
from stand_in import detections, rows, visible_files

CLASSES = {name: dict(id=token_hex(8), name=name, number=at) for at, name in enumerate("rb")}


def box(corners, name="r", kind="drawn"):
    return dict(id=token_hex(8), corners=corners, class_id=CLASSES[name]["id"], kind=kind)


class Tab:
    """Does over HTTP what the page does. Photos go by their numbers."""

    def __init__(self, workspace):
        self.workspace, self.learners = workspace, workspace.models.learners
        self.http = TestClient(
            page_app(workspace), f"http://localhost/api/{workspace_key(workspace)}"
        )

    def edit(self, number, **change):
        photos = {photo_id(f"{number}.png"): change}
        return self.http.post("edits", json=dict(put_classes=[*CLASSES.values()], photos=photos))

    def state(self, number=0, **question):
        question.update(tab="one", photo=photo_id(f"{number}.png"))
        return self.http.post("state", json=question).json()

    def suggested(self, number):
        eventually(lambda: self.state(number)["work"]["is_up_to_date"])
        return {tuple(one["corners"]) for one in self.state(number)["photo"]["suggestions"]}

    def export(self, **order):
        assert self.http.post("export", json=order).status_code == 200
        return self.job_at_end()

    def job_at_end(self):
        eventually(lambda: self.state()["work"]["job"]["state"] != "running")
        return self.state()["work"]["job"]


@contextmanager
def opened(photos, *sources, learners=None):
    with Workspace(photos, None, sources, learners or ColourLearners()) as workspace:
        workspace.start()
        tab = Tab(workspace)
        with tab.http:
            yield tab


@pytest.fixture
def photos(tmp_path):
    return write_photos(tmp_path / "photos", 8)


@pytest.fixture
def tab(photos):
    with opened(photos) as tab:
        yield tab


@pytest.fixture
def tunes_at_once(monkeypatch):
    monkeypatch.setattr(background, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(worker, "_NAP_SECONDS", 0.02)


def test_one_box_brings_the_others_and_the_next_photo_is_searched_ahead(tab):
    tab.edit(0, put=[box(RED[0])])
    assert tab.suggested(0) == {*RED[1:], SMALL_RED}
    tab.state(0, ahead=[photo_id("1.png")])
    eventually(lambda: tab.workspace.assistant.found(photo_id("1.png")))
    assert len(tab.state(1)["photo"]["suggestions"]) == 5


def test_learn_reads_rejected_boxes_as_negatives_and_done_photos_as_complete(tab):
    loose = (15, 15, 90, 90)  # It shows an object, so it must not teach what to leave out.
    rejected = [box(corners, kind="rejected") for corners in (RED[1], loose)]
    tab.edit(0, put=[box(RED[0]), *rejected])
    tab.edit(1, put=[box(BLUE[0], "b", "accepted")], done=True)
    tab.edit(2, done=True)
    examples = gather_examples([tab.workspace.store.file], [], False, None)
    assert count_boxes(one.record for one in examples) == {"r": 1, "b": 1, "not": 1}
    assert [set(one.complete_for) for one in examples] == [set(), {"r", "b"}, {"r", "b"}]
    assert RED[1] not in tab.suggested(0)
    assert tab.suggested(1) == set()


def test_edits_outlast_the_server_and_the_photos_never_change(photos):
    before = visible_files(photos)
    with opened(photos) as tab:
        tab.edit(0, put=[box((1.25, 2, 30.5, 40)), box(RED[1], kind="rejected")], done=True)
        labels, boxes = tab.state()["labels"], tab.state()["photo"]["boxes"]
        with pytest.raises(InputError, match="is open in another"):
            Workspace(photos, None, [], ColourLearners())
    with opened(photos) as tab:
        assert (tab.state()["labels"], tab.state()["photo"]["boxes"]) == (labels, boxes)
    assert visible_files(photos) == before


def test_removing_a_class_is_undone_with_all_its_boxes(tab):
    tab.edit(0, put=[box(RED[0]), box(BLUE[0], "b")], done=True)
    tab.edit(1, put=[box(RED[1])])
    before = tab.state()["labels"]
    undo = tab.http.post("edits", json=dict(drop_classes=[CLASSES["r"]["id"]])).json()["undo"]
    assert [one["examples"] for one in tab.state()["labels"]["classes"]] == [1]
    tab.http.post("edits", json=undo)
    assert tab.state()["labels"] == before | dict(revision=before["revision"] + 2)
    assert len(tab.state()["photo"]["done_for"]) == 2


def test_a_bad_edit_is_refused_whole(tab):
    tab.edit(0, put=[box(RED[0])])
    saved = tab.workspace.store.file.read_bytes()

    def named(name):
        new = dict(id=token_hex(8), name=name, number=5)
        return tab.http.post("edits", json=dict(put_classes=[new]))

    for answer, words in [
        (tab.edit(0, put=[box(RED[1]), box((500, 0, 600, 50))]), "must cover a part"),
        (tab.edit(0, put=[box(RED[1]) | dict(class_id="gone")]), "has been removed"),
        (tab.edit(99, done=True), "no such photo"),
        (named(" r "), "already"),
        (named(" "), "needs a name"),
        (named("not"), "kept for rejected"),
    ]:
        assert answer.status_code == 422
        assert words in answer.json()["detail"]
    assert tab.workspace.store.file.read_bytes() == saved


def test_a_label_file_of_another_program_is_never_overwritten(photos):
    with opened(photos) as tab:
        tab.edit(0, done=True)
        file = tab.workspace.store.file
        file.write_text('{"images": []}')
        assert "another program has changed it" in tab.edit(1, done=True).json()["detail"]
    with pytest.raises(InputError, match="was not written by this page"):
        Workspace(photos, None, [], ColourLearners())
    assert file.read_text() == '{"images": []}'


def test_it_starts_from_a_label_set_once(photos, tmp_path):
    (tmp_path / "yolo").mkdir()
    (tmp_path / "yolo/classes.txt").write_text("red\n")
    (tmp_path / "yolo/3.txt").write_text("0 0.1125 0.15 0.125 0.166667\n")
    source = Source(tmp_path / "yolo", complete=True)
    with opened(photos, source) as tab:
        (first,) = tab.state(3)["photo"]["boxes"]
        assert first["corners"] == list(RED[0])
        assert tab.state()["labels"]["marks"] == {photo_id("3.png"): [1, True]}
        assert tab.suggested(0) == {*RED, SMALL_RED}
        tab.edit(3, drop=[first["id"]], done=False)
    with opened(photos, source) as tab:
        assert tab.state(3)["photo"]["boxes"] == []


def test_only_images_inside_the_folder_are_served(photos, tmp_path):
    private = write_photos(tmp_path / "private", 1) / "0.png"
    (photos / "link.png").symlink_to(private)
    (photos / "notes.txt").write_text("private")
    with opened(photos) as tab:
        (photos / "1.png").unlink()
        (photos / "1.png").symlink_to(private)
        for name in ("link.png", "1.png", "notes.txt", "../private/0.png"):
            assert tab.http.get(f"photos/{photo_id(name)}/thumbnail").status_code == 422
        assert tab.http.get("export/labels.json").status_code == 404
        part = dict(side=100, region=RED[0])
        jpeg = tab.http.get(f"photos/{photo_id('0.png')}/picture", params=part).content
    pixels = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)
    np.testing.assert_allclose(pixels, np.full((50, 50, 3), (0, 0, 255)), atol=3)


def test_quality_comes_only_from_done_photos_that_were_not_learnt(tab, tunes_at_once):
    truth = [(corners, "r") for corners in (*RED, SMALL_RED)] + [(BLUE[0], "b")]
    for number in range(5):
        assert tab.state()["work"]["quality"] is None
        tab.edit(number, put=[box(*one) for one in truth], done=True)
    quality = eventually(
        lambda: (one := tab.state()["work"]["quality"]) and one["is_tuned"] and one
    )
    assert (quality["photos"], quality["objects"]) == (2, 12)
    assert quality["recall"] == quality["precision"] == pytest.approx(100 * 5 / 6)
    assert tab.state(threshold=0.1)["work"]["quality"]["recall"] == 100
    learnt = {one.record.path.name for one in tab.workspace.models.tuned.detector.examples}
    assert len(learnt) <= 3
    assert "1.png" not in learnt


def test_the_only_examples_of_a_class_are_never_set_aside(tab):
    for number in range(6):
        rare = [box(BLUE[0], "b")] if number == 1 else []
        tab.edit(number, put=[*map(box, (*RED, SMALL_RED)), *rare], done=True)
    labels = tab.workspace.store.labels
    assert set_aside(labels, labels.counts) == [photo_id("5.png"), photo_id("0.png")]


def test_suggestions_go_on_while_it_tunes_and_then_it_takes_the_tuned_model(tab, tunes_at_once):
    tab.learners.may_finish.clear()
    tab.edit(0, put=[box(RED[0])])
    eventually(lambda: (tab.state()["work"]["background"] or {}).get("title") == "Tuning")
    assert len(tab.suggested(1)) == 5
    assert tab.state()["work"]["model"] == "quick"
    tab.learners.may_finish.set()
    eventually(lambda: tab.state()["work"]["model"] == "tuned")
    tab.edit(0, put=[box(BLUE[0], "b")])
    assert BLUE[1] in tab.suggested(0)


def test_a_run_keeps_the_users_boxes_and_names_unreadable_photos(tab, photos):
    tab.edit(0, put=[box(RED[0])], done=True)
    tab.edit(1, put=[box(RED[0], kind="rejected"), box(BLUE[0], "b")])
    (photos / "2.png").write_bytes(b"broken")
    job = tab.export(kind="all", formats=["yolo"])
    folder = tab.workspace.store.folder / "export-1"
    assert (job["photos"], job["counts"]) == (7, dict(r=1 + 3 + 5 * 4, b=6 * 2))
    assert ["2.png" in line for line in job["left_out"]] == [True]
    assert len(detections(folder)["annotations"]) == 36
    assert [row[1:3] for row in rows(folder / "counts.csv")[1:3]] == [["1", "0"], ["3", "2"]]
    assert (folder / "yolo/data.yaml").exists()
    assert tab.http.get("export/counts.csv").content == (folder / "counts.csv").read_bytes()
    assert tab.export(kind="done")["counts"] == dict(r=1, b=0)
    assert len(detections(folder)["annotations"]) == 36


def test_an_export_can_be_stopped_and_never_overwrites(tab):
    assert "draw a box first" in tab.export(kind="classes")["problem"]
    tab.edit(0, put=[box(RED[0])])
    tab.learners.may_finish.clear()
    tab.http.post("export", json=dict(kind="classes"))
    assert "is running" in tab.http.post("export", json=dict(kind="all")).json()["detail"]
    tab.http.post("export/stop")
    assert tab.job_at_end()["state"] == "stopped"
    tab.learners.may_finish.set()
    names = [tab.export(kind="classes")["files"] for _ in range(2)]
    assert names == [["classes-1.kfsod"], ["classes-2.kfsod"]]
    assert json.loads(tab.http.get("export/classes-2.kfsod").content) == ["r"]


def test_a_model_that_cannot_load_is_reported_and_drawing_goes_on(photos):
    with opened(photos, learners=Learners("no_such_model")) as tab:
        assert "no_such_model" in eventually(lambda: tab.state()["work"]["problem"])
        assert tab.edit(0, put=[box(RED[0])]).status_code == 200


def test_the_real_model_suggests_saves_and_starts_from_its_class_file(tmp_path):
    photos = write_photos(tmp_path / "photos", 1)
    learners = Learners(effort="quick", cells=16)
    with opened(photos, learners=learners) as tab:
        tab.edit(0, put=[box(RED[0])])
        centres = np.array(list(tab.suggested(0))).reshape(-1, 2, 2).mean(axis=1)
        assert np.abs(centres - (145, 45)).max(axis=1).min() < 10
        file = Path(tab.export(kind="classes")["path"])
    assert LearntClasses.load(file).classes.names == ("r",)
    others = write_photos(tmp_path / "others", 1)
    with opened(others, Source(file), learners=learners) as tab:
        eventually(lambda: tab.state()["work"]["model"] == "tuned")
        assert [one["examples"] for one in tab.state()["labels"]["classes"]] == [1]
        assert tab.suggested(0)
