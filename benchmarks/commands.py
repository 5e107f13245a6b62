"""Whole `kfsod` processes: start-up, ten times the images, and ten times the pixels."""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import cv2
import numpy as np

from kfsod.cli.tables import table
from timing import Cost, ratio


def run(*arguments: object) -> Cost:
    """The wall time and the peak memory of one command."""
    start = perf_counter()
    command = [sys.executable, "-m", "kfsod", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    return Cost(perf_counter() - start, usage.ru_maxrss * 1024 / 1e6)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("class_file")
    parser.add_argument("image", type=Path, help="one like the examples")
    parser.add_argument("--images", type=int, default=2, help="the smaller count")
    args = parser.parse_args()
    pixels = np.asarray(cv2.imread(str(args.image)))
    height, width = (round(side * 10**0.5) for side in pixels.shape[:2])

    with TemporaryDirectory() as scratch:

        def detect(name: str, copies: int, image: Path = args.image) -> Cost:
            folder = Path(scratch, name)
            folder.mkdir()
            for index in range(copies):
                shutil.copy(image, folder / f"{index}{image.suffix}")
            return run("detect", args.class_file, folder, "--out", folder / "out")

        mosaic = Path(scratch, "mosaic.jpg")
        cv2.imwrite(str(mosaic), np.tile(pixels, (4, 4, 1))[:height, :width])
        detect("warm-up", 1)
        rows: list[list] = [["", "time, peak memory", "ratio, start-up included", "without it"]]
        rows += [
            ["--help", f"{run('--help').seconds:.2f} s"],
            ["detect, one image", one := detect("one", 1)],
        ]
        few, many = detect("few", args.images), detect("many", 10 * args.images)
        large = detect("large", 1, mosaic)
    each = (many.seconds - one.seconds) / (10 * args.images - 1)
    start = one.seconds - each
    rows += [
        [f"{args.images} images", few],
        [f"{10 * args.images} images", many, ratio(many, few)],
        [
            f"one of {width} x {height}",
            large,
            ratio(large, one),
            f"{(large.seconds - start) / each:.1f}x",
        ],
    ]
    print(table(rows))


if __name__ == "__main__":
    main()
