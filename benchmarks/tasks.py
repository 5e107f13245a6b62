"""Accuracy of `kfsod learn` on several small data sets.

Each task is a folder with COCO files ``shots_{K}_seed{S}.json`` and ``test.json``.
"""

import argparse
import json
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from statistics import fmean

from kfsod.apis import FewShotInferencer
from kfsod.cli.tables import table
from kfsod.core.settings import EFFORTS

OUT = Path("work_dirs/tasks")


def learnt(
    inferencer: FewShotInferencer, task: Path, shots: int, seed: int, folder: Path
) -> FewShotInferencer:
    """`inferencer` with a task's classes, which are learnt once and kept in `folder`."""
    file = folder / f"{task.name}_{shots}_{seed}.kfsod"
    if not file.exists():
        inferencer.learn(task / f"shots_{shots}_seed{seed}.json")
        inferencer.save(file)
    inferencer.load(file)
    return inferencer


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path, nargs="+")
    parser.add_argument("--effort", choices=EFFORTS, default="default")
    parser.add_argument("--shots", type=int, default=10)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--out", type=Path, default=OUT, help="lets it resume")
    args = parser.parse_args(argv)
    folder = args.out / args.effort
    folder.mkdir(parents=True, exist_ok=True)

    inferencer, scores = FewShotInferencer(effort=args.effort), {}
    for seed, task in product(args.seeds, args.tasks):
        file = folder / f"{task.name}_{args.shots}_{seed}.json"
        if not file.exists():
            report = learnt(inferencer, task, args.shots, seed, folder).evaluate(task / "test.json")
            own = {key: report.mean(key) for key in ("AP50", "AP")}
            file.write_text(json.dumps(own | report.counting._asdict()))
        scores[task, seed] = json.loads(file.read_text())

    keys = ["AP50", "AP", "precision", "recall", "f1", "best_f1", "count_error"]

    def row(tasks: Sequence[Path]) -> list[str]:
        runs = [scores[task, seed] for task in tasks for seed in args.seeds]
        return [f"{fmean(run[key] for run in runs):.1f}" for key in keys]

    rows = [[task.name, *row([task])] for task in args.tasks]
    print(table([["task", *keys], *rows, ["mean", *row(args.tasks)]]))


if __name__ == "__main__":
    main()
