"""The page's one door to torch. It opens late, so that the page is up before the model is."""

from collections.abc import Sequence
from copy import copy
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any

from kfsod.core.examples import ExampleImage
from kfsod.core.progress import Progress
from kfsod.core.search import LargeImages
from kfsod.core.settings import Effort, LearningSettings
from kfsod.errors import InputError
from kfsod.formats.class_file import LearntClasses

if TYPE_CHECKING:
    from kfsod.apis import FewShotInferencer
    from kfsod.models.backbones.token_memo import TokenMemo

# Holds the views of one tuning and of the quick model, and the tiles of the latest photos.
_MEMO_MEGABYTES = 1000


class Learners:
    """Learns at any effort. The arguments are those of `FewShotInferencer` and of its `learn`.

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
        self._blanks: dict[Effort, FewShotInferencer] = {}
        self._loading = Lock()

    def follow(self, class_file: Path) -> None:
        """Take a class file's model and settings, where the user has chosen no others."""
        stored = LearntClasses.load(class_file)
        self._model = self._model or stored.base.name
        self.settings = stored.settings.updated(**self._choices)

    def learn(
        self,
        examples: Sequence[ExampleImage],
        effort: Effort,
        progress: Progress,
        start: "FewShotInferencer | None" = None,
    ) -> "FewShotInferencer":
        """Learn `examples`, on top of the weights of `start` if it is given."""
        inferencer = self._new(effort)
        if start:
            inferencer.start_from(start)
        inferencer.learn(examples, mirror=self.settings.mirror, progress=progress)
        return inferencer

    def load(self, class_file: Path, progress: Progress) -> "FewShotInferencer":
        inferencer = self._new(self.settings.effort)
        inferencer.load(class_file, progress)
        return inferencer

    def _new(self, effort: Effort) -> "FewShotInferencer":
        """An inferencer with no classes. Those of one effort share their untuned model."""
        with self._loading:
            if effort not in self._blanks:
                from kfsod.apis import FewShotInferencer
                from kfsod.models.backbones.token_memo import TokenMemo

                self._memo = self._memo or TokenMemo(self._memo_megabytes)
                model = self._model, self._weights, self._device
                choices = effort, self.settings.cells, self._large_images
                blank = FewShotInferencer(*model, *choices, memo=self._memo)
                if "efforts" not in blank.cfg.tuning:
                    raise InputError(f"{self._model}: has no quick effort, which the page needs")
                self._blanks[effort] = blank
        return copy(self._blanks[effort])
