"""Keeping suggestions ready: for the open photo first, then for those that come next."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import product
from threading import Event, Lock
from typing import NamedTuple

from cachetools import LRUCache, TTLCache

from kfsod.errors import InputError

from . import quality
from .label_store import LabelStore
from .labels import Labels
from .models import FIRST_BOX_SHARES, Models
from .photos import Photos
from .suggestions import Found, Model
from .worker import Interrupted, Task, Worker, explain

# A tab that has not asked for so many seconds is taken to be closed.
_TAB_SECONDS, _MOST_TABS = 5, 100
_REMEMBERED_PHOTOS = 200


class Look(NamedTuple):
    """What one tab shows, and which photos it will show next."""

    photo: str
    ahead: Sequence[str] = ()


class Assistant(Worker):
    """Learns the quick model and searches photos. In its spare time it judges the model.

    Attributes:
        is_free: Set while the user waits for nothing. Slower work pauses until it is.
        judgement: Of the model in use, once there is enough to judge by.
    """

    def __init__(self, photos: Photos, store: LabelStore, models: Models) -> None:
        super().__init__()
        self._photos, self._store, self._models = photos, store, models
        self.is_free = Event()
        self.judgement: quality.Judgement | None = None
        self._lock = Lock()
        self._looks: TTLCache[str, Look] = TTLCache(_MOST_TABS, _TAB_SECONDS)
        self._found: LRUCache[str, Found] = LRUCache(_REMEMBERED_PHOTOS)
        self._is_warm = False
        self._rehearsed: set[tuple[str, float]] = set()
        self._learnt: tuple[Labels, Model | None] | None = None
        self._judged: object = None

    def attend(self, tab: str, look: Look) -> None:
        with self._lock:
            is_news = self._looks.get(tab) != look
            self._looks[tab] = look
        if is_news:
            self.wake()

    def found(self, photo: str) -> Found | None:
        """The latest suggestions for a photo, perhaps those of an earlier model."""
        with self._lock:
            return self._found.get(photo)

    def is_up_to_date(self, photo: str, labels: Labels) -> bool:
        """Whether no other suggestions for a photo will come, until the next edit or tuning."""
        return self._has_learnt(labels) and not self._is_stale(photo, labels)

    def next_task(self) -> Task | None:
        labels = self._store.labels
        if task := self._urgent_task(labels):
            self.is_free.clear()
            return task
        self.is_free.set()
        return self._judging_task(labels) or self._rehearsing_task()

    def _urgent_task(self, labels: Labels) -> Task | None:
        if not self._is_warm:
            return self._warm_up
        looks = self._present_looks()
        for look in looks:
            if self.found(look.photo) is None and self._is_stale(look.photo, labels):
                return partial(self._search_open, look.photo, labels)
        if not self._has_learnt(labels):
            return partial(self._learn, labels)
        for look in looks:
            if self._is_stale(look.photo, labels):
                return partial(self._search_open, look.photo, labels)
        for photo in (photo for look in looks for photo in look.ahead):
            if self._is_stale(photo, labels):
                return partial(self._search, photo, labels, "Looking ahead", self._news.is_set)
        return None

    def _present_looks(self) -> list[Look]:
        with self._lock:
            return list(self._looks.values())

    def _has_learnt(self, labels: Labels) -> bool:
        """Whether the quick model is of these labels, and on top of the latest tuning."""
        return self._learnt == (labels, self._models.tuned)

    def _is_stale(self, photo: str, labels: Labels) -> bool:
        model, found = self._models.for_photo(photo, labels), self.found(photo)
        return model is not None and (found is None or found.serial != model.serial)

    def _warm_up(self) -> None:
        self._is_warm = True
        self.doing("Loading the model")
        self._models.warm_up()

    def _learn(self, labels: Labels) -> None:
        """The open photos are searched straight after, or a run of edits would starve them."""
        tuned = self._models.tuned
        try:
            self._models.quick = self._models.learn_quick(labels, self.doing("Learning"))
            if self._models.quick:
                self.problem = None
        finally:
            self._learnt = labels, tuned
        for look in self._present_looks():
            if self._is_stale(look.photo, labels):
                self._search_open(look.photo, labels)

    def _search_open(self, photo: str, labels: Labels) -> None:
        def is_closed() -> bool:
            return all(look.photo != photo for look in self._present_looks())

        self._search(photo, labels, "Searching this photo", is_closed)

    def _search(self, photo: str, labels: Labels, title: str, gives_up: Callable[[], bool]) -> None:
        if (model := self._models.for_photo(photo, labels)) is None:
            return
        progress = self.doing(title, gives_up)
        try:
            found = model.suggest(self._photos.pixels(photo), progress)
        except Interrupted:
            raise
        except Exception as error:
            found = Found([], model.serial, f"could not be searched: {explain(error)}")
        with self._lock:
            self._found[photo] = found

    def _rehearsing_task(self) -> Task | None:
        """Until there is a model, read the open photo ahead of the user's first box."""
        if self._models.quick is None and self.problem is None:
            for look, share in product(self._present_looks(), FIRST_BOX_SHARES):
                if (look.photo, share) not in self._rehearsed:
                    return partial(self._rehearse, look.photo, share)
        return None

    def _rehearse(self, photo: str, share: float) -> None:
        progress = self.doing("Getting ready for your first box", self._news.is_set)
        with suppress(InputError):  # The page says itself that a photo cannot be read.
            self._models.rehearse(self._photos.pixels(photo), share, lambda *_: progress("", 0, 0))
        self._rehearsed.add((photo, share))

    def _judging_task(self, labels: Labels) -> Task | None:
        """Boxes in photos that are not done change too little to judge again for each."""
        model, tuned = self._models.in_use(labels), self._models.sound_tuned(labels)
        state = model is None, model is tuned, tuned, [labels.photos[key] for key in labels.done]
        return None if state == self._judged else partial(self._judge, labels, state)

    def _judge(self, labels: Labels, state: object) -> None:
        earlier, self._judged = self._judged, state
        progress = self.doing("Measuring the model", self._news.is_set)
        try:
            self.judgement = quality.judge(labels, self._models, self._photos, progress)
        except Interrupted:
            self._judged = earlier
            raise
