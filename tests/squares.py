"""Photos of coloured squares, a model that learns their colours, and servers to try it on."""

import json
import time
from contextlib import contextmanager
from threading import Event, Thread

import cv2
import numpy as np

from kfsod.core.classes import Classes
from kfsod.core.detections import Detections
from kfsod.core.examples import is_negative
from kfsod.core.search import Findings
from kfsod.runtime.detector import Detector
from kfsod.serve.hosting import Listener
from kfsod.serve.page.learners import Learners

SIZE = 400, 300
RED = [(20, 20, 70, 70), (120, 20, 170, 70), (220, 20, 270, 70), (320, 20, 370, 70)]
SMALL_RED = (20, 220, 40, 240)
BLUE = [(120, 150, 170, 200), (220, 150, 270, 200)]
# A square of this side has the score 1. Only the small red one is under the threshold.
FULL_SIDE, THRESHOLD = 60, 0.5


def write_photos(folder, count):
    """The same squares in each, on a grey of its own."""
    folder.mkdir(parents=True)
    for number in range(count):
        pixels = np.full((*SIZE[::-1], 3), 100 + number, np.uint8)
        for boxes, colour in [([*RED, SMALL_RED], (0, 0, 255)), (BLUE, (255, 0, 0))]:
            for x0, y0, x1, y1 in boxes:
                pixels[y0:y1, x0:x1] = colour
        cv2.imwrite(str(folder / f"{number}.png"), pixels)
    return folder


class ColourFinder(Detector):
    """Finds the patches that have the colour at the centre of a class's first example."""

    def __init__(self, examples):
        self.examples, self.colours = examples, {}
        for example in examples:
            pixels = example.pixels()
            for row, name in example.record.usable():
                x0, y0, x1, y1 = (
                    example.record.boxes[row] * pixels.shape[1] / example.record.size[0]
                )
                if not is_negative(name):
                    self.colours.setdefault(name, pixels[int(y0 + y1) // 2, int(x0 + x1) // 2])

    def find(self, pixels, score_thr, progress):
        progress("Tiles", 0, 1)
        rows = []
        for label, colour in enumerate(self.colours.values()):
            alike = cv2.inRange(pixels, colour - 30.0, colour + 30.0)
            for x, y, width, height, _ in cv2.connectedComponentsWithStats(alike)[2][1:]:
                rows.append((x, y, x + width, y + height, min(1, width / FULL_SIDE), label))
        table = np.float32(rows).reshape(-1, 6)
        found = Detections(table[:, :4], table[:, 4], table[:, 5].astype(np.int64))
        return Findings(found[found.scores >= (score_thr or THRESHOLD)], np.ones((1, 1)))

    @property
    def identity(self):
        return repr(self.colours)

    @property
    def learnt_classes(self):
        return Classes(tuple(self.colours), None, (THRESHOLD,) * len(self.colours), ())

    def save(self, file):
        file.write_text(json.dumps(self.classes))


class ColourLearners(Learners):
    """Tuning lasts for as long as `may_finish` is not set."""

    def __init__(self):
        super().__init__()
        self.may_finish = Event()
        self.may_finish.set()

    def learn_at_once(self, examples, progress, start=None):
        return ColourFinder(examples)

    def learn(self, examples, progress):
        while not self.may_finish.wait(0.01):
            progress("Tuning", 1, 2)
        return ColourFinder(examples)


def eventually(condition, seconds=60):
    """The first true value of `condition`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.01)
    return value


@contextmanager
def serving(app, port=0):
    """Run `app` on this computer, and yield its address."""
    listener = Listener.open("127.0.0.1", port, None)
    server, url = listener.server(app), listener.url
    thread = Thread(target=server.run, args=[[listener.socket]], daemon=True)
    thread.start()
    try:
        yield url
    finally:
        server.should_exit = True
        thread.join()
        listener.socket.close()
