"""Importing MMDetection without its remarks on optional packages."""

import importlib
import logging
import warnings


def import_mmdet() -> None:
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            for part in ("datasets", "evaluation", "models"):
                importlib.import_module(f"mmdet.{part}")
    finally:
        logging.disable(logging.NOTSET)
