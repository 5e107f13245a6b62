"""The researchers' commands, with MMDetection's usual flags."""

import os
from argparse import ArgumentParser, Namespace, _SubParsersAction
from pathlib import Path
from typing import Any

from kfsod.errors import InputError

from .tables import sweep_table


def add_commands(commands: _SubParsersAction) -> None:
    train = _command(commands, "train", "Train on base classes, or fine-tune on K shots.")
    train.add_argument("--finetune", metavar="CHECKPOINT", help="fine-tune these base weights")
    train.add_argument(
        "--resume",
        nargs="?",
        const=True,
        metavar="CHECKPOINT",
        help="go on from a checkpoint (default: the work directory's latest)",
    )
    train.set_defaults(run=_train)

    test = _command(commands, "test", "Score a checkpoint on its benchmark.")
    test.set_defaults(run=_test)

    sweep = _command(commands, "sweep", "Score a checkpoint over shot counts and draws.")
    sweep.add_argument("--shots", type=int, nargs="+", default=[1, 3, 5, 10], metavar="K")
    sweep.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2], metavar="SEED")
    sweep.add_argument("--tune", action="store_true", help="tune on each draw, as `learn` does")
    sweep.set_defaults(run=_sweep)

    publish = commands.add_parser("publish", help="Strip a checkpoint to its weights.")
    publish.add_argument("config")
    publish.add_argument("checkpoint")
    publish.add_argument("--out", type=Path, default=Path(), metavar="DIR")
    publish.add_argument("--half", action="store_true", help="store them as float16")
    publish.set_defaults(run=_publish)

    for parser in (test, sweep):
        parser.add_argument("checkpoint", nargs="?", help="default: the zoo's weights")
    for parser in (train, test):
        parser.add_argument("--shots", type=int, metavar="K", help="boxes per class")
        parser.add_argument("--seed", type=int, help="which draw of shots")
        parser.add_argument("--work-dir", help="for logs and checkpoints")
        parser.add_argument("--amp", action="store_true", help="use mixed precision")
        parser.add_argument("--show-dir", help="save the test images here, with boxes drawn")
        parser.add_argument("--launcher", choices=["none", "pytorch", "slurm", "mpi"])
        parser.add_argument("--local-rank", "--local_rank", default="0", help="set by launchers")


def _command(commands: _SubParsersAction, name: str, summary: str) -> ArgumentParser:
    parser = commands.add_parser(name, help=summary, description=summary)
    parser.add_argument("config", help="a config file, or a packaged config's name")
    parser.add_argument("--data-root", help="the data set's folder")
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: a GPU if there is one)")
    parser.add_argument(
        "--cfg-options",
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY=VALUE",
        help="override config settings, as in train_cfg.max_iters=100",
    )
    return parser


def _options(args: Namespace, flags: dict[str, Any]) -> dict[str, Any]:
    """The config overrides: `flags` that were given, --data-root, --device and --cfg-options."""
    from mmengine import DictAction

    if bad := [pair for pair in args.cfg_options if "=" not in pair]:
        raise InputError(f"--cfg-options takes KEY=VALUE, got '{bad[0]}'")
    parsed = Namespace()
    DictAction([], "options")(None, parsed, args.cfg_options)
    flags = {"benchmark.data_root": args.data_root, "device": args.device, **flags}
    return {key: value for key, value in flags.items() if value is not None} | parsed.options


def _run_options(args: Namespace) -> dict[str, Any]:
    os.environ.setdefault("LOCAL_RANK", args.local_rank)
    flags = {
        "benchmark.shots": args.shots,
        "benchmark.seed": args.seed,
        "work_dir": args.work_dir,
        "launcher": args.launcher,
    }
    if args.show_dir:
        flags["default_hooks.visualization.draw"] = True
        flags["default_hooks.visualization.test_out_dir"] = os.path.abspath(args.show_dir)
    return _options(args, flags)


def _train(args: Namespace) -> None:
    from kfsod import apis

    options = _run_options(args) | ({"resume": args.resume} if args.resume else {})
    runner = apis.train(args.config, options, args.finetune, args.amp)
    if args.show_dir:
        runner.test()


def _test(args: Namespace) -> None:
    from kfsod import apis

    apis.test(args.config, args.checkpoint, _run_options(args), args.amp)


def _sweep(args: Namespace) -> None:
    from kfsod import apis

    options = _options(args, {})
    scores = apis.sweep(args.config, args.checkpoint, args.shots, args.seeds, options, args.tune)
    print(sweep_table(*scores))


def _publish(args: Namespace) -> None:
    from kfsod import apis

    print(apis.publish(args.config, args.checkpoint, args.out, args.half))
