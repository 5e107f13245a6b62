"""The options that say which classes to find, and with which model. Several commands share them."""

from argparse import (
    ArgumentParser,
    ArgumentTypeError,
    BooleanOptionalAction,
    Namespace,
    _SubParsersAction,
)
from pathlib import Path
from typing import TYPE_CHECKING

from kfsod.core.settings import EFFORTS
from kfsod.errors import InputError

from .tables import table

if TYPE_CHECKING:
    from kfsod.apis import FewShotInferencer
    from kfsod.core.classes import Classes
    from kfsod.runtime.detector import Detector

EXAMPLES_HELP = "a label file, an exported folder or a zip of one, or one folder of crops per class"


def add_learning_command(commands: _SubParsersAction, name: str, summary: str) -> ArgumentParser:
    """A command with the options of `learn_classes`."""
    parser = commands.add_parser(name, help=summary, description=summary)
    parser.set_defaults(large_images="auto", outlines=False)  # Only some commands offer these.
    parser.add_argument(
        "--images", dest="image_root", type=Path, metavar="DIR", help="where labelled photos are"
    )
    model = parser.add_argument_group("model")
    model.add_argument(
        "--model",
        help="a zoo name, local_descriptor or a config (default: a class file's, or kfsod_dinov2)",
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
    learning.add_argument(
        "--effort",
        choices=EFFORTS,
        help="speed or accuracy (default: the class file's)",
    )
    learning.add_argument(
        "--cells",
        type=int,
        metavar="N",
        help="the working scale: cells along an image's longer side (default: chosen)",
    )
    learning.add_argument("--complete", action="store_true", help="every object is boxed")
    learning.add_argument(
        "--mirror",
        action=BooleanOptionalAction,
        help="learn from flipped and turned copies too (default: the class file's, or yes)",
    )
    return parser


def add_searching_command(commands: _SubParsersAction, name: str, summary: str) -> ArgumentParser:
    """A command with the options of `open_classes`, and those of the search."""
    parser = add_learning_command(commands, name, summary)
    parser.add_argument("examples", help=f"a class file; an exported .onnx; or {EXAMPLES_HELP}")
    parser.add_argument(
        "--score-thr", type=_fraction, metavar="T", help="from 0 to 1 (default: as learnt)"
    )
    add_large_images_option(parser)
    return parser


def add_large_images_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--large-images",
        choices=["auto", "photo", "mosaic"],
        default="auto",
        help="an image far larger than the examples is a sharper photo, or a mosaic of a wider "
        "area (default: decided for each)",
    )


def _fraction(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise ArgumentTypeError(f"{text} is not between 0 and 1")
    return float(text)


def _inferencer(args: Namespace) -> FewShotInferencer:
    from kfsod.apis import FewShotInferencer

    return FewShotInferencer(
        args.model,
        args.weights,
        args.device,
        args.effort,
        args.cells,
        args.large_images,
        args.outlines,
    )


def learn_classes(args: Namespace) -> FewShotInferencer:
    """Learn from the examples, and print a review of them."""
    inferencer = _inferencer(args)
    summary = inferencer.learn(
        args.examples, args.negatives, args.complete, args.mirror, args.image_root
    )
    classes = inferencer.learnt_classes
    thresholds = dict(zip(classes.reported, map("{:.2f}".format, classes.thresholds), strict=False))
    rows = [
        [name, one.examples, len(one.suspects), thresholds.get(name, "")]
        for name, one in summary.items()
    ]
    print(table([["class", "examples", "look wrong", "threshold"], *rows]))
    for name, one in summary.items():
        for suspect in one.suspects:
            print(f"'{name}': {suspect}")
    _print_scale(classes)
    return inferencer


def open_inferencer(args: Namespace) -> FewShotInferencer:
    """Load a class file, or else learn from the examples."""
    from kfsod.formats.class_file import is_class_file

    if not is_class_file(args.examples):
        return learn_classes(args)
    if args.negatives or args.complete or args.mirror is not None:
        raise InputError(f"{args.examples}: is learnt already; give learning options to `learn`")
    inferencer = _inferencer(args)
    inferencer.load(args.examples)
    _print_scale(inferencer.learnt_classes)
    return inferencer


def open_classes(args: Namespace) -> Detector:
    """As `open_inferencer`, but an exported file serves too."""
    from kfsod.runtime import ExportedDetector
    from kfsod.runtime.onnx_predictor import is_exported

    if not is_exported(args.examples):
        return open_inferencer(args)
    fixed = ("model", "weights", "negatives", "complete", "effort", "cells", "outlines", "mirror")
    given = [f"--{name}" for name in fixed if getattr(args, name)]
    if args.mirror is False:
        given.append("--no-mirror")
    if args.device not in (None, "cpu"):
        given.append(f"--device {args.device}")
    if given:
        raise InputError(f"{args.examples}: is exported; {given[0]} needs the class file")
    detector = ExportedDetector(args.examples, args.large_images)
    _print_scale(detector.learnt_classes, "fixed by the export")
    return detector


def _print_scale(classes: Classes, remark: str = "--cells sets it") -> None:
    if scale := classes.scale:
        print(f"Working scale: {scale.cells:g} cells along {scale.side:.0f} pixels ({remark}).")
