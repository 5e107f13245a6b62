"""The actions that it takes to label a set with `kfsod label`, against drawing every box.

A simulated user corrects each photo from the true labels, in a random order. Each task is a folder
with a COCO file ``pool.json``. The page's own labels, models and suggestions are used, without a
browser. To stay affordable, it tunes only at a few moments, where the page tunes all the time.
"""

import argparse
import json
import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from secrets import token_hex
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
from kfsod.serve.page.suggestions import Suggestion, unanswered
from kfsod.serve.page.workspace import Workspace

# A suggestion is good enough from this overlap with its object, and can be dragged there from that.
RIGHT_IOU, LOOSE_IOU = 0.5, 0.1
# While so many objects of a class are missed, and it has under so many examples, the user draws
# one and looks again.
MANY_MISSED, FEW_EXAMPLES = 3, 4
# The user moves the slider to one of these thresholds, where that saves at least so many actions.
THRESHOLDS, WORTH_SLIDING = (0.1, 0.2, 0.35, 0.5, 0.7), 3
MEMO_MEGABYTES = 4000
CORRECTIONS = ("draw", "reject", "rename", "move")
ACTIONS = (*CORRECTIONS, "slide")


class Review(NamedTuple):
    """What a photo needs: the boxes that each kind of action would leave. "keep" takes none."""

    keep: list[Box]
    draw: list[Box]
    reject: list[Box]
    rename: list[Box]
    move: list[Box]

    @property
    def cost(self) -> int:
        return sum(len(getattr(self, kind)) for kind in CORRECTIONS)


def review(shown: Sequence[Suggestion], truths: Sequence[Box]) -> Review:
    """Give each object to one suggestion at most, starting with those that need no action."""
    ious = box_ious(corners_of(shown), corners_of(truths))
    suggested_classes = np.array([one.class_id for one in shown], str)
    same = suggested_classes[:, None] == np.array([box.class_id for box in truths], str)
    result = Review([], [], [], [], [])
    spare, missed = set(range(len(shown))), set(range(len(truths)))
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
                boxes.append(
                    Box(one.id, corners, truth.class_id, "drawn" if is_renamed else "accepted")
                )
    result.draw.extend(truths[column] for column in sorted(missed))
    result.reject.extend(Box(*shown[row][:3], "rejected") for row in sorted(spare))
    return result


class User:
    """Labels one pool, and counts the actions by their kind."""

    def __init__(self, workspace: Workspace, pool: Sequence[LabelledImage]) -> None:
        self.workspace, self.models = workspace, workspace.models
        self.actions: Counter[str] = Counter()
        self.threshold: float | None = None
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

    def label_all(self, tune_at: Sequence[int]) -> None:
        for number, photo in enumerate(self.truths, start=1):
            before = self.actions.total()
            self.label(photo)
            is_due = any(before < moment <= self.actions.total() for moment in tune_at)
            if is_due and number < len(self.truths):
                labels = self.workspace.store.labels
                aside = set_aside(labels, self.models.lessons.counts(labels))
                self.models.tuned = self.models.learn_fully(labels, no_progress, aside)

    def label(self, photo: str) -> None:
        truths = list(self.truths[photo])
        needs = self.look_at(photo, truths)
        while box := self.worth_drawing_first(needs.draw):
            truths.remove(box)
            self.actions["draw"] += 1
            self.workspace.edit(Edit(photos={photo: PhotoEdit([box])}))
            needs = self.look_at(photo, truths)
        self.actions.update({kind: len(getattr(needs, kind)) for kind in CORRECTIONS}, finish=1)
        boxes = [box for of_kind in needs for box in of_kind]
        self.workspace.edit(Edit(photos={photo: PhotoEdit(boxes, done=True)}))

    def worth_drawing_first(self, missed: Sequence[Box]) -> Box | None:
        examples = self.workspace.store.labels.counts
        counts = Counter(box.class_id for box in missed)
        rare = (box for box in missed if examples[box.class_id] < FEW_EXAMPLES)
        return next((box for box in rare if counts[box.class_id] >= MANY_MISSED), None)

    def look_at(self, photo: str, truths: Sequence[Box]) -> Review:
        """What the photo needs, after any move of the slider. That stays for the next photos."""
        found = unanswered(self.search(photo), self.workspace.store.labels.photos.get(photo))
        needs = {
            threshold: review([one for one in found if one.reaches(threshold)], truths)
            for threshold in (self.threshold, *THRESHOLDS)
        }
        best = min(needs, key=lambda threshold: needs[threshold].cost)
        if needs[self.threshold].cost - needs[best].cost >= WORTH_SLIDING:
            self.threshold = best
            self.actions["slide"] += 1
        return needs[self.threshold]

    def search(self, photo: str) -> list[Suggestion]:
        """The quick model is learnt only when needed, which saves time and changes nothing."""
        models, labels = self.models, self.workspace.store.labels
        is_old = models.quick is None or models.quick.lesson.labels is not labels
        if is_old and models.for_photo(photo, labels) is models.quick:
            models.quick = models.learn_quick(labels, no_progress)
        if (model := models.for_photo(photo, labels)) is None:
            return []
        return model.suggest(self.workspace.photos.pixels(photo), no_progress).suggestions


def play(task: Path, seed: int, args: argparse.Namespace, learners: Learners) -> dict:
    pool, start = read_labels(task / "pool.json"), process_time()
    pool = random.Random(seed).sample(pool, len(pool))[: args.photos]
    with TemporaryDirectory() as out, Workspace(task, Path(out), [], learners) as workspace:
        user = User(workspace, pool)
        user.label_all(args.tune_at)
    boxes = sum(len(record.usable()) for record in pool)
    return dict(user.actions, boxes=boxes, seconds=process_time() - start)


def row(title: str, runs: Sequence[dict]) -> list[object]:
    total: Counter[str] = Counter()
    for run in runs:
        total.update(run)
    actions = sum(total[kind] for kind in ACTIONS)
    shares = actions / total["boxes"], (actions + total["finish"]) / total["boxes"]
    counts = (total[key] for key in ("finish", "boxes", *ACTIONS))
    return [title, *counts, *(f"{share:.0%}" for share in shares), f"{total['seconds']:.0f}"]


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path, nargs="+")
    parser.add_argument("--photos", type=int, help="only so many of each pool (default: all)")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--tune-at", type=int, nargs="*", default=[20, 100], metavar="ACTIONS")
    parser.add_argument(
        "--out", type=Path, default=Path("work_dirs/labelling"), help="lets it resume"
    )
    args = parser.parse_args(argv)
    args.out.mkdir(parents=True, exist_ok=True)

    learners, runs = Learners(memo_megabytes=MEMO_MEGABYTES), defaultdict(list)
    for task, seed in product(args.tasks, args.seeds):
        facts = task.name, seed, args.photos or "all", *args.tune_at
        file = args.out / f"{'_'.join(map(str, facts))}.json"
        if not file.exists():
            file.write_text(json.dumps(play(task, seed, args, learners)))
        runs[task].append(json.loads(file.read_text()))
    head = ["task", "photos", "boxes", *ACTIONS, "share", "with Enter", "CPU s"]
    rows = [row(task.name, runs[task]) for task in args.tasks]
    together = row("together", [run for own in runs.values() for run in own])
    print(table([head, *rows, together]))


if __name__ == "__main__":
    main()
