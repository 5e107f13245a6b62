"""The options that say where a server listens. `label` and `serve` share them."""

import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kfsod.serve.hosting import Listener

_TOKEN_VARIABLE = "KFSOD_TOKEN"
_LAST_PORT = 65_535


def add_listening_options(parser: ArgumentParser, usual_port: int) -> None:
    group = parser.add_argument_group("server")
    parser.set_defaults(usual_port=usual_port)
    group.add_argument(
        "--port", type=_port, metavar="N", help=f"0 takes any free one (default: {usual_port})"
    )
    group.add_argument(
        "--host",
        default="127.0.0.1",
        metavar="ADDRESS",
        help=f"on any but this computer's own, clients need a token: ${_TOKEN_VARIABLE}, or else "
        "a new one (default: 127.0.0.1)",
    )


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > _LAST_PORT:
        raise ArgumentTypeError(f"{text} is not a port from 0 to {_LAST_PORT}")
    return int(text)


def listen(args: Namespace, or_any_port: bool = False) -> Listener:
    """With `or_any_port`, a free port stands in for the usual one if that is in use."""
    from kfsod.serve.hosting import Listener

    token = os.environ.get(_TOKEN_VARIABLE) or None
    if args.port is None:
        return Listener.open(args.host, args.usual_port, token, or_any_port)
    return Listener.open(args.host, args.port, token)
