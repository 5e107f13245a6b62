"""PASCAL VOC with the three splits of Kang et al."""

import logging
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import Any

from mmdet.datasets import VOCDataset
from mmdet.registry import TASK_UTILS

from kfsod.core.labelled import LabelledImage
from kfsod.datasets.shots import boxes_by_class, draw_shots, gather
from kfsod.errors import InputError
from kfsod.formats import voc
from kfsod.formats.entry import read_lines
from kfsod.formats.records import to_records

from .base import Benchmark

logger = logging.getLogger(__name__)

CLASSES = VOCDataset.METAINFO["classes"]
NOVEL = {
    1: ("bird", "bus", "cow", "motorbike", "sofa"),
    2: ("aeroplane", "bottle", "cow", "horse", "sofa"),
    3: ("boat", "cat", "motorbike", "sheep", "sofa"),
}


@TASK_UTILS.register_module()
class VOCBenchmark(Benchmark):
    """Trains on 2007 + 2012 trainval with the standard shot lists, and tests on 2007 test.

    On a root without VOC2012 it follows the VOC07 protocol: 2007 trainval alone, and seeded
    draws from it.

    Args:
        split: Which five classes are novel: 1, 2 or 3.
        standard_shots: False draws the shots even where standard lists apply.
        **kwargs: As for `Benchmark`.
    """

    layout = """
        VOC2007/{Annotations,JPEGImages}/, VOC2007/ImageSets/Main/{trainval,test}.txt
        VOC2012/ likewise (without it, the VOC07 protocol applies and no lists are needed)
        vocsplit/box_{K}shot_{class}_train.txt, with other draws in vocsplit/seed{N}/
    """

    def __init__(self, split: int, standard_shots: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if split not in NOVEL:
            raise InputError(f"the VOC splits are 1, 2 and 3, got {split!r}")
        self.require("VOC2007")
        self.novel = NOVEL[split]
        self.base = tuple(name for name in CLASSES if name not in self.novel)
        self.years = [year for year in ("VOC2007", "VOC2012") if (self.root / year).is_dir()]
        self.standard_shots = standard_shots and len(self.years) == 2
        if len(self.years) == 2:
            self.protocol = "VOC07+12" if standard_shots else "VOC07+12-drawn-shots"
        else:
            self.protocol = "VOC07-protocol"
            logger.warning(
                "%s has no VOC2012, so this run follows the VOC07 protocol: training on 2007 "
                "trainval, with seeded shots. Published scores use 2007 + 2012 and standard lists.",
                self.root,
            )

    @cached_property
    def train_images(self) -> list[LabelledImage]:
        return [image for year in self.years for image in self._read(year, "trainval")]

    @cached_property
    def test_images(self) -> list[LabelledImage]:
        return self._read("VOC2007", "test")

    def draw(self, shots: int, seed: int) -> list[LabelledImage]:
        if not self.standard_shots:
            return super().draw(shots, seed)
        chosen = []
        for name in CLASSES:
            file = f"box_{shots}shot_{name}_train.txt"
            # mmfewshot keeps the same lists in one folder for each K.
            folders = [f"seed{seed}"] if seed else [".", f"benchmark_{shots}shot"]
            places = [f"vocsplit/{folder}/{file}" for folder in folders]
            place = next((one for one in places if (self.root / one).exists()), places[0])
            images = self._read_shot_list(self.require(place))
            chosen += boxes_by_class(draw_shots(images, [name], shots, seed))[name]
        return gather(chosen)

    def _read(self, year: str, part: str) -> list[LabelledImage]:
        stems = read_lines(self.require(f"{year}/ImageSets/Main/{part}.txt"))
        self.require(f"{year}/JPEGImages")
        folder = self.require(f"{year}/Annotations")
        return to_records((voc.parse(folder / f"{stem}.xml") for stem in stems), self.root / year)

    def _read_shot_list(self, file: Path) -> list[LabelledImage]:
        stems = dict.fromkeys(PureWindowsPath(line).stem for line in read_lines(file))
        # Only the names of 2012 hold an underscore.
        places = [f"VOC{2012 if '_' in stem else 2007}/Annotations/{stem}.xml" for stem in stems]
        images = to_records((voc.parse(self.require(place)) for place in places), self.root)
        if len(images) < len(stems):
            raise InputError(f"{file}: some of its images are not in {self.root}")
        return images
