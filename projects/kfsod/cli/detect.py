"""`kfsod detect`."""

from argparse import Namespace, _SubParsersAction
from pathlib import Path

from kfsod.errors import InputError

from .classes import add_searching_command, open_classes


def add_commands(commands: _SubParsersAction) -> None:
    parser = add_searching_command(commands, "detect", "Find the classes in images.")
    parser.add_argument("images", nargs="+", help="files and folders")
    parser.add_argument("--out", required=True, type=Path, metavar="DIR")
    parser.add_argument(
        "--format",
        action="append",
        default=[],
        choices=["yolo", "voc", "csv"],
        help="write this beside detections.json; may be repeated",
    )
    parser.add_argument("--no-pictures", action="store_true", help="draw nothing")
    parser.add_argument(
        "--heat-maps", action="store_true", help="also draw where images resemble the examples"
    )
    parser.set_defaults(run=_detect)


def _detect(args: Namespace) -> int:
    from kfsod.formats.output_folder import OutputFolder

    output = OutputFolder(args.out)  # Mistakes should show before learning, not after it.
    if output.holds(Path(args.examples)):
        raise InputError(f"{args.examples}: would be overwritten; choose another --out")
    images = output.open(args.images)
    results = open_classes(args)(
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
