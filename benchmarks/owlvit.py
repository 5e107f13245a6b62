"""`kfsod detect` against OWL-ViT B/32, from files to boxes, on the test images of several tasks.

It needs the `benchmarks` extra, and tasks as for ``tasks.py``. Both sides encode their examples
before the clock starts. ``KFSOD_NO_BFLOAT16=1`` turns bfloat16 off on both sides.
"""

import argparse
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import cv2
import torch
from transformers import OwlViTForObjectDetection

from kfsod.apis import FewShotInferencer
from kfsod.cli.tables import table
from kfsod.core.images import read_image
from kfsod.datasets import VOCBenchmark
from kfsod.datasets.shots import draw_shots
from kfsod.formats.label_sets import read_labels
from kfsod.precision import has_native_bfloat16
from tasks import OUT, learnt
from timing import compare, seconds

_SHOTS, _SEED = 10, 0
_MEAN, _STD = torch.tensor([[122.8, 116.7, 104.1], [68.5, 66.6, 70.3]])


@torch.no_grad()
def owlvit(model: OwlViTForObjectDetection, queries: torch.Tensor, files: Sequence[Path]) -> None:
    """Its image tower and both heads. OpenCV stands in for its slower processor."""
    for file in files:
        image = torch.from_numpy(cv2.resize(read_image(file), (768, 768)))
        pixels = ((image.flip(2) - _MEAN) / _STD).permute(2, 0, 1)[None].to(model.dtype)
        grid = model.image_embedder(pixel_values=pixels)[0]
        tokens = grid.flatten(1, 2)
        scores = model.class_predictor(tokens, queries.to(model.dtype))[0].amax(dim=2).sigmoid()
        model.box_predictor(tokens, grid)[scores > 0.1].tolist()


def fastest_owlvit(file: Path) -> Callable[[Sequence[Path]], None]:
    """OWL-ViT in the precision, and with the attention, that is fastest on this machine."""
    load = partial(OwlViTForObjectDetection.from_pretrained, "google/owlvit-base-patch32")
    dtype = torch.bfloat16 if has_native_bfloat16(torch.device("cpu")) else torch.float32
    queries = torch.randn(1, 5, 512)  # Its cost does not depend on what they hold.
    forms = [
        partial(owlvit, load(attn_implementation=attention).to(dtype).eval(), queries)
        for attention in ("sdpa", "eager")
    ]
    costs = compare(*(partial(form, [file]) for form in forms))
    return forms[costs.index(min(costs))]


def subjects(args: argparse.Namespace) -> Iterator[tuple[str, FewShotInferencer, list[Path]]]:
    """Each set's name, an inferencer that has learnt its classes, and its test images."""
    inferencer, folder = FewShotInferencer(device="cpu"), args.out / "default"
    folder.mkdir(parents=True, exist_ok=True)
    for task in args.tasks:
        files = [record.path for record in read_labels(task / "test.json")]
        yield task.name, learnt(inferencer, task, _SHOTS, _SEED, folder), files
    if args.voc:
        voc, file = VOCBenchmark(1, data_root=args.voc), folder / "voc.kfsod"
        if not file.exists():
            shots = draw_shots(voc.train_images, voc.novel, _SHOTS, _SEED)
            inferencer.learn([dict(image=s.path, bboxes=s.boxes, labels=s.names) for s in shots])
            inferencer.save(file)
        inferencer.load(file)
        yield "VOC", inferencer, [image.path for image in voc.test_images]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path, nargs="+")
    parser.add_argument("--voc", metavar="VOCDEVKIT", help="also time five of its classes")
    parser.add_argument("--images", type=int, default=8, help="of each set, evenly spaced")
    parser.add_argument("--out", type=Path, default=OUT, help="where class files are kept")
    args = parser.parse_args()

    peer, times, cells = None, {}, {}
    for name, inferencer, files in subjects(args):
        files = files[:: max(1, len(files) // args.images)][: args.images]
        peer = peer or fastest_owlvit(files[0])
        inferencer(files[0])  # This warms it up.
        with TemporaryDirectory() as folder:
            calls = partial(peer, files), partial(inferencer, files, out_dir=folder)
            times[name] = [seconds(call) / len(files) for call in calls]
        cells[name] = getattr(inferencer.learnt_classes.scale, "cells", "")
    of_tasks = [times[task.name] for task in args.tasks]
    times["mean of the tasks"] = list(map(fmean, zip(*of_tasks, strict=True)))
    rows = [
        [name, cells.get(name, ""), f"{theirs:.2f}", f"{ours:.2f}", f"{theirs / ours:.2f}x"]
        for name, (theirs, ours) in times.items()
    ]
    print(table([["seconds an image", "cells", "OWL-ViT", "kfsod", "speed"], *rows]))


if __name__ == "__main__":
    main()
