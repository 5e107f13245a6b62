"""The two-stage few-shot detector (Fig. 1)."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any, NamedTuple, cast

import torch
from mmdet.registry import MODELS
from mmdet.structures import SampleList
from mmengine.structures import InstanceData
from torch import Tensor

from kfsod.core.predictor import Tiling
from kfsod.errors import InputError
from kfsod.models.backbones.token_memo import TokenMemo
from kfsod.models.necks.whitening_neck import Tokens
from kfsod.ops.naming_cues import naming_cues
from kfsod.ops.tracing import can_trace
from kfsod.precision import has_native_bfloat16
from kfsod.structures import ClassBank, Episode, Examples, Sighting

from .few_shot import FewShotDetector

# Examples are encoded this many input values at a time: about 20 crops of 320 x 320.
_SUPPORT_VALUES = 6_500_000
# In cells. Attention's cost per cell grows with the tile, and the heads never saw a larger one.
_TILE, _OVERLAP = 40, 6


class Queries(NamedTuple):
    """Images of one size, after all the work that no class affects."""

    feats: Sequence[Tensor]
    rpn_feats: Any
    data_samples: SampleList


@MODELS.register_module()
class KFSOD(FewShotDetector):
    """Finds the classes of a `ClassBank`. No weight belongs to a class.

    Args:
        backbone: Config of the backbone, shared by examples and queries.
        rpn_head: Config of a class-conditioned RPN.
        roi_head: Config of the second stage, which also encodes the examples.
        neck: Config of the neck.
        frozen: Names of the modules that training leaves alone, such as "roi_head.shared_head".
        **kwargs: As for `FewShotDetector`. ``train_cfg`` has settings for the ``rpn``, its
            proposals (``rpn_proposal``) and ``rcnn``. ``test_cfg`` has them for the ``rpn``, and
            for ``rcnn`` the ``score_thr``, ``nms`` and ``max_per_img`` of the final detections.
    """

    def __init__(
        self,
        backbone: dict,
        rpn_head: dict,
        roi_head: dict,
        neck: dict | None = None,
        frozen: Sequence[str] = (),
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.backbone = MODELS.build(backbone)
        self.neck: Any = self._build_part(neck) if neck else None
        self.rpn_head = self._build_part(
            dict(rpn_head, train_cfg=self.train_cfg.get("rpn"), test_cfg=self.test_cfg.rpn)
        )
        self.roi_head = self._build_part(dict(roi_head, train_cfg=self.train_cfg.get("rcnn")))
        for name in frozen:
            self.get_submodule(name).requires_grad_(False)

    def _build_part(self, cfg: dict) -> Any:
        """A setting such as "backbone.channels" stands for that attribute of the backbone."""

        def resolve(value: Any) -> Any:
            if isinstance(value, str) and value.startswith("backbone."):
                return attrgetter(value)(self)
            return value

        return MODELS.build({key: resolve(value) for key, value in cfg.items()})

    def extract_feat(self, batch_inputs: Tensor) -> Any:
        feats = self.backbone(batch_inputs)
        return feats if self.neck is None else self.neck(feats)

    def encode_support(self, examples: Examples) -> ClassBank:
        """Encode each example alone, and average the results by class."""
        labels = examples.labels.to(self.data_preprocessor.device)
        shots = labels.bincount(minlength=len(examples.names))
        step = max(1, _SUPPORT_VALUES // examples.inputs[0].numel())
        sums: dict[str, Tensor] = {}
        for start in range(0, len(labels), step):
            part = slice(start, start + step)
            with self._precision():
                feats = self.extract_feat(self.data_preprocessor.stack(examples.inputs[part]))
                entries = self.roi_head.encode_support(feats, examples.boxes[part].to(shots.device))
            for key, values in entries.items():
                if key not in sums:
                    sums[key] = torch.zeros(len(shots), *values.shape[1:], device=shots.device)
                sums[key] = sums[key].index_add(0, labels[part], values.float())
        means = {key: sum_ / shots.view(-1, *[1] * (sum_.ndim - 1)) for key, sum_ in sums.items()}
        return ClassBank(examples.names, shots, means)

    def encode_queries(
        self, batch_inputs: Sequence[Tensor], batch_data_samples: SampleList
    ) -> Iterator[Queries]:
        """Group images by size, and encode each group. The results serve any bank."""
        groups = defaultdict(list)
        for image, sample in zip(batch_inputs, batch_data_samples, strict=True):
            groups[image.shape].append((image, sample))
        for group in groups.values():
            images, samples = zip(*group, strict=True)
            with self._precision():
                feats = self.extract_feat(self.data_preprocessor.stack(images))
                rpn_feats = self.rpn_head.embed(feats)
            yield Queries(feats, rpn_feats, list(samples))

    def loss(self, episodes: Sequence[Episode]) -> dict[str, Tensor]:
        """The losses of both stages, averaged over all the queries of all episodes."""
        total = sum(len(episode.inputs) for episode in episodes)
        losses: dict[str, Any] = defaultdict(float)
        for examples, inputs, data_samples, _ in episodes:
            bank = self.encode_support(examples)
            for feats, rpn_feats, samples in self.encode_queries(inputs, data_samples):
                with self._precision():
                    found, proposals = self.rpn_head.loss_and_propose(
                        rpn_feats, bank, samples, self.train_cfg.rpn_proposal
                    )
                    found.update(self.roi_head.loss(feats, proposals, bank, samples))
                for name, value in found.items():
                    over_levels = sum(value) if isinstance(value, list) else value
                    losses[name] = losses[name] + over_levels * len(samples) / total
        return dict(losses)

    def detect(self, queries: Queries, bank: ClassBank) -> list[InstanceData]:
        with self._precision():
            proposals = self.rpn_head.propose(queries.rpn_feats, bank, queries.data_samples)
            found = self.roi_head.predict(queries.feats, proposals, bank)
        cfg, results = self.test_cfg.rcnn, []
        for index, sample in enumerate(queries.data_samples):
            own = (found.scores > cfg.score_thr) & (found.images == index)
            columns = found.boxes[own], found.scores[own], found.labels[own]
            results.append(self._select(*columns, sample, cfg))
        return results

    def tiling(self, bank: ClassBank) -> Tiling:
        stride = self.backbone.stride
        return Tiling(stride, _TILE * stride, _OVERLAP * stride)

    @property
    def nms_iou(self) -> float:
        return self.test_cfg.rcnn.nms.iou_threshold

    def find(self, tile: Tensor, bank: ClassBank) -> Sighting:
        """This needs a `TokenBackbone`."""
        return self.find_in_tokens(self.backbone.tokens(tile), bank)

    def find_many(self, tiles: Sequence[Tensor], bank: ClassBank) -> list[Sighting]:
        return [self.find_in_tokens(one, bank) for one in self.backbone.tokens_of_many(tiles)]

    def find_in_tokens(self, tokens: Tensor, bank: ClassBank, polish: bool = True) -> Sighting:
        """`find`, given the tile's tokens (H, W, any). Without `polish`, boxes are rougher."""
        (queries,) = self.encode_queries([tokens.permute(2, 0, 1)], [None])
        with self._precision():
            proposals = self.rpn_head.propose_all(queries.rpn_feats, bank, self.test_cfg.search)
            feats = queries.feats if polish else cast(Tokens, queries.feats)._replace(detail=None)
            found = self.roi_head.predict(feats, proposals, bank)
            likely = (found.scores > self.test_cfg.rcnn.score_thr).nonzero()[:, 0]
            boxes, scores, labels = found.boxes[likely], found.scores[likely], found.labels[likely]
            naming = self._name(tokens, boxes, labels, bank)
        assert proposals.heat is not None
        return Sighting(boxes, scores, labels, naming, proposals.heat)

    def prepare_search(self, memo: TokenMemo | None = None) -> None:
        self.backbone.memo = memo
        device = torch.device(self.data_preprocessor.device)
        if device.type == "cpu" and not has_native_bfloat16(device) and can_trace():
            self.backbone.use_int8()

    def prepare_export(self) -> None:
        self.autocast = False
        for name in ("backbone", "roi_head"):
            if not hasattr(part := getattr(self, name), "prepare_export"):
                raise InputError(f"the {name}, a {type(part).__name__}, cannot be exported to ONNX")
            part.prepare_export()

    def _name(self, tokens: Tensor, boxes: Tensor, labels: Tensor, bank: ClassBank) -> Tensor:
        """The log-probability of each box's label, by the bank's classifier if it has one."""
        if "naming_weights" not in bank.features:
            return torch.zeros_like(boxes[:, 0])
        maps = [one.float() for one in self.backbone.maps(tokens)]
        cues = torch.cat(naming_cues(maps, boxes / self.backbone.stride), dim=1)
        with torch.autocast(cues.device.type, enabled=False):
            logits = cues.float() @ bank.features["naming_weights"].T + bank.features["naming_bias"]
        return logits.log_softmax(dim=1).gather(1, labels[:, None])[:, 0]
