"""Average precision, with base and novel classes reported apart."""

from .metrics import FewShotCOCOMetric, FewShotVOCMetric, FSODMetric

__all__ = ["FSODMetric", "FewShotCOCOMetric", "FewShotVOCMetric"]
