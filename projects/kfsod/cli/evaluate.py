"""`kfsod eval`."""

from argparse import Namespace, _SubParsersAction
from importlib.util import find_spec
from pathlib import Path

from kfsod.errors import InputError

from .classes import add_searching_command, open_classes
from .tables import table


def add_commands(commands: _SubParsersAction) -> None:
    parser = add_searching_command(commands, "eval", "Score the classes on labelled images.")
    parser.add_argument("labelled_set", help="a label file, an exported folder or a zip of one")
    parser.add_argument(
        "--out", type=Path, default=Path("kfsod-eval"), metavar="DIR", help="for plots"
    )
    parser.set_defaults(run=_eval)


def _eval(args: Namespace) -> None:
    from kfsod.formats.label_sets import TEST_PARTS, read_label_set

    # Mistakes should show before learning and searching, not after them.
    read_label_set(args.labelled_set, TEST_PARTS, args.image_root)
    if args.out.is_file():
        raise InputError(f"{args.out}: is a file, and the output needs a folder")
    report = open_classes(args).evaluate(args.labelled_set, args.score_thr, args.image_root)
    keys = ("AP", "AP50", "AP75", "BEP")
    rows = [
        [
            name,
            *(f"{scores[key]:.1f}" for key in keys),
            f"{report.thresholds[name]:.2f}",
            *report.outcomes[name].values(),
        ]
        for name, scores in report.scores.items()
    ]
    rows.append(["all", *(f"{report.mean(key):.1f}" for key in keys), "", *report.totals.values()])
    print(table([["class", *keys, "threshold", *report.totals], *rows]))
    counting = report.counting
    print(
        f"At these thresholds: precision {counting.precision:.1f}, recall {counting.recall:.1f}, "
        f"F1 {counting.f1:.1f}, count error {counting.count_error:.1f}%."
    )
    print(f"The best single threshold is {counting.best_threshold:.2f}: F1 {counting.best_f1:.1f}.")
    if find_spec("matplotlib"):
        print(f"Curves: {', '.join(map(str, report.plot(args.out)))}")
    else:
        print("For precision-recall curves: pip install matplotlib")
