"""Class files: what was learnt from a user's examples, and the examples themselves."""

import hashlib
import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from kfsod.core.classes import Classes
from kfsod.core.examples import ExampleImage
from kfsod.core.labelled import LabelledImage
from kfsod.core.scale import WorkingScale
from kfsod.core.settings import LearningSettings
from kfsod.errors import InputError
from kfsod.files import atomic

from .entry import reading

SUFFIX = ".kfsod"
FORMAT_VERSION = 2

Arrays = dict[str, np.ndarray]


def is_class_file(source: object) -> bool:
    return isinstance(source, str | Path) and Path(source).suffix.lower() == SUFFIX


def check_class_file_name(file: str | Path) -> Path:
    """The suffix tells class files from labels, and keeps one from replacing any other file."""
    if not is_class_file(file) or Path(file).is_dir():
        raise InputError(f"{file}: a class file's name must end in {SUFFIX}")
    return Path(file)


def fingerprint(arrays: Arrays, text: str = "") -> str:
    """A hash of some text and of the names and values of arrays."""
    digest = hashlib.sha256(text.encode())
    for key in sorted(arrays):
        digest.update(key.encode() + arrays[key].tobytes())
    return digest.hexdigest()[:16]


@dataclass(frozen=True)
class BaseModel:
    """The model that classes were learnt from.

    Attributes:
        name: Its zoo name, or its config's stem.
        weights: The `fingerprint` of its weights before tuning; empty if it learns from scratch.
        backbone: The identity of its frozen backbone; empty if it has none. Format 1 left it
            unsaid, which is None.
    """

    name: str = ""
    weights: str = ""
    backbone: str | None = ""

    def is_same(self, other: BaseModel) -> bool:
        """Whether classes learnt from this model work under `other`."""
        return self.weights == other.weights and self.backbone in (None, other.backbone)


@dataclass(frozen=True)
class LearntClasses:
    """The content of a class file.

    Attributes:
        base: The model that was tuned.
        settings: The user's choices.
        classes: Their names, and what a search needs to know of them.
        weights: The tuned weights.
        bank: The class bank's features, under those weights.
        shots: The class bank's shots.
        examples: Enough to learn the classes again under any model.
    """

    base: BaseModel
    settings: LearningSettings
    classes: Classes
    weights: Arrays
    bank: Arrays
    shots: np.ndarray
    examples: list[ExampleImage]

    def save(self, file: Path) -> None:
        """Write a safetensors file, atomically."""
        arrays = {f"weights/{key}": value for key, value in self.weights.items()}
        arrays |= {f"bank/{key}": value for key, value in self.bank.items()}
        arrays["shots"] = self.shots
        for index, example in enumerate(self.examples):
            arrays[f"examples/{index}"] = np.frombuffer(example.jpeg, np.uint8)
        arrays = {key: np.asarray(value, order="C") for key, value in arrays.items()}
        header = json.dumps(
            dict(
                base=asdict(self.base),
                settings=asdict(self.settings),
                classes=asdict(self.classes),
                examples=[_describe(example) for example in self.examples],
            )
        )
        metadata = dict(
            kfsod_format=str(FORMAT_VERSION), header=header, checksum=fingerprint(arrays, header)
        )
        with atomic(file) as partial:
            partial.write_bytes(save(arrays, metadata))

    @classmethod
    def load(cls, file: Path) -> LearntClasses:
        """Read a class file. It holds only arrays and JSON, so no code in it can run."""
        if not file.is_file():
            raise InputError(f"{file}: no such file")
        try:
            with safe_open(file, "numpy") as opened:
                metadata, keys = opened.metadata() or {}, opened.keys()
                arrays = {key: opened.get_tensor(key) for key in keys}
        except (SafetensorError, TypeError) as error:
            raise InputError(f"{file}: not a class file, or one that was cut short") from error

        def group(prefix: str) -> Arrays:
            return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}

        with reading(file, "as a class file"):
            if (version := int(metadata["kfsod_format"])) > FORMAT_VERSION:
                raise InputError(f"{file}: format {version} needs a newer release of kfsod")
            if metadata["checksum"] != fingerprint(arrays, metadata["header"]):
                raise InputError(f"{file}: damaged, since its checksum does not match")
            header, jpegs = json.loads(metadata["header"]), group("examples/")
            if version == 1:
                header = _upgrade_format_1(header, jpegs)
            return cls(
                BaseModel(**header["base"]),
                LearningSettings(**header["settings"]),
                Classes.from_dict(header["classes"]),
                group("weights/"),
                group("bank/"),
                arrays["shots"],
                _restore_all(header["examples"], jpegs),
            )


def _describe(example: ExampleImage) -> dict[str, Any]:
    """All but the pixels, and the photo's name, which may be private."""
    record = example.record
    return dict(
        source=example.source,
        source_side=example.source_side,
        origin=example.origin,
        size=record.size,
        boxes=record.boxes.tolist(),
        names=record.names,
        ignored=record.ignored.tolist(),
        complete_for=sorted(example.complete_for),
    )


def _restore_all(described: list[dict[str, Any]], jpegs: Arrays) -> list[ExampleImage]:
    examples = []
    for index, fields in enumerate(described):
        record = LabelledImage(
            Path(f"stored example {index + 1}"),
            tuple(fields["size"]),
            np.array(fields["boxes"], np.float32).reshape(-1, 4),
            tuple(fields["names"]),
            np.array(fields["ignored"], bool),
        )
        jpeg, origin = jpegs[str(index)].tobytes(), tuple(fields["origin"])
        complete_for = frozenset(fields["complete_for"])
        examples.append(
            ExampleImage(
                record, jpeg, fields["source"], fields["source_side"], origin, complete_for
            )
        )
    return examples


def _upgrade_format_1(header: dict[str, Any], jpegs: Arrays) -> dict[str, Any]:
    """The header of format 2. What format 1 did not store is read from its examples."""
    described = [
        dict(one, source="", origin=(0, 0), complete_for=header["classes"] * one["complete"])
        for one in header["examples"]
    ]
    examples, scale = _restore_all(described, jpegs), None
    if stored := header["scale"]:
        kept = {key: stored[key] for key in ("side", "keeps_pixel_size")}
        scale = replace(WorkingScale.from_examples(examples, stored["cells"]), **kept)
    return dict(
        base=dict(name=header["model"], weights=header["base_weights"], backbone=None),
        settings={},
        classes=asdict(Classes.from_examples(examples, scale, header["score_thr"])),
        examples=described,
    )
