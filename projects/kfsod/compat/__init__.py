"""Adapters to OpenMMLab, such as what mmcv needs to run without compiled ops."""
