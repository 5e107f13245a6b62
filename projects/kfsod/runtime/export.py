"""Writing learnt classes, with all that finds them, as one ONNX file."""

import json
from copy import deepcopy
from dataclasses import asdict
from pathlib import Path

import onnx

from kfsod.core.classes import Classes
from kfsod.files import atomic
from kfsod.models import FewShotDetector
from kfsod.ops.tracing import trace
from kfsod.structures import ClassBank, Sighting

from .onnx_predictor import FORMAT_VERSION, METADATA_KEY


def export(model: FewShotDetector, bank: ClassBank, classes: Classes, file: Path) -> None:
    """Write `file`, atomically. It holds no example photo."""
    model = deepcopy(model).cpu()
    model.prepare_export()
    bank, tiling = model.data_preprocessor.cast_data(bank), model.tiling(bank)
    outputs: dict[str, tuple[str, ...]] = dict.fromkeys(Sighting._fields, ("candidates",))
    outputs["heat"] = ("rows", "columns")
    traced = trace(lambda tile: tuple(model.find(tile, bank)), model, tiling.stride, outputs)
    graph = onnx.load_from_string(traced)
    header = dict(
        format=FORMAT_VERSION,
        classes=asdict(classes),
        tiling=tiling._asdict(),
        nms_iou=model.nms_iou,
    )
    onnx.helper.set_model_props(graph, {METADATA_KEY: json.dumps(header)})
    with atomic(file) as partial:
        partial.write_bytes(graph.SerializeToString())
