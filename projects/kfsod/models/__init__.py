"""The registered modules, in MMDetection's folders."""

from .backbones.frozen_resnet import FrozenDilatedResNet, FrozenResNet
from .backbones.frozen_vit import FrozenViT
from .backbones.patch_encoder import PatchEncoder
from .backbones.token_backbone import TokenBackbone
from .data_preprocessor import EpisodeDataPreprocessor
from .dense_heads.attention_rpn_head import AttentionRPNHead
from .dense_heads.dense_attention_head import DenseAttentionRPNHead
from .dense_heads.kernel_attention_head import KernelAttentionRPNHead
from .dense_heads.template_head import TemplateHead
from .detectors.few_shot import FewShotDetector
from .detectors.kfsod import KFSOD
from .detectors.local_descriptor import LocalDescriptorDetector
from .layers.kernel_block import KernelBlock
from .losses.kernel_info_nce import KernelInfoNCELoss
from .necks.encoding_neck import EncodingNeck
from .necks.whitening_neck import WhiteningNeck
from .roi_heads.box_polisher import BoxPolisher
from .roi_heads.ira_roi_extractor import IRARoIExtractor
from .roi_heads.kernel_roi_extractor import KernelRoIExtractor
from .roi_heads.multi_relation_head import MultiRelationHead
from .roi_heads.relation_bbox_head import RelationBBoxHead
from .roi_heads.relation_roi_head import RelationRoIHead
from .roi_heads.token_relation_head import TokenRelationHead
from .roi_heads.token_roi_extractor import TokenRoIExtractor

__all__ = [
    "KFSOD",
    "AttentionRPNHead",
    "BoxPolisher",
    "DenseAttentionRPNHead",
    "EncodingNeck",
    "EpisodeDataPreprocessor",
    "FewShotDetector",
    "FrozenDilatedResNet",
    "FrozenResNet",
    "FrozenViT",
    "IRARoIExtractor",
    "KernelAttentionRPNHead",
    "KernelBlock",
    "KernelInfoNCELoss",
    "KernelRoIExtractor",
    "LocalDescriptorDetector",
    "MultiRelationHead",
    "PatchEncoder",
    "RelationBBoxHead",
    "RelationRoIHead",
    "TemplateHead",
    "TokenBackbone",
    "TokenRelationHead",
    "TokenRoIExtractor",
    "WhiteningNeck",
]
