"""The `sentilab report` command writes one HTML page about a run or a group of runs."""

import argparse
from functools import partial
from pathlib import Path

from sentilab.cli.console import show
from sentilab.cli.flags import add_shared, user_path
from sentilab.errors import UserError
from sentilab.runs.folder import RunFolder
from sentilab.utils.files import short_path, write_atomically

HELP = "write one HTML page about a run, a sweep, a ladder, a search, or several runs"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `sentilab report` to its parser."""
    parser.add_argument("run", metavar="RUN", type=user_path, help="a run, a sweep or a search")
    parser.add_argument(
        "others", metavar="OTHER", type=user_path, nargs="*", help="more runs to compare with RUN"
    )
    parser.add_argument(
        "-o",
        "--output",
        type=user_path,
        help="default: report.html in the folder, or comparison.html",
    )
    add_shared(parser, "--overwrite")
    parser.add_argument(
        "--plots", choices=["svg", "pdf", "png"], help="also save each plot as a file"
    )
    parser.add_argument(
        "--sentence", help="the text for the attention maps, or the samples' prompt"
    )


def run(args: argparse.Namespace) -> None:
    """Write the HTML page and any plot files, and print their paths."""
    from sentilab.analysis.report.pages import page_for, report_with_plots
    from sentilab.launch.search.report import search_page
    from sentilab.runs.outputs import check_output

    paths, kind = [args.run, *args.others], args.plots
    target = args.output or (Path("comparison.html") if paths[1:] else args.run / "report.html")
    if target.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"{target} must end in .html.")
    plots_folder = target.with_name(f"{target.stem}_plots")
    overwrite = args.overwrite or (not args.others and _is_own_report(target, args.run))
    check_output(target, overwrite)
    # The plots' names are not known yet, so check the existing plots and a placeholder name.
    if kind:
        for file in [*plots_folder.glob(f"*.{kind}"), plots_folder / f"new.{kind}"]:
            check_output(file, overwrite)
    build_page = partial(page_for, paths, args.sentence)
    if RunFolder(args.run).search_record.exists() and not args.others:
        build_page = partial(search_page, RunFolder(args.run))
    page, plots = report_with_plots(build_page, kind)
    files = {plots_folder / name: plot for name, plot in plots.items()}
    for file in files:
        check_output(file, overwrite)
    for file, content in {target: page.encode(), **files}.items():
        write_atomically(file, content)
        show(short_path(file))


def _is_own_report(target: Path, folder: Path) -> bool:
    """Return whether the target is the report.html of a run, sweep or search.

    That file may be replaced without --overwrite. In a folder that merely holds runs, a report.html
    may be the user's own file.
    """
    run = RunFolder(folder.resolve())
    is_ours = any(record.exists() for record in run.records)
    return is_ours and target.resolve() == run.path / "report.html"
