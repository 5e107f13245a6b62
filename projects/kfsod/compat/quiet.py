"""Importing MMDetection with no remarks on optional packages, and a remedy if OpenCV fails."""

import contextlib
import importlib
import io
import logging
import warnings


def import_mmdet() -> None:
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
            warnings.simplefilter("ignore")
            for part in ("datasets", "evaluation", "models"):
                importlib.import_module(f"mmdet.{part}")
    except ImportError as error:
        if "libGL" not in str(error) and "libgthread" not in str(error):
            raise
        raise OSError(
            f"OpenCV needs a library that this machine lacks ({error}). Install it (on Debian: "
            "apt-get install libgl1 libglib2.0-0), or use the build that needs none: "
            "pip install --force-reinstall --no-deps 'opencv-python-headless<4.13'"
        ) from error
    finally:
        logging.disable(logging.NOTSET)
