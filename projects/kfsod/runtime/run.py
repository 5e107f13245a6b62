"""One run of a search over many images and videos: read, search, record, draw."""

import logging
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from kfsod.core.detections import Detections
from kfsod.core.progress import Progress, no_progress
from kfsod.core.search import Findings
from kfsod.formats.drawing import draw, draw_heat
from kfsod.formats.inputs import ImageInput
from kfsod.formats.output_folder import DRAWN, HEAT, OutputFolder
from kfsod.formats.result_store import Search

from .jobs import Job, JobReader, Options
from .remarks import Remarks
from .threads import OneBehind, one_ahead, several_at_once

logger = logging.getLogger(__name__)

Find = Callable[[np.ndarray, float | None, Progress], Findings]


class Result(NamedTuple):
    """What a run gives for one image or frame, or for an input that it cannot read.

    Attributes:
        prediction: ``bboxes``, ``scores``, ``labels``, ``label_names`` and ``img_path``; for a
            video also ``frame`` and ``time``; and any ``outlines``. None after an error.
        picture: The drawn picture as an RGB array, if it was asked for.
        error: Why the input, or the rest of the video, cannot be read.
        was_finished: The output folder held the prediction already.
    """

    prediction: dict[str, Any] | None
    picture: np.ndarray | None = None
    error: str | None = None
    was_finished: bool = False


class Run:
    """Gives the results of `find`, which is the `search`, and records them in `output`."""

    def __init__(
        self,
        find: Find,
        search: Search,
        options: Options,
        output: OutputFolder | None,
        progress: Progress,
    ) -> None:
        self._find, self._search, self._options = find, search, options
        self._output, self._progress = output, progress
        self._remarks, self._writer = Remarks(), OneBehind()

    def results(self, inputs: Iterable[ImageInput]) -> Generator[Result]:
        """Of a list, the next input is read during a search. Others may be live, and are not."""
        reader = JobReader(self._options, self._output, self._search)
        jobs, total = reader.jobs(inputs), 0
        if isinstance(inputs, list):
            reader.plan(inputs)
            jobs, total = one_ahead(jobs, lambda job: job.is_large), len(inputs)
        with (
            self._remarks,
            self._writer,
            closing(jobs),
            closing(self._searched(jobs, total)) as done,
        ):
            for job, findings in done:
                if job.ends_video:
                    self._end_video(job)
                elif job.error is None:
                    yield self._finish(job, findings)
                elif total == 1:  # Nothing at all can be given.
                    raise job.error
                if job.error is not None:
                    logger.warning("%s", job.error)
                    yield Result(None, error=str(job.error))
        if total:
            self._progress("Detecting", total, total)

    def _searched(self, jobs: Iterable[Job], total: int) -> Generator[tuple[Job, Findings | None]]:
        def search(job: Job, progress: Progress = no_progress) -> tuple[Job, Findings | None]:
            if job.pixels is None or not job.needs_search:
                return job, None
            return job, self._find(job.pixels, self._options.score_thr, progress)

        announced = (self._announce(job, total) for job in jobs)
        if self._options.batch_size > 1:
            return several_at_once(search, announced, self._options.batch_size)
        return (search(job, self._progress) for job in announced)

    def _announce(self, job: Job, total: int) -> Job:
        if total:
            self._progress("Detecting", job.index, total)
        if job.frame:
            self._progress("Frames", job.frame.number, max(job.length, job.frame.number + 2))
        elif job.ends_video:
            self._progress("Frames", job.length, job.length)
        return job

    def _finish(self, job: Job, findings: Findings | None) -> Result:
        if job.earlier is not None:
            found = job.earlier
        else:
            assert findings is not None and job.pixels is not None
            found = findings.found
            self._remarks.add(job.name, findings.remark)
            if self._output and job.source:
                size = job.pixels.shape[1], job.pixels.shape[0]
                self._output.add(job.source, job.frame, self._search, size, found)
        drawn = None
        if self._options.returns_pictures and job.pixels is not None:
            drawn = draw(job.pixels, found, self._search.classes)
        if self._output and job.pixels is not None:
            self._writer.start(partial(self._save, job, found, findings, drawn))
            if job.is_large:
                self._writer.wait()
        picture = None if drawn is None else np.asarray(drawn)
        return Result(self._prediction(job, found), picture, was_finished=job.earlier is not None)

    def _save(
        self, job: Job, found: Detections, findings: Findings | None, drawn: Image.Image | None
    ) -> None:
        assert self._output and job.source and job.pixels is not None
        pictures = {}
        if DRAWN in job.pictures:
            pictures[DRAWN] = drawn or draw(job.pixels, found, self._search.classes)
        if HEAT in job.pictures and findings is not None:
            pictures[HEAT] = draw_heat(job.pixels, findings.heat)
        if job.frame:
            self._output.add_video_pictures(job.source, job.frame, job.rate, pictures)
            pictures = {}
        self._output.save_images(job.source, job.frame, self._search, job.pixels, pictures)
        self._output.update_now_and_then()

    def _end_video(self, job: Job) -> None:
        if self._output and job.source:
            every = self._options.every
            self._writer.start(partial(self._output.finish_video, job.source, self._search, every))

    def _prediction(self, job: Job, found: Detections) -> dict[str, Any]:
        prediction: dict[str, Any] = dict(
            bboxes=found.boxes.tolist(),
            scores=found.scores.tolist(),
            labels=found.labels.tolist(),
            label_names=[self._search.classes[label] for label in found.labels.tolist()],
            img_path=job.file and str(job.file),
        )
        if job.frame:
            prediction.update(frame=job.frame.number, time=job.frame.time)
        if found.outlines:
            prediction.update(outlines=[outline.tolist() for outline in found.outlines])
        return prediction
