"""`sentilab evaluate`"""

import argparse
import json
import logging
from typing import Any

from sentilab.cli.file_flags import add_file_flags, file_options, user_path
from sentilab.config import DEVICES, DataConfig
from sentilab.data.paths import names_in
from sentilab.runs.folder import RunFolder
from sentilab.utils.text import aligned

log = logging.getLogger(__name__)
HELP = "measure a model on its own test rows, or on labelled data"
MAX_MATRIX_CLASSES = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", type=user_path, help="or, with DATA, a model folder")
    parser.add_argument("data", metavar="DATA", type=user_path, nargs="?")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--errors", metavar="FILE", type=user_path, help="list the mistakes here")
    parser.add_argument(
        "--map", metavar="THEIRS=OURS", action="append", default=[], help="rename a label of DATA"
    )
    parser.add_argument("--device", default="cpu", choices=DEVICES)
    add_file_flags(parser)


def run(args: argparse.Namespace) -> None:
    from sentilab.analysis.evaluation import MISTAKE_COLUMNS, score_data, score_own_test
    from sentilab.data.tables.writers import TableWriter
    from sentilab.inference.predictor import Predictor

    writer = TableWriter(args.errors) if args.errors else None
    folder = RunFolder(args.run)
    if writer:
        own = folder.read_result().config.data if folder.result.exists() else DataConfig()
        read = (name for paths in own.paths().values() for name in names_in(paths))
        writer.refuse_to_replace(args.data, *read)
    if args.data is None:
        scored = score_own_test(folder, with_texts=writer is not None)
    else:
        renames = dict(pair.rpartition("=")[::2] for pair in args.map)
        predictor = Predictor.load(args.run, args.device)
        scored = score_data(predictor, str(args.data), file_options(args), renames)
    scores = scored.metrics()
    print(json.dumps(scores) if args.json else as_tables(scores))
    if writer:
        mistakes = list(scored.mistakes())
        for number, cells in enumerate(mistakes, 1):
            writer.check_fits(number, cells)
        writer.write(MISTAKE_COLUMNS, mistakes)
        log.info("Wrote %d mistakes to %s.", len(mistakes), args.errors)


def as_tables(scores: dict[str, Any]) -> str:
    low, high = scores["accuracy_interval"]
    auc, labels = scores["roc_auc"], scores["labels"]
    overall = [
        ["Data", scores["data"]],
        ["Rows", f"{scores['rows']:,}"],
        ["Accuracy", f"{scores['accuracy']:.2%} (95% interval {low:.2%} to {high:.2%})"],
        ["Macro-F1", f"{scores['macro_f1']:.4f}"],
        ["ROC-AUC", "needs two classes" if auc is None else f"{auc:.4f}"],
        ["Calibration error", f"{scores['calibration_error']:.4f}"],
    ]
    by_class = [["Class", "Precision", "Recall", "F1", "Rows"]] + [
        [label, *(f"{own[name]:.4f}" for name in ("precision", "recall", "f1")), f"{own['rows']:,}"]
        for label, own in scores["classes"].items()
    ]
    matrix = [["True \\ predicted", *labels]] + [
        [label, *row] for label, row in zip(labels, scores["confusion_matrix"], strict=True)
    ]
    if len(labels) > MAX_MATRIX_CLASSES:
        matrix = [["The confusion matrix is too wide to show. --json has it."]]
    return "\n\n".join(map(aligned, (overall, by_class, matrix)))
