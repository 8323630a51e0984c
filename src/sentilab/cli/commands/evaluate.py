"""The `sentilab evaluate` command scores a model on labelled rows, or checks texts for drift."""

import argparse
import json
import logging
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from sentilab.cli.console import show
from sentilab.cli.flags import add_file_flags, add_shared, data_config, label_renames, user_path
from sentilab.cli.tables import as_tables
from sentilab.errors import UserError
from sentilab.metrics import METRICS, formatted
from sentilab.published.source import is_published
from sentilab.runs.choosing import winner_of
from sentilab.runs.folder import RunFolder

if TYPE_CHECKING:
    from sentilab.analysis.evaluation import ScoredRows
    from sentilab.config import DataConfig
    from sentilab.inference.predictor import Predictor

log = logging.getLogger(__name__)
HELP = "measure a model on its test rows or on labelled data, or look for drift in new texts"
DRIFTED = 3  # This is the exit code for --fail-if-drifted, since 1 and 2 mean errors.
# This pair holds the same results as a dict for JSON, and as tables.
Output = tuple[dict[str, Any], list[Any]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `sentilab evaluate` to its parser."""
    parser.add_argument(
        "run", metavar="RUN", type=user_path, help="a run or a sweep; with labelled DATA, any model"
    )
    parser.add_argument("data", metavar="DATA", type=user_path, nargs="?", help="texts to score")
    parser.add_argument("--errors", metavar="FILE", type=user_path, help="list the mistakes here")
    parser.add_argument(
        "--target-accuracy",
        metavar="P",
        type=float,
        help="find the --min-confidence that gives P on DATA, or else on the validation rows",
    )
    unlabeled = parser.add_argument_group("rows without labels")
    unlabeled.add_argument("--unlabeled", action="store_true", help="ignore what looks like labels")
    unlabeled.add_argument(
        "--to-label", metavar="FILE", type=user_path, help="write the rows most worth labelling"
    )
    unlabeled.add_argument(
        "--rows",
        metavar="N",
        type=int,
        default=100,
        help="how many rows --to-label writes; default: 100",
    )
    add_shared(parser, "--json", "--overwrite", "--subset", "--map", "--device")
    add_file_flags(parser)
    parser.add_argument(
        "--fail-if-drifted",
        action="store_true",
        help=f"exit with {DRIFTED} if the texts have drifted",
    )


def run(args: argparse.Namespace) -> int:
    """Print a model's metrics on its test rows or on DATA, or the drift if DATA has no labels."""
    from sentilab.analysis.evaluation import read_labelled_records, score_records, score_stored_test
    from sentilab.inference.predictor import Predictor

    args.run = winner_of(args.run)
    _check_arguments(args)
    if args.data is None:
        scored = score_stored_test(RunFolder(args.run), with_texts=args.errors is not None)
        figures, tables = _report_metrics(
            args, scored, RunFolder(args.run).read_result().config.data
        )
    else:
        predictor = Predictor.load(args.run, args.device)
        source, renamed = data_config(args, predictor), label_renames(args)
        records = None if args.unlabeled else read_labelled_records(predictor, source, renamed)
        if records and args.fail_if_drifted:
            raise UserError(f"{args.data} has labels. To check it for drift, add --unlabeled.")
        if records:
            scored = score_records(predictor, source.path, records, renamed)
            figures, tables = _report_metrics(args, scored, source)
            unlabeled = records.without_label
        else:
            unlabeled, (figures, tables) = _report_drift(args, predictor, source)
        if args.to_label:
            figures["to_label"] = _write_to_label(args, predictor, source, unlabeled)
    if args.json or tables:
        show(json.dumps(figures) if args.json else as_tables(tables))
    return DRIFTED if args.fail_if_drifted and figures["drifted"] else 0


def _check_arguments(args: argparse.Namespace) -> None:
    """Raise UserError if the arguments conflict, or if an output file cannot be written."""
    from sentilab.readers.tables.writers import TableWriter
    from sentilab.runs.export_folder import is_export
    from sentilab.runs.outputs import check_output, training_data_configs

    training_paths = [
        paths for data in training_data_configs(args.run) for paths in data.paths().values()
    ]
    for output in filter(None, (args.errors, args.to_label)):
        check_output(TableWriter(output).path, args.overwrite, args.data, *training_paths)
    if args.errors and args.to_label and args.errors.resolve() == args.to_label.resolve():
        raise UserError("--errors and --to-label name the same file.")
    if args.target_accuracy is not None and not 0 < args.target_accuracy <= 1:
        raise UserError("--target-accuracy must be above 0 and at most 1, as in 0.95.")
    needs_file = args.to_label or args.unlabeled or args.fail_if_drifted
    if needs_file and not (args.data and args.data.is_file()):
        raise UserError(
            "--to-label, --unlabeled and --fail-if-drifted need a file of texts as DATA."
        )
    if args.rows < 1:
        raise UserError("--rows must be 1 or more.")
    if args.data is None and (is_published(args.run) or is_export(args.run)):
        raise UserError(f"{args.run} has no test rows. Name labelled data to measure it on.")


def _report_metrics(args: argparse.Namespace, scored: "ScoredRows", source: "DataConfig") -> Output:
    """Return the metrics of the scored rows, and write the mistakes if --errors asks for them.

    The tables also show a constant answer's score, and the score without rows seen in training.
    """
    from sentilab.analysis.coverage import evaluate_accuracy_target
    from sentilab.analysis.evaluation import write_mistakes
    from sentilab.readers.tables.writers import TableWriter

    scores = scored.metrics()
    if (goal := args.target_accuracy) is not None:
        if not scored.task.is_single_label:
            raise UserError(
                "--target-accuracy is for classes, where each text has exactly one label."
            )
        scores["target"] = evaluate_accuracy_target(
            goal, scored.unseen_answers(), args.run, on_test=bool(args.data)
        )
    if args.errors:
        write_mistakes(scored, source, TableWriter(args.errors))

    figures, *others = scored.task.tables(scores)
    about = [["Data", scores["data"]], ["Rows", f"{scores['rows']:,}"], *figures]
    metric = scored.task.metrics[0]
    baseline = f"{METRICS[metric].name} {formatted(metric, scores['constant_score'])}"
    about.append(["Always the same answer", baseline])
    if not scores["beats_constant"]:
        about.insert(0, ["Verdict", "It is not clearly better than always giving the same answer."])
    if count := scores["seen_rows"]:
        about.append(["Seen in training", f"{count:,} rows"])
    if count == scores["rows"]:
        about.append(["Without them", "no row is left"])
    elif (accuracy := scores["unseen_accuracy"]) is not None:
        about.append(["Without them", f"{accuracy:.2%}"])
    elif scored.seen.any():
        scores[f"unseen_{metric}"] = unseen = float(
            scored.unseen_answers().row_scores(metric).mean()
        )
        about.append(["Without them", f"{METRICS[metric].name} {formatted(metric, unseen)}"])
    return scores, [about, *others]


def _report_drift(
    args: argparse.Namespace, predictor: "Predictor", source: "DataConfig"
) -> tuple[list[str], Output]:
    """Return the texts of an unlabelled file, and how far they have drifted from the run's data."""
    from sentilab.analysis.drift import NothingToCompare, measure_drift
    from sentilab.readers.records import read_file

    if args.errors or args.target_accuracy or not args.data.is_file():
        raise UserError(
            f"{args.data} has no labels. To look for drift, name a single file, "
            "and leave out --errors and --target-accuracy."
        )
    records = read_file(args.data, source, labelled=False)
    for note in records.notes:
        log.info("%s", note)
    try:
        drift = measure_drift(predictor, args.run, str(args.data), records.to_unlabeled_rows())
    except NothingToCompare:
        if args.fail_if_drifted or not args.to_label:
            raise
        return records.texts, ({}, [])  # Choosing rows to label needs no comparison.
    return records.texts, (asdict(drift), drift.tables())


def _write_to_label(
    args: argparse.Namespace, predictor: "Predictor", source: "DataConfig", texts: list[str]
) -> dict[str, Any]:
    """Write the rows most worth labelling to a file, and return its name and row count."""
    from sentilab.analysis.labelling import Pool, write_rows_to_label
    from sentilab.readers.tables.writers import TableWriter

    pool, writer = Pool.from_file(args.data, source, set(texts)), TableWriter(args.to_label)
    count = write_rows_to_label(predictor, pool, args.rows, writer)
    log.info("Wrote %d rows to %s. Fill in its last column, and train on it.", count, writer.path)
    return {"file": str(writer.path), "rows": count}
