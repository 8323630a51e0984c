"""The `sentilab export` command writes a classifier as ONNX, or for the transformers library."""

import argparse
import logging
import math

from sentilab.cli.console import show
from sentilab.cli.flags import add_shared, user_path
from sentilab.errors import UserError
from sentilab.published.source import is_hub_id
from sentilab.runs.choosing import winner_of
from sentilab.runs.folder import RunFolder
from sentilab.utils.files import short_path

log = logging.getLogger(__name__)
HELP = "write a classifier as ONNX with a model card, or for transformers"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `sentilab export` to its parser."""
    parser.add_argument("run", metavar="RUN", type=user_path, help="a run, sweep or model folder")
    parser.add_argument(
        "--format",
        choices=["onnx", "transformers"],
        default="onnx",
        help="transformers takes a fine-tuned encoder alone, and writes it for transformers or "
        "sentence-transformers, whichever has its head (default: onnx)",
    )
    parser.add_argument(
        "--max-mb", metavar="N", type=float, help="prune and quantise, if need be, to fit"
    )
    parser.add_argument(
        "-o",
        "--output",
        metavar="FOLDER",
        type=user_path,
        help="default: export/ or transformers/ in the run",
    )
    add_shared(parser, "--overwrite")


def run(args: argparse.Namespace) -> None:
    """Export the model, and print the folder that it was written to."""
    if args.max_mb is not None and not 0 < args.max_mb < math.inf:
        raise UserError("--max-mb must be a number above 0.")
    if (for_transformers := args.format == "transformers") and args.max_mb is not None:
        raise UserError("--max-mb is for --format onnx.")
    if args.output is None and (args.run.is_file() or is_hub_id(args.run)):
        raise UserError(f"{args.run} is not a folder here. Say where to write with --output.")
    from sentilab.export.exporting import export
    from sentilab.export.transformers_folder import loading_code

    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    chosen = winner_of(args.run)
    target = args.output or chosen / ("transformers" if for_transformers else "export")
    if notice := export(RunFolder(chosen), target, args.max_mb, args.overwrite, for_transformers):
        log.info("%s", notice)
    if for_transformers:
        package, code = loading_code(target, short_path(target))
        log.info('To use it, pip install "%s" and run:\n\n%s', package, code)
    show(short_path(target))
