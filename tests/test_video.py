import gc
import sys
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

import toy
from kfsod.cli import main
from kfsod.core.labelled import read_pixels
from kfsod.errors import InputError
from kfsod.formats.label_sets import read_labels
from stand_in import StandIn, detections, listed, rows, visible_files

RATE, STEP = 10, 6


def clip(path, frames=30, times=None, rotation=0, size=(96, 64), codec="libx264", **options):
    """Frame n has the brightness `STEP` * n, with a white corner at its top left."""
    with av.open(str(path), "w", options=options) as file:
        stream = file.add_stream(codec, RATE)
        stream.codec_context.width, stream.codec_context.height = size
        stream.codec_context.gop_size = 8
        if times:
            stream.codec_context.time_base = Fraction(1, 1000)
        if rotation:
            stream.set_display_rotation(rotation)
        for number in range(frames):
            pixels = np.full((size[1], size[0], 3), STEP * number % 256, np.uint8)
            pixels[:4, :4] = 255
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts = times[number] if times else number
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


def shown(predictions):
    """Which frames the stand-in saw."""
    return [round(one["scores"][0] * 255 / STEP) for one in predictions if one]


def played(path):
    """By another decoder: the times and the pictures."""
    capture, frames = cv2.VideoCapture(str(path)), []
    capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
    while (picture := capture.read()[1]) is not None:
        frames.append((round(capture.get(cv2.CAP_PROP_POS_MSEC)) / 1000, picture))
    return frames


@pytest.mark.parametrize("name", ["a.mp4", "a: b.MKV", "a.avi", "a.ts"])
def test_every_nth_frame_is_listed_counted_and_drawn(tmp_path, name):
    video, out = clip(tmp_path / name.lower()).rename(tmp_path / name), tmp_path / "out"
    results = StandIn(("frame", "n"))(video, every=7, out_dir=out, formats=["yolo"])
    frames = [(number, number / RATE) for number in range(0, 30, 7)]
    assert shown(results["predictions"]) == [0, 7, 14, 21, 28] and not results["errors"]
    assert [(one["frame"], one["time"]) for one in results["predictions"]] == frames
    assert [(one["frame"], one["time"]) for one in detections(out)["images"]] == frames
    header, *counts = rows(out / "counts.csv")
    assert header == ["file_name", "frame", "time", "frame (class)", "n"]
    assert counts[1] == [f"{name}/frame_000007.jpg", "7", "0.7", "1", "1"] and len(counts) == 5
    assert len(read_labels(out / "yolo")) == 5

    (drawn,) = (out / "drawn").iterdir()
    assert [time for time, _ in played(drawn)] == [time for _, time in frames]
    with av.open(str(drawn)) as file:
        codec = file.streams.video[0].codec_context
        assert (drawn.suffix, codec.name, codec.pix_fmt) == (".mp4", "h264", "yuv420p")
    assert drawn.read_bytes().index(b"moov") < drawn.read_bytes().index(b"mdat")

    learnt_from = [read_pixels(record) for record in read_labels(out / "detections.json")]
    assert [round(pixels.mean() / STEP) for pixels in learnt_from] == [0, 7, 14, 21, 28]
    with pytest.raises(InputError, match="drawn on it"):
        StandIn()(drawn.rename(tmp_path / "drawn.mp4"))


@pytest.mark.parametrize("rotation", [90, 180, -90])
def test_a_phone_video_is_upright(tmp_path, rotation):
    video = clip(tmp_path / "a.mov", 2, rotation=rotation)
    result = next(StandIn().stream(video, pred_score_thr=1, return_vis=True))
    np.testing.assert_allclose(result.picture, played(video)[0][1], atol=8)
    assert result.picture[0, 0, 0] < 128


def test_uneven_times_and_odd_sizes_are_kept(tmp_path):
    times = [500, 530, 700, 1500, 1540]
    video = clip(tmp_path / "a.webm", 5, times, size=(97, 65), codec="libvpx-vp9")
    results = StandIn()(video, out_dir=tmp_path / "out", heat_maps=True)
    expected = [(time - times[0]) / 1000 for time in times]
    assert [one["time"] for one in results["predictions"]] == expected and not results["errors"]
    for kind in ("drawn", "heat"):
        assert [time for time, _ in played(tmp_path / f"out/{kind}/a.mp4")] == expected


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_a_damaged_video_keeps_the_frames_before_the_damage(tmp_path, name):
    video = clip(tmp_path / name, 40, **(dict(movflags="faststart") if "mp4" in name else {}))
    with av.open(str(video)) as file:
        cut = list(file.demux())[27].pos + 9
    toy.write(video, video.read_bytes()[:cut])
    results = StandIn()(video, out_dir=tmp_path / "out")
    frames = shown(results["predictions"])
    assert frames == list(range(len(frames))) and 24 <= len(frames) <= 28
    assert f"after frame {frames[-1]}" in results["errors"][0]
    assert len(listed(tmp_path / "out")) == len(played(tmp_path / "out/drawn/a.mp4")) == len(frames)


def test_the_command_takes_a_folder_of_videos_and_photos(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("kfsod.cli.detect.open_classes", lambda args: StandIn())
    toy.picture(tmp_path / "a.jpg"), clip(tmp_path / "a.mov", 4), toy.write(tmp_path / "b.mp4", "?")
    command = ["detect", "a.kfsod", str(tmp_path), "--every", "2", "--out", str(tmp_path / "out")]
    for _ in range(2):
        assert main(command) == 1
        printed, errors = capsys.readouterr()
        assert "6 detections in 1 image and 2 frames" in printed and "b.mp4: not a" in errors
    assert [row[1] for row in rows(tmp_path / "out/counts.csv")] == ["frame", "", "0", "2"]


def test_an_interrupted_video_goes_on_where_it_stopped(tmp_path):
    video, out = clip(tmp_path / "a.mp4"), tmp_path / "out"
    with pytest.raises(SystemExit):
        StandIn(before=lambda searches: searches == 12 and sys.exit())(video, out_dir=out)
    assert len(listed(out)) == len(played(out / "drawn/a.mp4")) == 12
    abandoned = toy.write(out / ".kfsod/killed.mp4", "")
    for searches in (18, 0):
        detector = StandIn()
        assert shown(detector(video, out_dir=out)["predictions"]) == list(range(30))
        assert detector.searches == searches
    StandIn()(video, out_dir=tmp_path / "unbroken")
    assert visible_files(out) == visible_files(tmp_path / "unbroken") and not abandoned.exists()


def test_searching_a_video_again_replaces_its_frames(tmp_path):
    video, out = clip(tmp_path / "a.mp4", 7), tmp_path / "out"
    for every in (3, 2, 1, 3):
        StandIn()(video, every=every, out_dir=out, formats=["voc"])
        frames = [one["frame"] for one in detections(out)["images"]]
        assert frames == list(range(0, 7, every))
        assert len(played(out / "drawn/a.mp4")) == len(list(out.glob("voc/*"))) == len(frames)


def test_streaming_keeps_nothing_of_earlier_frames(tmp_path):
    blocks = []
    video = clip(tmp_path / "a.mp4", 801)
    for number, _ in enumerate(StandIn().stream(video, out_dir=tmp_path / "out")):
        if number % 200 == 0:
            gc.collect()
            blocks.append(sys.getallocatedblocks())
    # Caches grow in bursts, but one kept object a frame would show in every stretch.
    assert np.diff(blocks).min() < 200
