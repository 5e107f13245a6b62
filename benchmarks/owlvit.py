"""`kfsod detect` against OWL-ViT B/32, from files to boxes, on VOC photos with five classes.

It needs the `benchmarks` extra. Both sides encode their examples before the clock starts.
"""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import torch
from transformers import OwlViTForObjectDetection

from kfsod.apis import FewShotInferencer
from kfsod.cli.tables import table
from kfsod.core.images import read_image
from kfsod.core.labelled import LabelledImage
from kfsod.datasets import VOCBenchmark
from kfsod.datasets.shots import draw_shots
from timing import Cost, compare, ratio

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


def learn(shots: Sequence[LabelledImage], file: Path) -> FewShotInferencer:
    inferencer = FewShotInferencer(device="cpu")
    if not file.exists():
        inferencer.learn(
            [dict(image=one.path, bboxes=one.boxes, labels=one.names) for one in shots]
        )
        inferencer.save(file)
    inferencer.load(file)
    return inferencer


def with_classes(inferencer: FewShotInferencer, count: int, file: Path) -> FewShotInferencer:
    """The same model with `count` classes, the new ones random: cost does not depend on looks."""
    learnt, rng = inferencer.learnt, np.random.default_rng(0)
    more = count - len(learnt.shots)
    bank = {
        key: np.r_[value, rng.standard_normal((more, *value.shape[1:]), np.float32)]
        for key, value in learnt.bank.items()
    }
    classes = replace(learnt.classes, names=learnt.classes.names + tuple(map(str, range(more))))
    replace(learnt, classes=classes, bank=bank, shots=learnt.shots[:1].repeat(count)).save(file)
    return learn([], file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_root", help="a VOCdevkit")
    parser.add_argument("--images", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0, help="which draw of 10 shots")
    parser.add_argument("--out", type=Path, default=Path("work_dirs/owlvit"))
    args = parser.parse_args()
    voc = VOCBenchmark(1, data_root=args.data_root)
    files = [image.path for image in voc.test_images[: args.images]]
    shots = draw_shots(voc.train_images, voc.novel, 10, args.seed)
    few = learn(shots, args.out / f"seed{args.seed}.kfsod")
    many = with_classes(few, 100, args.out / "many.kfsod")

    # OWL-ViT's cost does not depend on what its five query vectors hold.
    load = partial(OwlViTForObjectDetection.from_pretrained, "google/owlvit-base-patch32")
    forms = [(torch.float32, "sdpa"), (torch.bfloat16, "sdpa"), (torch.bfloat16, "eager")]
    queries = torch.randn(1, 5, 512)
    peers = [
        partial(owlvit, load(attn_implementation=attention).to(dtype).eval(), queries, files)
        for dtype, attention in forms
    ]
    with TemporaryDirectory() as folder:
        ours = [
            partial(few, files, out_dir=folder, no_save_vis=True),
            partial(few, files, out_dir=folder),
            partial(many, files, out_dir=folder, no_save_vis=True),
        ]
        costs = [Cost(one.seconds / len(files), one.megabytes) for one in compare(*peers, *ours)]
    names = [f"OWL-ViT, {dtype}, {attention}" for dtype, attention in forms]
    names += ["kfsod, 5 classes", "kfsod, 5 classes, with pictures", "kfsod, 100 classes"]
    rows = [[name, one, ratio(min(costs[:3]), one)] for name, one in zip(names, costs, strict=True)]
    print(table([["", "per image", "speed against OWL-ViT's best"], *rows]))
    print(f"Working scale: {few.learnt_classes.scale}")
    print(f"100 classes take {ratio(costs[5], costs[3])} the time of 5")


if __name__ == "__main__":
    main()
