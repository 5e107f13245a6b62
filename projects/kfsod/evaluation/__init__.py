"""Average precision, with base and novel classes reported apart."""

from .metrics import BreakEvenMetric, FewShotCOCOMetric, FewShotVOCMetric, FSODMetric

__all__ = ["BreakEvenMetric", "FSODMetric", "FewShotCOCOMetric", "FewShotVOCMetric"]
