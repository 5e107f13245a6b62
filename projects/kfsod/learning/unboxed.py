"""Objects that nobody boxed. Users box a few, and the rest must not be learnt as background.

Shapes: L classes, H x W cells of a view.
"""

from collections.abc import Sequence

import numpy as np
import torch
from mmengine import ConfigDict
from torch import Tensor
from torch.nn.functional import max_pool2d, normalize

from kfsod.core.boxes import box_areas, box_ious, shares_inside
from kfsod.core.detections import Detections
from kfsod.core.labelled import LabelledImage
from kfsod.core.merging import merge
from kfsod.core.progress import Progress, tracked
from kfsod.models import KFSOD
from kfsod.structures import ClassBank

from .view_store import ViewStore

# A detection is of a box's object if they overlap this much, or one lies that far in the other.
_BOXED_IOU, _INSIDE = 0.3, 0.7
# A neighbour may hide this share of a box, from any of its sides.
_HIDDEN_SHARE = 0.25


class Unboxed:
    """Where, in each view, an untuned model suspects objects that have no box.

    Some of those cells are objects and some are look-alikes, and only their numbers tell which.
    The more a class's cells in doubt outnumber its boxed ones, the likelier they are a crowd, and
    the less each counts as background. A few look-alikes are still learnt.

    Args:
        model: Before tuning.
        bank: Its classes.
        store: The views.
        cfg: A cell is in doubt for a class if it lies under a detection of ``score_thr``; or if
            it reaches the share ``likeness`` of the boxed cells' cosine to the class, and is
            within ``margin`` of its best class. Such cells have the ``weight`` if they are as many
            as the boxed ones, and it falls with the square of their number.
        progress: Hears of each view.
    """

    @torch.no_grad()
    def __init__(
        self, model: KFSOD, bank: ClassBank, store: ViewStore, cfg: ConfigDict, progress: Progress
    ) -> None:
        self.model, self.bank, self.cfg, self.stride = model, bank, cfg, model.backbone.stride
        self._doubts: dict[tuple[LabelledImage, str], Tensor] = {}
        self._likely: dict[LabelledImage, Tensor] = {}
        boxed, doubted = dict.fromkeys(bank.names, 0.0), dict.fromkeys(bank.names, 0.0)
        views = [view for view in store.views if not view.complete_for >= set(bank.names)]
        for view in tracked(views, "Finding unboxed objects", len(views), progress):
            record = view.record
            for name, cells in zip(bank.names, self._in_doubt(record, store), strict=True):
                if name not in view.complete_for and cells.any():
                    self._doubts[record, name] = cells.clone()
                    doubted[name] += int(cells.sum())
            for row, name in record.usable():
                boxed[name] += float(box_areas(record.boxes[[row]])[0]) / self.stride**2
        self._weights = {
            name: min(1, cfg.weight * (boxed[name] / max(1, doubted[name])) ** 2)
            for name in bank.names
        }

    def weights(self, view: LabelledImage, classes: Sequence[str], tokens: Tensor) -> Tensor:
        """How much each cell of a view counts against each of `classes`, shape (L, H, W)."""
        weights = torch.ones(len(classes), *tokens.shape[1:], device=tokens.device)
        for own, name in zip(weights, classes, strict=True):
            if (cells := self._doubts.get((view, name))) is not None:
                own[cells] = self._weights[name]
                if view in self._likely:
                    own[cells & ~self._likely[view]] = max(
                        self._weights[name], self.cfg.vague_weight
                    )
        return weights

    def _in_doubt(self, view: LabelledImage, store: ViewStore) -> Tensor:
        """The cells (L, H, W) that may show an unboxed object of each class."""
        tokens, cfg, boxed = store.tokens(view), self.cfg, view.boxes[~view.ignored]
        means = self.bank.features["mean"]
        unit = self.model.extract_feat(tokens.permute(2, 0, 1)[None]).unit[0].float()
        cosines = (unit @ normalize(means, dim=1).T).permute(2, 0, 1)
        # The mean of unit vectors is as long as their mean cosine to it.
        alike = cosines > cfg.likeness * means.norm(dim=1)[:, None, None]
        alike &= cosines > cosines.amax(dim=0) - cfg.margin
        doubt = max_pool2d(alike.float(), 3, stride=1, padding=1).bool()
        doubt &= ~self._cells(boxed, doubt)
        if cfg.score_thr is not None:
            found = self._unboxed_detections(view, tokens)
            doubt |= self._cells(found.boxes, doubt) & ~self._cells(boxed, doubt, _HIDDEN_SHARE)
            self._likely[view] = self._cells(found.boxes[found.scores > cfg.likely_thr], doubt)
        return doubt

    def _unboxed_detections(self, view: LabelledImage, tokens: Tensor) -> Detections:
        """The found objects that are no boxed one, nor its part, nor its surroundings."""
        seen = self.model.find_in_tokens(tokens, self.bank, polish=False)
        found = Detections(*(part.cpu().numpy() for part in (seen.boxes, seen.scores, seen.labels)))
        found = merge(found[found.scores > self.cfg.score_thr], self.model.nms_iou)
        found = found[found.scores > self.cfg.score_thr]
        boxes = found.boxes
        is_boxed = box_ious(boxes, view.boxes) > _BOXED_IOU
        is_boxed |= shares_inside(boxes, view.boxes) > _INSIDE
        is_boxed |= shares_inside(view.boxes, boxes).T > _INSIDE
        return found[~is_boxed.any(axis=1)]

    def _cells(self, boxes: np.ndarray, like: Tensor, inset: float = 0.0) -> Tensor:
        """The cells (H, W) under any of `boxes`, less the share `inset` at each of their sides."""
        mask = torch.zeros_like(like[0])
        margins = inset * (boxes[:, 2:] - boxes[:, :2])
        inner = (boxes + np.c_[margins, -margins]) / self.stride
        for x0, y0, x1, y1 in inner.round().astype(int).clip(min=0):
            mask[y0 : max(y1, y0 + 1), x0 : max(x1, x0 + 1)] = True
        return mask
