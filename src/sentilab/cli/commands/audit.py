"""The `sentilab audit` command lists rows whose labels look wrong, and texts that repeat."""

import argparse
import json
import logging
from typing import TYPE_CHECKING

from sentilab.cli.console import show
from sentilab.cli.flags import add_file_flags, add_shared, config_for_data, user_path
from sentilab.cli.tables import as_tables
from sentilab.errors import UserError

if TYPE_CHECKING:
    from sentilab.analysis.audit import Audit

log = logging.getLogger(__name__)
HELP = "list the rows whose labels look wrong, and the texts that repeat"
SHOWN_ROWS, SHOWN_GROUPS = 10, 3
# An audit uses these overrides unless the user names a recipe or a parent. No fold needs rows for
# calibration, because the folds are calibrated together.
QUICK_OVERRIDES = "recipe=linear", "steps.calibration_rows=0"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `sentilab audit` to its parser."""
    parser.add_argument("data", metavar="DATA", help="anything that training reads")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="as for train")
    parser.add_argument(
        "-o", "--output", metavar="FILE", type=user_path, help="write the suspect rows here"
    )
    parser.add_argument(
        "--duplicates", metavar="FILE", type=user_path, help="write the repeated rows here"
    )
    add_shared(parser, "--overwrite", "--json")
    add_file_flags(parser)


def run(args: argparse.Namespace) -> None:
    """Audit the data, print a summary, and write the requested files of rows."""
    from sentilab.analysis.audit import audit
    from sentilab.readers.tables.writers import TableWriter
    from sentilab.runs.outputs import check_output
    from sentilab.tasks import get_task

    typed_recipe = any(word.startswith(("recipe=", "init_from=")) for word in args.overrides)
    config = config_for_data(args) if typed_recipe else config_for_data(args, *QUICK_OVERRIDES)
    if not get_task(config.task).has_labels:
        raise UserError("An audit needs a recipe that classifies.")
    files = {"suspects": args.output, "duplicates": args.duplicates}
    writers = {name: TableWriter(file) for name, file in files.items() if file}
    if len({writer.path.resolve() for writer in writers.values()}) < len(writers):
        raise UserError("--output and --duplicates name the same file.")
    for writer in writers.values():
        check_output(writer.path, args.overwrite, *config.data.paths().values())
    found = audit(config)
    show(json.dumps(found.figures) if args.json else _as_text(found))
    for name, writer in writers.items():
        columns, rows = getattr(found, name)
        writer.write_list(columns, rows)
        log.info("Wrote %d rows to %s.", len(rows), writer.path)


def _as_text(found: "Audit") -> str:
    """Return the audit's counts and its first suspect rows as tables."""
    figures = found.figures
    facts = [
        ["Rows", f"{figures['rows']:,}"],
        ["Suspect labels", f"{figures['suspects']:,}: a model trained without the row disagrees"],
        ["Repeated texts", f"{figures['repeated_texts']:,}"],
        ["  with different labels", _describe_groups(figures["with_different_labels"])],
        ["Near-duplicates", _describe_groups(figures["near_duplicates"])],
        ["Validation overlap", _describe_overlap(figures["validation_overlap"])],
        ["Test overlap", _describe_overlap(figures["test_overlap"])],
    ]
    top = [[row, label, new, text] for row, text, label, new, *_ in found.suspects[1][:SHOWN_ROWS]]
    return as_tables([facts, top and [["Row", "Label", "Suggested", "Text"], *top]])


def _describe_groups(groups: list[list[int]]) -> str:
    """Return the number of groups of rows, with a few row numbers as examples."""
    examples = "; ".join(" and ".join(map(str, group[:2])) for group in groups[:SHOWN_GROUPS])
    return f"{len(groups):,}, as in rows {examples}" if groups else "0"


def _describe_overlap(counts: dict[str, int]) -> str:
    """Return a phrase that says how many of a split's rows duplicate a training text."""
    return (
        f"of {counts['rows']:,} rows, {counts['copies']:,} copy a training text, "
        f"and {counts['near_duplicates']:,} nearly do"
    )
