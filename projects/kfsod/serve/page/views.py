"""What the browser is told, as plain values for JSON."""

import hashlib
import os
from typing import Any

from kfsod.core.labelled import require_size
from kfsod.errors import InputError

from .background import Job
from .labels import Labels
from .suggestions import LOWEST_SCORE, unanswered
from .workspace import Workspace

View = dict[str, Any]


def workspace_key(workspace: Workspace) -> str:
    """Tells this label file from that of a later server on the same port."""
    return hashlib.sha256(os.fsencode(workspace.store.file.resolve())).hexdigest()[:12]


def folder_view(workspace: Workspace) -> View:
    """What never changes."""
    return dict(
        key=workspace_key(workspace),
        name=workspace.photos.folder.name,
        label_file=str(workspace.store.file.resolve()),
        photos=list(workspace.photos.names.items()),
        lowest_score=LOWEST_SCORE,
    )


def labels_view(workspace: Workspace, labels: Labels) -> View:
    """What only an edit changes. A photo's mark is its objects, and whether it is done."""
    examples = workspace.models.lessons.counts(labels)
    return dict(
        revision=labels.revision,
        classes=[vars(one) | dict(examples=examples[key]) for key, one in labels.classes.items()],
        marks={
            key: [len(photo.objects), photo.is_done]
            for key, photo in labels.photos.items()
            if key in workspace.photos
        },
    )


def photo_stamp(workspace: Workspace, labels: Labels, photo: str) -> str:
    """Differs whenever the `photo_view` would."""
    found, has_model = workspace.assistant.found(photo), bool(workspace.models.in_use(labels))
    return f"{photo} {labels.revision} {found and found.serial} {has_model}"


def photo_view(workspace: Workspace, labels: Labels, photo: str) -> View:
    """Its `suggestions` are None until it has been searched."""
    labelled, found = labels.photos.get(photo), workspace.assistant.found(photo)
    try:
        size = workspace.photos.size(photo)
        if labelled:
            require_size(labelled.record, size)
    except InputError as error:
        return dict(id=photo, problem=str(error))
    suggestions = None
    if found and workspace.models.in_use(labels):
        left = unanswered(found.suggestions, labelled)
        suggestions = [one._asdict() for one in left if one.class_id in labels.classes]
    return dict(
        id=photo,
        size=size,
        boxes=[vars(box) for box in labelled.boxes] if labelled else [],
        done_for=sorted(labelled.done_for) if labelled and labelled.done_for is not None else None,
        suggestions=suggestions,
        remark=found.remark if found else "",
    )


def work_view(workspace: Workspace, labels: Labels, photo: str, threshold: float | None) -> View:
    """What is running, and how good the model is."""
    assistant, background = workspace.assistant, workspace.background
    model, judgement = workspace.models.in_use(labels), assistant.judgement
    activities = dict(activity=assistant.activity, background=background.activity)
    return dict(
        {key: activity and activity._asdict() for key, activity in activities.items()},
        is_up_to_date=assistant.is_up_to_date(photo, labels),
        model=model and ("tuned" if model.is_tuned else "quick"),
        problem=assistant.problem or background.problem,
        quality=judgement and judgement.at(threshold)._asdict(),
        job=background.job and _job_view(background.job),
    )


def _job_view(job: Job) -> View:
    view: View = dict(kind=job.order.kind, state=job.state, problem=job.problem)
    if outcome := job.outcome:
        files = [file.name for file in outcome.files]
        view.update(vars(outcome), path=str(outcome.path), files=files)
    return view
