"""The actions that it takes to label a set with `kfsod label`, against drawing every box.

A simulated user corrects each offered photo from the true labels. Each task is a folder with a
COCO file ``pool.json``. The page's own labels, models and suggestions are used, without a browser.
"""

import argparse
import json
import random
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from secrets import token_hex
from statistics import fmean
from tempfile import TemporaryDirectory
from time import process_time
from typing import NamedTuple

import numpy as np

from kfsod.cli.tables import table
from kfsod.core.boxes import box_ious
from kfsod.core.labelled import LabelledImage
from kfsod.core.progress import no_progress
from kfsod.formats.label_sets import read_labels
from kfsod.serve.page.edits import Edit, PhotoEdit
from kfsod.serve.page.labels import Box, ObjectClass, corners_of
from kfsod.serve.page.learners import Learners
from kfsod.serve.page.photos import photo_id
from kfsod.serve.page.quality import set_aside
from kfsod.serve.page.suggestions import Suggestion, unanswered, worth_labelling
from kfsod.serve.page.workspace import Workspace

# A suggestion is good enough from this overlap with its object, and can be dragged there from that.
RIGHT_IOU, LOOSE_IOU = 0.5, 0.1
# While so many objects of a class are missed, the user draws one and looks again, so many times.
MANY_MISSED, MOST_LOOKS = 4, 4
# Between two photos, the page has the time to rank so many others.
RANKED_PER_PHOTO = 2
MEMO_MEGABYTES = 4000
CORRECTIONS = ("draw", "reject", "rename", "move")


class Review(NamedTuple):
    """What a photo needs: the boxes that each kind of action would leave. "keep" takes none."""

    keep: list[Box]
    draw: list[Box]
    reject: list[Box]
    rename: list[Box]
    move: list[Box]


def review(shown: Sequence[Suggestion], truths: Sequence[Box]) -> Review:
    """Give each object to one suggestion at most, starting with those that need no action."""
    ious = box_ious(corners_of(shown), corners_of(truths))
    same = np.array([one.class_id for one in shown], str)[:, None] == np.array(
        [box.class_id for box in truths], str
    )
    result, spare, missed = Review([], [], [], [], []), set(range(len(shown))), set(range(len(truths)))
    for boxes, fits in [
        (result.keep, same & (ious >= RIGHT_IOU)),
        (result.rename, ious >= RIGHT_IOU),
        (result.move, same & (ious >= LOOSE_IOU)),
    ]:
        for row, column in sorted(np.argwhere(fits).tolist(), key=lambda pair: -ious[tuple(pair)]):
            if row in spare and column in missed:
                spare.remove(row)
                missed.remove(column)
                one, truth = shown[row], truths[column]
                corners = truth.corners if boxes is result.move else one.corners
                is_renamed = boxes is result.rename
                boxes.append(Box(one.id, corners, truth.class_id, "drawn" if is_renamed else "accepted"))
    result.draw.extend(truths[column] for column in sorted(missed))
    result.reject.extend(Box(*shown[row][:3], "rejected") for row in sorted(spare))
    return result


class User:
    """Labels one pool, and counts the actions by their kind."""

    def __init__(self, workspace: Workspace, pool: Sequence[LabelledImage], tune_every: int) -> None:
        self.workspace, self.tune_every = workspace, tune_every
        self.actions: Counter[str] = Counter()
        self.worth: dict[str, tuple[float, int]] = {}
        names = sorted({name for record in pool for name in record.names})
        classes = {name: ObjectClass(token_hex(8), name, at) for at, name in enumerate(names)}
        workspace.edit(Edit(list(classes.values())))
        self.truths = {
            photo_id(record.path.resolve().relative_to(workspace.photos.folder).as_posix()): [
                Box(token_hex(8), tuple(record.boxes[row].tolist()), classes[name].id, "drawn")
                for row, name in record.usable()
            ]
            for record in pool
        }

    def label_all(self, order: str, seed: int) -> None:
        waiting = random.Random(seed).sample(list(self.truths), len(self.truths))
        while waiting:
            photo = self.most_worth(waiting) if order == "offered" else waiting[0]
            waiting.remove(photo)
            self.label(photo)
            if waiting and self.tune_every and self.actions["finish"] % self.tune_every == 0:
                self.tune()

    def most_worth(self, waiting: list[str]) -> str:
        """As the page does, rank the photos whose worth is the least known."""
        if self.workspace.models.quick is None:
            return waiting[0]
        by_age = sorted(waiting, key=lambda photo: self.worth.get(photo, (0, -1))[1])
        for photo in by_age[: RANKED_PER_PHOTO if self.worth else None]:
            self.search(photo)
        return max(waiting, key=lambda photo: self.worth[photo][0])

    def label(self, photo: str) -> None:
        truths = list(self.truths[photo])
        for look in range(MOST_LOOKS + 1):
            needs = review(self.shown(photo), truths)
            most = Counter(box.class_id for box in needs.draw).most_common(1)
            if look == MOST_LOOKS or not most or most[0][1] < MANY_MISSED:
                break
            box = next(box for box in needs.draw if box.class_id == most[0][0])
            truths.remove(box)
            self.actions["draw"] += 1
            self.edit(photo, PhotoEdit([box]))
        self.actions.update({kind: len(getattr(needs, kind)) for kind in CORRECTIONS}, finish=1)
        self.edit(photo, PhotoEdit([box for boxes in needs for box in boxes], done=True))

    def shown(self, photo: str) -> list[Suggestion]:
        labelled = self.workspace.store.labels.photos.get(photo)
        return [one for one in unanswered(self.search(photo), labelled) if one.reaches(None)]

    def search(self, photo: str) -> list[Suggestion]:
        workspace = self.workspace
        if (model := workspace.models.for_photo(photo, workspace.store.labels)) is None:
            return []
        found = model.suggest(workspace.photos.pixels(photo), no_progress)
        self.worth[photo] = worth_labelling(found.suggestions), found.serial
        return found.suggestions

    def edit(self, photo: str, change: PhotoEdit) -> None:
        labels, _ = self.workspace.edit(Edit(photos={photo: change}))
        self.workspace.models.quick = self.workspace.models.learn_quick(labels, no_progress)

    def tune(self) -> None:
        models, labels = self.workspace.models, self.workspace.store.labels
        aside = set_aside(labels, models.lessons.counts(labels))
        models.tuned = models.learn_fully(labels, no_progress, aside)


def play(task: Path, order: str, seed: int, learners: Learners, tune_every: int) -> dict:
    pool, start = read_labels(task / "pool.json"), process_time()
    with TemporaryDirectory() as out:
        workspace = Workspace(task, Path(out), [], learners)
        user = User(workspace, pool, tune_every)
        user.label_all(order, seed)
        workspace.store.close()
    boxes = sum(len(record.usable()) for record in pool)
    return dict(user.actions, boxes=boxes, seconds=process_time() - start)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path, nargs="+")
    parser.add_argument("--orders", nargs="+", default=["random", "offered"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--tune-every", type=int, default=0, metavar="PHOTOS", help="default: never")
    parser.add_argument("--out", type=Path, default=Path("work_dirs/labelling"), help="lets it resume")
    args = parser.parse_args(argv)
    args.out.mkdir(parents=True, exist_ok=True)


if __name__ == "__main__":
    main()
