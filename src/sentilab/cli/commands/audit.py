"""`sentilab audit`"""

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
QUICK = "recipe=linear", "steps.calibration_rows=0"  # the folds are calibrated together


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help="anything that training reads")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="as for train")
    parser.add_argument("-o", "--output", metavar="FILE", type=user_path, help="the suspect rows")
    parser.add_argument("--duplicates", metavar="FILE", type=user_path, help="the rows that repeat")
    add_shared(parser, "--overwrite", "--json")
    add_file_flags(parser)


def run(args: argparse.Namespace) -> None:
    from sentilab.analysis.audit import audit
    from sentilab.readers.tables.writers import TableWriter
    from sentilab.runs.outputs import check_output
    from sentilab.tasks import get_task

    typed_recipe = any(word.startswith(("recipe=", "init_from=")) for word in args.overrides)
    config = config_for_data(args) if typed_recipe else config_for_data(args, *QUICK)
    if not get_task(config.task).labelled:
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
    figures = found.figures
    facts = [
        ["Rows", f"{figures['rows']:,}"],
        ["Suspect labels", f"{figures['suspects']:,}: a model without the row gives it another"],
        ["Repeated texts", f"{figures['repeated_texts']:,}"],
        ["  with different labels", _groups(figures["with_different_labels"])],
        ["Near-duplicates", _groups(figures["near_duplicates"])],
        ["Validation overlap", _overlap(figures["validation_overlap"])],
        ["Test overlap", _overlap(figures["test_overlap"])],
    ]
    top = [[row, label, new, text] for row, text, label, new, *_ in found.suspects[1][:SHOWN_ROWS]]
    return as_tables([facts, top and [["Row", "Label", "Suggested", "Text"], *top]])


def _groups(groups: list[list[int]]) -> str:
    examples = "; ".join(" and ".join(map(str, group[:2])) for group in groups[:SHOWN_GROUPS])
    return f"{len(groups):,}, as in rows {examples}" if groups else "0"


def _overlap(counts: dict[str, int]) -> str:
    return (
        f"of {counts['rows']:,} rows, {counts['copies']:,} copy a training text, "
        f"and {counts['near_duplicates']:,} nearly do"
    )
