"""`kfsod eval`, with a detector that needs no model."""

import shutil

import numpy as np
import pytest

import toy
from kfsod.cli import main
from kfsod.core.detections import Detections
from kfsod.core.search import Findings
from stand_in import StandIn

# More objects than the 100 to which COCO's own evaluation limits an image.
GRID = [(x, y, x + 16, y + 16) for x in range(0, 300, 20) for y in range(0, 300, 20)]


class FindsTheGrid(StandIn):
    def find(self, pixels, score_thr, progress):
        scores = np.linspace(0.9, 0.6, len(GRID), dtype=np.float32)
        found = Detections(np.float32(GRID), scores, np.zeros(len(GRID), int))
        return Findings(found, np.ones((2, 2), np.float32))


def test_every_detection_counts_in_a_set_within_a_zip(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(
        "kfsod.cli.evaluate.open_classes", lambda args: FindsTheGrid(("bar", "nut"))
    )
    toy.picture(tmp_path / "set/bars/a.jpg", (300, 300), GRID)
    toy.write(tmp_path / "set/bars/a.xml", toy.voc_xml([("bar", box, False) for box in GRID], ""))
    archive = shutil.make_archive(tmp_path / "set", "zip", tmp_path / "set")
    assert main(["eval", "a.kfsod", f"{archive}/bars", "--out", str(tmp_path)]) == 0
    header, _, bars = (line.split("|")[1:-1] for line in capsys.readouterr().out.splitlines()[:3])
    cells = {key.strip(): value.strip() for key, value in zip(header, bars, strict=True)}
    assert [cells[key] for key in ("AP", "AP50", "AP75", "BEP")] == ["100.0"] * 4
    assert (cells["found"], cells["missed"], cells["false alarms"]) == ("225", "0", "0")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [("cut.json", "cut.json: not valid JSON"), ("a.xml --out a.jpg", "a.jpg: is a file")],
)
def test_mistakes_show_before_learning(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    toy.picture(tmp_path / "a.jpg")
    toy.write(tmp_path / "a.xml", toy.voc_xml([("bar", toy.BOXES[0], False)]))
    toy.write(tmp_path / "cut.json", '{"images": [')
    assert main(["eval", "absent examples", *arguments.split()]) == 1
    assert message in capsys.readouterr().err
