"""The data.* keys that say how to read a file, as flags."""

import argparse
from dataclasses import fields
from pathlib import Path

from sentilab.config import FileOptions


def user_path(text: str) -> Path:
    return Path(text).expanduser()


def add_file_flags(parser: argparse.ArgumentParser, labelled: bool = True) -> None:
    group = parser.add_argument_group("how to read the file, where it cannot be told")
    group.add_argument("--text-column", metavar="NAME", help="a name, or a number from 1")
    if labelled:
        group.add_argument("--label-column", metavar="NAME")
    group.add_argument("--separator", help="a character, or comma, tab, semicolon, pipe or none")
    group.add_argument("--quoting", choices=["double", "backslash", "none"])
    group.add_argument("--header", choices=["true", "false"])
    group.add_argument("--encoding", help="such as cp1252 or cp949")
    group.add_argument("--sheet", help="of an xlsx workbook")


def file_options(args: argparse.Namespace) -> FileOptions:
    options = FileOptions(**{f.name: getattr(args, f.name, None) for f in fields(FileOptions)})
    options.header = None if args.header is None else args.header == "true"
    return options
