"""The two-stage few-shot detector (Fig. 1)."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import torch
from mmcv.ops import batched_nms
from mmdet.models import BaseDetector
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample, SampleList
from mmengine import ConfigDict
from mmengine.structures import InstanceData
from torch import Tensor

from kfsod.errors import InputError
from kfsod.precision import has_native_bfloat16
from kfsod.structures import Candidates, ClassBank, Episode, Examples

# Examples are encoded this many input values at a time: about 20 crops of 320 x 320.
_SUPPORT_VALUES = 6_500_000


class Queries(NamedTuple):
    """Images of one size, after all the work that no class affects."""

    feats: Sequence[Tensor]
    rpn_feats: Any
    data_samples: SampleList


@MODELS.register_module()
class KFSOD(BaseDetector):
    """Finds the classes of a `ClassBank`. No weight belongs to a class.

    Args:
        backbone: Config of the backbone, shared by examples and queries.
        rpn_head: Config of a class-conditioned RPN.
        roi_head: Config of the second stage, which also encodes the examples.
        test_cfg: Settings for the ``rpn``, and for ``rcnn`` the ``score_thr``, ``nms`` and
            ``max_per_img`` of the final detections.
        neck: Config of the neck.
        train_cfg: Settings for the ``rpn``, its proposals (``rpn_proposal``) and ``rcnn``.
        frozen: Names of the modules that training leaves alone, such as "roi_head.shared_head".
        autocast: Compute in bfloat16 where the hardware has it natively.
        data_preprocessor: Config of an `EpisodeDataPreprocessor`.
        init_cfg: As for any MMEngine module.
    """

    def __init__(
        self,
        backbone: dict,
        rpn_head: dict,
        roi_head: dict,
        test_cfg: dict,
        neck: dict | None = None,
        train_cfg: dict | None = None,
        frozen: Sequence[str] = (),
        autocast: bool = False,
        data_preprocessor: dict | None = None,
        init_cfg: dict | None = None,
    ) -> None:
        super().__init__(data_preprocessor or dict(type="EpisodeDataPreprocessor"), init_cfg)
        self.train_cfg, self.test_cfg = ConfigDict(train_cfg or {}), ConfigDict(test_cfg)
        self.autocast = autocast
        self.backbone = MODELS.build(backbone)
        self.neck: Any = MODELS.build(neck) if neck else None
        self.rpn_head = MODELS.build(
            dict(rpn_head, train_cfg=self.train_cfg.get("rpn"), test_cfg=self.test_cfg.rpn)
        )
        self.roi_head = MODELS.build(dict(roi_head, train_cfg=self.train_cfg.get("rcnn")))
        for name in frozen:
            self.get_submodule(name).requires_grad_(False)

    def forward(
        self,
        inputs: Sequence[Tensor] = (),
        data_samples: SampleList = (),
        mode: str = "predict",
        *,
        episodes: Sequence[Episode] = (),
        bank: ClassBank | None = None,
    ) -> dict[str, Tensor] | SampleList:
        """Mode "loss" takes `episodes`. Mode "predict" takes images, samples and a `bank`."""
        if mode == "loss":
            return self.loss(episodes)
        if mode != "predict" or bank is None:
            raise InputError("KFSOD detects the classes of a bank: make one with encode_support")
        return self.predict(inputs, data_samples, bank)

    def extract_feat(self, batch_inputs: Tensor) -> Any:
        feats = self.backbone(batch_inputs)
        return feats if self.neck is None else self.neck(feats)

    _forward = extract_feat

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
        for examples, inputs, data_samples in episodes:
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

    def predict(
        self, batch_inputs: Sequence[Tensor], batch_data_samples: SampleList, bank: ClassBank
    ) -> SampleList:
        """Set each sample's ``pred_instances``, with labels that index ``bank.names``."""
        for queries in self.encode_queries(batch_inputs, batch_data_samples):
            self.add_pred_to_datasample(queries.data_samples, self.detect(queries, bank))
        return batch_data_samples

    def detect(self, queries: Queries, bank: ClassBank) -> list[InstanceData]:
        """Each image's ``bboxes``, ``scores`` and ``labels``, in its original pixels."""
        with self._precision():
            proposals = self.rpn_head.propose(queries.rpn_feats, bank, queries.data_samples)
            found = self.roi_head.predict(queries.feats, proposals, bank)
        confident = found.scores > self.test_cfg.rcnn.score_thr
        return [
            self._select(found, confident & (found.images == index), sample)
            for index, sample in enumerate(queries.data_samples)
        ]

    def _select(self, found: Candidates, mask: Tensor, sample: DetDataSample) -> InstanceData:
        cfg = self.test_cfg.rcnn
        boxes = found.boxes[mask] / found.boxes.new_tensor(sample.scale_factor * 2)
        boxes = boxes.clamp(min=0).minimum(boxes.new_tensor(sample.ori_shape[::-1] * 2))
        keep = (boxes[:, 2:] > boxes[:, :2]).all(dim=1).nonzero()[:, 0]
        scores, labels = found.scores[mask], found.labels[mask]
        if len(keep):
            _, best = batched_nms(boxes[keep], scores[keep], labels[keep], dict(cfg.nms))
            keep = keep[best[: cfg.max_per_img]]
        return InstanceData(bboxes=boxes[keep], scores=scores[keep], labels=labels[keep])

    def _precision(self) -> AbstractContextManager:
        device = torch.device(self.data_preprocessor.device)
        if self.autocast and has_native_bfloat16(device):
            return torch.autocast(device.type, torch.bfloat16)
        return nullcontext()
