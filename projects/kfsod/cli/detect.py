"""`kfsod detect`."""

import signal
import sys
import threading
from argparse import ArgumentTypeError, Namespace, _SubParsersAction
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from kfsod.errors import InputError

from .classes import add_searching_command, open_classes
from .tables import table

if TYPE_CHECKING:
    from kfsod.runtime.run import Result

_UNNAMED = "object"


def add_commands(commands: _SubParsersAction) -> None:
    parser = add_searching_command(commands, "detect", "Find the classes in images and videos.")
    parser.add_argument("images", nargs="*", help="images, videos and folders")
    parser.add_argument(
        "--box",
        action="append",
        default=[],
        type=_named_box,
        metavar="[NAME:]X0,Y0,X1,Y1",
        help="an example in pixels, in place of labels: give its photo first. May be repeated",
    )
    parser.add_argument("--out", required=True, type=Path, metavar="DIR")
    parser.add_argument(
        "--format",
        action="append",
        default=[],
        choices=["yolo", "voc", "csv", "label-studio"],
        help="write this beside detections.json; may be repeated",
    )
    parser.add_argument(
        "--every", type=_positive, default=1, metavar="N", help="search every Nth frame of a video"
    )
    parser.add_argument(
        "--batch-size", type=_positive, default=1, metavar="N", help="search N images at once"
    )
    parser.add_argument(
        "--outlines", action="store_true", help="also give each object's polygon and area (SAM 2.1)"
    )
    parser.add_argument("--no-pictures", action="store_true", help="draw nothing")
    parser.add_argument(
        "--heat-maps", action="store_true", help="also draw where images resemble the examples"
    )
    parser.set_defaults(run=_detect)


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"{text} is not a whole number of 1 or more")
    return int(text)


def _named_box(text: str) -> tuple[str, list[float]]:
    name, _, corners = text.rpartition(":")
    with suppress(ValueError):
        x0, y0, x1, y1 = map(float, corners.split(","))
        if x0 < x1 and y0 < y1:
            return name or _UNNAMED, [x0, y0, x1, y1]
    raise ArgumentTypeError(f"{text} is not [NAME:]X0,Y0,X1,Y1, from top left to bottom right")


def _detect(args: Namespace) -> int:
    from kfsod.core.images import is_image

    if args.box:
        args.images.insert(0, args.examples)
    elif is_image(Path(args.examples)):
        raise InputError(f"{args.examples}: is a photo; mark an object in it with --box")
    elif not args.images:
        raise InputError("give the images to search, after the classes")
    files = _checked_inputs(args)  # Mistakes should show before learning, not after it.
    if args.box:
        labels, boxes = zip(*args.box, strict=True)
        args.examples = dict(image=args.examples, bboxes=boxes, labels=labels)
    detector = open_classes(args)
    results = detector.stream(
        files,
        args.batch_size,
        pred_score_thr=args.score_thr,
        every=args.every,
        out_dir=args.out,
        formats=args.format,
        no_save_vis=args.no_pictures,
        heat_maps=args.heat_maps,
    )
    with _ending_in_good_order(), closing(results):
        failures = _print_totals(results, detector.classes, args.out)
    return 1 if failures else 0


def _checked_inputs(args: Namespace) -> list[Path]:
    from kfsod.formats.inputs import images_and_videos
    from kfsod.formats.output_folder import OutputFolder

    paths = (file for file in images_and_videos(args.images) if isinstance(file, Path))
    files = list({file.absolute(): file for file in paths}.values())  # Each is counted once.
    with closing(OutputFolder(args.out, args.format)) as output:
        if output.holds(Path(args.examples)):
            raise InputError(f"{args.examples}: would be overwritten; choose another --out")
        output.plan(files)
    return files


@contextmanager
def _ending_in_good_order() -> Iterator[None]:
    """Let SIGTERM end the run as Ctrl-C does, with the label files up to date."""
    if threading.current_thread() is not threading.main_thread():  # Only it gets signals.
        yield
        return
    earlier = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier)


def _print_totals(results: Iterable[Result], classes: Sequence[str], out: Path) -> int:
    """Print what was found, and return how many inputs could not be read."""
    counts: Counter[str] = Counter()
    searched: Counter[str] = Counter()
    finished = failures = 0
    for result in results:
        if result.prediction is None:
            failures += 1
        else:
            counts.update(result.prediction["label_names"])
            searched["frame" if "frame" in result.prediction else "image"] += 1
            finished += result.was_finished
    print(table([["class", "count"], *([name, counts[name]] for name in classes)]))
    where = " and ".join(_counted(count, kind) for kind, count in searched.items()) or "0 images"
    remarks = [f"{_counted(counts.total(), 'detection')} in {where}, written to {out}"]
    if finished:
        remarks.append(f"{finished} {'was' if finished == 1 else 'were'} finished already")
    if failures:
        remarks.append(f"{failures} could not be read")
    print("; ".join(remarks))
    return failures


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
