"""Objects that nobody boxed. Users box a few, and the rest must not be learnt as background.

Shapes: L classes, H x W cells of a view.
"""

from collections.abc import Sequence

import numpy as np
import torch
from mmengine import ConfigDict
from torch import Tensor
from torch.nn.functional import max_pool2d, normalize

from kfsod.core.boxes import box_ious
from kfsod.core.labelled import LabelledImage
from kfsod.core.progress import Progress, tracked
from kfsod.models import KFSOD
from kfsod.structures import ClassBank

from .view_store import ViewStore

# A detection that overlaps a box this much is that box's object.
_BOXED_IOU = 0.3


class Unboxed:
    """Where, in each view, an untuned model suspects objects that have no box.

    Args:
        model: Before tuning.
        bank: Its classes.
        store: The views.
        cfg: A cell is in doubt for a class if it lies under a detection of ``score_thr``; or if
            it reaches the share ``likeness`` of the boxed cells' cosine to the class, and is
            within ``margin`` of its best class. As background, it then has the ``weight``.
        progress: Hears of each view.
    """

    @torch.no_grad()
    def __init__(
        self, model: KFSOD, bank: ClassBank, store: ViewStore, cfg: ConfigDict, progress: Progress
    ) -> None:
        self.names, self.cfg, self.stride = bank.names, cfg, model.backbone.stride
        self._doubts: dict[LabelledImage, dict[str, Tensor]] = {}
        means = bank.features["mean"]
        # The mean of unit vectors is as long as their mean cosine to it.
        typical, means = means.norm(dim=1), normalize(means, dim=1)
        views = [view for view in store.views if not view.complete_for >= set(self.names)]
        for view in tracked(views, "Finding unboxed objects", len(views), progress):
            record, tokens = view.record, store.tokens(view.record)
            unit = model.extract_feat(tokens.permute(2, 0, 1)[None]).unit[0].float()
            cosines = (unit @ means.T).permute(2, 0, 1)
            alike = cosines > cfg.likeness * typical[:, None, None]
            alike &= cosines > cosines.amax(dim=0) - cfg.margin
            doubt = max_pool2d(alike.float(), 3, stride=1, padding=1).bool()
            doubt &= ~self._cells(record.boxes[~record.ignored], doubt)
            if cfg.score_thr < 1:
                found = model.find_in_tokens(tokens, bank)
                boxes = found.boxes[found.scores > cfg.score_thr].cpu().numpy()
                unboxed = box_ious(boxes, record.boxes).max(axis=1, initial=0) < _BOXED_IOU
                doubt |= self._cells(boxes[unboxed], doubt) & ~self._cells(
                    record.boxes[~record.ignored], doubt, 0.25
                )
            self._doubts[record] = {
                name: cells.clone()
                for name, cells in zip(self.names, doubt, strict=True)
                if name not in view.complete_for and cells.any()
            }

    def weights(self, view: LabelledImage, classes: Sequence[str], tokens: Tensor) -> Tensor:
        """How much each cell of a view counts against each of `classes`, shape (L, H, W)."""
        weights = torch.ones(len(classes), *tokens.shape[1:], device=tokens.device)
        for own, name in zip(weights, classes, strict=True):
            if (cells := self._doubts.get(view, {}).get(name)) is not None:
                own[cells] = self.cfg.weight
        return weights

    def _cells(self, boxes: np.ndarray, like: Tensor, inset: float = 0.0) -> Tensor:
        """The cells (H, W) under any of `boxes`, less the share `inset` at each of their sides."""
        mask = torch.zeros_like(like[0])
        margins = inset * (boxes[:, 2:] - boxes[:, :2])
        for x0, y0, x1, y1 in (
            ((boxes + np.c_[margins, -margins]) / self.stride).round().astype(int).clip(min=0)
        ):
            mask[y0 : max(y1, y0 + 1), x0 : max(x1, x0 + 1)] = True
        return mask
