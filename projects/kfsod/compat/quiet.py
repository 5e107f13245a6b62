"""Importing MMDetection with no remarks on optional packages, and a remedy if OpenCV fails."""

import contextlib
import importlib
import io
import logging
import warnings

from kfsod.errors import explain_import_error


def import_mmdet() -> None:
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
            warnings.simplefilter("ignore")
            for part in ("datasets", "evaluation", "models", "apis"):
                importlib.import_module(f"mmdet.{part}")
    except ImportError as error:
        raise OSError(explain_import_error(error)) from error
    finally:
        logging.disable(logging.NOTSET)
