"""Published classifiers beside a user's runs, on the first run's validation and test rows."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from sentilab.analysis.comparison import Comparison, Group, Spread, mcnemar
from sentilab.analysis.evaluation import score_records
from sentilab.data.corpus import Rows
from sentilab.data.records import Records
from sentilab.inference.predictor import Predictor
from sentilab.runs.folder import RunFolder
from sentilab.runs.formats import require_task
from sentilab.runs.lineage import splits_of


def with_published(comparison: Comparison, runs: list[RunFolder], models: list[Path]) -> Comparison:
    result = runs[0].read_finished()
    require_task("classification", result.task, runs[0].path)
    splits, groups, paired = splits_of(result, runs[0]), list(comparison.groups), None
    labels = splits.labels + splits.unseen_labels
    for path in models:
        predictor = Predictor.load(path)
        val, test = (_are_right(predictor, rows, labels) for rows in (splits.val, splits.test))
        groups.append(
            Group(
                settings=dict.fromkeys(groups[0].settings),
                runs=[path.as_posix()],
                seeds=[],
                val_accuracy=Spread.of([float(val.mean()) if len(val) else None]),
                test_accuracy=Spread.of([float(test.mean()) if len(test) else None]),
                seconds=0,
                parameters=sum(parameter.numel() for parameter in predictor.model.parameters()),
                n_train=0,
                n_val=len(val),
                n_unlabeled=0,
            )
        )
        if len(runs) == len(models) == 1 and len(test):
            own = runs[0].read_predictions().are_right()
            paired = mcnemar([str(runs[0]), path.as_posix()], own, test)
    if comparison.ranked:
        groups.sort(key=lambda group: group.shortfall() or 0)
    return replace(comparison, groups=groups, paired_test=paired)


def _are_right(predictor: Predictor, rows: Rows, labels: list[str]) -> np.ndarray:
    if not rows:
        return np.zeros(0, dtype=bool)
    records = Records(rows.texts, [labels[target] for target in rows.targets], [""] * len(rows))
    scored = score_records(predictor, "these rows", records, {})
    return scored.probabilities.argmax(axis=1) == scored.targets
