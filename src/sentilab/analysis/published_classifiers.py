"""This module adds published classifiers, such as Hugging Face models, to a comparison of runs."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from sentilab.analysis.comparison import Comparison, Group, Spread
from sentilab.analysis.evaluation import score_records
from sentilab.analysis.verdicts import mcnemar
from sentilab.data.splits import Splits
from sentilab.errors import UserError
from sentilab.inference.predictor import Predictor
from sentilab.metrics import figure_names, merit
from sentilab.readers.records import Records
from sentilab.runs.folder import RunFolder
from sentilab.runs.lineage import splits_of
from sentilab.tasks import labelled_task
from sentilab.tasks.answers import Answers


def add_published_classifiers(
    comparison: Comparison, runs: list[RunFolder], models: list[Path]
) -> Comparison:
    """Return the comparison with an added group for each of the published `models`.

    The models are scored on the first run's validation and test rows.
    """
    result = runs[0].read_finished()
    if not labelled_task(result.task, runs[0].path).is_single_label:
        raise UserError(
            "A published classifier predicts one class for each text, "
            f"so it cannot be compared with a run of task={result.task}."
        )
    splits, groups, paired = splits_of(result, runs[0]), list(comparison.groups), None
    for path in models:
        predictor, name = Predictor.load(path), path.as_posix()
        size = sum(parameter.numel() for parameter in predictor.model.parameters())
        settings, figures = dict.fromkeys(groups[0].settings), dict.fromkeys(figure_names())
        for split, answers in _answers(predictor, splits):
            figures |= {key: Spread(score, None) for key, score in answers.scores(split).items()}
            if split == "test" and len(runs) == len(models) == 1:
                paired = mcnemar([str(runs[0]), name], runs[0].read_predictions(), answers)
        groups.append(Group(settings, figures, [name], parameters=size, n_val=len(splits.val)))

    def validation_merit(group: Group) -> float:
        spread = group.figures[f"val_{comparison.metric}"]
        return merit(comparison.metric, spread.mean) if spread else -math.inf

    if comparison.ranked:
        groups.sort(key=validation_merit, reverse=True)
    if groups[0] is not comparison.groups[0]:
        groups = [replace(group, versus_first="") for group in groups]
    return replace(comparison, groups=groups, paired_test=paired)


def _answers(predictor: Predictor, splits: Splits) -> Iterator[tuple[str, Answers]]:
    """Yield the name of each held-out split that has rows, with the model's answers on it."""
    for split, rows in (("val", splits.val), ("test", splits.test)):
        if rows:
            labels = rows.form.decode(rows.targets, splits.labels + splits.unseen_labels)
            records = Records(rows.texts, labels, [""] * len(rows))
            yield split, score_records(predictor, "these rows", records, {}).answers
