"""`kfsod label`."""

import threading
import warnings
import webbrowser
from argparse import Namespace, _SubParsersAction
from pathlib import Path

from kfsod.core.settings import EFFORTS
from kfsod.errors import InputError

from .classes import EXAMPLES_HELP, add_large_images_option
from .listening import add_listening_options, listen

_USUAL_PORT = 8765


def add_commands(commands: _SubParsersAction) -> None:
    summary = "Open a page to draw a few boxes, see the rest found, and correct them."
    parser = commands.add_parser("label", help=summary, description=summary)
    parser.add_argument("photos", type=Path, help="a folder of photos, which is never changed")
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="for the labels and the exports (default: PHOTOS-labels, beside the photos)",
    )
    parser.add_argument("--no-browser", action="store_true", help="only print the page's address")
    start = parser.add_argument_group("starting from earlier work")
    start.add_argument(
        "--from",
        dest="sources",
        type=Path,
        action="append",
        default=[],
        metavar="EXAMPLES",
        help=f"a class file; or {EXAMPLES_HELP}. May be repeated",
    )
    start.add_argument(
        "--images", dest="image_root", type=Path, metavar="DIR", help="where their photos are"
    )
    start.add_argument("--complete", action="store_true", help="their photos count as done")
    model = parser.add_argument_group("model")
    model.add_argument("--model", help="a zoo name or a config (default: as for learn)")
    model.add_argument("--weights", help="for a config that is not in the zoo")
    model.add_argument("--device", help="such as cpu or cuda:1 (default: a GPU if there is one)")
    model.add_argument("--effort", choices=EFFORTS, help="of tuning in the background")
    model.add_argument("--cells", type=int, metavar="N", help="the working scale, as for learn")
    model.add_argument(
        "--no-mirror",
        dest="mirror",
        action="store_false",
        default=None,
        help="never learn from flipped or turned copies",
    )
    add_large_images_option(parser)
    add_listening_options(parser, _USUAL_PORT)
    parser.set_defaults(run=_label)


def _label(args: Namespace) -> None:
    from kfsod.serve.page.app import page_app
    from kfsod.serve.page.learners import Learners
    from kfsod.serve.page.start import Source
    from kfsod.serve.page.workspace import Workspace

    if (args.complete or args.image_root) and not args.sources:
        raise InputError("--complete and --images describe labels; give those with --from")
    sources = [Source(path, args.image_root, args.complete) for path in args.sources]
    choices = dict(effort=args.effort, cells=args.cells, mirror=args.mirror)
    learners = Learners(args.model, args.weights, args.device, args.large_images, **choices)
    listener = listen(args, or_any_port=True)
    with listener.socket, Workspace(args.photos, args.out, sources, learners) as workspace:
        print(f"{len(workspace.photos):,} photos. Each edit is saved to {workspace.store.file}")
        print(f"The page is at {listener.link} (Ctrl-C ends it)", flush=True)
        if not args.no_browser:  # Some browsers keep their caller waiting.
            threading.Thread(target=webbrowser.open, args=[listener.link], daemon=True).start()
        app = page_app(workspace, listener.token)
        # MMDetection is imported in a worker's thread, which mutes all printing for that time, and
        # from which its remarks on optional packages would slip out.
        warnings.filterwarnings("ignore", module="mmdet")
        workspace.start()
        listener.run(app)
