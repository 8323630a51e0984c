"""`sentilab report`"""

import argparse
from pathlib import Path

from sentilab.cli.console import show
from sentilab.cli.file_flags import user_path
from sentilab.errors import UserError
from sentilab.utils.files import short_path, write_atomically

HELP = "write one HTML page about a run, a sweep, a search, or several runs"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN_OR_SWEEP", type=user_path)
    parser.add_argument("others", metavar="OTHER", type=user_path, nargs="*", help="to compare")
    parser.add_argument(
        "-o",
        "--output",
        type=user_path,
        help="default: report.html in the folder, or comparison.html",
    )
    parser.add_argument("--plots", choices=["svg", "pdf"], help="also save each plot as a file")
    parser.add_argument(
        "--sentence", help="the text for the attention maps, or the samples' prompt"
    )


def run(args: argparse.Namespace) -> None:
    from sentilab.analysis.report import report_with_plots
    from sentilab.runs.outputs import check_output

    paths, kind = [args.run, *args.others], args.plots
    target = args.output or (Path("comparison.html") if paths[1:] else args.run / "report.html")
    if target.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"{target} must end in .html.")
    for path in paths:
        check_output(target, model=path)
    page, plots = report_with_plots(paths, args.sentence, kind)
    files = {target.with_name(f"{target.stem}_plots") / name: plots[name] for name in plots}
    for file in files:
        check_output(file)
    for file, content in {target: page.encode(), **files}.items():
        write_atomically(file, content)
        show(short_path(file))
