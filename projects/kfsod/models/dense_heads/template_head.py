"""Sliding templates over an image's grid of local descriptors.

Shapes: T templates, D channels, L classes, H x W patches of an image, h x w of a template.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from mmdet.registry import MODELS
from torch import Tensor, nn
from torch.nn.functional import max_pool2d, pad

from kfsod.core.boxes import box_sizes
from kfsod.core.warping import Pose, box_slants
from kfsod.models.backbones.patch_encoder import PatchEncoder
from kfsod.ops.matrix_cosine import lawley_hotelling, matrix_cosine
from kfsod.structures import ClassBank, Examples

# Enlarging pixels further than this adds cost and no detail.
_LARGEST_ZOOM = 2.0


class Matches(NamedTuple):
    """For each class and patch, the best similarity (L, H, W) and a box's size (L, H, W, 2)."""

    similarity: Tensor
    sizes: Tensor


@MODELS.register_module()
class TemplateHead(nn.Module):
    """Makes templates from examples, and finds them by matrix cosine similarity. No weights.

    A size is the geometric mean of a box's sides. The bank holds, for each template, its
    ``labels``, its box's ``sizes`` in pixels of the zoomed image, that image's ``zooms``, and
    its patches' vectors as rows of ``templates``; and the vector of a ``blank`` patch.

    Args:
        stride: Pixels between patches.
        object_sizes: Images are zoomed so that small examples have the first size, and halved
            as often as it takes to bring an example below the second.
        rotations: The angles of each example's templates, evenly spread over a full turn.
        scales: Their sizes, relative to the example's.
        mirror: Whether templates are also mirrored.
        max_templates: Past this many for a class, a seeded sample is kept.
        even_similarity: The similarity that gets a score of 0.5.
        softness: Templates whose similarity is within about this of the best share in its box.
    """

    def __init__(
        self,
        stride: int = 4,
        object_sizes: tuple[float, float] = (18, 44),
        rotations: int = 12,
        scales: Sequence[float] = (0.8, 1.0, 1.25),
        mirror: bool = True,
        max_templates: int = 600,
        even_similarity: float = 0.9,
        softness: float = 0.04,
    ) -> None:
        super().__init__()
        self.stride, self.object_sizes, self.max_templates = stride, object_sizes, max_templates
        self.rotations, self.scales, self.mirror = rotations, scales, mirror
        self.even_similarity, self.softness = even_similarity, softness

    def encode_support(
        self, encoder: PatchEncoder, examples: Examples, device: torch.device
    ) -> ClassBank:
        """Templates from examples whose crops leave room to turn them."""
        boxes, zooms = examples.boxes.cpu().numpy(), np.array(examples.zooms)
        sizes = box_sizes(boxes) / zooms
        finest = min(_LARGEST_ZOOM, self.object_sizes[0] / np.quantile(sizes, 0.1))
        crops = [crop.permute(1, 2, 0).cpu().numpy() for crop in examples.inputs]
        slants = [box_slants(crop, box[None]) for crop, box in zip(crops, boxes, strict=True)]
        columns = defaultdict(list)
        for label, index, (scale, degrees, mirror) in self._variants(examples):
            pixels, box = crops[index], boxes[[index]]
            halvings = np.ceil(np.log2(finest * scale * sizes[index] / self.object_sizes[1]))
            zoom, centre = finest / 2 ** max(0, halvings), box.reshape(2, 2).mean(axis=0)
            pose = Pose(centre, scale * zoom / zooms[index], degrees, mirror)
            size = torch.tensor(2 * pose.move(box, slants[index], (0, 0))[0, 2:]).float()
            width, height = (2 * (self._radii(size) * self.stride + encoder.reach)).tolist()
            window = torch.from_numpy(pose.cut(pixels, (width, height))).permute(2, 0, 1)
            columns["templates"].append(encoder.grid(window.to(device), self.stride).flatten(1).T)
            columns["sizes"].append(size[None])
            columns["zooms"].append(torch.tensor([zoom]).float())
            columns["labels"].append(torch.tensor([label]))
        features = {key: torch.cat(rows).to(device) for key, rows in columns.items()}
        blank = torch.zeros(3, 2 * encoder.reach, 2 * encoder.reach, device=device)
        features["blank"] = encoder.grid(blank, self.stride).flatten()
        return ClassBank(examples.names, examples.labels.bincount().to(device), features)

    def _variants(self, examples: Examples) -> Iterator[tuple[int, int, tuple[float, float, bool]]]:
        """The label, the example, and the (scale, degrees, mirror) of each template."""
        angles = [360 * turn / self.rotations for turn in range(self.rotations)]
        mirrors = [False, True] if self.mirror else [False]
        poses = list(product(self.scales, angles, mirrors))
        rng = np.random.default_rng(0)
        for label in range(len(examples.names)):
            members = (examples.labels == label).nonzero()[:, 0].tolist()
            total = len(members) * len(poses)
            for drawn in rng.choice(total, min(total, self.max_templates), replace=False):
                yield label, members[drawn // len(poses)], poses[drawn % len(poses)]

    def _radii(self, sizes: Tensor) -> Tensor:
        """A template has a central patch, and this many more to each side within its box."""
        return (sizes / (2 * self.stride)).long()

    def reach(self, bank: ClassBank) -> int:
        """The patches that a template reads beyond its centre, at most."""
        return int(self._radii(bank.features["sizes"]).max())

    def match(self, grid: Tensor, bank: ClassBank, zoom: float) -> Matches:
        """Centre the templates of `zoom` on each patch of `grid` (D, H, W) but a rim of `reach`."""
        fields, rim = bank.features, self.reach(bank)
        radii = self._radii(fields["sizes"])
        vectors = fields["templates"].split((2 * radii + 1).prod(dim=1).tolist())
        groups = defaultdict(list)
        for index in (fields["zooms"] == zoom).nonzero()[:, 0].tolist():
            groups[(int(fields["labels"][index]), *radii[index].tolist())].append(index)

        height, width = (side - 2 * rim for side in grid.shape[1:])
        best = grid.new_zeros(len(bank.names), height, width)
        weights = torch.zeros_like(best, dtype=torch.float32)
        sizes = weights.new_zeros(*best.shape, 2)
        for (label, across, down), members in groups.items():
            templates = torch.stack([vectors[index] for index in members])
            templates = templates.unflatten(1, (2 * down + 1, -1)).permute(0, 3, 1, 2)
            window = pad(grid, [across - rim] * 2 + [down - rim] * 2)
            # A faint example resembles blank ground, and would match everywhere: 0 is that match.
            ground = (templates.mean(dim=(2, 3)) @ fields["blank"]).clamp(0, 0.95)[:, None, None]
            similarity, winner = ((matrix_cosine(window, templates) - ground) / (1 - ground)).max(0)
            # Weights are relative to the best match so far, so that they cannot overflow.
            lead = similarity.float().clamp(min=0) - best[label]
            fading = (-lead.clamp(min=0) / self.softness).exp()
            weight = (lead.clamp(max=0) / self.softness).exp()
            own_sizes = fields["sizes"][members][winner]
            weights[label] = fading * weights[label] + weight
            sizes[label] = fading[..., None] * sizes[label] + weight[..., None] * own_sizes
            best[label] = best[label].maximum(similarity)
        return Matches(best, sizes / weights.clamp(min=1)[..., None])

    def scores(self, similarity: Tensor) -> Tensor:
        """The Lawley-Hotelling statistic f, brought between 0 and 1 as ``f / (f + f_even)``."""
        statistic = lawley_hotelling(similarity)
        return statistic / (statistic + lawley_hotelling(torch.tensor(self.even_similarity)))

    def peaks(self, matches: Matches, score_thr: float) -> tuple[Tensor, Tensor, Tensor]:
        """Labels, scores and boxes at the local maxima. Patch (0, 0) is centred on the origin."""
        similarity, scores = matches.similarity, self.scores(matches.similarity)
        is_peak = similarity == max_pool2d(similarity, 3, stride=1, padding=1)
        labels, y, x = (is_peak & (scores > score_thr)).nonzero().unbind(dim=1)
        # A peak's neighbours vote, which places it between the patches.
        dy, dx = torch.cartesian_prod(*[torch.arange(-1, 2, device=y.device)] * 2).T
        ys = (y[:, None] + dy).clamp(0, similarity.size(1) - 1)
        xs = (x[:, None] + dx).clamp(0, similarity.size(2) - 1)
        votes = (similarity[labels[:, None], ys, xs] / self.softness).softmax(dim=1)[..., None]
        centres = (votes * torch.stack([xs, ys], dim=2)).sum(dim=1) * self.stride
        radii = (votes * matches.sizes[labels[:, None], ys, xs]).sum(dim=1) / 2
        return labels, scores[labels, y, x], torch.cat([centres - radii, centres + radii], dim=1)
