"""The page's one door to torch. It opens late, so that the page is up before the model is."""

from collections.abc import Sequence
from copy import copy
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any

from kfsod.core.examples import ExampleImage
from kfsod.core.progress import Progress
from kfsod.core.search import LargeImages
from kfsod.core.settings import LearningSettings
from kfsod.errors import InputError
from kfsod.formats.class_file import LearntClasses

if TYPE_CHECKING:
    from kfsod.apis import FewShotInferencer
    from kfsod.models.backbones.token_memo import TokenMemo

# Holds the views of one tuning and of the quick model, and the tiles of the latest photos.
_MEMO_MEGABYTES = 1000
# What the quick effort leaves out to answer each edit. With no focus, a photo's tiles stay the
# same from one model to the next, so the backbone reads them only once.
_AT_ONCE = dict(steps=0, thresholds=dict(views=8), focus=dict(examples=0, heat=0.0))


class Learners:
    """Learns at once, or well. The arguments are those of `FewShotInferencer` and its `learn`.

    Attributes:
        settings: Their effort is that of tuning.
    """

    def __init__(
        self,
        model: str | None = None,
        weights: str | None = None,
        device: str | None = None,
        large_images: LargeImages = "auto",
        memo_megabytes: float = _MEMO_MEGABYTES,
        **choices: Any,
    ) -> None:
        self.settings, self._choices = LearningSettings().updated(**choices), choices
        self._model, self._weights, self._device = model, weights, device
        self._large_images, self._memo_megabytes = large_images, memo_megabytes
        self._memo: TokenMemo | None = None
        self._blanks: dict[bool, FewShotInferencer] = {}
        self._loading = Lock()

    def follow(self, class_file: Path) -> None:
        """Take a class file's model and settings, where the user has chosen no others."""
        stored = LearntClasses.load(class_file)
        self._model = self._model or stored.base.name
        self.settings = stored.settings.updated(**self._choices)

    def learn(self, examples: Sequence[ExampleImage], progress: Progress) -> FewShotInferencer:
        """As `kfsod learn` does."""
        inferencer = self._new(at_once=False)
        inferencer.learn(examples, mirror=self.settings.mirror, progress=progress)
        return inferencer

    def learn_at_once(
        self,
        examples: Sequence[ExampleImage],
        progress: Progress,
        start: FewShotInferencer | None = None,
    ) -> FewShotInferencer:
        """At the quick effort with no tuning step, on top of the weights of `start` if given."""
        inferencer = self._new(at_once=True)
        if start:
            inferencer.start_from(start)
        inferencer.learn(examples, mirror=self.settings.mirror, progress=progress)
        return inferencer

    def load(self, class_file: Path, progress: Progress) -> FewShotInferencer:
        inferencer = self._new(at_once=False)
        inferencer.load(class_file, progress)
        return inferencer

    def _new(self, at_once: bool) -> FewShotInferencer:
        """An inferencer with no classes. Those of one kind share their untuned model."""
        with self._loading:
            if at_once not in self._blanks:
                self._blanks[at_once] = self._open(at_once)
        return copy(self._blanks[at_once])

    def _open(self, at_once: bool) -> FewShotInferencer:
        from kfsod.apis import FewShotInferencer
        from kfsod.models.backbones.token_memo import TokenMemo

        self._memo = self._memo or TokenMemo(self._memo_megabytes)
        blank = FewShotInferencer(
            self._model,
            self._weights,
            self._device,
            effort="quick" if at_once else self.settings.effort,
            cells=self.settings.cells,
            large_images=self._large_images,
            memo=self._memo,
        )
        if "efforts" not in blank.cfg.tuning:
            raise InputError(f"{self._model}: has no quick effort, which the page needs")
        if at_once:
            blank.cfg.merge_from_dict({"tuning.efforts.quick": _AT_ONCE})
        return blank
