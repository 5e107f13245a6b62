"""Small data sets of coloured boxes, and settings that shrink the recipes to match."""

import json
from xml.sax.saxutils import escape

import cv2
import numpy as np

from kfsod.core.labelled import LabelledImage

WIDTH, HEIGHT = 96, 64
BOXES = [(8, 8, 40, 48), (52, 16, 88, 56)]


def picture(path, size=(WIDTH, HEIGHT), boxes=BOXES):
    rng = np.random.default_rng(list(path.stem.encode()))
    pixels = rng.integers(40, size=(size[1], size[0], 3), dtype=np.uint8)
    for x0, y0, x1, y1 in boxes:
        pixels[y0:y1, x0:x1] += rng.integers(200, size=3, dtype=np.uint8)
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imencode(path.suffix.lower(), pixels)[1].tofile(path)
    return path


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return path


def voc_xml(objects, header=f"<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"):
    """XML for rows of (name, box, difficult), with boxes in the package's convention."""
    body = "".join(
        f"<object><name>{escape(name)}</name><difficult>{int(difficult)}</difficult><bndbox>"
        f"<xmin>{x0 + 1}</xmin><ymin>{y0 + 1}</ymin><xmax>{x1}</xmax><ymax>{y1}</ymax>"
        "</bndbox></object>"
        for name, (x0, y0, x1, y1), difficult in objects
    )
    return f"<annotation>{header}{body}</annotation>"


def class_pairs(classes, repeats):
    """For each image, the classes of its two boxes."""
    count = len(classes)
    return [(classes[i % count], classes[(i + 1) % count]) for i in range(count * repeats)]


def voc_year(root, year, classes, parts=("trainval", "test")):
    for part in parts:
        stems = []
        for index, names in enumerate(class_pairs(classes, 1)):
            stems.append(f"{'2011_' * (year == 2012)}{part}{index}")
            picture(root / f"VOC{year}/JPEGImages/{stems[-1]}.jpg")
            xml = voc_xml([(name, box, False) for name, box in zip(names, BOXES, strict=True)])
            write(root / f"VOC{year}/Annotations/{stems[-1]}.xml", xml)
        write(root / f"VOC{year}/ImageSets/Main/{part}.txt", "\n".join(stems) + "\n")


def coco_content(labels, categories):
    """A COCO data set from {file name: classes of its boxes}."""
    rows = [
        (index, categories.index(name), box)
        for index, names in enumerate(labels.values())
        for name, box in zip(names, BOXES, strict=False)
    ]
    return dict(
        images=[dict(id=i, file_name=n, width=WIDTH, height=HEIGHT) for i, n in enumerate(labels)],
        categories=[dict(id=index, name=name) for index, name in enumerate(categories)],
        annotations=[
            dict(id=i, image_id=image, category_id=label, bbox=[x0, y0, x1 - x0, y1 - y0])
            for i, (image, label, (x0, y0, x1, y1)) in enumerate(rows)
        ],
    )


def coco_file(file, folder, classes, repeats=1, prefix="", categories=None):
    labels = {f"{prefix}{i}.jpg": names for i, names in enumerate(class_pairs(classes, repeats))}
    for name in labels:
        picture(folder / name)
    return write(file, json.dumps(coco_content(labels, list(categories or classes))))


def record(path, names, boxes=None, ignored=None, size=(WIDTH, HEIGHT)):
    boxes = np.array([BOXES[0]] * len(names) if boxes is None else boxes, np.float32)
    ignored = np.array(ignored or [False] * len(names), bool)
    return LabelledImage(path, size, boxes.reshape(-1, 4), tuple(names), ignored)


def tiny_options(**more):
    """Overrides that make any ResNet recipe run in a moment, with no download."""
    load, extractor = dict(type="LoadImage"), "model.roi_head.bbox_roi_extractor"
    options = {
        "model.backbone.depth": 18,
        "model.backbone.base_channels": 16,
        "model.backbone.init_cfg": None,
        "model.neck.in_channels": (32, 64),
        "model.rpn_head.in_channels": 64,
        "model.rpn_head.feat_channels": 16,
        f"{extractor}.out_channels": 64,
        f"{extractor}.roi_layer.output_size": 7,
        f"{extractor}.kernel_block.in_channels": 64,
        f"{extractor}.kernel_block.sketch_ratio": 2,
        "model.roi_head.shared_head": None,
        "model.roi_head.bbox_head.in_channels": 64,
        "model.roi_head.bbox_head.descriptor_channels": 64,
        "model.train_cfg.rcnn.sampler.num": 16,
        "model.test_cfg.rpn.max_per_img": 3,
        "train_cfg.max_iters": 2,
        "train_dataloader.dataset.shots": 2,
        "train_dataloader.dataset.pipeline": [load, dict(type="RandomFlip", prob=0.5)],
        "test_dataloader.dataset.pipeline": [load],
    }
    for loader in ("train_dataloader", "test_dataloader"):
        options[f"{loader}.num_workers"] = 0
        options[f"{loader}.dataset.support_pipeline"] = [load, dict(type="CropExample", size=48)]
    return options | {key.replace("__", "."): value for key, value in more.items()}
