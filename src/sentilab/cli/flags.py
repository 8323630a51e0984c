"""This module defines the flags that commands share, such as those that say how to read a file."""

import argparse
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sentilab.config import DEVICES, Config, DataConfig, FileOptions
from sentilab.config.keys import format_override_value
from sentilab.config.schema import QUOTINGS

if TYPE_CHECKING:
    from sentilab.inference.predictor import Predictor

SHARED: dict[str, dict[str, Any]] = {
    "--json": {"action": "store_true", "help": "print JSON, for a program"},
    "--overwrite": {"action": "store_true", "help": "replace an output that exists"},
    "--device": {"choices": DEVICES, "default": "cpu", "help": "default: cpu"},
    "--top-k": {"metavar": "N", "type": int, "help": "give the N likeliest classes"},
    "--min-confidence": {
        "metavar": "P",
        "type": float,
        "default": 0,
        "help": "give no label if the confidence is below P",
    },
    "--threshold": {
        "metavar": "P",
        "type": float,
        "help": "with several labels, give each one whose probability reaches P",
    },
    "--subset": {"metavar": "NAME", "help": "the subset, if a data set has several"},
    "--map": {"metavar": "THEIRS=OURS", "action": "append", "help": "rename a file's label"},
}


def user_path(text: str) -> Path:
    """Convert a command-line argument to a path, expanding ~ and refusing an empty argument."""
    # An unset shell variable gives an empty argument, which Path would read as the working folder.
    if not text.strip():
        raise argparse.ArgumentTypeError("the path is empty")
    return Path(text).expanduser()


def add_shared(parser: Any, *flags: str) -> None:
    """Add the named flags from SHARED to a parser, or to one of its argument groups."""
    for flag in flags:
        parser.add_argument(flag, **SHARED[flag])


def add_file_flags(parser: argparse.ArgumentParser, labelled: bool = True) -> None:
    """Add the flags that say how to read a file. `labelled` includes the flags about labels."""
    add = parser.add_argument_group("how to read the file (usually detected)").add_argument
    add("--text-column", metavar="NAME", help="a name or a number from 1; A+B joins two")
    if labelled:
        add("--label-column", metavar="NAME", help="a name or a number from 1")
        add("--label-separator", metavar="X", help="what separates a row's labels")
    add("--separator", metavar="X", help="a character, a name such as tab, none, first-X or last-X")
    add("--quoting", choices=QUOTINGS, help="what encloses a cell")
    add("--header", choices=["true", "false"], help="whether the first row names the columns")
    add("--encoding", metavar="NAME", help="such as cp1252 or cp949")
    add("--sheet", metavar="NAME", help="of an xlsx workbook")


def data_config(args: argparse.Namespace, predictor: "Predictor") -> DataConfig:
    """Return the config for reading `args.data`, from the flags or else the model's own columns."""
    from sentilab.analysis.as_trained import with_trained_columns

    source = DataConfig(**vars(file_options(args)), path=str(args.data), subset=args.subset)
    source.label_form = predictor.task.label_form
    return with_trained_columns(source, args.data, predictor.path)


def label_renames(args: argparse.Namespace) -> dict[str, str]:
    """Return the --map flags as a dict from a file's label to the model's label."""
    return dict(pair.rpartition("=")[::2] for pair in args.map or [])


def file_options(args: argparse.Namespace) -> FileOptions:
    """Return the options for reading a file, as the parsed flags give them."""
    names = {field.name for field in fields(FileOptions)} & vars(args).keys()
    options = FileOptions(**{name: getattr(args, name) for name in names})
    options.header = None if args.header is None else args.header == "true"
    return options


def config_for_data(args: argparse.Namespace, *defaults: str) -> Config:
    """Return the training config for a command that takes DATA, overrides and the file flags.

    `defaults` are overrides that apply first, so the user's overrides can replace them.
    """
    from sentilab.launch.compose import config_for
    from sentilab.launch.overrides import literal

    given = sorted(vars(file_options(args)).items() - vars(FileOptions()).items())
    flags = [f"data.{key}={literal(format_override_value(value))}" for key, value in given]
    return config_for(*defaults, f"data.path={literal(args.data)}", *args.overrides, *flags)
