"""What mmcv needs to run without compiled ops."""
