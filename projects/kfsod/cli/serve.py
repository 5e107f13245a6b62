"""`kfsod serve`."""

import os
from argparse import Namespace, _SubParsersAction

from .classes import add_searching_command, open_classes
from .listening import add_listening_options, listen

# Label Studio's own backends use it too.
_USUAL_PORT = 9090


def add_commands(commands: _SubParsersAction) -> None:
    summary = "Find the classes for other programs over HTTP, Label Studio among them."
    parser = add_searching_command(commands, "serve", summary)
    parser.add_argument(
        "--label-studio",
        metavar="URL",
        help="the Label Studio to fetch images from, with the token in $LABEL_STUDIO_API_KEY",
    )
    add_listening_options(parser, _USUAL_PORT)
    parser.set_defaults(run=_serve)


def _serve(args: Namespace) -> None:
    from kfsod.serve.endpoint import endpoint_app
    from kfsod.serve.label_studio_client import KEY_VARIABLE, LabelStudio

    label_studio = None
    if args.label_studio:
        label_studio = LabelStudio(args.label_studio, os.environ.get(KEY_VARIABLE))
    listener = listen(args)  # A port that is in use should show before the model loads.
    with listener.socket:
        app = endpoint_app(open_classes(args), listener.token, args.score_thr, label_studio)
        if listener.token:
            print(f"Clients need the token {listener.token}")
        print(f"Serving at {listener.url} (Ctrl-C ends it)", flush=True)
        listener.run(app)
