"""Check that each export opens, as written, in the tools that it is for.

``write DIR`` needs kfsod, and ``read DIR`` needs only the other tools, so each can have an
environment of its own. `make check-exports` runs both.
"""

import json
import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from urllib.parse import unquote

import numpy as np
from PIL import Image

NAMES = ("no", 'кот & "猫" <1>', "never found")
SIZE = 160, 120
BOXES = [(16.0, 12.0, 64.0, 60.0), (80.0, 30.0, 160.0, 120.0)]
SCORES = [0.9, 0.6]
# Of the five inputs, one is blank and has no object.
EXPECTED = [list(zip(NAMES, BOXES[:count], strict=False)) for count in (0, 2, 2, 2, 2)]
# VOC counts pixels from 1, and an outline that is read as a mask is rounded.
TOLERANCE = 1.01

#: One image's objects: a class and (x0, y0, x1, y1) in pixels.
Objects = list[tuple[str, tuple[float, ...]]]


def write(folder: Path) -> None:
    """Write all the exports twice, with boxes and with outlines, in two runs each."""
    from kfsod.core.classes import Classes
    from kfsod.core.detections import Detections
    from kfsod.core.search import Findings
    from kfsod.runtime.detector import Detector

    class FixedDetector(Detector):
        identity = "fixed"
        learnt_classes = Classes(NAMES, None, thresholds=(), sizes=())

        def __init__(self, has_outlines: bool) -> None:
            corners = [[(x0, y0), (x1, y0), (x0, y1)] for x0, y0, x1, y1 in BOXES]
            outlines = tuple(np.array(corners)) if has_outlines else None
            self._found = Detections(np.array(BOXES), np.array(SCORES), np.arange(2), outlines)

        def find(self, pixels: np.ndarray, score_thr: object, progress: object) -> Findings:
            return Findings(self._found[: None if pixels.any() else 0], np.zeros((1, 1)))

    photos = folder / "photos"
    photos.mkdir(parents=True)
    picture = Image.radial_gradient("L").resize(SIZE).convert("RGB")
    sideways = Image.Exif()
    sideways[0x0112] = 6
    picture.save(photos / "plain.jpg")
    picture.save(photos / "ü #1.png")
    picture.save(photos / "scan.tif")
    picture.rotate(90, expand=True).save(photos / "phone.JPG", exif=sideways)
    Image.new("RGB", SIZE).save(photos / "blank.png")
    for kind in ("boxes", "outlines"):
        detector = FixedDetector(has_outlines=kind == "outlines")
        for inputs in (photos / "plain.jpg", photos):
            detector(inputs, out_dir=folder / kind, formats=["yolo", "voc", "label-studio"])


def datumaro_coco(out: Path, photos: Path) -> Iterator[Objects]:
    """The library with which CVAT imports."""
    import datumaro

    upload = out.with_name(f"{out.name}-upload")  # It takes a file only from a folder of this name.
    (upload / "annotations").mkdir(parents=True)
    shutil.copy(out / "detections.json", upload / "annotations/instances_default.json")
    shutil.copytree(photos, upload / "images/default")
    data = datumaro.StreamDataset.import_from(str(upload), "coco")
    names = data.categories()[datumaro.AnnotationType.label]
    for item in data:
        assert item.media.data.shape[:2] in (SIZE, SIZE[::-1])
        shapes = [one for _, one in sorted({one.id: one for one in item.annotations}.items())]
        assert [one.attributes["score"] for one in shapes] == SCORES[: len(shapes)]
        boxes = [(names[one.label].name, one.get_bbox()) for one in shapes]
        yield [(name, (x, y, x + width, y + height)) for name, (x, y, width, height) in boxes]


def ultralytics_yolo(out: Path, photos: Path) -> Iterator[Objects]:
    from ultralytics.data import YOLODataset
    from ultralytics.data.utils import check_det_dataset
    from ultralytics.utils.ops import xywhn2xyxy

    data = check_det_dataset(str(out / "yolo/data.yaml"), autodownload=False)
    task = "segment" if out.name == "outlines" else "detect"
    images = YOLODataset(data["train"], data=data, task=task, augment=False)
    for index, label in enumerate(images.labels):
        assert images.load_image(index)[1] == label["shape"] == SIZE[::-1]
        names = [data["names"][int(number)] for number in label["cls"][:, 0]]
        yield sorted(zip(names, map(tuple, xywhn2xyxy(label["bboxes"], *SIZE)), strict=True))


def label_studio(out: Path, photos: Path) -> Iterator[Objects]:
    from label_studio_sdk.label_interface import LabelInterface

    interface = LabelInterface((out / "label-studio/config.xml").read_text("utf-8"))
    interface.validate()
    for task in json.loads((out / "label-studio/tasks.json").read_bytes()):
        (prediction,) = task["predictions"]
        assert interface.validate_task(dict(data=task["data"]))
        assert not interface.validate_prediction(prediction, return_errors=True)
        assert (out / unquote(task["data"]["image"].partition("?d=")[2])).is_file()
        results = prediction["result"]
        assert [one["score"] for one in results] == SCORES[: len(results)]
        objects = []
        for value in (one["value"] for one in results):
            x, y, width, height = (value[key] / 100 for key in ("x", "y", "width", "height"))
            box = np.array([x, y, x + width, y + height]) * (SIZE * 2)
            objects.append((value["rectanglelabels"][0], tuple(box)))
        yield objects


def _supervision(loader: str, *paths: Path) -> Iterator[Objects]:
    """Roboflow's library."""
    import supervision

    data = getattr(supervision.DetectionDataset, loader)(*map(str, paths))
    for _, image, found in data:
        assert image.shape[1::-1] == SIZE
        rows = zip(found.class_id, found.xyxy, strict=True) if len(found) else ()
        yield [(data.classes[label], tuple(box)) for label, box in rows]


def supervision_coco(out: Path, photos: Path) -> Iterator[Objects]:
    return _supervision("from_coco", photos, out / "detections.json")


def supervision_yolo(out: Path, photos: Path) -> Iterator[Objects]:
    yolo = out / "yolo"
    return _supervision("from_yolo", yolo / "images", yolo / "labels", yolo / "data.yaml")


def supervision_voc(out: Path, photos: Path) -> Iterator[Objects]:
    return _supervision("from_pascal_voc", photos, out / "voc")


READERS: list[Callable[[Path, Path], Iterator[Objects]]] = [
    *(datumaro_coco, ultralytics_yolo, label_studio),
    *(supervision_coco, supervision_yolo, supervision_voc),
]


def read(folder: Path) -> None:
    for kind in ("boxes", "outlines"):
        for reader in READERS:
            images = sorted(reader(folder / kind, folder / "photos"), key=len)
            for found, expected in zip(images, EXPECTED, strict=True):
                for (name, box), (right_name, right_box) in zip(found, expected, strict=True):
                    assert name == right_name
                    np.testing.assert_allclose(box, right_box, atol=TOLERANCE)
            print(f"{reader.__name__} reads {kind} rightly")


if __name__ == "__main__":
    dict(write=write, read=read)[sys.argv[1]](Path(sys.argv[2]).resolve())
