"""Importing MMDetection without its remarks on optional packages."""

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
    finally:
        logging.disable(logging.NOTSET)
