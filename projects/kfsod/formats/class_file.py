"""Class files: what was learnt from a user's examples, and the examples themselves."""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from kfsod.core.classes import Classes
from kfsod.core.examples import ExampleImage
from kfsod.core.labelled import LabelledImage
from kfsod.core.scale import WorkingScale
from kfsod.errors import InputError
from kfsod.files import atomic
from kfsod.formats.entry import reading

SUFFIX = ".kfsod"
FORMAT_VERSION = 1


def is_class_file(source: object) -> bool:
    return isinstance(source, str | Path) and Path(source).suffix.lower() == SUFFIX


def check_class_file_name(file: str | Path) -> Path:
    """The suffix tells class files from labels, and keeps one from replacing any other file."""
    if not is_class_file(file) or Path(file).is_dir():
        raise InputError(f"{file}: a class file's name must end in {SUFFIX}")
    return Path(file)


def fingerprint(tensors: dict[str, np.ndarray], text: str = "") -> str:
    """A hash of some text and of the names and values of tensors."""
    digest = hashlib.sha256(text.encode())
    for key in sorted(tensors):
        digest.update(key.encode() + tensors[key].tobytes())
    return digest.hexdigest()[:16]


@dataclass(frozen=True)
class LearntClasses:
    """The content of a class file.

    Attributes:
        model: The base model's zoo name, or its config's stem.
        base_weights: The `fingerprint` of that model's weights before tuning. It is empty
            for a model that learns from scratch.
        weights: The tuned weights.
        classes: Their names, and what a search needs to know of them.
        bank: The class bank's features, under those weights.
        shots: The class bank's shots.
        examples: Enough to learn the classes again under any model.
    """

    model: str
    base_weights: str
    weights: dict[str, np.ndarray]
    classes: Classes
    bank: dict[str, np.ndarray]
    shots: np.ndarray
    examples: list[ExampleImage]

    def save(self, file: Path) -> None:
        """Write a safetensors file, atomically."""
        tensors = {f"weights/{key}": value for key, value in self.weights.items()}
        tensors |= {f"bank/{key}": value for key, value in self.bank.items()}
        tensors["shots"] = self.shots
        for index, example in enumerate(self.examples):
            tensors[f"examples/{index}"] = np.frombuffer(example.jpeg, np.uint8)
        tensors = {key: np.asarray(value, order="C") for key, value in tensors.items()}
        header = json.dumps(
            dict(
                model=self.model,
                base_weights=self.base_weights,
                classes=self.classes.names,
                scale=self.classes.scale and asdict(self.classes.scale),
                score_thr=self.classes.score_thr,
                examples=[_describe(example) for example in self.examples],
            )
        )
        metadata = dict(
            kfsod_format=str(FORMAT_VERSION), header=header, checksum=fingerprint(tensors, header)
        )
        with atomic(file) as partial:
            partial.write_bytes(save(tensors, metadata))

    @classmethod
    def load(cls, file: Path) -> "LearntClasses":
        """Read a class file. It holds only tensors and JSON, so no code in it can run."""
        if not file.is_file():
            raise InputError(f"{file}: no such file")
        try:
            with safe_open(file, "numpy") as opened:
                metadata, keys = opened.metadata() or {}, opened.keys()
                tensors = {key: opened.get_tensor(key) for key in keys}
        except SafetensorError as error:
            raise InputError(f"{file}: not a class file, or one that was cut short") from error

        def group(prefix: str) -> dict[str, np.ndarray]:
            return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}

        with reading(file, "as a class file"):
            if (version := int(metadata["kfsod_format"])) > FORMAT_VERSION:
                raise InputError(f"{file}: format {version} needs a newer release of kfsod")
            if metadata["checksum"] != fingerprint(tensors, metadata["header"]):
                raise InputError(f"{file}: damaged, since its checksum does not match")
            header = json.loads(metadata["header"])
            return cls(
                header["model"],
                header["base_weights"],
                group("weights/"),
                Classes(
                    tuple(header["classes"]),
                    header["scale"] and WorkingScale(**header["scale"]),
                    header["score_thr"],
                ),
                group("bank/"),
                tensors["shots"],
                [
                    _restore(one, tensors[f"examples/{i}"])
                    for i, one in enumerate(header["examples"])
                ],
            )


def _describe(example: ExampleImage) -> dict:
    record = example.record
    return dict(
        name=record.path.name,
        size=record.size,
        source_side=example.source_side,
        boxes=record.boxes.tolist(),
        names=record.names,
        ignored=record.ignored.tolist(),
        complete=record.complete,
    )


def _restore(fields: dict, jpeg: np.ndarray) -> ExampleImage:
    record = LabelledImage(
        Path(fields["name"]),
        tuple(fields["size"]),
        np.array(fields["boxes"], np.float32).reshape(-1, 4),
        tuple(fields["names"]),
        np.array(fields["ignored"], bool),
        fields["complete"],
    )
    return ExampleImage(record, jpeg.tobytes(), fields["source_side"])
