"""The `kfsod` command: argument parsing and printing only.

Commands import torch when they run, so that `--help` is instant.
"""

import argparse
import io
import logging
import os
import sys
from collections.abc import Sequence

from kfsod import __version__
from kfsod.errors import InputError, explain_import_error

from . import detect, evaluate, experiments, export, inspect, label, learn, serve


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("kfsod", description="Few-shot object detection.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (label, inspect, learn, detect, evaluate, export, serve, experiments):
        module.add_commands(commands)
    args = parser.parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # Not every terminal can show every class name.
        sys.stdout.reconfigure(errors="backslashreplace")
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("kfsod: %(message)s"))
    logging.getLogger("kfsod").handlers = [handler]
    try:
        return args.run(args) or 0
    except ImportError as error:
        print(f"kfsod: {explain_import_error(error)}", file=sys.stderr)
        return 1
    except BrokenPipeError:  # The reader of the output, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, OSError) as error:
        print(f"kfsod: {_own_message(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _own_message(error: Exception) -> str:
    """A data loader's worker wraps its error in a traceback, whose last part is the message."""
    return str(error).rpartition("InputError: ")[2].strip()
