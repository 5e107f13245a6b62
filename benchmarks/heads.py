"""What the DINOv2 model's heads cost beside its backbone, on one VOC-sized photo at a time."""

from functools import partial
from statistics import median

import torch
from mmdet.structures import DetDataSample

from kfsod.apis import load_model
from kfsod.core.images import read_image
from kfsod.core.warping import resize
from kfsod.datasets.benchmarks.sample import SAMPLE
from kfsod.structures import ClassBank, Examples
from timing import seconds

SIZE = (336, 448)


@torch.no_grad()
def main() -> None:
    model, _ = load_model("kfsod_dinov2", device="cpu")
    files = sorted((SAMPLE / "photos").iterdir())
    photos = [torch.from_numpy(resize(read_image(file), SIZE)) for file in files]
    tokens = [model.backbone.tokens(photo).permute(2, 0, 1) for photo in photos]
    sample = DetDataSample(metainfo=dict(ori_shape=SIZE[::-1], scale_factor=(1.0, 1.0)))

    def bank(classes: int) -> ClassBank:
        """Each class is one patch of one photo: the cost does not depend on what it shows."""
        crops = [tokens[i % len(tokens)][:, i // 5 :, 8:][:, :8, :8] for i in range(classes)]
        boxes = torch.tensor([[0.0, 0, 112, 112]]).expand(classes, 4)
        return model.encode_support(Examples(("",) * classes, crops, boxes, torch.arange(classes)))

    banks = bank(5), bank(100)
    runs = [
        [seconds(partial(model.backbone.tokens, photo))]
        + [seconds(partial(model.predict, [own], [sample], one)) for one in banks]
        for photo, own in [*zip(photos, tokens, strict=True)] * 3
    ]
    backbone, few, many = (1000 * median(column) for column in zip(*runs, strict=True))
    print(f"backbone: {backbone:.1f} ms")
    print(f"heads, 5 classes: {few:.1f} ms, {few / backbone:.2f} of the backbone")
    print(f"heads, 100 classes: {many:.1f} ms")
    print(f"whole image, 100 classes against 5: {(backbone + many) / (backbone + few):.2f}x")


if __name__ == "__main__":
    main()
