"""COCO with the 20 VOC classes as novel ones."""

from functools import cached_property
from typing import Any

from mmdet.datasets import CocoDataset
from mmdet.registry import TASK_UTILS

from kfsod.core.labelled import LabelledImage
from kfsod.datasets.shots import boxes_by_class, draw_shots, gather
from kfsod.errors import InputError
from kfsod.formats import coco
from kfsod.formats.entry import load_json
from kfsod.formats.label_sets import read_labels
from kfsod.formats.records import to_records

from .base import Benchmark

NOVEL = (
    *("person", "bicycle", "car", "motorcycle", "airplane", "bus", "train", "boat", "bird", "cat"),
    *("dog", "horse", "sheep", "cow", "bottle", "chair", "couch", "potted plant", "dining table"),
    "tv",
)


@TASK_UTILS.register_module()
class COCOBenchmark(Benchmark):
    """TFA's protocol on the 2014 images or, on a root without ``cocosplit``, the 2017 split.

    The two are never mixed: TFA's 5,000 test images are not val2017, so train2017 holds
    some of them. Under the 2017 split the shots are seeded draws.
    """

    layout = """
        cocosplit/datasplit/{trainvalno5k,5k}.json, train2014/, val2014/
        cocosplit/full_box_{K}shot_{class}_trainval.json, with other draws in cocosplit/seed{N}/
        or else: annotations/instances_{train,val}2017.json, train2017/, val2017/
    """
    novel = NOVEL
    base = tuple(name for name in CocoDataset.METAINFO["classes"] if name not in NOVEL)

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.standard = (self.root / "cocosplit").is_dir()
        self.protocol = "COCO14-TFA" if self.standard else "COCO17-drawn-shots"
        train, test = "annotations/instances_train2017.json", "annotations/instances_val2017.json"
        if self.standard:
            train, test = "cocosplit/datasplit/trainvalno5k.json", "cocosplit/datasplit/5k.json"
        self.train_file, self.test_file = self.require(train), self.require(test)

    @cached_property
    def train_images(self) -> list[LabelledImage]:
        return read_labels(self.train_file, image_root=self.root)

    @cached_property
    def test_images(self) -> list[LabelledImage]:
        return read_labels(self.test_file, image_root=self.root)

    def draw(self, shots: int, seed: int) -> list[LabelledImage]:
        if not self.standard:
            return super().draw(shots, seed)
        folder = f"cocosplit/seed{seed}" if seed else "cocosplit"
        entries = []
        for name in self.classes("all"):
            file = self.require(f"{folder}/full_box_{shots}shot_{name}_trainval.json")
            for entry in coco.parse(file, load_json(file)):
                entries.append(entry._replace(boxes=[b for b in entry.boxes if b.name == name]))
        images = to_records(entries, self.root)
        if len(images) < len(entries):
            raise InputError(f"{self.root / folder}: some images of the shots are missing")
        listed = boxes_by_class(draw_shots(images, self.classes("all"), shots, seed))
        return gather(box for boxes in listed.values() for box in boxes)
