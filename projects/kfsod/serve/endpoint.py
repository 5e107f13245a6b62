"""`kfsod serve`: an image in, detections out."""

import asyncio
from collections import Counter
from typing import Annotated, Any

from fastapi import FastAPI, HTTPException, Query, Request
from fastapi.responses import RedirectResponse
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException as StarletteException

from kfsod.core.images import MAX_PIXELS, decode_image
from kfsod.core.progress import no_progress
from kfsod.errors import InputError
from kfsod.runtime.detector import Detector

from .hosting import MAX_UPLOAD_BYTES, new_app
from .label_studio import backend_routes
from .label_studio_client import LabelStudio
from .turns import MAX_WAITING, Turns

# So many uploads arrive at once, so that a slow one does not leave the model idle.
_UPLOADS = 4
_UPLOAD_SECONDS = 120

_FILE = dict(type="string", format="binary")
_FORM = dict(type="object", properties=dict(image=_FILE), required=["image"])
_BODY = {"application/octet-stream": dict(schema=_FILE), "multipart/form-data": dict(schema=_FORM)}


class Refusal(BaseModel):
    detail: str


_REFUSALS: dict[int | str, dict[str, Any]] = {
    status: dict(model=Refusal, description=description)
    for status, description in {
        401: "The server has a token, and the request lacks `Authorization: Bearer TOKEN`",
        408: f"The upload took over {_UPLOAD_SECONDS} seconds",
        413: f"The request is over {MAX_UPLOAD_BYTES // 10**6} MB",
        422: f"No readable image, one of over {MAX_PIXELS // 10**6} megapixels, or a bad option",
        503: f"Busy: {MAX_WAITING} requests are waiting. `Retry-After` says when to try again",
    }.items()
}


class Detection(BaseModel):
    label: str
    score: float = Field(description="From 0 to 1")
    box: tuple[float, float, float, float] = Field(
        description="x0, y0, x1 and y1, in pixels of the image with its EXIF rotation applied"
    )


class Answer(BaseModel):
    width: int
    height: int
    detections: list[Detection] = Field(description="Best first")
    counts: dict[str, int] = Field(description="By class")
    remark: str = Field(description="What the search decided about an unusually large image")


class LearntClass(BaseModel):
    name: str
    threshold: float = Field(description="The score from which it is reported by default")


def endpoint_app(
    detector: Detector,
    token: str | None = None,
    score_thr: float | None = None,
    label_studio: LabelStudio | None = None,
) -> FastAPI:
    """The application. A `score_thr` takes the place of the learnt thresholds."""
    app, turns = new_app("kfsod", token, "/openapi.json"), Turns(_UPLOADS, threads=1)
    default_thr = score_thr

    @app.get("/", include_in_schema=False)
    async def home() -> RedirectResponse:
        return RedirectResponse("openapi.json")

    @app.get("/classes")
    async def classes() -> list[LearntClass]:
        """The classes that are found."""
        learnt = zip(detector.classes, detector.learnt_classes.thresholds, strict=False)
        return [
            LearntClass(name=name, threshold=own if default_thr is None else default_thr)
            for name, own in learnt
        ]

    @app.post(
        "/detect",
        responses=_REFUSALS,
        openapi_extra=dict(requestBody=dict(required=True, content=_BODY)),
    )
    async def detect(
        request: Request, score_thr: Annotated[float | None, Query(ge=0, le=1)] = None
    ) -> Answer:
        """Find the classes in an image file, sent as the body or as the form field `image`."""
        if unknown := sorted(set(request.query_params) - {"score_thr"}):
            raise InputError(f"there is no option {unknown[0]!r}; the only one is ?score_thr=")
        async with turns.turn(request):
            try:
                content = await asyncio.wait_for(_uploaded(request), _UPLOAD_SECONDS)
            except TimeoutError as error:
                raise HTTPException(408, _REFUSALS[408]["description"]) from error
            threshold = default_thr if score_thr is None else score_thr
            return await turns.run(_answer, detector, content, threshold)

    app.include_router(backend_routes(detector, default_thr, label_studio, turns))
    return app


async def _uploaded(request: Request) -> bytes:
    is_form = request.headers.get("content-type", "").startswith("multipart/form-data")
    content = await (_file_in_form(request) if is_form else request.body())
    if not content:
        raise InputError("the upload is empty; send an image as the body or the form field 'image'")
    return content


async def _file_in_form(request: Request) -> bytes:
    try:
        async with request.form(max_files=1) as form:
            file = form.get("image")
            if file is None or isinstance(file, str):
                raise InputError("the form has no file in the field 'image'")
            if others := sorted(set(form) - {"image"}):
                raise InputError(
                    f"the form takes no field {others[0]!r}; options go in the address, "
                    "as in ?score_thr=0.3"
                )
            return await file.read()
    except StarletteException as error:
        if error.status_code != 400:
            raise
        raise InputError(f"the form cannot be read: {error.detail}") from error


def _answer(detector: Detector, content: bytes, score_thr: float | None) -> Answer:
    pixels = decode_image(content, "the upload")
    found, _, remark = detector.find(pixels, score_thr, no_progress)
    names = [detector.classes[label] for label in found.labels.tolist()]
    scores, boxes = found.scores.astype(float).round(4), found.boxes.astype(float).round(2)
    rows = zip(names, scores.tolist(), boxes.tolist(), strict=True)
    return Answer(
        width=pixels.shape[1],
        height=pixels.shape[0],
        detections=[Detection(label=name, score=score, box=box) for name, score, box in rows],
        counts=dict.fromkeys(detector.classes, 0) | Counter(names),
        remark=remark,
    )
