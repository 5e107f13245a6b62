"""Runs that follow, overlap and interrupt one another in one folder."""

import hashlib
import json
import ntpath
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image

import toy
from kfsod.cli import main
from kfsod.core.images import read_image
from kfsod.core.labelled import read_pixels
from kfsod.errors import InputError
from kfsod.formats import listing_file, photo_paths
from kfsod.formats.inputs import list_images
from kfsod.formats.label_sets import read_labels
from stand_in import NAMES, StandIn, detections, listed, rows, visible_files

ALL = ["voc", "yolo", "csv", "label-studio"]
ARRAY = np.zeros((64, 96, 3), np.uint8)


def run(inputs, folder, formats=(), names=NAMES, **options):
    detector = StandIn(names)
    detector(inputs, out_dir=folder, formats=formats, **options)
    return detector.searches


def photos(folder, count):
    return [toy.picture(folder / f"{number:02}.jpg") for number in range(count)]


def yolo_names(out, stem):
    names = yaml.safe_load((out / "yolo/data.yaml").read_text("utf-8"))["names"]
    lines = (out / f"yolo/labels/{stem}.txt").read_text().splitlines()
    return tuple(names[int(line.split()[0])] for line in lines)


def test_images_of_one_name_keep_their_own_outputs_and_a_rerun_skips_them(tmp_path):
    names = ["x/a.jpg", "x/a.png", "y/a.jpg"]
    for name in names:
        toy.picture(tmp_path / name)
    assert [run(tmp_path, tmp_path, ALL) for _ in range(2)] == [3, 0]
    assert listed(tmp_path) == names
    assert len(list(tmp_path.glob("drawn/*/*"))) == len(list(tmp_path.glob("voc/*/*"))) == 3


@pytest.mark.parametrize("in_place", [False, True])
def test_a_loop_of_runs_gives_what_one_run_does(tmp_path, monkeypatch, in_place):
    monkeypatch.setattr(listing_file, "_COPIED_BYTES", 0 if in_place else 10**9)
    monkeypatch.setattr(listing_file, "_BATCH", 2)
    odd = [toy.picture(tmp_path / "é\n.tif")]
    odd.append(toy.write(tmp_path / os.fsdecode(b"\xff.png"), odd[0].read_bytes()))
    images = [*odd, *photos(tmp_path, 16), ARRAY, ARRAY]
    run(images, tmp_path / "once", ALL)
    for number, image in enumerate(images):
        run(image, tmp_path / "loop", ALL[: number // 2])
        assert len(listed(tmp_path / "loop")) == number + 1
    once = visible_files(tmp_path / "once")
    assert visible_files(tmp_path / "loop") == once and len(once) == 5 * len(images) + 6


def test_a_finished_image_is_searched_again_only_if_its_result_may_differ(tmp_path):
    image, out = toy.picture(tmp_path / "a.bmp"), tmp_path / "out"
    first = StandIn()(image, out_dir=out, no_save_vis=True)
    detector = StandIn()
    again = detector(image, out_dir=out, formats=["yolo"], return_vis=True)
    assert detector.searches == 0 and again["predictions"] == first["predictions"]
    assert again["visualization"][0].shape == ARRAY.shape
    assert {"drawn/a.jpg", "yolo/images/a.bmp"} <= visible_files(out).keys()

    assert [run(image, out, heat_maps=True) for _ in range(2)] == [1, 0]
    assert run(image, out, pred_score_thr=0.4) == run(image, out, names=("m", "n")) == 1
    status = image.stat()
    toy.picture(image, boxes=[])
    os.utime(image, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert run(image, out, names=("m", "n")) == 1 and listed(out) == ["a.bmp"]


def test_files_that_were_deleted_come_back_without_a_search(tmp_path):
    images, out = photos(tmp_path, 2), tmp_path / "out"
    run(images, out, ALL)
    whole = visible_files(out)
    for name in ("drawn/00.jpg", "voc/01.xml", "yolo/images/00.jpg", "counts.csv"):
        (out / name).unlink()
    assert run(images, out) == 0 and visible_files(out) == whole


KILLED = """
import os, sys
from kfsod.cli import detect, main
from stand_in import StandIn

def kill(searches):
    if searches == 3:
        os.kill(os.getpid(), int(sys.argv[1]))

detect.open_classes = lambda args: StandIn(before=kill)
main(sys.argv[2:])
assert "torch" not in sys.modules
"""


@pytest.mark.parametrize("kill", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_run_goes_on_where_it_stopped(tmp_path, kill):
    images, out = photos(tmp_path / "in", 5), tmp_path / "out"
    arguments = ["detect", "a.kfsod", tmp_path / "in", "--out", out, "--format", "yolo"]
    command = [sys.executable, "-c", KILLED, str(int(kill)), *arguments]
    assert subprocess.run(command, cwd=Path(__file__).parent).returncode in (-kill, 128 + kill)
    if kill == signal.SIGTERM:
        assert len(listed(out)) == len(list(out.glob("drawn/*"))) == 3
    assert run(images, out) == 2
    run(images, tmp_path / "unbroken", ["yolo"])
    assert visible_files(out) == visible_files(tmp_path / "unbroken")


@pytest.mark.parametrize("cut", [0, 40])
def test_a_kill_amid_a_write_loses_nothing(tmp_path, monkeypatch, cut):
    images, out = photos(tmp_path, 3), tmp_path / "out"
    run(images[0], out)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(listing_file.ListingFile, "_settle", lambda *args: sys.exit())
        run(images[1], out)
    os.truncate(out / "detections.json", (out / "detections.json").stat().st_size - cut)
    assert run(images, out) == 1 and len(listed(out)) == 3
    assert len(list(out.glob("*.old"))) == bool(cut)


def test_threads_share_one_detector_and_one_folder(tmp_path):
    images, out = photos(tmp_path, 12), tmp_path / "out"
    together = threading.Barrier(4, timeout=20)
    detector = StandIn(before=lambda searches: together.wait())
    with ThreadPoolExecutor(4) as threads:
        batches = [[*images[start::4], ARRAY] for start in range(4)]
        list(threads.map(lambda batch: detector(batch, out_dir=out, formats=ALL), batches))
    assert len(set(listed(out))) == len(list(out.glob("yolo/images/*"))) == 16
    assert len({one["id"] for one in detections(out)["annotations"]}) == 32


def test_a_run_that_starts_and_ends_within_another_keeps_its_results(tmp_path):
    images, out = photos(tmp_path, 3), tmp_path / "out"
    outer = StandIn(("m", "n")).stream(images[:2], out_dir=out, formats=["yolo"])
    next(outer)
    run(images[2], out, names=("k", "m"))
    list(outer)
    assert sorted(listed(out)) == ["00.jpg", "01.jpg", "02.jpg"]
    assert [yolo_names(out, one.stem) for one in images] == [("m", "n"), ("m", "n"), ("k", "m")]


def test_adding_an_image_takes_the_same_steps_after_many_results(tmp_path, monkeypatch):
    steps, connect = [], sqlite3.connect

    def counting(*args, **options):
        connection = connect(*args, **options)
        connection.set_progress_handler(lambda: steps.append(1), 1)
        return connection

    def steps_to_add(earlier):
        out = tmp_path / str(earlier)
        run([ARRAY] * earlier, out, ["csv", "voc"], no_save_vis=True)
        counts = []
        with monkeypatch.context() as patch:
            patch.setattr(sqlite3, "connect", counting)
            for image in photos(tmp_path, 5):
                steps.clear()
                run(image, out)
                counts.append(len(steps))
        return sorted(counts)[2]

    assert steps_to_add(400) < 1.2 * steps_to_add(40)


def test_inputs_and_other_peoples_files_are_never_overwritten(tmp_path):
    image = toy.picture(tmp_path / "theirs/drawn/a.jpg")
    with pytest.raises(InputError, match="not ours to overwrite"):
        run(toy.picture(tmp_path / "a.png"), tmp_path / "theirs")
    run(image, tmp_path / "ours", ["yolo"])
    with pytest.raises(InputError, match="would be overwritten"):
        run(tmp_path / "ours/yolo/images", tmp_path / "ours")


@pytest.mark.parametrize("name", ["voc/a.xml", "drawn/a.jpg", "detections.json", "counts.csv"])
def test_a_rerun_keeps_what_the_user_corrected(tmp_path, name):
    image = toy.picture(tmp_path / "a.jpg")
    run(image, tmp_path / "out", ["voc"])
    file = tmp_path / "out" / name
    corrected = toy.write(file, file.read_bytes().replace(b"1", b"2")).read_bytes()
    detector = StandIn(("m", "n"))
    with pytest.raises(InputError, match=f"{file.name}: was edited"):
        detector(image, out_dir=tmp_path / "out")
    assert file.read_bytes() == corrected and detector.searches == 0


def test_later_runs_keep_namesakes_other_classes_and_corrections(tmp_path):
    out, first = tmp_path / "out", toy.picture(tmp_path / "x/a.jpg")
    run(first, out, ["voc", "yolo"], names=("m", "n"))
    corrected = toy.write(out / "voc/a.xml", "corrected")
    run(toy.picture(tmp_path / "y/a.jpg"), out, names=("k", "m"))
    assert run(first, out, names=("m", "n")) == 0
    assert listed(out) == ["x/a.jpg", "y/a.jpg"] and corrected.read_text() == "corrected"
    assert [one.names for one in read_labels(out / "detections.json")] == [("m", "n"), ("k", "m")]
    counts = [["file_name", *"mnk"], ["x/a.jpg", "1", "1", ""], ["y/a.jpg", "1", "", "1"]]
    assert rows(out / "counts.csv") == counts


def test_searching_an_image_again_replaces_all_its_results(tmp_path):
    images, out = photos(tmp_path, 2), tmp_path / "out"
    run(images, out, ALL, names=("old", "stale"))
    run(images, out, names=("new", "newer"), no_save_vis=True)
    files = visible_files(out)
    assert not any(b"stale" in text or name.startswith("drawn") for name, text in files.items())
    assert files["yolo/labels/00.txt"].startswith(b"0 ") and yolo_names(out, "00")[0] == "new"


def test_after_a_fresh_start_old_yolo_files_keep_their_names(tmp_path):
    images, out = photos(tmp_path, 2), tmp_path / "out"
    run(images[0], out, ["yolo"], names=("m", "n"))
    (out / "detections.json").unlink()
    run(images[1], out, names=("k", "m"))
    assert listed(out) == ["01.jpg"] and rows(out / "counts.csv")[0] == ["file_name", "k", "m"]
    assert [yolo_names(out, one.stem) for one in images] == [("m", "n"), ("k", "m")]


def test_a_format_that_was_deleted_stays_away(tmp_path):
    images, out = photos(tmp_path, 2), tmp_path / "out"
    run(images[0], out, ["voc", "yolo"])
    shutil.rmtree(out / "yolo")
    run(images[1], out)
    assert not (out / "yolo").exists() and (out / "voc/01.xml").exists()


def test_the_users_images_are_searched_wherever_they_lie(tmp_path):
    for name in ("drawn/sketch.jpg", "voc/b.jpg"):
        toy.picture(tmp_path / name)
    assert [run(tmp_path, tmp_path) for _ in range(2)] == [2, 0]


def test_results_find_their_photos_after_a_move_and_hold_no_whole_path(tmp_path):
    home = tmp_path / "home"
    run(photos(home / "in", 2), home / "out", ALL)
    for file in (home / "out").rglob("*"):
        assert not file.is_file() or tmp_path.name.encode() not in file.read_bytes()
    moved = Path(shutil.copytree(home, tmp_path / "moved", copy_function=shutil.copy))
    for name in ("detections.json", "detections.csv", "voc"):
        assert read_labels(moved / "out" / name)[0].path == moved / "in/00.jpg"
    with pytest.raises(InputError, match="that you corrected"):
        read_labels(moved / "out")
    assert run(moved / "in", moved / "out") == 0

    alone = Path(shutil.move(home / "out", tmp_path / "other/out"))
    toy.picture(tmp_path / "other/in/00.jpg", boxes=[])  # Another photo, under the same path.
    with pytest.raises(InputError, match="--images"):
        read_labels(alone / "detections.json")
    assert len(read_labels(alone / "detections.json", image_root=home / "in")) == 2
    shutil.rmtree(tmp_path / "other/in")
    assert run(home / "in", alone) == 0 and listed(alone) == ["00.jpg", "01.jpg"]
    assert read_labels(alone / "detections.json")[0].path == home / "in/00.jpg"


def test_photos_on_another_windows_drive(monkeypatch):
    monkeypatch.setattr(photo_paths, "path", ntpath)
    paths = photo_paths.PhotoPaths("C:\\work\\out")
    near, far = map(paths.record, ["C:\\work\\in\\a.jpg", "D:\\card\\day 1\\a.jpg"])
    assert (near, far) == ("../in/a.jpg", "D:/card/day 1/a.jpg")
    assert paths.name_in(paths.common_folder([far, "D:/card/b.jpg"]), far) == "day 1/a.jpg"
    mixed = paths.common_folder([far], paths.common_folder([near]))
    assert (paths.name_in(mixed, far), paths.stem_in(mixed, far)) == (far, "D/card/day 1/a")


def test_a_drawn_picture_is_no_input_wherever_it_goes(tmp_path):
    photo, out = toy.picture(tmp_path / "in/a.jpg"), tmp_path / "out"
    run(photo, out, ["yolo"], heat_maps=True)
    assert list_images(tmp_path) == [photo]
    stray = toy.write(tmp_path / "stray/a.jpg", (out / "drawn/a.jpg").read_bytes())
    for form in (out / "drawn", out / "heat/a.jpg", stray, stray.read_bytes(), Image.open(stray)):
        with pytest.raises(InputError, match=r"drawn on it|only results"):
            StandIn()(form)
    with pytest.raises(InputError, match="drawn on it"):
        read_pixels(*read_labels(out / "detections.json", image_root=stray.parent))


@pytest.fixture
def old_folder(tmp_path):
    """As version 0.1.0 left it after a photo and an array, with `--format yolo`."""
    photo, out = toy.picture(tmp_path / "in/a.jpg"), tmp_path / "out"
    content = toy.coco_content({"a.jpg": "mn", "00000001.jpg": "mn"}, "mn")
    files = {
        "drawn/a.jpg": photo.read_bytes(),
        "drawn/00000001.jpg": photo.read_bytes(),
        "detections.json": json.dumps(content).encode(),
        "yolo/data.yaml": b"names:\n  0: m\n  1: n\n",
        "yolo/labels/a.txt": b"0 0.250000 0.437500 0.333333 0.625000\n",
    }
    for name, data in files.items():
        toy.write(out / name, data)
    lines = [f'\n{hashlib.sha256(data).hexdigest()[:16]} "{name}"' for name, data in files.items()]
    toy.write(out / ".kfsod-output", "".join(lines))
    found = [[96, 64], toy.BOXES, ["m", "n"], [0.9, 0.5]]
    results = {"a": ["../in/a.jpg", *found], "00000001": [None, *found]}
    toy.write(out / ".kfsod-results.json", json.dumps([["m", "n"], ["coco", "yolo"], results]))
    return out


def test_a_folder_of_the_first_release_is_carried_on(old_folder, tmp_path):
    corrected = toy.write(old_folder / "yolo/labels/a.txt", "1 0.5 0.5 0.1 0.1")
    run(toy.picture(tmp_path / "in/b.jpg"), old_folder, names=("k", "m"))
    assert listed(old_folder) == ["a.jpg", "00000001.jpg", "b.jpg"]
    assert [one["score"] for one in detections(old_folder)["annotations"]][:4] == [0.9, 0.5] * 2
    assert yolo_names(old_folder, corrected.stem) == ("n",)
    assert yolo_names(old_folder, "b") == ("k", "m")
    assert (old_folder / "yolo/images/a.jpg").read_bytes() == (tmp_path / "in/a.jpg").read_bytes()


@pytest.mark.parametrize("keeps_hidden_files", [True, False])
def test_the_first_releases_pictures_are_no_input(old_folder, tmp_path, keeps_hidden_files):
    photo, labels = tmp_path / "in/a.jpg", old_folder / "detections.json"
    if keeps_hidden_files:
        assert [record.path for record in read_labels(labels)] == [photo]
    else:
        for file in old_folder.glob(".*"):
            file.unlink()
    assert list_images(tmp_path) == [photo]
    assert [record.path for record in read_labels(labels, image_root=tmp_path)] == [photo]
    photo.unlink()
    for image_root, cause in ((None, "--images"), (old_folder / "drawn", "holds drawn pictures")):
        with pytest.raises(InputError, match=cause):
            read_labels(labels, image_root=image_root)


def test_the_command_prints_totals_and_names_what_it_cannot_read(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("kfsod.cli.detect.open_classes", lambda args: StandIn(("m", "n")))
    images = photos(tmp_path / "in", 3)
    (tmp_path / "in/gone.jpg").symlink_to("nowhere")
    command = ["detect", "a.kfsod", str(tmp_path / "in"), str(images[0]), "--score-thr", "0.5"]
    for finished in ("", "; 3 were finished already"):
        assert main([*command, "--out", str(tmp_path / "out")]) == 1
        printed, errors = capsys.readouterr()
        assert "| m     | 0     |\n| n     | 3     |\n3 detections in 3 images" in printed
        assert printed.endswith(f"out{finished}; 1 could not be read\n") and "gone.jpg" in errors


def test_like_remarks_are_shown_a_few_times_and_then_counted(tmp_path, caplog):
    detector = StandIn(before=lambda count: setattr(detector, "remark", f"searched at {count}.5x"))
    detector(photos(tmp_path, 10))
    assert len(caplog.messages) == 4 and caplog.messages[0].endswith("00.jpg: searched at 0.5x")
    assert "7 more" in caplog.messages[3]


def test_a_batch_is_searched_at_once_and_gives_the_same_results(tmp_path):
    images, together = photos(tmp_path, 6), threading.Barrier(3, timeout=20)
    detector = StandIn(before=lambda searches: together.wait())
    assert detector(images, 3, out_dir=tmp_path / "batches") == StandIn()(images)
    run(images, tmp_path / "singly")
    assert visible_files(tmp_path / "batches") == visible_files(tmp_path / "singly")


def test_a_camera_is_asked_for_one_image_at_a_time(tmp_path):
    buffer, taken = ARRAY.copy(), []

    def camera():
        while True:
            taken.append(51 * len(taken))
            buffer[:] = taken[-1]
            yield buffer

    results = StandIn().stream(camera(), out_dir=tmp_path)
    for count in range(1, 4):
        assert next(results).prediction["scores"][0] == pytest.approx(taken[count - 1] / 255)
        assert len(taken) == count
    results.close()
    assert len(listed(tmp_path)) == 3


def test_an_export_holds_the_photo_as_it_was_searched(tmp_path):
    photo = toy.picture(tmp_path / "latest.png")
    searched = read_image(photo)
    detector = StandIn(before=lambda searches: toy.picture(photo, boxes=[]))
    detector(photo, out_dir=tmp_path / "out", formats=["yolo"])
    np.testing.assert_array_equal(read_image(tmp_path / "out/yolo/images/latest.png"), searched)
