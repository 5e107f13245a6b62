"""`kfsod learn`."""

from argparse import Namespace, _SubParsersAction
from pathlib import Path

from kfsod.errors import InputError

from .classes import EXAMPLES_HELP, add_learning_command, learn_classes


def add_commands(commands: _SubParsersAction) -> None:
    summary = "Learn classes from a few boxes, and save them."
    parser = add_learning_command(commands, "learn", summary)
    parser.add_argument("examples", nargs="+", help=f"{EXAMPLES_HELP}; or a class file to add to")
    parser.add_argument("--out", required=True, metavar="FILE.kfsod")
    parser.set_defaults(run=_learn)


def _learn(args: Namespace) -> None:
    from kfsod.formats.class_file import check_class_file_name

    out = check_class_file_name(args.out)
    if out.exists() and not any(Path(one).resolve() == out.resolve() for one in args.examples):
        raise InputError(f"{out}: exists. List it among the examples to add to it, or delete it")
    out.parent.mkdir(parents=True, exist_ok=True)
    learn_classes(args).save(out)
    print(f"Saved {out}")
