"""Flags that commands share, such as the data.* keys that say how to read a file."""

import argparse
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sentilab.config import DEVICES, Config, DataConfig, FileOptions
from sentilab.config.keys import as_word
from sentilab.config.schema import QUOTINGS

if TYPE_CHECKING:
    from sentilab.inference.predictor import Predictor

SHARED: dict[str, dict[str, Any]] = {
    "--json": {"action": "store_true", "help": "print JSON, for a program"},
    "--overwrite": {"action": "store_true", "help": "replace an output that exists"},
    "--allow-code": {"action": "store_true", "help": "let a model import the blocks that it names"},
    "--device": {"choices": DEVICES, "default": "cpu", "help": "default: cpu"},
    "--top-k": {"metavar": "N", "type": int, "help": "give the N likeliest classes"},
    "--min-confidence": {"metavar": "P", "type": float, "default": 0, "help": "no label below P"},
    "--subset": {"metavar": "NAME", "help": "of a data set that has several"},
    "--map": {"metavar": "THEIRS=OURS", "action": "append", "help": "rename a file's label"},
}


def user_path(text: str) -> Path:
    if not text.strip():  # as from an unset variable; Path would take it for the working folder
        raise argparse.ArgumentTypeError("the path is empty")
    return Path(text).expanduser()


def add_shared(parser: Any, *flags: str) -> None:
    """To a parser, or to a group of its arguments."""
    for flag in flags:
        parser.add_argument(flag, **SHARED[flag])


def add_file_flags(parser: argparse.ArgumentParser, labelled: bool = True) -> None:
    add = parser.add_argument_group("how to read the file, if a message asks").add_argument
    add("--text-column", metavar="NAME", help="a name or a number from 1; A+B joins two")
    if labelled:
        add("--label-column", metavar="NAME", help="a name or a number from 1")
        add("--label-separator", metavar="X", help="between a row's labels")
    add("--separator", metavar="X", help="a character, a name such as tab, none, first-X or last-X")
    add("--quoting", choices=QUOTINGS, help="what encloses a cell")
    add("--header", choices=["true", "false"], help="whether the first row names the columns")
    add("--encoding", metavar="NAME", help="such as cp1252 or cp949")
    add("--sheet", metavar="NAME", help="of an xlsx workbook")


def data_config(args: argparse.Namespace, predictor: "Predictor") -> DataConfig:
    """How to read `args.data`: as the flags say, and otherwise as the model's own data was."""
    from sentilab.analysis.as_trained import with_trained_columns

    source = DataConfig(**vars(file_options(args)), path=str(args.data), subset=args.subset)
    source.label_form = predictor.task.label_form
    return with_trained_columns(source, args.data, predictor.path)


def renamed_labels(args: argparse.Namespace) -> dict[str, str]:
    return dict(pair.rpartition("=")[::2] for pair in args.map or [])


def file_options(args: argparse.Namespace) -> FileOptions:
    names = {field.name for field in fields(FileOptions)} & vars(args).keys()
    options = FileOptions(**{name: getattr(args, name) for name in names})
    options.header = None if args.header is None else args.header == "true"
    return options


def config_for_data(args: argparse.Namespace, *defaults: str) -> Config:
    """For a command that takes DATA, the overrides of `train`, and the file flags."""
    from sentilab.launch.compose import config_for
    from sentilab.launch.overrides import literal

    given = sorted(vars(file_options(args)).items() - vars(FileOptions()).items())
    flags = [f"data.{key}={literal(as_word(value))}" for key, value in given]
    return config_for(*defaults, f"data.path={literal(args.data)}", *args.overrides, *flags)
