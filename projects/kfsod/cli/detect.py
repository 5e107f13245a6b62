"""`kfsod detect`."""

import signal
import sys
import threading
from argparse import ArgumentTypeError, Namespace, _SubParsersAction
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from kfsod.errors import InputError

from .classes import add_searching_command, open_classes
from .tables import table

if TYPE_CHECKING:
    from kfsod.runtime.run import Result


def add_commands(commands: _SubParsersAction) -> None:
    parser = add_searching_command(commands, "detect", "Find the classes in images and videos.")
    parser.add_argument("images", nargs="+", help="images, videos and folders")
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
    parser.add_argument("--no-pictures", action="store_true", help="draw nothing")
    parser.add_argument(
        "--heat-maps", action="store_true", help="also draw where images resemble the examples"
    )
    parser.set_defaults(run=_detect)


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"{text} is not a whole number of 1 or more")
    return int(text)


def _detect(args: Namespace) -> int:
    files = _checked_inputs(args)  # Mistakes should show before learning, not after it.
    detector = open_classes(args)
    results = detector.stream(
        files,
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


def _print_totals(results: Iterable["Result"], classes: Sequence[str], out: Path) -> int:
    """Print what was found, and return how many inputs could not be read."""
    counts: Counter[str] = Counter()
    searched: Counter[str] = Counter()
    finished = failures = 0
    for result in results:
        if result.prediction is None:
            failures += 1
        else:
            counts.update(result.prediction["label_names"])
            searched["frames" if "frame" in result.prediction else "images"] += 1
            finished += result.was_finished
    print(table([["class", "count"], *([name, counts[name]] for name in classes)]))
    where = " and ".join(f"{count} {kind}" for kind, count in searched.items()) or "0 images"
    remarks = [f"{counts.total()} detections in {where}, written to {out}"]
    if finished:
        remarks.append(f"{finished} were finished already")
    if failures:
        remarks.append(f"{failures} could not be read")
    print("; ".join(remarks))
    return failures
