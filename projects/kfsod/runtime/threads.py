"""Doing the steps before and after the model beside it, with few images in memory."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing


def one_ahead[T](items: Generator[T], is_large: Callable[[T], bool]) -> Generator[T]:
    """Yield `items`, while a thread makes the next one unless this one `is_large`."""
    with closing(items), ThreadPoolExecutor(1, "kfsod-read") as thread:
        coming = thread.submit(next, items, None)
        while (item := coming.result()) is not None:
            if is_large(item):
                yield item
                coming = thread.submit(next, items, None)
            else:
                coming = thread.submit(next, items, None)
                yield item


def several_at_once[T, U](work: Callable[[T], U], items: Iterable[T], count: int) -> Generator[U]:
    """As `map`, with up to `count` items being worked on."""
    running: deque[Future[U]] = deque()
    with ThreadPoolExecutor(count, "kfsod-search") as threads:
        for item in items:
            running.append(threads.submit(work, item))
            if len(running) == count:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


class OneBehind:
    """Runs one task at a time in a thread. A task's error is raised by the next call."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "kfsod-write")
        self._running: Future[None] | None = None

    def __enter__(self) -> OneBehind:
        return self

    def __exit__(self, *error: object) -> None:
        self._thread.shutdown()
        self.wait()

    def start(self, task: Callable[[], None]) -> None:
        self.wait()
        self._running = self._thread.submit(task)

    def wait(self) -> None:
        running, self._running = self._running, None
        if running is not None:
            running.result()
