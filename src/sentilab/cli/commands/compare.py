"""`sentilab compare`"""

import argparse
import csv
import io
import json
import logging
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from sentilab.analysis.comparison import FIGURES, Comparison, compare
from sentilab.cli.console import show
from sentilab.cli.file_flags import add_data_flags, data_config, renamed_labels, user_path
from sentilab.config.schema import METRICS
from sentilab.errors import UserError
from sentilab.runs.folder import finished_runs
from sentilab.runs.published import is_published
from sentilab.utils.text import aligned, escaped, printable

log = logging.getLogger(__name__)
HELP = "show how runs differ and whether that is real, or whether a new model beats an old one"
WORSE = 3  # as an exit code, since 1 and 2 are errors
NAMED = {
    "\\": "backslash",
    "~": "asciitilde",
    "^": "asciicircum",
    "<": "less",
    ">": "greater",
    "|": "bar",
}
LATEX = str.maketrans(
    {sign: rf"\text{name}{{}}" for sign, name in NAMED.items()}
    | {sign: rf"\{sign}" for sign in "&%$#_{}"}
    | {"±": r"$\pm$", "[": "{[}", "*": "{*}"}  # after a line break, those two would be its options
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs", metavar="RUN_OR_SWEEP", type=user_path, nargs="+", help="or a published classifier"
    )
    formats = ["table", "markdown", "latex", "csv", "json"]
    parser.add_argument("--format", choices=formats, default="table")
    parser.add_argument("--metric", choices=METRICS, help="default: the runs' trainer.metric")
    parser.add_argument("--json", action="store_const", const="json", dest="format")
    parser.add_argument("--rank", action="store_true", help="sort by the validation result")
    two = parser.add_argument_group("an old and a new model, on one file")
    two.add_argument("--data", metavar="FILE", type=user_path, help="labelled rows for both")
    two.add_argument(
        "--fail-if-worse", action="store_true", help=f"exit with {WORSE} if the second is worse"
    )
    add_data_flags(parser)


def run(args: argparse.Namespace) -> int:
    if args.data:
        return _on_one_file(args)
    if args.fail_if_worse:
        raise UserError("--fail-if-worse needs an old model, a new one, and --data FILE.")
    _side_by_side(args)
    return 0


def _on_one_file(args: argparse.Namespace) -> int:
    from sentilab.analysis.evaluation import read_labelled, score_records
    from sentilab.analysis.replacement import judge
    from sentilab.inference.predictor import Predictor

    if len(args.runs) != 2 or args.rank or args.format == "csv":
        raise UserError("--data takes two models, the old one first, and neither --rank nor csv.")
    old, new = (Predictor.load(path, args.device) for path in args.runs)
    if old.task.label_form != new.task.label_form:
        raise UserError(f"One has task={old.spec.task}, and the other task={new.spec.task}.")
    model = Path(str(new.path))
    if (records := read_labelled(new, data_config(args, new, model), model)) is None:
        raise UserError(f"{args.data} has no labels, so it cannot show which model is better.")
    renamed, once = renamed_labels(args), [records, replace(records, notes=[])]
    scored = [
        score_records(p, str(args.data), r, renamed) for p, r in zip((old, new), once, strict=True)
    ]
    found = judge(scored[0], scored[1], args.metric)
    if args.format == "json":
        show(json.dumps(asdict(found)))
    else:
        tables = [[[*map(str, row)] for row in table] for table in found.tables()]
        show("\n\n".join(map(FORMS[args.format], tables)))
    return WORSE if args.fail_if_worse and found.verdict == "worse" else 0


def _side_by_side(args: argparse.Namespace) -> None:
    published = list(filter(is_published, args.runs))
    if published == args.runs:
        raise UserError("Name a run too: published classifiers are measured on its rows.")
    runs = finished_runs(path for path in args.runs if path not in published)
    comparison = compare(runs, args.rank, args.metric)
    if published:
        from sentilab.analysis.published_classifiers import with_published

        comparison = with_published(comparison, runs, published)
    for warning in comparison.warnings:
        log.warning("%s", warning)
    if args.format == "json":
        return show(json.dumps(asdict(comparison)))
    tables, remark = [comparison.table(), comparison.verdicts()], comparison.about_two_runs
    if args.format == "csv":
        write_csv(comparison)
        if comparison.differences:
            log.info("%s", aligned(comparison.verdicts()))
    else:
        show("\n\n".join(map(FORMS[args.format], filter(None, tables))))
    if remark and args.format in ("csv", "latex"):
        log.info("%s", remark)
    elif remark:
        show(f"\n{remark if args.format == 'table' else escaped(remark)}")


def as_latex(rows: list[list[str]]) -> str:
    """A tabular that needs no package."""
    header, *body = (" & ".join(printable(c, 1000).translate(LATEX) for c in row) for row in rows)
    lines = [rf"{header} \\ \hline", *(rf"{line} \\" for line in body)]
    return "\n".join([rf"\begin{{tabular}}{{{'l' * len(rows[0])}}}", *lines, r"\end{tabular}"])


def as_markdown(rows: list[list[str]]) -> str:
    header, *body = ([escaped(cell) for cell in row] for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *body))


FORMS: dict[str, Callable[[Any], str]] = {
    "table": aligned,
    "markdown": as_markdown,
    "latex": as_latex,
}


def write_csv(comparison: Comparison) -> None:
    """Plain numbers, for a spreadsheet or pandas."""
    from sentilab.data.tables.table import cell_text
    from sentilab.data.tables.writers import spreadsheet_safe

    records, groups = [], comparison.groups
    shown = {name for name in FIGURES if any(getattr(group, name) for group in groups)}
    shown |= {name for name in FIGURES if name.endswith(("accuracy", "macro_f1", "loss"))}
    for group in comparison.groups:
        scores = asdict(group)
        for name in FIGURES:
            spread = scores.pop(name) or {}
            if name in shown:
                scores |= {name: spread.get("mean"), f"{name}_sd": spread.get("sd")}
        records.append(scores.pop("settings") | scores)
    writer = csv.writer(table := io.StringIO(), lineterminator="\n")
    for row in (records[0], *(record.values() for record in records)):
        writer.writerow(spreadsheet_safe(cell_text(cell)) for cell in row)
    show(table.getvalue().removesuffix("\n"))
