"""The `sentilab serve` command answers prediction requests over HTTP."""

import argparse
import gc
import sys

from sentilab.cli.console import show
from sentilab.cli.flags import add_shared, user_path
from sentilab.utils import extras

HELP = "answer over HTTP, with a page to try the model on"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `sentilab serve` to its parser."""
    parser.add_argument("model", metavar="MODEL", type=user_path, help="a run, sweep or export")
    parser.add_argument("--port", metavar="N", type=int, default=8000, help="0 picks a free port")
    parser.add_argument(
        "--host", default="127.0.0.1", help="the address to listen on; there is no authentication"
    )
    parser.add_argument(
        "--allow-host",
        metavar="NAME",
        action="append",
        default=[],
        help="a name that the server is reached by, as behind a proxy",
    )
    add_shared(parser, "--top-k", "--min-confidence", "--threshold", "--device")


def run(args: argparse.Namespace) -> None:
    """Load the model, print the server's address, and serve requests until interrupted."""
    extras.require("serve")
    from sentilab.inference.predictor import Predictor
    from sentilab.serving.app import create_app
    from sentilab.serving.server import is_loopback, listen, serve, server_url
    from sentilab.tasks.prediction import Decision

    decision = Decision(args.top_k, args.min_confidence, args.threshold)
    with listen(args.host, args.port) as listener:
        predictor = Predictor.load(args.model, args.device)
        # On a network, the server cannot know all the names that lead to it.
        app = create_app(predictor, decision, args.allow_host, check_host=is_loopback(listener))
        predictor.spec.tokenizer.warm_up()
        # Without the freeze, a full garbage collection would scan every import mid-request.
        gc.freeze()
        # At the default threshold, one batch of requests would set off several collections.
        gc.set_threshold(20_000)
        # After each call into a library, the model's thread waits this long for the GIL.
        sys.setswitchinterval(2e-4)
        show(server_url(listener))
        serve(app, listener)
