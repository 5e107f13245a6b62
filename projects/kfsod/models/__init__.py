"""The registered modules, in MMDetection's folders."""

from .data_preprocessor import EpisodeDataPreprocessor
from .dense_heads.attention_rpn_head import AttentionRPNHead
from .detectors.kfsod import KFSOD
from .layers.kernel_block import KernelBlock
from .necks.encoding_neck import EncodingNeck
from .roi_heads.ira_roi_extractor import IRARoIExtractor
from .roi_heads.relation_bbox_head import RelationBBoxHead
from .roi_heads.relation_roi_head import RelationRoIHead

__all__ = [
    "KFSOD",
    "AttentionRPNHead",
    "EncodingNeck",
    "EpisodeDataPreprocessor",
    "IRARoIExtractor",
    "KernelBlock",
    "RelationBBoxHead",
    "RelationRoIHead",
]
