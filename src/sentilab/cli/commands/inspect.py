"""The `sentilab inspect` command shows how training would read, split and tokenize the data."""

import argparse
import json
from dataclasses import asdict

from sentilab.cli.console import show
from sentilab.cli.flags import add_file_flags, add_shared, config_for_data
from sentilab.utils.text import format_table

HELP = "show what training would see in a file, a folder or a hub data set"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `sentilab inspect` to its parser."""
    parser.add_argument("data", metavar="DATA", help="anything that training reads")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="as for train")
    add_shared(parser, "--json")
    add_file_flags(parser)


def run(args: argparse.Namespace) -> None:
    """Print the data's task, splits, duplicates, token counts and classes."""
    from sentilab.analysis.inspection import inspect_data

    found = inspect_data(config_for_data(args))
    if args.json:
        show(json.dumps(asdict(found)))
        return
    splits = f"{found.n_train:,} train, {found.n_val:,} validation, {found.n_test:,} test"
    facts = [
        ["Task", found.task],
        ["Rows", f"{found.rows:,}"],
        ["Split", f"{splits}, {found.n_unlabeled:,} unlabeled"],
        ["Duplicates", f"{found.duplicates:,} repeated texts, {found.conflicts:,} with two labels"],
        ["Tokens", ", ".join(f"{name} {count:,}" for name, count in found.tokens.items())],
        ["Truncated", f"{found.truncated_share:.1%} of texts, at {found.max_length:,} tokens"],
        ["Unknown", f"{found.unknown_share:.1%} of words, to {found.tokenizer}"],
    ]
    classes = [[name, f"{n:,}", f"{n / found.rows:.1%}"] for name, n in found.classes.items()]
    parts = [
        "\n".join([*found.notes, found.split]),
        format_table(facts),
        format_table([["Class", "Rows", "Share"], *classes]) if classes[1:] else "",
    ]
    show("\n\n".join(filter(None, parts)))
