"""`kfsod inspect`."""

from argparse import ArgumentTypeError, Namespace, _SubParsersAction
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from .classes import EXAMPLES_HELP
from .tables import table

if TYPE_CHECKING:
    from kfsod.core.labelled import LabelledImage
    from kfsod.formats.label_sets import LabelSet

_USUAL_PICTURES = 20


def add_commands(commands: _SubParsersAction) -> None:
    summary = "Show how labels are read, without loading a model."
    parser = commands.add_parser("inspect", help=summary, description=summary)
    parser.add_argument("labels", help=EXAMPLES_HELP)
    parser.add_argument(
        "--part",
        choices=["train", "val", "test"],
        default="train",
        help="train is what learn reads, and test what eval reads (default: train)",
    )
    parser.add_argument(
        "--images", dest="image_root", type=Path, metavar="DIR", help="where labelled photos are"
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="for labels.json and pictures")
    parser.add_argument(
        "--pictures",
        type=_count,
        default=_USUAL_PICTURES,
        metavar="N",
        help=f"how many to draw, or 'all' (default: {_USUAL_PICTURES})",
    )
    parser.set_defaults(run=_inspect)


def _count(text: str) -> int | None:
    if text != "all" and not text.isdecimal():
        raise ArgumentTypeError(f"{text} is neither a number nor 'all'")
    return None if text == "all" else int(text)


def _inspect(args: Namespace) -> int:
    from kfsod.core.progress import ProgressBars
    from kfsod.formats import inspection
    from kfsod.formats.label_sets import TEST_PARTS, TRAIN_PARTS, read_label_set

    parts = dict(train=TRAIN_PARTS, val=("val",), test=TEST_PARTS)[args.part]
    label_set = read_label_set(args.labels, parts, args.image_root)
    images = label_set.images
    _print_summary(label_set)
    problems = inspection.find_problems(images)
    _print_list("images that learn and eval would refuse", list(problems.values()))
    has_boxes = any(image.usable() for image in images)
    if not has_boxes:
        print("There is no box to learn from, or to score.")
    undrawn = []
    if args.out:
        sound = [image for image in images if image not in problems]
        shown = inspection.choose_pictures(
            sound, len(sound) if args.pictures is None else args.pictures
        )
        undrawn = inspection.write_inspection(args.out, images, shown, ProgressBars())
        _print_list("images that cannot be decoded", undrawn)
        hint = "; --pictures all draws the rest" if len(shown) < len(sound) else ""
        print(
            f"Wrote {args.out / inspection.LABELS}, and pictures of {len(shown) - len(undrawn)} "
            f"of {len(images)} images in {args.out / inspection.PICTURES}{hint}"
        )
    return 1 if problems or undrawn or not has_boxes else 0


def _print_summary(label_set: LabelSet) -> None:
    others = [part for part in label_set.parts if part != label_set.part]
    part = label_set.part or "all (the set is not split)"
    empty = sum(not image.names for image in label_set.images)
    print(f"Format: {label_set.format}")
    print(f"Part: {part}" + (f" (the set also has {', '.join(others)})" if others else ""))
    print(f"Images: {len(label_set.images)}" + (f" ({empty} without a box)" if empty else ""))
    print(_class_table(label_set.images), flush=True)
    for remark, things in label_set.notes.remarks.items():
        _print_list(remark, things)


def _class_table(images: Sequence[LabelledImage]) -> str:
    boxes = Counter(name for image in images for name in image.names)
    usable = Counter(name for image in images for _, name in image.usable())
    shown_in = Counter(name for image in images for name in set(image.names))
    rows = [
        [name, usable[name], boxes[name] - usable[name], shown_in[name]] for name in sorted(boxes)
    ]
    return table([["class", "boxes", "ignored", "images"], *rows])


def _print_list(heading: str, things: Sequence[str]) -> None:
    if things:
        print(f"{heading[0].upper()}{heading[1:]} ({len(things)}):", *things, sep="\n  ")
