"""A thread that does one task after another, and says what it is doing."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from threading import Event, Thread
from typing import NamedTuple

from kfsod.core.progress import Progress
from kfsod.errors import InputError, explain_import_error

logger = logging.getLogger(__name__)

Task = Callable[[], None]

# With nothing to do, a worker looks for work again after so many seconds.
_NAP_SECONDS = 1.0


class Interrupted(Exception):
    """A task's result is no longer wanted, or other work is wanted first."""


class Activity(NamedTuple):
    """What is running, and how far its present stage has come."""

    title: str
    stage: str = ""
    done: int = 0
    total: int = 0


def explain(error: Exception) -> str:
    """One line for the page. A bug also leaves its traceback in the terminal."""
    if isinstance(error, InputError | OSError):
        return str(error)
    if isinstance(error, ImportError):
        with suppress(ImportError):
            return explain_import_error(error)
    logger.error("unexpected error", exc_info=error)
    return f"{type(error).__name__}: {error}"


class Worker(ABC):
    """Runs whatever `next_task` gives, from `start` until `close`.

    Attributes:
        activity: None while it rests.
        problem: Why its latest task failed.
    """

    def __init__(self) -> None:
        self.activity: Activity | None = None
        self.problem: str | None = None
        self._news, self._closed = Event(), Event()
        self._thread = Thread(target=self._run, name=f"kfsod-{type(self).__name__}", daemon=True)

    @abstractmethod
    def next_task(self) -> Task | None:
        """A task that fails must not be given again until something has changed."""

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        self._news.set()

    def close(self) -> None:
        self._closed.set()
        self.wake()
        if self._thread.is_alive():
            self._thread.join()

    def doing(self, title: str, gives_up: Callable[[], bool] = bool) -> Progress:
        """A `Progress` that shows as the activity, and interrupts once `gives_up` says so."""

        def progress(stage: str, done: int, total: int) -> None:
            self.activity = Activity(title, stage, done, total)
            if gives_up() or self._closed.is_set():
                raise Interrupted

        self.activity = Activity(title)
        return progress

    def _run(self) -> None:
        while not self._closed.is_set():
            self._news.clear()
            try:
                if task := self.next_task():
                    task()
                    continue
            except Interrupted:
                continue
            except Exception as error:
                self._report(explain(error))
            self.activity = None
            self._news.wait(_NAP_SECONDS)

    def _report(self, problem: str) -> None:
        if problem != self.problem:
            logger.warning("%s", problem)
        self.problem = problem
