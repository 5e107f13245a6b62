"""Views with their tokens, so that the frozen backbone sees each only once."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile

import torch
from torch import Tensor

from kfsod.core.labelled import LabelledImage
from kfsod.core.progress import Progress, tracked
from kfsod.datasets import CropTokens
from kfsod.datasets.loading import load_episode
from kfsod.datasets.shots import BoxRef
from kfsod.models import KFSOD
from kfsod.structures import Episode

from .views import View, ViewDrawer

# Tokens beyond this many bytes wait in a temporary file, however many examples there are.
_MEMORY = 1_200_000_000


class ViewStore:
    """Runs `model`'s backbone on all that `drawer` draws. Use it in a ``with`` block.

    Attributes:
        views: Those of real scenes.
        crowds: Those with pasted copies, which would outnumber the real examples among `views`.
    """

    def __init__(self, model: KFSOD, drawer: ViewDrawer, progress: Progress) -> None:
        self.views: list[View] = []
        self.crowds: list[View] = []
        self._device, self._file = model.data_preprocessor.device, TemporaryFile()  # noqa: SIM115
        self._held: dict[Path, Tensor] = {}
        self._filed: dict[Path, tuple[int, torch.Size]] = {}
        room = _MEMORY
        drawn = tracked(drawer, "Reading examples", len(drawer), progress)
        for view, pixels in chain.from_iterable(drawn):
            tokens = model.backbone.tokens(torch.from_numpy(pixels).to(self._device))
            (self.crowds if view.crowded else self.views).append(view)
            room -= tokens.nbytes
            if room > 0:
                self._held[view.record.path] = tokens
            else:
                self._filed[view.record.path] = self._file.tell(), tokens.shape
                self._file.write(tokens.cpu().contiguous().view(torch.uint8).numpy().data)

    def __enter__(self) -> ViewStore:
        return self

    def __exit__(self, *error: object) -> None:
        self._file.close()

    @property
    def records(self) -> list[LabelledImage]:
        return [view.record for view in self.views]

    def tokens(self, record: LabelledImage) -> Tensor:
        """A view's tokens, shape (H, W, any)."""
        if record.path in self._held:
            return self._held[record.path]
        start, shape = self._filed[record.path]
        tokens = torch.empty(shape, dtype=torch.bfloat16)
        self._file.seek(start)
        self._file.readinto(tokens.view(torch.uint8).numpy().data)
        return tokens.to(self._device)

    def episode(
        self, classes: Sequence[str], boxes: Sequence[BoxRef], queries: Sequence[LabelledImage]
    ) -> Episode:
        return load_episode(classes, boxes, queries, self._load, self.crop)

    def crop(self, results: dict) -> dict:
        """A pipeline from a view with one box to that box's tokens."""
        return CropTokens()(self._load(results))

    def _load(self, results: dict) -> dict:
        return dict(results, img=self.tokens(results["record"]), img_shape=results["ori_shape"])
