"""Objects that nobody boxed. Users box a few, and the rest must not be learnt as background.

Shapes: L classes, H x W cells of a view.
"""

from collections.abc import Sequence
from typing import NamedTuple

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

from .torch_predictor import rough_prediction
from .view_store import ViewStore

# A detection is of a box's object if they overlap this much, or one lies that far in the other.
_BOXED_IOU, _INSIDE = 0.3, 0.7
# A neighbour may hide this share of a box, from any of its sides.
_HIDDEN_SHARE = 0.25


class _Suspects(NamedTuple):
    """Masks of the cells that show an unboxed object: `perhaps`, and among those, `likely`."""

    perhaps: Tensor
    likely: Tensor


class Unboxed:
    """Where, in each view, an untuned model suspects objects that have no box.

    Some of those cells are objects and some are look-alikes. The more they outnumber the boxed
    cells of their class, the likelier they are a crowd, and the less each counts as background.
    So a few look-alikes are still learnt.

    Args:
        model: Before tuning.
        bank: Its classes.
        store: The views.
        cfg: ``perhaps`` and ``likely`` each hold two levels, of which a cell must reach one: the
            ``score`` of a detection over it; or its ``likeness`` to a class, as a share of the
            boxed cells' cosine, if that is within ``margin`` of its best class. Without ``detect``,
            only likeness counts. Suspects have the ``weight`` if they are as many as the boxed
            cells, and it falls with the square of their number. Those that are not likely keep
            at least the ``unlikely_weight``.
        progress: Hears of each view.
    """

    @torch.no_grad()
    def __init__(
        self, model: KFSOD, bank: ClassBank, store: ViewStore, cfg: ConfigDict, progress: Progress
    ) -> None:
        self.model, self.bank, self.cfg, self.stride = model, bank, cfg, model.backbone.stride
        # By view, both masks of each class, as bits: there may be a million views times classes.
        self._suspects: dict[LabelledImage, np.ndarray] = {}
        boxed, suspected = dict.fromkeys(bank.names, 0.0), dict.fromkeys(bank.names, 0.0)
        views = [*store.views, *store.crowds]
        views = [view for view in views if not view.complete_for >= set(bank.names)]
        for view in tracked(views, "Finding unboxed objects", len(views), progress):
            record = view.record
            masks = torch.stack(self._find_suspects(record, store.tokens(record)), dim=1)
            cells = masks.flatten(2).cpu().numpy()
            cells[[name in view.complete_for for name in bank.names]] = False
            self._suspects[record] = np.packbits(cells, axis=2)
            if not view.crowded:
                for name, count in zip(bank.names, cells[:, 0].sum(axis=1).tolist(), strict=True):
                    suspected[name] += count
            for row, name in [] if view.crowded else record.usable():
                boxed[name] += float(box_areas(record.boxes[[row]])[0]) / self.stride**2
        self._weights = {
            name: min(1, cfg.weight * (boxed[name] / max(1, suspected[name])) ** 2)
            for name in bank.names
        }

    def weights(self, view: LabelledImage, classes: Sequence[str], tokens: Tensor) -> Tensor:
        """How much each cell of a view counts against each of `classes`, shape (L, H, W)."""
        weights = torch.ones(len(classes), *tokens.shape[1:], device=tokens.device)
        if view not in self._suspects:
            return weights
        for own, name in zip(weights, classes, strict=True):
            bits = self._suspects[view][self.bank.names.index(name)]
            cells = np.unpackbits(bits, axis=1, count=own.numel()).astype(bool)
            perhaps, likely = torch.from_numpy(cells).to(own.device).view(2, *own.shape)
            own[perhaps] = max(self._weights[name], self.cfg.unlikely_weight)
            own[likely] = self._weights[name]
        return weights

    def _find_suspects(self, view: LabelledImage, tokens: Tensor) -> _Suspects:
        """The masks of all classes, each of shape (L, H, W)."""
        cfg, boxed = self.cfg, view.boxes[~view.ignored]
        means = self.bank.features["mean"]
        unit = self.model.extract_feat(tokens.permute(2, 0, 1)[None]).unit[0].float()
        cosines = (unit @ normalize(means, dim=1).T).permute(2, 0, 1)
        # The mean of unit vectors is as long as their mean cosine to it.
        likeness = cosines / means.norm(dim=1)[:, None, None]
        likeness *= cosines > cosines.amax(dim=0) - cfg.margin
        likeness = max_pool2d(likeness, 3, stride=1, padding=1) * ~self._cells(boxed, unit)
        found = self._unboxed_detections(view, tokens) if cfg.detect else Detections.empty()
        visible = ~self._cells(boxed, unit, _HIDDEN_SHARE)

        def reaching(level: ConfigDict) -> Tensor:
            detected = self._cells(found.boxes[found.scores > level.score], unit)
            return (likeness > level.likeness) | (detected & visible)

        return _Suspects(reaching(cfg.perhaps), reaching(cfg.likely))

    def _unboxed_detections(self, view: LabelledImage, tokens: Tensor) -> Detections:
        """The found objects that are no boxed one, nor its part, nor its surroundings."""
        found = rough_prediction(self.model, tokens, self.bank).found
        found = merge(found[found.scores > self.cfg.perhaps.score], self.model.nms_iou)
        boxes = found.boxes
        is_boxed = box_ious(boxes, view.boxes) > _BOXED_IOU
        is_boxed |= shares_inside(boxes, view.boxes) > _INSIDE
        is_boxed |= shares_inside(view.boxes, boxes).T > _INSIDE
        return found[np.flatnonzero(~is_boxed.any(axis=1))]

    def _cells(self, boxes: np.ndarray, like: Tensor, inset: float = 0.0) -> Tensor:
        """The cells (H, W) under any of `boxes`, less the share `inset` at each of their sides."""
        mask = torch.zeros(like.shape[:2], dtype=torch.bool, device=like.device)
        margins = inset * (boxes[:, 2:] - boxes[:, :2])
        inner = (boxes + np.c_[margins, -margins]) / self.stride
        for x0, y0, x1, y1 in inner.round().astype(int).clip(min=0):
            mask[y0 : max(y1, y0 + 1), x0 : max(x1, x0 + 1)] = True
        return mask
