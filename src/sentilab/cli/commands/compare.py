"""The `sentilab compare` command compares runs, or an old and a new model on one file."""

import argparse
import json
import logging
from collections.abc import Iterator
from dataclasses import asdict, replace
from statistics import fmean
from typing import Any

from sentilab.analysis.comparison import Comparison, compare
from sentilab.cli.console import show
from sentilab.cli.flags import add_file_flags, add_shared, data_config, label_renames, user_path
from sentilab.cli.tables import FORMATS, as_csv, as_tables
from sentilab.errors import UserError
from sentilab.metrics import METRICS
from sentilab.published.source import is_published
from sentilab.runs.choosing import finished_runs
from sentilab.utils.text import escape_markdown, format_full_table, make_printable

log = logging.getLogger(__name__)
HELP = "show how runs differ and whether that is real, or whether a new model beats an old one"
WORSE = 3  # This is the exit code for --fail-if-worse, since 1 and 2 mean errors.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `sentilab compare` to its parser."""
    parser.add_argument(
        "runs",
        metavar="RUN",
        type=user_path,
        nargs="+",
        help="runs, sweeps or published classifiers",
    )
    parser.add_argument(
        "--format", choices=[*FORMATS, "csv", "json"], default="table", help="the output format"
    )
    parser.add_argument("--metric", choices=[*METRICS], help="default: the runs' trainer.metric")
    parser.add_argument(
        "--json",
        action="store_const",
        const="json",
        dest="format",
        help="short for --format json",
    )
    parser.add_argument("--rank", action="store_true", help="sort by the validation result")
    two_models = parser.add_argument_group("an old and a new model, on one file")
    two_models.add_argument("--data", metavar="FILE", type=user_path, help="labelled rows for both")
    two_models.add_argument(
        "--fail-if-worse", action="store_true", help=f"exit with {WORSE} if the second is worse"
    )
    add_shared(two_models, "--subset", "--map", "--device")
    add_file_flags(parser)


def run(args: argparse.Namespace) -> int:
    """Print the comparison that the arguments ask for, and return the exit code."""
    if args.data:
        return _compare_on_file(args)
    if args.fail_if_worse:
        raise UserError("--fail-if-worse needs an old model, a new one, and --data FILE.")
    _compare_runs(args)
    return 0


def _compare_on_file(args: argparse.Namespace) -> int:
    """Score an old and a new model on --data, print the verdict, and return the exit code."""
    from sentilab.analysis.evaluation import read_labelled_records, score_records
    from sentilab.analysis.replacement import judge_replacement
    from sentilab.inference.predictor import Predictor

    if len(args.runs) != 2 or args.rank or args.format == "csv":
        raise UserError(
            "--data takes two models, the old one first. "
            "It cannot be used with --rank or --format csv."
        )
    old, new = (Predictor.load(path, args.device) for path in args.runs)
    if old.task.label_form != new.task.label_form:
        raise UserError(
            f"The models cannot be compared: the old one has task={old.spec.task}, "
            f"and the new one has task={new.spec.task}."
        )
    renamed = label_renames(args)
    if (records := read_labelled_records(new, data_config(args, new), renamed)) is None:
        raise UserError(f"{args.data} has no labels, so it cannot show which model is better.")
    before, after = (score_records(model, str(args.data), records, renamed) for model in (old, new))
    found = judge_replacement(before, after, args.metric)
    if args.format == "json":
        show(json.dumps(asdict(found)))
    else:
        show(as_tables(found.tables(), args.format))
    return WORSE if args.fail_if_worse and found.verdict == "worse" else 0


def _compare_runs(args: argparse.Namespace) -> None:
    """Print the runs' stored results side by side, with any published classifiers scored too."""
    published = list(filter(is_published, args.runs))
    if published == args.runs:
        raise UserError("Name a run too: published classifiers are measured on a run's rows.")
    runs = finished_runs(path for path in args.runs if path not in published)
    comparison = compare(runs, args.rank, args.metric)
    if published:
        from sentilab.analysis.published_classifiers import add_published_classifiers

        # The choice was made among the runs alone, so it could contradict the table.
        comparison = add_published_classifiers(replace(comparison, choice=None), runs, published)
    for warning in comparison.warnings:
        log.warning("%s", warning)
    if args.format == "json":
        return show(json.dumps(comparison.as_json()))
    tables = [comparison.table(), comparison.resolved_table(), comparison.sentence_table()]
    tables.append(comparison.verdicts())
    if args.format == "csv":
        show(as_csv([*_as_records(comparison)]))
        if comparison.differences:
            log.info("%s", format_full_table(comparison.verdicts()))
    else:
        show(as_tables(tables, args.format, cut=False))
    findings = comparison.choice.findings() if comparison.choice else {}
    lines = [f"{heading}: {finding}" for heading, finding in findings.items()]
    remarks = [make_printable(line, len(line)) for line in lines]
    for remark in filter(None, [*remarks, comparison.two_run_remark]):
        if args.format in ("csv", "latex"):
            log.info("%s", remark)
        else:
            show(f"\n{remark if args.format == 'table' else escape_markdown(remark)}")


def _as_records(comparison: Comparison) -> Iterator[dict[str, Any]]:
    """Yield one flat record for each group of runs, with plain numbers for a spreadsheet."""
    groups, always = comparison.groups, ("accuracy", "macro_f1", "loss")
    for group in groups:
        record = asdict(group)
        for name, spread in record.pop("figures").items():
            if name.endswith(always) or any(other.figures[name] for other in groups):
                record |= {name: spread and spread["mean"], f"{name}_sd": spread and spread["sd"]}
        resolved = {f"resolved {key}": value for key, value in record.pop("resolved").items()}
        for number, shares in enumerate(record.pop("sentences").values(), 1):
            record[f"sentence_{number}_positive"] = fmean(shares)
        yield record.pop("settings") | resolved | record
