"""The options that say which classes to find, and with which model. Several commands share them."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace, _SubParsersAction
from pathlib import Path
from typing import TYPE_CHECKING

from kfsod.errors import InputError

from .tables import table

if TYPE_CHECKING:
    from kfsod.apis import FewShotInferencer

EXAMPLES_HELP = "a label file, an exported folder, or one folder of crops per class"


def add_learning_command(commands: _SubParsersAction, name: str, summary: str) -> ArgumentParser:
    """A command with the options of `learn_classes`."""
    parser = commands.add_parser(name, help=summary, description=summary)
    parser.add_argument(
        "--images", dest="image_root", type=Path, metavar="DIR", help="where labelled photos are"
    )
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


def add_searching_command(commands: _SubParsersAction, name: str, summary: str) -> ArgumentParser:
    """A command with the options of `open_classes`, and those of the search."""
    parser = add_learning_command(commands, name, summary)
    parser.add_argument("examples", help=f"a class file; or {EXAMPLES_HELP}")
    parser.add_argument("--score-thr", type=_fraction, metavar="T", help="from 0 to 1")
    return parser


def _fraction(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise ArgumentTypeError(f"{text} is not between 0 and 1")
    return float(text)


def learn_classes(args: Namespace) -> "FewShotInferencer":
    """Learn from the examples, and print a review of them."""
    from kfsod.apis.inferencer import DEFAULT_MODEL, FewShotInferencer

    inferencer = FewShotInferencer(args.model or DEFAULT_MODEL, args.weights, args.device)
    summary = inferencer.learn(
        args.examples, args.negatives, args.complete, not args.no_mirror, args.image_root
    )
    rows = [[name, one.examples, len(one.suspects)] for name, one in summary.items()]
    print(table([["class", "examples", "look wrong"], *rows]))
    for name, one in summary.items():
        for suspect in one.suspects:
            print(f"'{name}': {suspect}")
    return inferencer


def open_classes(args: Namespace) -> "FewShotInferencer":
    """Load a class file, or else learn from the examples."""
    from kfsod.apis.inferencer import FewShotInferencer
    from kfsod.formats.class_file import LearntClasses, is_class_file

    if not is_class_file(args.examples):
        return learn_classes(args)
    if args.negatives or args.complete or args.no_mirror:
        raise InputError(f"{args.examples}: is learnt already; give learning options to `learn`")
    model = args.model or LearntClasses.load(Path(args.examples)).model
    inferencer = FewShotInferencer(model, args.weights, args.device)
    inferencer.load(args.examples)
    return inferencer
