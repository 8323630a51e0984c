"""`sentilab serve`"""

import argparse
import gc
import sys

from sentilab.cli.console import show
from sentilab.cli.flags import add_shared, user_path
from sentilab.utils import extras

HELP = "answer over HTTP, with a page to try the model on"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", type=user_path, help="a run, sweep or export")
    parser.add_argument("--port", metavar="N", type=int, default=8000, help="0 takes a free one")
    parser.add_argument("--host", default="127.0.0.1", help="there is no authentication")
    parser.add_argument(
        "--allow-host",
        metavar="NAME",
        action="append",
        default=[],
        help="a name that the server is reached by, as behind a proxy",
    )
    add_shared(parser, "--top-k", "--min-confidence", "--device")


def run(args: argparse.Namespace) -> None:
    extras.require("serve")
    from sentilab.inference.predictor import Predictor
    from sentilab.serving.app import create_app
    from sentilab.serving.server import address_of, is_loopback, listen, serve
    from sentilab.tasks.prediction import Decision

    decision = Decision(args.top_k, args.min_confidence)
    with listen(args.host, args.port) as listener:
        predictor = Predictor.load(args.model, args.device)
        # On a network, the server cannot know all the names that lead to it.
        app = create_app(predictor, decision, args.allow_host, check_host=is_loopback(listener))
        predictor.spec.tokenizer.warm_up()
        gc.freeze()  # or a full collection would walk through every imported object, mid-request
        gc.set_threshold(20_000)  # a batch's requests would set off several collections
        # After each call into a library, the model's thread waits this long for the GIL.
        sys.setswitchinterval(2e-4)
        show(address_of(listener))
        serve(app, listener)
