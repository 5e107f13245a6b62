"""The local-descriptor detector of Zhou et al., which needs no pretrained weights.

Shapes: L classes, K patches, D channels.
"""

from collections.abc import Iterator, Sequence
from math import ceil
from typing import Any, NamedTuple

import numpy as np
import torch
from mmdet.registry import MODELS
from mmdet.structures import SampleList
from mmengine.structures import InstanceData
from torch import Tensor
from torch.nn.functional import interpolate

from kfsod.core.examples import is_negative
from kfsod.core.predictor import Tiling
from kfsod.core.warping import Pose
from kfsod.models.dense_heads.template_head import Matches
from kfsod.models.patch_labels import BACKGROUND, PatchLabels, context_graph, label_patches
from kfsod.structures import ClassBank, Episode, Examples, Sighting

from .few_shot import FewShotDetector

# A search shows a large image in tiles of this many patches a side, so that memory stays small.
_TILE_PATCHES = 256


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
        windows = self.data_preprocessor.stack(
            [one for episode in episodes for one in episode.inputs]
        )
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
        found = self.find(queries.image.permute(1, 2, 0), bank)
        (sample,) = queries.data_samples
        return [self._select(found.boxes, found.scores, found.labels, sample, self.test_cfg)]

    def tiling(self, bank: ClassBank) -> Tiling:
        """Tiles keep the image's pixels, and overlap by more than any template."""
        zooms = bank.features["zooms"]
        longest = float((bank.features["sizes"].amax(dim=1) / zooms).max())
        overlap = ceil(longest + 2 * self.backbone.reach / float(zooms.min()))
        roomy = round(_TILE_PATCHES * self.bbox_head.stride / float(zooms.max()))
        return Tiling(1, max(roomy, 3 * overlap), overlap)

    @property
    def nms_iou(self) -> float:
        return self.test_cfg.nms.iou_threshold

    def find(self, tile: Tensor, bank: ClassBank) -> Sighting:
        head, pixels = self.bbox_head, tile.cpu().numpy()
        reported = [not is_negative(name) for name in bank.names]
        columns, heats = [], []
        for zoom in bank.features["zooms"].unique().flip(0).tolist():
            matches, first_patch = self._match(pixels, bank, zoom)
            labels, scores, boxes = head.peaks(matches, self.test_cfg.score_thr)
            columns.append((labels, boxes / zoom + boxes.new_tensor(first_patch).repeat(2), scores))
            heats.append(head.scores(matches.similarity[reported]).amax(dim=0)[None, None])
        labels, boxes, scores = map(torch.cat, zip(*columns, strict=True))
        heat = torch.cat([interpolate(one, heats[0].shape[2:]) for one in heats]).amax(dim=(0, 1))
        return Sighting(boxes, scores, labels, torch.zeros_like(scores), heat)

    def _match(
        self, pixels: np.ndarray, bank: ClassBank, zoom: float
    ) -> tuple[Matches, np.ndarray]:
        """Matches on a grid of patches centred on the image, and where its first patch lies."""
        head, size = self.bbox_head, np.array(pixels.shape[1::-1])
        span = (np.ceil(size * zoom / head.stride).astype(int) - 1) * head.stride
        margin = head.reach(bank) * head.stride + self.backbone.reach
        width, height = (span + 2 * margin).tolist()
        zoomed = torch.from_numpy(Pose(size / 2, zoom).cut(pixels, (width, height)))
        (grid,) = self.extract_feat(self.data_preprocessor.stack([zoomed.permute(2, 0, 1)]))
        return head.match(grid, bank, zoom), (size - span / zoom) / 2


def _draw(weights: Tensor, count: int) -> Tensor:
    """Up to `count` distinct indices with non-zero weight."""
    keys = weights / torch.empty_like(weights).exponential_()
    return keys.topk(min(count, int(weights.count_nonzero()))).indices
