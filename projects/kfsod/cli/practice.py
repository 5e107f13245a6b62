"""The practitioners' commands: learn, detect and eval."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace, _SubParsersAction
from pathlib import Path
from typing import TYPE_CHECKING

from kfsod.errors import InputError

from .tables import table

if TYPE_CHECKING:
    from kfsod.apis import FewShotInferencer

_EXAMPLES = "a label file, an exported folder, or one folder of crops per class"


def add_commands(commands: _SubParsersAction) -> None:
    learn = _command(commands, "learn", "Learn classes from a few boxes, and save them.")
    learn.add_argument("examples", nargs="+", help=f"{_EXAMPLES}; or a class file to add to")
    learn.add_argument("--out", required=True, metavar="FILE.kfsod")
    learn.set_defaults(run=_learn)

    detect = _command(commands, "detect", "Find the classes in images.")
    score = _command(commands, "eval", "Score the classes on labelled images.")
    for parser in (detect, score):
        parser.add_argument("examples", help=f"a class file; or {_EXAMPLES}")
        parser.add_argument("--score-thr", type=_fraction, metavar="T", help="from 0 to 1")

    detect.add_argument("images", nargs="+", help="files and folders")
    detect.add_argument("--out", required=True, type=Path, metavar="DIR")
    detect.add_argument(
        "--format",
        action="append",
        default=[],
        choices=["yolo", "voc", "csv"],
        help="write this beside detections.json; may be repeated",
    )
    detect.add_argument("--no-pictures", action="store_true", help="draw nothing")
    detect.add_argument(
        "--heat-maps", action="store_true", help="also draw similarities (local_descriptor only)"
    )
    detect.set_defaults(run=_detect)

    score.add_argument("labelled_set", help="a label file or an exported folder")
    score.add_argument(
        "--out", type=Path, default=Path("kfsod-eval"), metavar="DIR", help="for plots"
    )
    score.set_defaults(run=_eval)


def _command(commands: _SubParsersAction, name: str, summary: str) -> ArgumentParser:
    parser = commands.add_parser(name, help=summary, description=summary)
    model = parser.add_argument_group("model")
    model.add_argument(
        "--model", help="a zoo name, local_descriptor or a config (default: kfsod_dinov2)"
    )
    model.add_argument("--weights", help="for a config that is not in the zoo")
    model.add_argument("--device", help="such as cpu or cuda:1 (default: a GPU if there is one)")
    learning = parser.add_argument_group("learning")
    learning.add_argument(
        "--negatives",
        action="append",
        default=[],
        metavar="PATH",
        help="an image or folder with none of the classes; may be repeated",
    )
    learning.add_argument("--complete", action="store_true", help="every object is boxed")
    learning.add_argument("--no-mirror", action="store_true", help="direction tells classes apart")
    return parser


def _fraction(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise ArgumentTypeError(f"{text} is not between 0 and 1")
    return float(text)


def _learn_classes(args: Namespace) -> "FewShotInferencer":
    from kfsod.apis.inferencer import DEFAULT_MODEL, FewShotInferencer

    inferencer = FewShotInferencer(args.model or DEFAULT_MODEL, args.weights, args.device)
    summary = inferencer.learn(args.examples, args.negatives, args.complete, not args.no_mirror)
    rows = [[name, one.examples, len(one.suspects)] for name, one in summary.items()]
    print(table([["class", "examples", "look wrong"], *rows]))
    for name, one in summary.items():
        for suspect in one.suspects:
            print(f"'{name}': {suspect}")
    return inferencer


def _open_classes(args: Namespace) -> "FewShotInferencer":
    from kfsod.apis.class_file import LearntClasses
    from kfsod.apis.inferencer import FewShotInferencer
    from kfsod.apis.inputs import is_class_file

    if not is_class_file(args.examples):
        return _learn_classes(args)
    if args.negatives or args.complete or args.no_mirror:
        raise InputError(f"{args.examples}: is learnt already; give learning options to `learn`")
    model = args.model or LearntClasses.load(Path(args.examples)).model
    inferencer = FewShotInferencer(model, args.weights, args.device)
    inferencer.load(args.examples)
    return inferencer


def _learn(args: Namespace) -> None:
    from kfsod.apis.inferencer import check_class_file_name

    out = check_class_file_name(args.out)
    if out.exists() and not any(Path(one).resolve() == out.resolve() for one in args.examples):
        raise InputError(f"{out}: exists. List it among the examples to add to it, or delete it")
    out.parent.mkdir(parents=True, exist_ok=True)
    _learn_classes(args).save(out)
    print(f"Saved {out}")


def _detect(args: Namespace) -> int:
    from kfsod.apis import load_config
    from kfsod.apis.inferencer import DEFAULT_MODEL, require_heat_maps
    from kfsod.apis.inputs import is_class_file
    from kfsod.apis.output_folder import OutputFolder

    output = OutputFolder(args.out)  # Mistakes should show before learning, not after it.
    if output.holds(Path(args.examples)):
        raise InputError(f"{args.examples}: would be overwritten; choose another --out")
    if args.heat_maps and not is_class_file(args.examples):
        require_heat_maps(load_config(args.model or DEFAULT_MODEL))
    images = output.open(args.images)
    results = _open_classes(args)(
        images,
        pred_score_thr=args.score_thr,
        out_dir=args.out,
        formats=args.format,
        no_save_vis=args.no_pictures,
        heat_maps=args.heat_maps,
    )
    counts = [len(one["labels"]) for one in results["predictions"] if one is not None]
    failed = f"; {len(results['errors'])} could not be read" if results["errors"] else ""
    print(f"{sum(counts)} detections in {len(counts)} images, written to {args.out}{failed}")
    return 1 if failed else 0


def _eval(args: Namespace) -> None:
    if not Path(args.labelled_set).exists():
        raise InputError(f"{args.labelled_set}: no such file or folder")
    report = _open_classes(args).evaluate(args.labelled_set, args.score_thr)
    keys = ("AP", "AP50", "AP75", "BEP")
    rows = [
        [name, *(f"{scores[key]:.1f}" for key in keys), *report.outcomes[name].values()]
        for name, scores in report.scores.items()
    ]
    rows.append(["all", *(f"{report.mean(key):.1f}" for key in keys), *report.totals.values()])
    print(table([["class", *keys, *report.totals], *rows]))
    plots = ", ".join(map(str, report.plot(args.out)))
    print(f"Counts are at a score of {report.score_thr:g} or more. Curves: {plots}")
