"""The registered modules, in MMDetection's folders."""

from .backbones.frozen_vit import FrozenViT
from .data_preprocessor import EpisodeDataPreprocessor
from .dense_heads.attention_rpn_head import AttentionRPNHead
from .dense_heads.dense_attention_head import DenseAttentionRPNHead
from .detectors.kfsod import KFSOD
from .layers.kernel_block import KernelBlock
from .necks.encoding_neck import EncodingNeck
from .necks.whitening_neck import WhiteningNeck
from .roi_heads.ira_roi_extractor import IRARoIExtractor
from .roi_heads.relation_bbox_head import RelationBBoxHead
from .roi_heads.relation_roi_head import RelationRoIHead
from .roi_heads.token_relation_head import TokenRelationHead
from .roi_heads.token_roi_extractor import TokenRoIExtractor

__all__ = [
    "KFSOD",
    "AttentionRPNHead",
    "DenseAttentionRPNHead",
    "EncodingNeck",
    "EpisodeDataPreprocessor",
    "FrozenViT",
    "IRARoIExtractor",
    "KernelBlock",
    "RelationBBoxHead",
    "RelationRoIHead",
    "TokenRelationHead",
    "TokenRoIExtractor",
    "WhiteningNeck",
]
