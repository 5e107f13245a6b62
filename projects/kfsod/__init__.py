"""Few-shot object detection for MMDetection 3.

Importing the package is instant. `kfsod.register` fills MMDetection's registries.
"""

from kfsod.compat import mmcv_ext

__version__ = "0.1.0"

mmcv_ext.install()
