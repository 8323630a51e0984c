"""`sentilab report`"""

import argparse

from sentilab.cli.console import show
from sentilab.cli.file_flags import user_path
from sentilab.errors import UserError
from sentilab.utils.files import short_path, write_atomically

HELP = "write one HTML page about a run or a sweep"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN_OR_SWEEP", type=user_path)
    parser.add_argument("-o", "--output", type=user_path, help="default: report.html in the folder")
    parser.add_argument(
        "--sentence", help="the text for the attention maps, or the samples' prompt"
    )


def run(args: argparse.Namespace) -> None:
    from sentilab.analysis.report import render_report
    from sentilab.runs.outputs import check_output

    target = args.output or args.run / "report.html"
    if target.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"{target} must end in .html.")
    check_output(target, model=args.run)
    write_atomically(target, render_report(args.run, args.sentence))
    show(short_path(target))
