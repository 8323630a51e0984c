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
MAX_MATRIX_CLASSES = 20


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
    from sentilab.analysis.coverage import at_threshold, threshold_for, validation_answers
    from sentilab.analysis.evaluation import score_data, score_stored_test
    from sentilab.analysis.mistakes import write_mistakes
    from sentilab.data.tables.writers import TableWriter
    from sentilab.inference.predictor import Predictor
    from sentilab.runs.export_folder import is_export
    from sentilab.runs.outputs import check_output, training_data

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
    show(json.dumps(scores) if args.json else as_tables(scores))
    if writer:
        mistakes = list(scored.mistakes())
        write_mistakes(writer, mistakes, source)
        log.info("Wrote %d mistakes to %s.", len(mistakes), args.errors)


def seen_rows(scores: dict[str, Any]) -> list[list[str]]:
    count, accuracy = scores.get("seen_rows"), scores.get("unseen_accuracy")
    without = "no row is left" if accuracy is None else f"{accuracy:.2%}"
    return [["Seen in training", f"{count:,} rows"], ["Without them", without]] if count else []


def _answered(point: dict[str, Any]) -> list[str]:
    accuracy = "none answered"
    if point["rows"]:
        low, high = point["accuracy_interval"]
        accuracy = f"{point['accuracy']:.2%} ({low:.2%} to {high:.2%})"
    return [f"{point['coverage']:.1%}", accuracy]


def _coverage_tables(scores: dict[str, Any]) -> list[list[list[str]]]:
    header = ["Answered", "Accuracy of those"]
    points = [[f"{p['min_confidence']:.4f}", *_answered(p)] for p in scores.get("coverage", [])]
    tables = [[["--min-confidence", *header], *points]] if points else []
    if target := scores.get("target"):
        title = f"For {target['accuracy']:.1%}, --min-confidence {target['min_confidence']:g}"
        rows = {"Validation rows, which chose it": "validation", "Test rows": "test"}
        tables.append([[title, *header], *([n, *_answered(target[k])] for n, k in rows.items())])
    return tables


def as_tables(scores: dict[str, Any]) -> str:
    from sentilab.analysis.evaluation import worst_classes_first
    from sentilab.tasks.imbalance import are_uneven

    low, high = scores["accuracy_interval"]
    auc, labels = scores["roc_auc"], scores["labels"]
    figures = [
        ["Accuracy", f"{scores['accuracy']:.2%} (95% interval {low:.2%} to {high:.2%})"],
        *seen_rows(scores),
    ]
    uneven = are_uneven([of_class["rows"] for of_class in scores["classes"].values()])
    figures.insert(0 if uneven else len(figures), ["Macro-F1", f"{scores['macro_f1']:.4f}"])
    overall = [
        ["Data", scores["data"]],
        ["Rows", f"{scores['rows']:,}"],
        *figures,
        ["ROC-AUC", "needs two classes" if auc is None else f"{auc:.4f}"],
        ["Calibration error", f"{scores['calibration_error']:.4f}"],
    ]
    by_class = [["Class", "Precision", "Recall", "F1", "Rows"]] + [
        [
            label,
            *(f"{of_class[name]:.4f}" for name in ("precision", "recall", "f1")),
            f"{of_class['rows']:,}",
        ]
        for label, of_class in worst_classes_first(scores)
    ]
    matrix = [["True \\ predicted", *labels]] + [
        [label, *row] for label, row in zip(labels, scores["confusion_matrix"], strict=True)
    ]
    pairs = [["Most confused", "Predicted", "Rows", "For example"]] + [
        [pair["label"], pair["predicted_label"], pair["rows"], next(iter(pair["examples"]), "")]
        for pair in scores.get("confused_pairs", [])
    ]
    tables = [overall, pairs, by_class] if len(labels) > 2 and pairs[1:] else [overall, by_class]
    if len(labels) <= MAX_MATRIX_CLASSES:
        tables.append(matrix)
    return "\n\n".join(map(aligned, [*tables, *_coverage_tables(scores)]))
