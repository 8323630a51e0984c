"""The `sentilab runs` command lists the runs under a folder."""

import argparse
import json
import logging
from dataclasses import asdict

from sentilab.cli.console import show
from sentilab.cli.flags import add_shared, user_path
from sentilab.utils.files import OUTPUTS
from sentilab.utils.text import format_full_table

log = logging.getLogger(__name__)
HELP = "list the runs under a folder, newest first"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `sentilab runs` to its parser."""
    parser.add_argument(
        "folder", metavar="FOLDER", type=user_path, nargs="?", help=f"default: {OUTPUTS}"
    )
    add_shared(parser, "--json")


def run(args: argparse.Namespace) -> None:
    """Print the runs as a table, or as a JSON list."""
    from sentilab.analysis.listing import as_table, list_runs

    folder = args.folder or OUTPUTS
    runs = list_runs(folder) if args.folder or folder.exists() else []
    if args.json:
        show(json.dumps([*map(asdict, runs)]))
    elif runs:
        show(format_full_table(as_table(runs)))
    else:
        log.info("There are no runs under %s. Make one with `train experiment=demo`.", folder)
