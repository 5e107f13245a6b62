"""From a user's inputs to the images and frames to search, and to what each of them still needs."""

from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path

import numpy as np
from PIL import Image

from kfsod.core.detections import Detections
from kfsod.core.images import image_size
from kfsod.errors import InputError
from kfsod.formats.entry import reading
from kfsod.formats.inputs import ImageInput, to_pixels
from kfsod.formats.output_folder import DRAWN, HEAT, Finished, OutputFolder, with_content
from kfsod.formats.result_store import Search, Source
from kfsod.formats.video import Frame, VideoReader, is_video

# Beside an image of more pixels than this, no other is read or drawn.
_LARGE_PIXELS = 100_000_000


@dataclass(frozen=True)
class Options:
    """What a run does beyond searching. `Detector.stream` describes each."""

    score_thr: float | None
    batch_size: int
    every: int
    saves_pictures: bool
    heat_maps: bool
    returns_pictures: bool

    @property
    def saved_pictures(self) -> frozenset[str]:
        kinds = {DRAWN: self.saves_pictures, HEAT: self.heat_maps}
        return frozenset(kind for kind, is_wanted in kinds.items() if is_wanted)


@dataclass(frozen=True)
class Job:
    """One step of a run: an image, a frame, an input that cannot be read, or the end of a video.

    Attributes:
        index: Which input it is from.
        file: That input, if it is a file.
        source: That input in the output folder, if there is one.
        frame: Which frame of the video it is.
        rate: The video's frames per second.
        length: About how many frames the video has.
        pixels: None if nothing is left to do that needs them.
        earlier: The detections, if an earlier run finished the image.
        pictures: The kinds of picture that are still to be saved.
        error: Why the input, or the rest of the video, cannot be read.
        ends_video: All the frames that could be read have come.
    """

    index: int
    file: Path | None
    source: Source | None = None
    frame: Frame | None = None
    rate: Fraction = Fraction(0)
    length: int = 0
    pixels: np.ndarray | None = None
    earlier: Detections | None = None
    pictures: frozenset[str] = frozenset()
    error: InputError | None = None
    ends_video: bool = False

    @property
    def name(self) -> str:
        name = str(self.file or f"image {self.index}")
        return f"{name}, frame {self.frame.number}" if self.frame else name

    @property
    def needs_search(self) -> bool:
        """Heat is not stored, so only another search can give a heat map."""
        return self.pixels is not None and (self.earlier is None or HEAT in self.pictures)

    @property
    def is_large(self) -> bool:
        return self.pixels is not None and self.pixels.size > 3 * _LARGE_PIXELS


class JobReader:
    """Decodes inputs, as far as `output` does not yet hold the results of `search` for them."""

    def __init__(self, options: Options, output: OutputFolder | None, search: Search) -> None:
        self._options, self._output, self._search = options, output, search
        self._sources: dict[Path, Source] = {}

    def plan(self, inputs: Iterable[ImageInput]) -> None:
        """Make room for all of `inputs` at once, so that a refusal comes before any work."""
        if self._output:
            files = [item for item in inputs if isinstance(item, Path)]
            self._sources = dict(zip(files, self._output.plan(files, self._search), strict=True))

    def jobs(self, inputs: Iterable[ImageInput]) -> Generator[Job]:
        for index, item in enumerate(inputs):
            job = Job(index, item if isinstance(item, Path) else None)
            if job.file and job.file not in self._sources:
                self.plan([job.file])
            try:
                if job.file and is_video(job.file):
                    yield from self._frame_jobs(job, job.file)
                else:
                    yield self._image_job(job, item)
            except InputError as error:
                if isinstance(item, np.ndarray | Image.Image):  # That is a mistake in the call.
                    raise
                yield replace(job, error=error)

    def _image_job(self, job: Job, image: ImageInput) -> Job:
        if self._output is None:
            return replace(job, pixels=to_pixels(image))
        if job.file is None:
            pixels, pictures = to_pixels(image), self._options.saved_pictures
            return replace(
                job, pixels=pixels, source=self._output.unnamed_source(), pictures=pictures
            )
        image_size(job.file)  # What is no image is refused before all of it is read.
        job = replace(job, source=self._source_of(job.file))
        finished = self._finished(job, None)
        job = self._with_progress(job, finished, finished.pictures if finished else frozenset())
        return replace(job, pixels=to_pixels(image)) if self._needs_pixels(job, finished) else job

    def _frame_jobs(self, job: Job, file: Path) -> Iterator[Job]:
        every, drawn = self._options.every, frozenset[str]()
        with VideoReader(file) as video:
            job = replace(job, rate=video.rate, length=video.length)
            if self._output:
                job = replace(job, source=(source := self._source_of(file)))
                drawn = self._output.finished_videos(source, self._search, every)
            frame = None
            try:
                for frame, picture in video.frames(every):
                    finished = self._finished(job, frame)
                    step = self._with_progress(replace(job, frame=frame), finished, drawn)
                    needs_pixels = self._needs_pixels(step, finished)
                    yield replace(step, pixels=video.to_pixels(picture)) if needs_pixels else step
            except InputError as error:
                if frame is None:
                    raise
                job = replace(job, error=error)
        yield replace(job, ends_video=True)

    def _finished(self, job: Job, frame: Frame | None) -> Finished | None:
        if self._output is None or job.source is None:
            return None
        return self._output.finished(job.source, frame, self._search)

    def _source_of(self, file: Path) -> Source:
        with reading(file, "image"):
            return with_content(self._sources[file], file)

    def _with_progress(self, job: Job, finished: Finished | None, pictures: frozenset[str]) -> Job:
        missing = self._options.saved_pictures - pictures
        earlier = finished.found if finished else None
        return replace(job, earlier=earlier, pictures=missing if self._output else frozenset())

    def _needs_pixels(self, job: Job, finished: Finished | None) -> bool:
        is_whole = finished is not None and finished.has_photos and not job.pictures
        return not is_whole or self._options.returns_pictures
