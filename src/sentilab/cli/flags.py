"""Flags that commands share, such as the data.* keys that say how to read a file."""

import argparse
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING

from sentilab.config import DEVICES, Config, DataConfig, FileOptions
from sentilab.config.keys import as_word
from sentilab.config.schema import QUOTINGS

if TYPE_CHECKING:
    from sentilab.inference.predictor import Predictor


def user_path(text: str) -> Path:
    if not text.strip():  # as from an unset variable; Path would take it for the working folder
        raise argparse.ArgumentTypeError("the path is empty")
    return Path(text).expanduser()


def add_file_flags(parser: argparse.ArgumentParser, labelled: bool = True) -> None:
    group = parser.add_argument_group("how to read the file, where it cannot be told")
    group.add_argument(
        "--text-column", metavar="NAME", help="a name or a number from 1; A+B joins two"
    )
    if labelled:
        group.add_argument("--label-column", metavar="NAME")
        group.add_argument("--label-separator", metavar="X", help="between a row's labels")
    group.add_argument(
        "--separator",
        help="a character, comma, tab, semicolon, pipe, space, none, first-X or last-X",
    )
    group.add_argument("--quoting", choices=QUOTINGS)
    group.add_argument("--header", choices=["true", "false"])
    group.add_argument("--encoding", help="such as cp1252 or cp949")
    group.add_argument("--sheet", help="of an xlsx workbook")


def add_decision_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--top-k", metavar="N", type=int, help="give the N likeliest classes")
    parser.add_argument(
        "--min-confidence", metavar="P", type=float, default=0.0, help="below P, give no label"
    )


def add_code_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--allow-code",
        action="store_true",
        help="let a saved model import the blocks that it names",
    )


def add_overwrite_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="replace an output that exists")


def add_map_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--map", metavar="THEIRS=OURS", action="append", default=[], help="rename a file's label"
    )


def add_data_flags(parser: argparse.ArgumentParser) -> None:
    """For a command that scores a model on `args.data`."""
    parser.add_argument("--subset", metavar="NAME", help="of a data set that has several")
    add_map_flag(parser)
    parser.add_argument("--device", default="cpu", choices=DEVICES)
    add_file_flags(parser)


def data_config(args: argparse.Namespace, predictor: "Predictor") -> DataConfig:
    """How to read `args.data`: as the flags say, and otherwise as the model's own data was."""
    from sentilab.analysis.as_trained import with_trained_columns

    source = DataConfig(**vars(file_options(args)), path=str(args.data), subset=args.subset)
    source.label_form = predictor.task.label_form
    return with_trained_columns(source, args.data, predictor.path)


def renamed_labels(args: argparse.Namespace) -> dict[str, str]:
    return dict(pair.rpartition("=")[::2] for pair in args.map)


def file_options(args: argparse.Namespace) -> FileOptions:
    options = FileOptions(**{f.name: getattr(args, f.name, None) for f in fields(FileOptions)})
    options.header = None if args.header is None else args.header == "true"
    return options


def config_for_data(args: argparse.Namespace, *defaults: str) -> Config:
    """For a command that takes DATA, the overrides of `train`, and the file flags."""
    from sentilab.launch.compose import config_for
    from sentilab.launch.overrides import literal

    given = vars(file_options(args)).items()
    flags = [f"data.{key}={literal(as_word(value))}" for key, value in given if value is not None]
    return config_for(*defaults, f"data.path={literal(args.data)}", *args.overrides, *flags)
