"""This module judges whether a new model can replace an old model, by scoring the same rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from sentilab import metrics
from sentilab.analysis.evaluation import ScoredRows
from sentilab.analysis.verdicts import difference
from sentilab.data.labels import label_key
from sentilab.data.targets import FORMS, Scores
from sentilab.errors import UserError
from sentilab.metrics import METRICS
from sentilab.tasks.task import TableCells

EXAMPLES, SHOWN_CLASSES = 5, 10
VERDICTS = {
    "better": "The new model is better.",
    "worse": "The new model is worse.",
    "tie": "It is a tie: the difference could be chance.",
}


@dataclass
class Replacement:
    """A Replacement is the verdict on a new model against an old model, with the evidence."""

    data: str
    rows: int
    left_out: int  # This counts the rows that either model has trained on.
    metric: str
    old: float
    new: float
    interval: list[float]  # This is the 95% interval of the new score minus the old score.
    verdict: str  # This is a key of VERDICTS, and describes the new model.
    # `fixed` counts the rows that only the new model gets right, or whose score it predicts clearly
    # better. `broken` counts the opposite.
    fixed: int
    broken: int
    worse_classes: list[dict[str, Any]]  # The class with the lowest p-value comes first.
    examples: list[dict[str, Any]]
    # This lists "old", "new" or both, for a model whose training rows cannot be recognised.
    without_record: list[str]

    def tables(self) -> list[TableCells]:
        """Return the tables to print: the verdict, the classes that got worse, and examples."""
        scale, unit = (100, " points") if self.metric == "accuracy" else (1, "")
        gap, low, high = (f"{scale * x:+.3g}" for x in (self.new - self.old, *self.interval))
        old, new = (metrics.formatted(self.metric, score) for score in (self.old, self.new))
        changes = f"fixes {self.fixed:,} and breaks {self.broken:,}"
        if self.metric == "mae":
            changes = f"is clearly closer on {self.fixed:,} and further off on {self.broken:,}"
        overall: TableCells = [
            ["Verdict", VERDICTS[self.verdict]],
            [f"Old {METRICS[self.metric].name}", old],
            [f"New {METRICS[self.metric].name}", new],
            ["Difference", f"{gap}{unit} (95% interval {low} to {high})"],
            ["Rows", f"{self.rows:,}, of which it {changes}"],
        ]
        if self.left_out:
            overall.append(["Left out", f"{self.left_out:,} that a model has trained on"])
        for model in self.without_record:
            caution = f"The {model} model has no record of its training rows, so they may count."
            overall.append(["Caution", caution])
        classes: TableCells = [["Worse class", "Rows", "Old recall", "New recall", "Beyond chance"]]
        for one in self.worse_classes[:SHOWN_CLASSES]:
            recalls = f"{one['old_recall']:.1%}", f"{one['new_recall']:.1%}"
            classes.append([one["label"], one["rows"], *recalls, "yes" if one["clear"] else "no"])
        examples: TableCells = [["Change", "Label", "Old", "New", "Text"]]
        examples += [[*example.values()] for example in self.examples]
        return [table for table in (overall, classes, examples) if table[1:]]


def judge_replacement(old: ScoredRows, new: ScoredRows, metric: str | None = None) -> Replacement:
    """Return the verdict on the new model, from the rows that neither model has trained on."""
    if (metric := metric or new.task.metrics[0]) not in new.task.metrics:
        raise UserError(f"--metric must be one of: {', '.join(new.task.metrics)}.")
    if len(fair := np.flatnonzero(~old.seen & ~new.seen)) < 2:
        raise UserError(
            f"The models have trained on the rows of {new.data}, which would flatter them. "
            "Compare them on rows that neither has seen."
        )
    before, after = old.answers.take(fair), new.answers.take(fair)
    scores = [{"rows": answers.row_scores(metric)[None]} for answers in (after, before)]
    names, groups = ["new", "old"], {"rows": after.groups}
    found = difference(names, scores[0], scores[1], metric, seeds_matter=False, groups=groups)
    assert found is not None
    gains = after.gains_over(before)
    changes = {"broken": fair[gains < 0], "fixed": fair[gains > 0]}
    return Replacement(
        new.data,
        len(fair),
        len(new.texts) - len(fair),
        metric,
        float(scores[1]["rows"].mean()),
        float(scores[0]["rows"].mean()),
        found.interval,
        found.verdict.removesuffix(" model"),
        len(changes["fixed"]),
        len(changes["broken"]),
        sorted(_worse_classes(old, new, fair), key=lambda one: one["p_value"]),
        [one for change, rows in changes.items() for one in _examples(change, old, new, rows)],
        [name for name, scored in (("old", old), ("new", new)) if scored.seen_rows is None],
    )


def _worse_classes(old: ScoredRows, new: ScoredRows, rows: np.ndarray) -> Iterator[dict[str, Any]]:
    """Yield each class whose recall is lower in the new model, with the p-value of the drop.

    Among many classes some drop by chance, so the flag `clear` has a Bonferroni correction.
    """
    if isinstance(form := FORMS[new.task.label_form], Scores):
        return

    targets, is_single_label = new.answers.targets[rows], new.task.is_single_label
    are_right = [scored.answers.are_right() for scored in (old, new)]

    def is_given(scored: ScoredRows, name: str) -> np.ndarray:
        return scored.answers.predicted[:, [*map(label_key, scored.labels)].index(label_key(name))]

    present = np.flatnonzero(form.label_counts(targets, 0))
    for number in present:
        name = new.labels[number]
        members = rows[form.target_matrix(targets, np.array([number]))[:, 0] > 0]
        found = are_right if is_single_label else [is_given(old, name), is_given(new, name)]
        before, after = (of_model[members] for of_model in found)
        if after.sum() < before.sum():
            p_value = metrics.mcnemar(before, after, new.answers.groups[members])
            yield {
                "label": name,
                "rows": len(members),
                "old_recall": float(before.mean()),
                "new_recall": float(after.mean()),
                "p_value": p_value,
                "clear": p_value * len(present) < metrics.SIGNIFICANCE,
            }


def _examples(
    change: str, old: ScoredRows, new: ScoredRows, rows: np.ndarray
) -> list[dict[str, Any]]:
    """Return examples from these rows, choosing those on which the new model is most confident."""
    rows = rows[np.argsort(-new.answers.mistake_severity()[rows], kind="stable")][:EXAMPLES]
    spelled = FORMS[new.task.label_form].decode
    labels = spelled(new.answers.targets[rows], new.labels)
    answers = (spelled(scored.answers.predicted[rows], scored.labels) for scored in (old, new))
    return [
        {"change": change, "label": label, "old": then, "new": now, "text": new.texts[row]}
        for row, label, then, now in zip(rows, labels, *answers, strict=True)
    ]
