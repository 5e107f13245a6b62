"""The Attention RPN (Fig. 3a, Eq. 14)."""

from collections.abc import Sequence
from typing import Any

from mmdet.models import RPNHead
from mmdet.registry import MODELS
from mmdet.structures import SampleList
from mmengine import ConfigDict
from mmengine.structures import InstanceData
from torch import Tensor
from torch.nn.functional import normalize

from kfsod.errors import InputError
from kfsod.models.channels import check_channels
from kfsod.models.targets import contrastive_targets
from kfsod.structures import ClassBank, Pairs, Proposals


@MODELS.register_module()
class AttentionRPNHead(RPNHead):
    """An RPN that runs once per class, on features scaled channel-wise by that class's vector.

    Args:
        attention: The bank's entry that is the vector: "exact_descriptor" for KFSOD's kernels,
            or "mean" for first-order pooling.
        levels: The neck outputs to propose from, one per anchor stride. Default: all.
        **kwargs: As for `RPNHead`.
    """

    def __init__(
        self,
        attention: str = "exact_descriptor",
        levels: Sequence[int] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.attention, self.levels = attention, levels

    def embed(self, feats: Sequence[Tensor]) -> Sequence[Tensor]:
        """The part of the work that no class affects; here, only a choice of levels."""
        return feats if self.levels is None else [feats[level] for level in self.levels]

    def loss_and_propose(
        self, x: Sequence[Tensor], bank: ClassBank, batch_data_samples: SampleList, cfg: ConfigDict
    ) -> tuple[dict, Proposals]:
        """The RPN losses, and proposals, for every class of the bank in every image."""
        pairs = Pairs.every(len(x[0]), len(bank.names), x[0].device)
        metas = [batch_data_samples[image].metainfo for image, _ in pairs.each()]
        targets = [contrastive_targets(batch_data_samples[i], label) for i, label in pairs.each()]
        outputs = self._attend(x, bank, pairs)
        found = self.predict_by_feat(*outputs, batch_img_metas=metas, cfg=cfg)
        return self.loss_by_feat(*outputs, targets, metas), _as_proposals(pairs, found)

    def propose(
        self, x: Sequence[Tensor], bank: ClassBank, batch_data_samples: SampleList
    ) -> Proposals:
        """Proposals for every class of the bank in every image."""
        pairs = Pairs.every(len(x[0]), len(bank.names), x[0].device)
        found = []
        # One pair at a time, so that memory does not grow with the number of classes.
        for image, label in zip(pairs.images.split(1), pairs.classes.split(1), strict=True):
            outputs = self._attend(x, bank, Pairs(image, label))
            metas = [batch_data_samples[int(image)].metainfo]
            found += self.predict_by_feat(*outputs, batch_img_metas=metas)
        return _as_proposals(pairs, found)

    def _attend(self, x: Sequence[Tensor], bank: ClassBank, pairs: Pairs) -> list[list[Tensor]]:
        if self.attention not in bank.features:
            raise InputError(f"rpn_head.attention must be one of {', '.join(bank.features)}")
        vectors = bank.features[self.attention][pairs.classes, :, None, None]
        for source, given in (("the neck", x[0]), ("roi_head.bbox_roi_extractor", vectors)):
            check_channels(source, given.size(1), "rpn_head.in_channels", self.in_channels)
        # The vector weighs channels against each other. Its length would only set a learning rate.
        vectors = normalize(vectors, dim=1) * self.in_channels**0.5
        outputs = self([level[pairs.images] * vectors for level in x])
        # Anchors take the dtype of the scores, and boxes must not be rounded to half precision.
        return [[level.float() for level in output] for output in outputs]

    def _get_targets_single(
        self, anchors: Tensor, valid: Tensor, truth: InstanceData, *args: Any, **kwargs: Any
    ) -> tuple:
        targets = super()._get_targets_single(anchors, valid, truth, *args, **kwargs)
        if truth.is_decoy:
            labels, _, _, box_weights, *_ = targets
            labels.fill_(self.num_classes)
            box_weights.zero_()
        return targets


def _as_proposals(pairs: Pairs, found: list[InstanceData]) -> Proposals:
    return Proposals(pairs, [one.bboxes for one in found], [one.scores for one in found])
