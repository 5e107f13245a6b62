"""What the few-shot detectors share."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from mmcv.ops import batched_nms
from mmdet.models import BaseDetector
from mmdet.structures import DetDataSample, SampleList
from mmengine import ConfigDict
from mmengine.structures import InstanceData
from torch import Tensor

from kfsod.core.predictor import Tiling
from kfsod.errors import InputError
from kfsod.models.backbones.token_memo import TokenMemo
from kfsod.precision import has_native_bfloat16
from kfsod.structures import ClassBank, Episode, Examples, Sighting


class FewShotDetector(BaseDetector):
    """Finds the classes of a `ClassBank`.

    Args:
        train_cfg: Settings for training.
        test_cfg: Settings for testing.
        autocast: Compute in bfloat16 where the hardware has it natively.
        data_preprocessor: Config of an `EpisodeDataPreprocessor`.
        init_cfg: As for any MMEngine module.
    """

    def __init__(
        self,
        test_cfg: dict,
        train_cfg: dict | None = None,
        autocast: bool = False,
        data_preprocessor: dict | None = None,
        init_cfg: dict | None = None,
    ) -> None:
        super().__init__(data_preprocessor or dict(type="EpisodeDataPreprocessor"), init_cfg)
        self.train_cfg, self.test_cfg = ConfigDict(train_cfg or {}), ConfigDict(test_cfg)
        self.autocast = autocast

    @abstractmethod
    def encode_support(self, examples: Examples) -> ClassBank:
        """All that the detector needs of the examples, under its current weights."""

    @abstractmethod
    def encode_queries(
        self, batch_inputs: Sequence[Tensor], batch_data_samples: SampleList
    ) -> Iterator[Any]:
        """Groups of images, each with its ``data_samples``, after the work that serves any bank."""

    @abstractmethod
    def detect(self, queries: Any, bank: ClassBank) -> list[InstanceData]:
        """Each image's ``bboxes``, ``scores`` and ``labels``, in its original pixels."""

    @abstractmethod
    def tiling(self, bank: ClassBank) -> Tiling:
        """The tiles that `find` takes."""

    @abstractmethod
    def find(self, tile: Tensor, bank: ClassBank) -> Sighting:
        """Search one 8-bit BGR tile (H, W, 3)."""

    def find_many(self, tiles: Sequence[Tensor], bank: ClassBank) -> list[Sighting]:
        """`find` in each of `tiles`. A subclass may batch the work."""
        return [self.find(tile, bank) for tile in tiles]

    @property
    @abstractmethod
    def nms_iou(self) -> float:
        """Two candidates of one class that overlap by more than this are one object."""

    def prepare_search(self, memo: TokenMemo | None = None) -> None:
        """Choose the fastest way to run `find` on the present device, with any `memo`, in place."""

    def prepare_export(self) -> None:
        """Make `find` traceable to standard ONNX operators, for tiles of any size, in place."""
        raise InputError(f"a {type(self).__name__} cannot be exported to ONNX")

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
            name = type(self).__name__
            raise InputError(f"{name} detects the classes of a bank: make one with encode_support")
        return self.predict(inputs, data_samples, bank)

    def _forward(self, batch_inputs: Tensor) -> Any:
        return self.extract_feat(batch_inputs)

    def predict(
        self, batch_inputs: Sequence[Tensor], batch_data_samples: SampleList, bank: ClassBank
    ) -> SampleList:
        """Set each sample's ``pred_instances``, with labels that index ``bank.names``."""
        for queries in self.encode_queries(batch_inputs, batch_data_samples):
            self.add_pred_to_datasample(queries.data_samples, self.detect(queries, bank))
        return batch_data_samples

    def _select(
        self, boxes: Tensor, scores: Tensor, labels: Tensor, sample: DetDataSample, cfg: ConfigDict
    ) -> InstanceData:
        """Bring boxes to the original pixels, and apply ``nms`` and ``max_per_img``."""
        boxes = boxes / boxes.new_tensor(sample.scale_factor * 2)
        boxes = boxes.clamp(min=0).minimum(boxes.new_tensor(sample.ori_shape[::-1] * 2))
        keep = (boxes[:, 2:] > boxes[:, :2]).all(dim=1).nonzero()[:, 0]
        if len(keep):
            _, best = batched_nms(boxes[keep], scores[keep], labels[keep], dict(cfg.nms))
            keep = keep[best[: cfg.max_per_img]]
        return InstanceData(bboxes=boxes[keep], scores=scores[keep], labels=labels[keep])

    def _precision(self) -> AbstractContextManager:
        device = torch.device(self.data_preprocessor.device)
        if self.autocast and has_native_bfloat16(device):
            return torch.autocast(device.type, torch.bfloat16)
        return nullcontext()
