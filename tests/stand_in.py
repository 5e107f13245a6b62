"""A detector without a model, and readers of what it writes. It imports no torch."""

import csv
import json

import numpy as np

from kfsod.core.classes import Classes
from kfsod.core.detections import Detections
from kfsod.core.search import Findings
from kfsod.runtime.detector import Detector

NAMES = ("=1+1", '../<кот> & "$x^$", 猫')
BOXES = [(8, 8, 40, 48), (52, 16, 88, 56)]


class StandIn(Detector):
    """Finds one object of each class. The first one's score is the image's brightness."""

    def __init__(self, names=NAMES, outlines=None, remark="", before=lambda searches: None):
        self.names, self.outlines, self.remark, self.before = names, outlines, remark, before
        self.searches = 0

    def find(self, pixels, score_thr, progress):
        self.before(self.searches)
        self.searches += 1
        scores = np.float32([pixels.mean() / 255, 0.5])
        found = Detections(np.float32(BOXES), scores, np.array([0, 1]), self.outlines)
        return Findings(found[scores >= (score_thr or 0)], np.ones((2, 2), np.float32), self.remark)

    @property
    def identity(self):
        return repr((self.names, self.outlines))

    @property
    def learnt_classes(self):
        return Classes(self.names, None, (0.5, 0.5), ((40, 32), (40, 36)))


def detections(folder):
    return json.loads((folder / "detections.json").read_text("utf-8"))


def listed(folder):
    return [image["file_name"] for image in detections(folder)["images"]]


def rows(file):
    with file.open(encoding="utf-8-sig", newline="") as lines:
        return list(csv.reader(lines))


def visible_files(folder):
    files = (file for file in folder.rglob("*") if file.is_file())
    names = {file.relative_to(folder).as_posix(): file for file in files}
    return {name: file.read_bytes() for name, file in names.items() if "/." not in f"/{name}"}
