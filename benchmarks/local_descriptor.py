"""The local-descriptor detector and its controls: accuracy at three angles, and speed.

The task is a folder with the COCO files ``pool.json``, to learn from, and ``test.json``.
"""

import argparse
import json
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch

from kfsod.apis import FewShotInferencer
from kfsod.cli.tables import table
from kfsod.core.labelled import LabelledImage, read_pixels
from kfsod.core.warping import Pose, box_slants
from kfsod.evaluation.matching import ImageResult
from kfsod.evaluation.report import Report
from kfsod.formats.label_sets import read_labels
from kfsod.ops.matrix_cosine import matrix_cosine
from timing import compare, ratio, seconds

CONTROLS = [f"local_descriptor_{name}" for name in ("binary", "hog", "untrained")]


def learnt(model: str, task: Path, out: Path) -> FewShotInferencer:
    inferencer, file = FewShotInferencer(model), out / f"{model}.kfsod"
    if not file.exists():
        time = seconds(partial(inferencer.learn, task / "pool.json"))
        print(f"{model}: learnt in {time:.0f} s, on {torch.get_num_threads()} threads", flush=True)
        inferencer.save(file)
    inferencer.load(file)
    return inferencer


def turned_result(
    inferencer: FewShotInferencer, record: LabelledImage, degrees: int
) -> ImageResult:
    """Detections in the whole turned image. Except at right angles, true boxes are estimates."""
    pixels, boxes = read_pixels(record), record.boxes
    pose = Pose(np.divide(record.size, 2), degrees=degrees)
    width, height = (np.abs(pose.matrix) @ record.size).round().astype(int).tolist()
    boxes = pose.move(boxes, box_slants(pixels, boxes), (width, height))
    sample = inferencer(
        pose.cut(pixels, (width, height)), pred_score_thr=0, return_datasamples=True
    )
    found = sample["predictions"][0].pred_instances.numpy()
    # The corners of the turned picture are filler.
    centres = (found.bboxes[:, :2] + found.bboxes[:, 2:] - [width, height]) / 2
    found = found[(np.abs(centres @ pose.matrix) < pose.centre).all(axis=1)]
    objects = boxes, record.labels(inferencer.classes), record.ignored
    return ImageResult(found.bboxes, found.labels, found.scores, *objects)


def accuracy(args: argparse.Namespace) -> str:
    records = read_labels(args.task / "test.json")
    rows: list[list] = [["AP50 / break-even point", *(f"{angle} degrees" for angle in args.angles)]]
    for model in args.models:
        rows.append([model])
        for angle in args.angles:
            file = args.out / f"{model}_{angle}.json"
            if not file.exists():
                inferencer = learnt(model, args.task, args.out)
                results = [turned_result(inferencer, record, angle) for record in records]
                report = Report.of(
                    results, inferencer.classes, inferencer.learnt_classes.thresholds
                )
                file.write_text(json.dumps([report.mean("AP50"), report.mean("BEP") / 100]))
            rows[-1].append("{:.1f} / {:.3f}".format(*json.loads(file.read_text())))
    return table(rows)


@torch.no_grad()
def speed(args: argparse.Namespace) -> str:
    inferencer = learnt("local_descriptor", args.task, args.out)
    image = cv2.resize(read_pixels(read_labels(args.task / "test.json")[0]), (1000, 600))
    (whole,) = compare(partial(inferencer, image))

    # One template of 7 x 7 patches, on a part of the image, since the slow way takes long.
    embed, stride = inferencer.model.extract_feat, inferencer.model.bbox_head.stride
    pixels = torch.from_numpy(image[:160, :240]).permute(2, 0, 1)
    side = 6 * stride + 2 * inferencer.model.backbone.reach
    template = embed(pixels[None, :, :side, :side])
    windows = pixels.unfold(1, side, stride).unfold(2, side, stride).flatten(1, 2).transpose(0, 1)

    def window_by_window() -> None:
        for batch in windows.split(8):
            patches = inferencer.model.backbone.patches(batch, stride).flatten(0, 2)
            with inferencer.model._precision():
                vectors = inferencer.model.backbone(patches).view(len(batch), -1)
            vectors @ template.movedim(1, 3).flatten()

    costs = compare(window_by_window, lambda: matrix_cosine(embed(pixels[None])[0], template))
    return table(
        [
            ["1000 x 600, all templates", whole],
            ["240 x 160, one template: each window's patches in batches", costs[0]],
            ["240 x 160, one template: one grid, correlated", f"{costs[1]} ({ratio(*costs)})"],
        ]
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", type=Path)
    parser.add_argument(
        "--models", nargs="+", default=["local_descriptor", *CONTROLS, "kfsod_dinov2"]
    )
    parser.add_argument("--angles", type=int, nargs="+", default=[0, 45, 90])
    parser.add_argument("--speed", action="store_true", help="time detection, and score nothing")
    parser.add_argument("--out", type=Path, default=Path("work_dirs/ships"), help="lets it resume")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    print(speed(args) if args.speed else accuracy(args))
