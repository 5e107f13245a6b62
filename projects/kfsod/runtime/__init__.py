"""Running learnt classes over a user's images, whatever computes the predictions."""

from .exported import ExportedDetector

__all__ = ["ExportedDetector"]
