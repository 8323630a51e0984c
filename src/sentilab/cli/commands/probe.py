"""The `sentilab probe` command runs behavioural tests, such as negation and typos, on models."""

import argparse
import json
import logging
from dataclasses import asdict, replace
from typing import TYPE_CHECKING

from sentilab.cli.console import show
from sentilab.cli.flags import add_file_flags, add_shared, file_options, label_renames, user_path
from sentilab.errors import UserError
from sentilab.runs.choosing import finished_runs
from sentilab.runs.folder import runs_under
from sentilab.utils.text import format_full_table, format_table, make_printable

if TYPE_CHECKING:
    from sentilab.analysis.probing import SuiteResult

log = logging.getLogger(__name__)
HELP = 'test models on synthetic minimal pairs: "but", negation, late verdicts, names and typos'


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `sentilab probe` to its parser."""
    parser.add_argument(
        "runs", metavar="RUN", type=user_path, nargs="+", help="runs, sweeps or hub ids"
    )
    parser.add_argument(
        "--cases",
        metavar="FILE",
        type=user_path,
        action="append",
        default=[],
        help="your own texts and expected labels",
    )
    parser.add_argument(
        "--show", type=int, default=2, metavar="N", help="show N failures for each suite"
    )
    parser.add_argument(
        "--json", action="store_true", help="print a JSON line for each run, with all failures"
    )
    add_shared(parser, "--map")
    add_file_flags(parser)


def run(args: argparse.Namespace) -> None:
    """Run the test suites on each model, and print the pass rates and some failures."""
    from sentilab.analysis.probing import custom_suite, probe, rates_by_setting
    from sentilab.data.labels import label_key
    from sentilab.inference.predictor import Predictor

    custom = {}
    renames = {label_key(theirs): ours for theirs, ours in label_renames(args).items()}
    for file in args.cases:
        cases, notes = custom_suite(file, file_options(args))
        custom[str(file)] = [
            replace(case, expected=tuple(renames.get(label_key(e), e) for e in case.expected or ()))
            for case in cases
        ]
        log.info("%s", "\n".join(notes))
    paths = [
        model
        for path in args.runs
        for model in ([run.path for run in finished_runs([path])] if runs_under(path) else [path])
    ]
    found = {}
    for path in paths:
        predictor = Predictor.load(path)
        found[path] = results = probe(predictor, custom)
        if not results:
            raise UserError(
                f"The built-in probes are about sentiment, but {path} has the labels "
                f"{', '.join(predictor.labels[:10])}. Give cases of your own with --cases FILE."
            )
        if args.json:
            show(json.dumps({"run": str(path), "suites": [asdict(suite) for suite in results]}))
        else:
            show(f"{path}\n{as_text(results, max(0, args.show))}\n")
    if not args.json and len(found) > 1:
        show(format_full_table(rates_by_setting(found)))


def as_text(results: list["SuiteResult"], shown: int) -> str:
    """Return a table of each suite's pass rate, followed by up to `shown` failures per suite."""
    rows = [["Suite", "Passed", "Rate", "95% interval"]] + [
        [r.suite, f"{r.passed}/{r.cases}", f"{r.rate:.1%}", "{:.1%} to {:.1%}".format(*r.interval)]
        for r in results
    ]
    lines = [format_table(rows)]
    for result in results:
        for failure in result.failures[:shown]:
            lines.append(f"\nFailed {result.suite}:")
            for answer in failure:
                text = answer.text if len(answer.text) <= 100 else f"...{answer.text[-97:]}"
                lines.append(make_printable(f"  {answer.remark:<7}  {answer.label}  {text}"))
    return "\n".join(lines)
