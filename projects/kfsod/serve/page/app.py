"""The page's files, and the HTTP interface that it talks to."""

import json
import mimetypes
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, Field

from kfsod.serve.hosting import new_app
from kfsod.serve.turns import Turns

from . import views
from .assistant import Look
from .edits import Edit
from .exports import Order
from .workspace import Workspace

STATIC = Path(__file__).with_name("static")

_LONGEST_PICTURE = 4096
_MOST_AHEAD = 4
# The page puts a number of its own in a picture's address, so a reload shows a changed photo.
_KEEP_PICTURE = {"Cache-Control": "private, max-age=3600"}

Pixel = Annotated[int, Field(ge=0)]


class Question(BaseModel):
    """A tab says what it shows, and what it knows already, which is then left out."""

    tab: str
    photo: str
    ahead: list[str] = Field([], max_length=_MOST_AHEAD)
    threshold: float | None = Field(None, ge=0, le=1)
    known_revision: int | None = None
    known_stamp: str | None = None


class _Json(JSONResponse):
    def render(self, content: Any) -> bytes:
        """Escapes keep file names that are not UTF-8."""
        return json.dumps(content, separators=(",", ":")).encode()


def page_app(workspace: Workspace, token: str | None = None) -> FastAPI:
    app, own_key = new_app("kfsod label", token), views.workspace_key(workspace)

    async def require_same_labels(key: str) -> None:
        if key != own_key:
            raise HTTPException(409, "this address now serves other photos; reload the page")

    @app.get("/api/folder")
    def folder() -> Response:
        return _Json(views.folder_view(workspace))

    for routes in (_label_routes, _picture_routes, _export_routes):
        checks = [Depends(require_same_labels)]
        app.include_router(routes(workspace), prefix="/api/{key}", dependencies=checks)
    mimetypes.add_type("text/javascript", ".js")  # The registry of Windows may say otherwise.
    app.mount("/", StaticFiles(directory=STATIC, html=True))
    return app


def _label_routes(workspace: Workspace) -> APIRouter:
    router = APIRouter()

    @router.post("/state")
    def state(question: Question) -> Response:
        photo, labels = question.photo, workspace.store.labels
        if not all(one in workspace.photos for one in (photo, *question.ahead)):
            raise HTTPException(409, "the folder's photos have changed; reload the page")
        workspace.assistant.attend(question.tab, Look(photo, question.ahead))
        # In this order, no part is older than what an earlier part says of it.
        answer: views.View = dict(
            work=views.work_view(workspace, labels, photo, question.threshold)
        )
        if (stamp := views.photo_stamp(workspace, labels, photo)) != question.known_stamp:
            answer.update(photo=views.photo_view(workspace, labels, photo) | dict(stamp=stamp))
        if labels.revision != question.known_revision:
            answer.update(labels=views.labels_view(workspace, labels))
        return _Json(answer)

    @router.post("/edits")
    def edit(edit: Edit) -> Response:
        """It is on disk before this answers."""
        try:
            labels, undo = workspace.edit(edit)
        except OSError as error:
            reason = f"{workspace.store.file.name} cannot be saved: {error.strerror or error}"
            raise HTTPException(507, reason) from error
        return _Json(dict(revision=labels.revision, undo=asdict(undo)))

    return router


def _picture_routes(workspace: Workspace) -> APIRouter:
    router, photos = APIRouter(prefix="/photos/{photo}"), workspace.photos
    # Each kind has a queue of its own, so that the open photo never waits for the gallery.
    picture_turns, thumbnail_turns = Turns(2, threads=2), Turns(1, threads=1)

    @router.get("/picture")
    async def picture(
        request: Request,
        photo: str,
        side: Annotated[int, Query(ge=1, le=_LONGEST_PICTURE)],
        region: Annotated[tuple[Pixel, Pixel, Pixel, Pixel] | None, Query()] = None,
    ) -> Response:
        async with picture_turns.turn(request):
            if await request.is_disconnected():  # The user has moved on.
                return Response(status_code=204)
            jpeg = await picture_turns.run(photos.picture, photo, side, region)
        return Response(jpeg, headers=_KEEP_PICTURE, media_type="image/jpeg")

    @router.get("/thumbnail")
    async def thumbnail(request: Request, photo: str) -> Response:
        async with thumbnail_turns.turn(request):
            jpeg = await thumbnail_turns.run(photos.thumbnail, photo)
        return Response(jpeg, headers=_KEEP_PICTURE, media_type="image/jpeg")

    return router


def _export_routes(workspace: Workspace) -> APIRouter:
    router, background = APIRouter(prefix="/export"), workspace.background

    @router.post("")
    def start(order: Order) -> None:
        background.order(order)

    @router.post("/stop")
    def stop() -> None:
        if job := background.job:
            job.stop.set()

    @router.get("/{name}")
    def download(name: str) -> Response:
        """One of the latest export's files."""
        outcome = background.job and background.job.outcome
        for file in outcome.files if outcome else ():
            if file.name == name and file.is_file():
                return FileResponse(file, filename=name)
        raise HTTPException(404, "the latest export has no such file")

    return router
