"""Published classifiers beside a user's runs, on the first run's validation and test rows."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

from sentilab.analysis.comparison import FIGURES, Comparison, Group, Spread
from sentilab.analysis.evaluation import Scored, score_records
from sentilab.analysis.verdicts import mcnemar
from sentilab.data.corpus import Rows
from sentilab.data.records import Records
from sentilab.errors import UserError
from sentilab.inference.predictor import Predictor
from sentilab.runs.folder import RunFolder
from sentilab.runs.lineage import splits_of
from sentilab.tasks import labelled_task


def with_published(comparison: Comparison, runs: list[RunFolder], models: list[Path]) -> Comparison:
    result = runs[0].read_finished()
    if not labelled_task(result.task, runs[0].path).exclusive:
        raise UserError(f"A published classifier names one class, unlike task={result.task}.")
    splits, groups, paired = splits_of(result, runs[0]), list(comparison.groups), None
    labels = splits.labels + splits.unseen_labels
    for path in models:
        predictor = Predictor.load(path)
        scored = {
            split: _scored(predictor, rows, labels)
            for split, rows in (("val", splits.val), ("test", splits.test))
            if rows
        }
        spreads: Any = dict.fromkeys(FIGURES)
        for split, of_split in scored.items():
            found = of_split.answers.scores(split)
            spreads |= {name: Spread(value, None) for name, value in found.items()}
        groups.append(
            Group(
                settings=dict.fromkeys(groups[0].settings),
                runs=[path.as_posix()],
                seeds=[],
                seconds=0,
                parameters=sum(parameter.numel() for parameter in predictor.model.parameters()),
                n_train=0,
                n_val=len(splits.val),
                n_unlabeled=0,
                **spreads,
            )
        )
        if len(runs) == len(models) == 1 and (test := scored.get("test")):
            theirs = test.answers.are_right()
            ours = runs[0].read_predictions().are_right()
            paired = mcnemar([str(runs[0]), path.as_posix()], ours, theirs)
    if comparison.ranked:
        groups.sort(
            key=lambda group: (
                group.shortfall(comparison.metric) or 0 if group.val_accuracy else math.inf
            )
        )
    if groups[0] is not comparison.groups[0]:
        groups = [replace(group, versus_first="") for group in groups]
    return replace(comparison, groups=groups, paired_test=paired)


def _scored(predictor: Predictor, rows: Rows, labels: list[str]) -> Scored:
    records = Records(rows.texts, [labels[target] for target in rows.targets], [""] * len(rows))
    return score_records(predictor, "these rows", records, {})
