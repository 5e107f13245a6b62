"""The local-descriptor detector of Zhou et al., which needs no pretrained weights.

Shapes: L classes, K patches, D channels.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

import torch
from mmdet.registry import MODELS
from mmdet.structures import SampleList
from mmengine.structures import InstanceData
from torch import Tensor
from torch.nn.functional import interpolate

from kfsod.models.dense_heads.template_head import Matches
from kfsod.models.patch_labels import BACKGROUND, PatchLabels, context_graph, label_patches
from kfsod.ops.turning import Pose
from kfsod.structures import ClassBank, Episode, Examples

from .few_shot import FewShotDetector

# A large image is matched in tiles of this many patches a side, so that memory stays small.
_TILE = 256


class Query(NamedTuple):
    """One image. Its zoom depends on the examples, so no work comes before the bank."""

    image: Tensor
    data_samples: SampleList


@MODELS.register_module()
class LocalDescriptorDetector(FewShotDetector):
    """Learns to embed patches from the examples alone, and matches templates of them.

    Args:
        backbone: Config of a `PatchEncoder`.
        bbox_head: Config of a `TemplateHead`.
        loss_context: Config of a loss on embeddings and a graph.
        **kwargs: As for `FewShotDetector`. ``train_cfg`` holds the ``patches`` of a step, the
            ``overlap_thr`` that makes one positive, and the ``fit_power`` of `context_graph`.
            ``test_cfg`` holds ``score_thr``, ``nms`` and ``max_per_img``.
    """

    def __init__(self, backbone: dict, bbox_head: dict, loss_context: dict, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.backbone, self.bbox_head = MODELS.build(backbone), MODELS.build(bbox_head)
        self.loss_context = MODELS.build(loss_context)

    def extract_feat(self, batch_inputs: Tensor) -> Tensor:
        """Each image's grid of unit vectors, shape (N, D, rows, columns)."""
        with self._precision():
            stride = self.bbox_head.stride
            return torch.stack([self.backbone.grid(image, stride) for image in batch_inputs])

    def loss(self, episodes: Sequence[Episode]) -> dict[str, Tensor]:
        """Kernel-InfoNCE on patches of the episodes' windows, half of them on objects."""
        cfg, encoder = self.train_cfg, self.backbone
        windows = self.data_preprocessor.stack([one for _, inputs, _ in episodes for one in inputs])
        patches = encoder.patches(windows, stride=2)
        ys, xs = (torch.arange(side, device=windows.device) for side in patches.shape[1:3])
        centres = torch.cartesian_prod(ys, xs).flip(1) * 2.0 + encoder.reach
        found = [
            label_patches(centres, encoder.size, sample, cfg.overlap_thr)
            for episode in episodes
            for sample in episode.data_samples
        ]
        labels, boxes = map(torch.cat, zip(*found, strict=True))
        # Blank patches teach little, so background is drawn by the energy near its centre.
        middle = slice(encoder.size // 4, -encoder.size // 4, 4)
        energy = patches[:, :, :, middle, middle].sum(dim=(3, 4, 5)).flatten()
        groups = (labels >= 0).float(), (labels == BACKGROUND) * (energy + energy.mean() / 4 + 1e-6)
        drawn = torch.cat([_draw(weights, cfg.patches // 2) for weights in groups])
        window, place = drawn // len(centres), drawn % len(centres)
        with self._precision():
            embeddings = encoder(patches[window, place // len(xs), place % len(xs)])
        graph = context_graph(PatchLabels(labels[drawn], boxes[drawn]), cfg.fit_power)
        return dict(loss_context=self.loss_context(embeddings, graph))

    def encode_support(self, examples: Examples) -> ClassBank:
        with self._precision():
            return self.bbox_head.encode_support(
                self.backbone, examples, self.data_preprocessor.device
            )

    def encode_queries(
        self, batch_inputs: Sequence[Tensor], batch_data_samples: SampleList
    ) -> Iterator[Query]:
        for image, sample in zip(batch_inputs, batch_data_samples, strict=True):
            yield Query(image, [sample])

    def detect(self, queries: Query, bank: ClassBank) -> list[InstanceData]:
        """The sample also gets a ``heat_map``: each class's scores (L, rows, columns)."""
        (sample,), head, columns = queries.data_samples, self.bbox_head, []
        heat = None
        for zoom in bank.features["zooms"].unique().flip(0).tolist():
            matches, half_extent = self._match(queries.image, bank, zoom)
            labels, scores, boxes = head.peaks(matches, self.test_cfg.score_thr)
            shift = boxes.new_tensor(queries.image.shape[:0:-1]) / 2 - half_extent.to(boxes)
            columns.append((boxes / zoom + shift.repeat(2), scores, labels))
            own = head.scores(matches.similarity)[None]
            heat = own if heat is None else heat.maximum(interpolate(own, heat.shape[2:]))
        assert heat is not None
        sample.heat_map = heat[0]
        boxes, scores, labels = map(torch.cat, zip(*columns, strict=True))
        return [self._select(boxes, scores, labels, sample, self.test_cfg)]

    def _match(self, image: Tensor, bank: ClassBank, zoom: float) -> tuple[Matches, Tensor]:
        """Matches on a grid that is centred on the image, and half its extent in pixels."""
        head, pixels = self.bbox_head, image.permute(1, 2, 0).cpu().numpy()
        size, step = torch.tensor(pixels.shape[1::-1]), head.stride / zoom
        columns, rows = counts = (size / step).ceil().long()
        margin = head.reach(bank) * head.stride + self.backbone.reach
        shape = len(bank.names), int(rows), int(columns)
        whole = Matches(*(bank.features["sizes"].new_empty(shape + more) for more in ((), (2,))))
        for top, left in product(range(0, rows, _TILE), range(0, columns, _TILE)):
            first = torch.tensor([left, top])
            extent = (counts - first).clamp(max=_TILE)
            centre = size / 2 + (first + (extent - counts) / 2) * step
            width, height = ((extent - 1) * head.stride + 2 * margin).tolist()
            tile = torch.from_numpy(Pose(centre.numpy(), zoom).cut(pixels, (width, height)))
            (grid,) = self.extract_feat(self.data_preprocessor.stack([tile.permute(2, 0, 1)]))
            for target, part in zip(whole, head.match(grid, bank, zoom), strict=True):
                target[:, top : top + _TILE, left : left + _TILE] = part
        return whole, (counts - 1) * step / 2


def _draw(weights: Tensor, count: int) -> Tensor:
    """Up to `count` distinct indices with non-zero weight."""
    keys = weights / torch.empty_like(weights).exponential_()
    return keys.topk(min(count, int(weights.count_nonzero()))).indices
