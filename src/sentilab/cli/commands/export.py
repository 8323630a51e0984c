"""`sentilab export`"""

import argparse
import logging

from sentilab.cli.console import show
from sentilab.cli.file_flags import user_path
from sentilab.runs.folder import RunFolder
from sentilab.utils.files import short_path

HELP = "write a classifier as ONNX, with its tokenizer and a model card"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", type=user_path)
    parser.add_argument(
        "-o", "--output", metavar="FOLDER", type=user_path, help="default: export/ in the run"
    )


def run(args: argparse.Namespace) -> None:
    from sentilab.inference.export import export

    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    target = args.output or args.run / "export"
    export(RunFolder(args.run), target.resolve())
    show(short_path(target))
