"""Label Studio's ML backend protocol."""

import hashlib
import logging
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple
from xml.etree import ElementTree

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field, ValidationError

from kfsod.core.images import decode_image
from kfsod.core.labelled import clean_name
from kfsod.core.progress import no_progress
from kfsod.errors import InputError
from kfsod.formats.entry import reading
from kfsod.formats.exports import FoundObject
from kfsod.formats.label_studio import to_prediction
from kfsod.runtime.detector import Detector

from .label_studio_client import LabelStudio
from .turns import Turns

logger = logging.getLogger(__name__)

# Label Studio waits 100 seconds for a batch of any size, and then drops all of it. If it gets one
# result for several tasks, it asks for each task alone. That is done for more tasks than this.
_LARGEST_BATCH = 8


class Setup(BaseModel):
    label_config: str = Field(alias="schema")
    access_token: str | None = None


class Task(BaseModel):
    id: int = 0
    data: dict[str, Any]


class Batch(BaseModel):
    tasks: list[Task]
    label_config: str


class Interface(NamedTuple):
    """Where a project's labelling interface takes boxes.

    Attributes:
        from_name: The name of its ``RectangleLabels``.
        to_name: The name of its ``Image``.
        data_key: Where a task has that image's address.
        labels: Its label for each class that it has one for.
    """

    from_name: str
    to_name: str
    data_key: str
    labels: dict[str, str]


def backend_routes(
    detector: Detector, score_thr: float | None, label_studio: LabelStudio | None, turns: Turns
) -> APIRouter:
    router = APIRouter(tags=["Label Studio"])
    version = "kfsod " + hashlib.sha256(f"{detector.identity} {score_thr}".encode()).hexdigest()[:8]

    def named_label_studio() -> LabelStudio:
        if label_studio is None:
            raise _told("Label Studio has called; name it with --label-studio URL to answer it")
        return label_studio

    def prediction(task: Task, interface: Interface) -> dict[str, Any]:
        address = task.data.get(interface.data_key)
        if not isinstance(address, str):
            raise InputError(f"it has no image address under {interface.data_key!r}")
        pixels = decode_image(named_label_studio().fetch(address), "its image")
        found = detector.find(pixels, score_thr, no_progress).found
        rows = zip(found.labels.tolist(), found.boxes.tolist(), found.scores.tolist(), strict=True)
        objects = [
            FoundObject(interface.labels[detector.classes[label]], box, score, None)
            for label, box, score in rows
            if detector.classes[label] in interface.labels
        ]
        size, names = (pixels.shape[1], pixels.shape[0]), (interface.from_name, interface.to_name)
        return to_prediction(task.id, size, objects, *names) | dict(model_version=version)

    @router.get("/health")
    async def health() -> dict[str, str]:
        return dict(status="UP")

    @router.post("/setup")
    async def setup(project: Setup) -> dict[str, str]:
        """Check that a project's interface has labels for the classes."""
        named_label_studio().offered_key = project.access_token
        read_interface(project.label_config, detector.classes)
        return dict(model_version=version)

    @router.post("/predict")
    async def predict(request: Request) -> dict[str, list]:
        """A prediction for each of `tasks`, or an empty list where its image cannot be read."""
        async with turns.turn(request):
            batch = _parse(await request.body())
            named_label_studio()
            interface, results = read_interface(batch.label_config, detector.classes), list[Any]()
            for task in batch.tasks if len(batch.tasks) <= _LARGEST_BATCH else batch.tasks[:1]:
                try:
                    results.append(await turns.run(prediction, task, interface))
                except InputError as error:
                    refusal = _told(f"task {task.id}: {error}")
                    if len(batch.tasks) == 1:
                        raise refusal from error
                    results.append([])  # An empty prediction would say that there is no object.
        return dict(results=results)

    @router.post("/webhook")
    async def webhook() -> dict[str, str]:
        """Events are ignored: the served classes never change."""
        return dict(status="ignored")

    return router


def _parse(body: bytes) -> Batch:
    try:
        return Batch.model_validate_json(body)
    except ValidationError as error:
        raise InputError("the body must be JSON with `tasks` and `label_config`") from error


def _told(reason: str) -> InputError:
    """Label Studio shows only the status of a refusal, so the reason is also printed here."""
    logger.warning("%s", reason)
    return InputError(reason)


@lru_cache(maxsize=16)  # So that a project's missing labels are named once.
def read_interface(label_config: str, classes: Sequence[str]) -> Interface:
    """Of the interface's ``RectangleLabels``, the one that has labels for the most classes."""
    with reading("the labelling interface", "XML"):
        root = ElementTree.fromstring(label_config)
    keys = {tag.get("name", ""): tag.get("value", "").lstrip("$") for tag in root.iter("Image")}
    choices = [
        Interface(tag.get("name", ""), image, keys[image], _labels_for(classes, tag))
        for tag in root.iter("RectangleLabels")
        if (image := tag.get("toName", "")) in keys
    ]
    best = max(choices, key=lambda choice: len(choice.labels), default=None)
    if best is None or not best.labels:
        raise _told(
            "the labelling interface needs an Image, and RectangleLabels with a Label for one of: "
            + ", ".join(classes)
        )
    if missing := [name for name in classes if name not in best.labels]:
        logger.warning("the labelling interface has no label for: %s", ", ".join(missing))
    return best


def _labels_for(classes: Sequence[str], control: ElementTree.Element) -> dict[str, str]:
    """A label stands for the class of its name, and for those in its ``predicted_values``."""
    exact = {}
    for label in control.iter("Label"):
        value = label.get("value", "")
        for name in [value, *label.get("predicted_values", "").split(",")]:
            exact[clean_name(name)] = label.get("alias") or value
    in_any_case = {name.casefold(): label for name, label in exact.items()}
    found = {name: exact.get(name) or in_any_case.get(name.casefold()) for name in classes}
    return {name: label for name, label in found.items() if label}
