"""Matching, average precision, error analysis and reports. Only `metrics` needs OpenMMLab."""
