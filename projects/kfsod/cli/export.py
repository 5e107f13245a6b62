"""`kfsod export`."""

from argparse import Namespace, _SubParsersAction

from kfsod.errors import InputError

from .classes import EXAMPLES_HELP, add_learning_command, open_inferencer


def add_commands(commands: _SubParsersAction) -> None:
    summary = "Write the classes and their model as one ONNX file, which runs without torch."
    parser = add_learning_command(commands, "export", summary)
    parser.add_argument("examples", help=f"a class file; or {EXAMPLES_HELP}")
    parser.add_argument("--out", required=True, metavar="FILE.onnx")
    parser.set_defaults(run=_export)


def _export(args: Namespace) -> None:
    from kfsod.runtime.onnx_predictor import OnnxPredictor, check_exported_name, is_exported

    out = check_exported_name(args.out)
    if is_exported(args.examples):
        raise InputError(f"{args.examples}: is exported already")
    if out.exists():
        try:
            OnnxPredictor(out)  # An earlier export may be replaced, since it can be made again.
        except InputError as error:
            raise InputError(f"{out}: exists, and is not ours to overwrite") from error
    open_inferencer(args).export(out)
    print(f"Saved {out} ({out.stat().st_size / 1e6:.0f} MB)")
