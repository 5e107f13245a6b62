"""Slow work: tuning, and the exports that the user asks for. It pauses whenever the user waits."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from threading import Event, Lock
from time import monotonic
from typing import Literal

from kfsod.core.progress import Progress
from kfsod.errors import InputError

from .assistant import Assistant
from .exports import Exporter, Order, Outcome
from .label_store import LabelStore
from .labels import Labels
from .models import Models
from .quality import set_aside
from .start import Start
from .suggestions import Model
from .worker import Interrupted, Task, Worker, explain

# Tuning starts once there has been no edit for so many seconds.
_QUIET_SECONDS = 3.0
_PAUSE_SECONDS = 0.1


@dataclass
class Job:
    """An export that the user has asked for, and what has become of it."""

    order: Order
    labels: Labels
    state: Literal["running", "finished", "stopped", "failed"] = "running"
    outcome: Outcome | None = None
    problem: str | None = None
    stop: Event = field(default_factory=Event)


class Background(Worker):
    """Keeps `models.tuned` as new as it can.

    Attributes:
        job: The latest one.
    """

    def __init__(
        self,
        store: LabelStore,
        models: Models,
        assistant: Assistant,
        exporter: Exporter,
        start: Start,
    ) -> None:
        super().__init__()
        self._store, self._models, self._assistant = store, models, assistant
        self._exporter, self._start = exporter, start
        self.job: Job | None = None
        self._ordering = Lock()
        self._has_class_file = start.class_file is not None
        self._tried: Labels | None = None
        self._seen, self._seen_since = store.labels, monotonic()
        self._for_exports: Model | None = None

    def order(self, order: Order) -> None:
        with self._ordering:
            if self._running_job():
                raise InputError("an export is running; wait for it, or stop it")
            self.job = Job(order, self._store.labels)
        self.wake()

    def next_task(self) -> Task | None:
        labels = self._store.labels
        if labels is not self._seen:
            self._seen, self._seen_since = labels, monotonic()
        if self._has_class_file:
            return partial(self._load_class_file, labels)
        if job := self._running_job():
            return partial(self._export, job)
        is_quiet = monotonic() - self._seen_since >= _QUIET_SECONDS
        if is_quiet and labels is not self._tried and self._needs_tuning(labels):
            return partial(self._tune, labels)
        return None

    def _running_job(self) -> Job | None:
        return self.job if self.job and self.job.state == "running" else None

    def _needs_tuning(self, labels: Labels) -> bool:
        tuned = self._models.tuned
        if tuned and tuned is self._models.in_use(labels):
            return tuned.lesson.labels.photos != labels.photos
        return bool(self._models.lessons.counts(labels))

    def _patiently(self, title: str, gives_up: Callable[[], bool]) -> Progress:
        def waits_then_gives_up() -> bool:
            while not (gives_up() or self._closed.is_set()):
                if self._assistant.is_free.wait(_PAUSE_SECONDS):
                    return False
            return True

        return self.doing(title, waits_then_gives_up)

    def _load_class_file(self, labels: Labels) -> None:
        self._has_class_file = False
        progress = self._patiently("Loading the class file", bool)
        self._take(self._models.load(self._start, labels, progress))

    def _tune(self, labels: Labels) -> None:
        aside = set_aside(labels, self._models.lessons.counts(labels))

        def is_of_no_use() -> bool:
            if job := self._running_job():
                is_what_it_needs = job.order.needs_model and job.labels is labels and not aside
                return job.stop.is_set() or not is_what_it_needs
            return not self._models.still_holds(labels, self._store.labels)

        self._tried = labels
        try:
            self._take(
                self._models.learn_fully(labels, self._patiently("Tuning", is_of_no_use), aside)
            )
        except Interrupted:
            self._tried = None
            raise

    def _take(self, tuned: Model | None) -> None:
        self._models.tuned, self.problem = tuned, None
        self._assistant.wake()

    def _export(self, job: Job) -> None:
        try:
            if job.stop.is_set():
                raise Interrupted
            model = self._whole_model(job) if job.order.needs_model else None
            progress = self._patiently("Exporting", job.stop.is_set)
            job.outcome = self._exporter.export(job.order, job.labels, model, progress)
            job.state = "finished"
        except Interrupted:
            job.state = "stopped"
        except Exception as error:
            job.problem, job.state = explain(error), "failed"

    def _whole_model(self, job: Job) -> Model:
        """One that has learnt from every box, those that were set aside too."""
        for model in (self._for_exports, self._models.tuned):
            if model and model.has_learnt_all(job.labels):
                return model
        progress = self._patiently("Learning from all your boxes", job.stop.is_set)
        self._for_exports = self._models.learn_fully(job.labels, progress)
        if self._for_exports is None:
            raise InputError("there is nothing to learn from yet; draw a box first")
        return self._for_exports
