"""A drawn video while it is being written, hidden in the output folder until it can be played."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from uuid import uuid4

import numpy as np
from filelock import FileLock, Timeout

from .database import STATE_FOLDER
from .video import VideoWriter


class StagedVideo:
    """Make it while the output `folder` is locked."""

    def __init__(self, folder: Path, rate: Fraction) -> None:
        self._file = folder / STATE_FOLDER / f"{uuid4().hex}.mp4"
        self._lock = FileLock(self._file.with_suffix(".lock"), thread_local=False)
        self._lock.acquire()  # It tells other runs that this one is alive.
        self._file.touch()
        self._writer = VideoWriter(self._file, rate)

    def add(self, picture: np.ndarray, time: float) -> None:
        self._writer.add(picture, time)

    @contextmanager
    def finished(self) -> Iterator[Path | None]:
        """The file, if it has any frame. It is deleted unless the block moves it."""
        try:
            yield self._file if self._writer.close() else None
        finally:
            self._lock.release()
            _delete(self._file)


def remove_abandoned(folder: Path) -> None:
    """Delete what killed runs had drawn. The output `folder` must be locked."""
    for video in (folder / STATE_FOLDER).glob("*.mp4"):
        with suppress(Timeout):
            with FileLock(video.with_suffix(".lock"), timeout=0):
                pass
            _delete(video)


def _delete(video: Path) -> None:
    video.unlink(missing_ok=True)
    video.with_suffix(".lock").unlink(missing_ok=True)
