"""Telling a caller how far long work has come, which also lets it cancel that work."""

from collections.abc import Callable, Iterable, Iterator

from tqdm import tqdm

#: Called with a stage's name, its finished steps and all its steps. What it raises ends the work.
Progress = Callable[[str, int, int], None]

# A stage that takes fewer seconds than this shows no bar.
_BAR_DELAY = 1.0


def no_progress(stage: str, done: int, total: int) -> None:
    """For callers who do not want to know."""


class ProgressBars:
    """A `Progress` that shows a bar for each running stage, if there is a terminal."""

    def __init__(self) -> None:
        self._bars: dict[str, tqdm] = {}

    def __call__(self, stage: str, done: int, total: int) -> None:
        if stage not in self._bars:
            self._bars[stage] = tqdm(desc=stage, leave=False, disable=None, delay=_BAR_DELAY)
        bar = self._bars[stage]
        bar.total = total
        bar.update(done - bar.n)
        if done >= total:
            self._bars.pop(stage).close()


def tracked[T](items: Iterable[T], stage: str, total: int, progress: Progress) -> Iterator[T]:
    """Yield `items`, of which there are about `total`, and report before each and at the end."""
    for done, item in enumerate(items):
        progress(stage, min(done, total - 1), total)
        yield item
    progress(stage, total, total)
