"""Accuracy of `kfsod learn`, with default settings, on several small data sets.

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


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path, nargs="+")
    parser.add_argument("--shots", type=int, nargs="+", default=[1, 5, 10])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--out", type=Path, default=Path("work_dirs/tasks"), help="lets it resume")
    args = parser.parse_args(argv)
    args.out.mkdir(parents=True, exist_ok=True)

    inferencer, scores = FewShotInferencer(), {}
    for shots, task, seed in product(args.shots, args.tasks, args.seeds):
        file = args.out / f"{task.name}_{shots}_{seed}.json"
        if not file.exists():
            inferencer.learn(task / f"shots_{shots}_seed{seed}.json")
            inferencer.save(file.with_suffix(".kfsod"))
            report = inferencer.evaluate(task / "test.json")
            file.write_text(json.dumps({key: report.mean(key) for key in ("AP50", "AP")}))
        scores[shots, task, seed] = json.loads(file.read_text())

    def cell(shots: int, tasks: list[Path]) -> str:
        runs = [scores[shots, task, seed] for task in tasks for seed in args.seeds]
        return f"{fmean(run['AP50'] for run in runs):.1f} ({fmean(run['AP'] for run in runs):.1f})"

    columns = [*([task] for task in args.tasks), args.tasks]
    rows = [[f"{shots}-shot", *(cell(shots, tasks) for tasks in columns)] for shots in args.shots]
    print(table([["AP50 (AP)", *(task.name for task in args.tasks), "mean"], *rows]))


if __name__ == "__main__":
    main()
