"""`sentilab evaluate`"""

import argparse
import json
import logging
from typing import Any

from sentilab.cli.console import show
from sentilab.cli.file_flags import (
    add_file_flags,
    add_map_flag,
    add_overwrite_flag,
    file_options,
    renamed_labels,
    user_path,
)
from sentilab.config import DEVICES, DataConfig
from sentilab.errors import UserError
from sentilab.runs.folder import RunFolder
from sentilab.runs.published import is_published
from sentilab.runs.ranking import winner_of
from sentilab.utils.text import aligned

log = logging.getLogger(__name__)
HELP = "measure a model on its own test rows, or on labelled data"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "run", metavar="RUN", type=user_path, help="or a sweep; with DATA, any model"
    )
    parser.add_argument("data", metavar="DATA", type=user_path, nargs="?")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--errors", metavar="FILE", type=user_path, help="list the mistakes here")
    add_overwrite_flag(parser)
    parser.add_argument(
        "--target-accuracy",
        metavar="P",
        type=float,
        help="find the --min-confidence that gives P on the validation rows",
    )
    parser.add_argument("--subset", metavar="NAME", help="of a data set that has several")
    add_map_flag(parser)
    parser.add_argument("--device", default="cpu", choices=DEVICES)
    add_file_flags(parser)


def run(args: argparse.Namespace) -> None:
    from sentilab.analysis.as_trained import check_label_column, with_trained_columns
    from sentilab.analysis.coverage import threshold_for, validation_answers
    from sentilab.analysis.evaluation import score_data, score_stored_test
    from sentilab.analysis.mistakes import write_mistakes
    from sentilab.data.tables.writers import TableWriter
    from sentilab.inference.predictor import Predictor
    from sentilab.runs.export_folder import is_export
    from sentilab.runs.outputs import check_output, training_data
    from sentilab.tasks.class_measures import at_threshold

    writer = TableWriter(args.errors) if args.errors else None
    args.run = winner_of(args.run)
    if writer:
        of_run = [paths for data in training_data(args.run) for paths in data.paths().values()]
        check_output(writer.path, args.overwrite, args.data, *of_run)
    if (goal := args.target_accuracy) is not None:
        if not 0 < goal <= 1:
            raise UserError("--target-accuracy must be above 0 and at most 1, as in 0.95.")
        threshold = threshold_for(goal, held_out := validation_answers(args.run))
    if args.data is None and (is_published(args.run) or is_export(args.run)):
        raise UserError(f"{args.run} has no test rows. Name labelled data to measure it on.")
    if args.data is None:
        scored = score_stored_test(RunFolder(args.run), with_texts=writer is not None)
        source = RunFolder(args.run).read_result().config.data
    else:
        predictor = Predictor.load(args.run, args.device)
        source = DataConfig(**vars(file_options(args)), path=str(args.data), subset=args.subset)
        source.label_form = predictor.task.label_form
        source = with_trained_columns(source, args.data, args.run)
        check_label_column(source, args.data, args.run)
        scored = score_data(predictor, source.path, source, renamed_labels(args))
    scores = scored.metrics()
    if goal is not None:
        scores["target"] = {
            "accuracy": goal,
            "min_confidence": threshold,
            "validation": at_threshold(held_out, threshold),
            "test": at_threshold(scored.answers, threshold),
        }
    figures, *others = scored.task.tables(scores)
    tables = map(aligned, [_with_rows(scores, figures), *others])
    show(json.dumps(scores) if args.json else "\n\n".join(tables))
    if writer:
        mistakes = list(scored.mistakes())
        write_mistakes(writer, scored.mistake_columns, mistakes, source)
        log.info("Wrote %d mistakes to %s.", len(mistakes), args.errors)


def _with_rows(scores: dict[str, Any], figures: list[list[Any]]) -> list[list[Any]]:
    about = [["Data", scores["data"]], ["Rows", f"{scores['rows']:,}"], *figures]
    if count := scores["seen_rows"]:
        about.append(["Seen in training", f"{count:,} rows"])
    if count == scores["rows"]:
        about.append(["Without them", "no row is left"])
    elif (accuracy := scores["unseen_accuracy"]) is not None:
        about.append(["Without them", f"{accuracy:.2%}"])
    return about
