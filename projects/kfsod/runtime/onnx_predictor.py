"""The search's `Predictor`, for an exported file. It needs neither torch nor OpenMMLab."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from kfsod.core.classes import Classes
from kfsod.core.predictor import Prediction, Tiling
from kfsod.errors import InputError
from kfsod.formats.entry import reading
from kfsod.onnx_session import Session

SUFFIX = ".onnx"
FORMAT_VERSION = 1
METADATA_KEY = "kfsod"


def is_exported(source: object) -> bool:
    return isinstance(source, str | Path) and Path(source).suffix.lower() == SUFFIX


def check_exported_name(file: str | Path) -> Path:
    if not is_exported(file) or Path(file).is_dir():
        raise InputError(f"{file}: an exported model's name must end in {SUFFIX}")
    return Path(file)


class OnnxPredictor:
    """Runs a file that `kfsod export` wrote.

    Attributes:
        classes: Those that the file finds.
    """

    def __init__(self, file: Path) -> None:
        if not file.is_file():
            raise InputError(f"{file}: no such file")
        try:
            self._session = Session(file)
        except ImportError:
            raise
        except Exception as error:  # The runtime's errors share no base class.
            raise InputError(f"{file}: not an ONNX file, or one that was cut short") from error
        metadata = self._session.metadata
        if METADATA_KEY not in metadata:
            raise InputError(f"{file}: was not written by `kfsod export`")
        with reading(file, "as an exported model"):
            header = json.loads(metadata[METADATA_KEY])
            if header["format"] > FORMAT_VERSION:
                raise InputError(
                    f"{file}: format {header['format']} needs a newer release of kfsod"
                )
            self.classes = Classes.from_dict(header["classes"])
            self.tiling, self.nms_iou = Tiling(**header["tiling"]), float(header["nms_iou"])

    def __call__(self, tiles: Sequence[np.ndarray]) -> list[Prediction]:
        return [Prediction.within(tile, *self._session(tile)) for tile in tiles]
