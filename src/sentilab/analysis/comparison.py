"""Runs side by side: what differs, and whether it matters."""

import re
import statistics
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np

from sentilab import metrics
from sentilab.analysis.verdicts import Difference, PairedTest, Scores, difference, mcnemar
from sentilab.config import typed_keys
from sentilab.config.schema import METRICS
from sentilab.runs.folder import RunFolder
from sentilab.runs.ranking import (
    OTHER_SCALES,
    Results,
    by_setting,
    deciding_metric,
    settings_of,
    standing,
    why_unranked,
)
from sentilab.runs.result import Result
from sentilab.tasks import labelled_task
from sentilab.utils.text import printable

FIGURES = [
    f"{split}_{metric}" for metric, split in product([*METRICS, "spearman"], ("val", "test"))
]
SECOND = {"accuracy": "macro_f1", "micro_f1": "macro_f1", "mae": "spearman"}  # shown beside each
SEEDS_AGREE = (
    "A linear model is solved exactly, so its seeds are one result, with no spread. "
    "To vary the rows instead, sweep data.seed=1,2,3."
)


@dataclass
class Spread:
    mean: float
    sd: float | None  # None for a single run

    @classmethod
    def of(cls, values: list[Any]) -> "Spread | None":
        if None in values:
            return None
        return cls(statistics.fmean(values), statistics.stdev(values) if values[1:] else None)

    def __str__(self) -> str:
        return f"{self.mean:.2%}" + (f" ± {100 * self.sd:.2f}" if self.sd else "")

    def as_number(self) -> str:
        return f"{self.mean:.3f}" + (f" ± {self.sd:.3f}" if self.sd else "")

    def as_loss(self) -> str:
        return f"loss {self.as_number()}"


@dataclass
class Group:
    """Runs that differ in `seed` and `data.seed` alone."""

    settings: dict[str, Any]
    runs: list[str]
    seeds: list[int]
    val_accuracy: Spread | None
    test_accuracy: Spread | None
    seconds: float
    parameters: int | None
    n_train: int
    n_val: int
    n_unlabeled: int
    val_loss: Spread | None = None
    test_loss: Spread | None = None
    val_macro_f1: Spread | None = None
    test_macro_f1: Spread | None = None
    folds: int = 0
    versus_first: str = ""  # the verdict on validation rows, in a ranking
    val_micro_f1: Spread | None = None
    test_micro_f1: Spread | None = None
    val_mae: Spread | None = None
    test_mae: Spread | None = None
    val_spearman: Spread | None = None
    test_spearman: Spread | None = None

    @property
    def name(self) -> str:
        words = (f"{key}={_word(value)}" for key, value in self.settings.items())
        return " ".join(words) or self.runs[0]

    def shortfall(self, metric: str = "accuracy") -> float | None:
        """On validation rows. Less is better."""
        metric = metric if self.val_accuracy else "loss"
        spread = getattr(self, f"val_{metric}")
        return spread and (spread.mean if metric == "loss" else 1 - spread.mean)

    def cell(self, split: str, metric: str) -> str:
        if not any(getattr(self, name) for name in FIGURES if "loss" not in name):
            metric = "loss"  # of a language model
        form: Any = {"accuracy": str, "loss": Spread.as_loss}.get(metric, Spread.as_number)
        return form(spread) if (spread := getattr(self, f"{split}_{metric}")) else "none"


@dataclass
class Comparison:
    groups: list[Group]
    ranked: bool  # on validation rows, the best first
    warnings: list[str]
    paired_test: PairedTest | None
    metric: str = "accuracy"
    differences: list[Difference] = field(default_factory=list)  # from the first, on `split`
    split: str = "test"  # or val, in a ranking on shared rows. No pair gets two verdicts

    def table(self) -> list[list[str]]:
        """A header, then a row for each group."""
        rows = [self._row(rank, group) for rank, group in enumerate(self.groups, 1)]
        names = [name for name in rows[0] if any(row[name] for row in rows)]
        return [names, *([row[name] for name in names] for row in rows)]

    def _row(self, rank: int, group: Group) -> dict[str, str]:
        suffix = "" if self.metric in ("accuracy", "loss") else f" {metrics.NAMES[self.metric]}"
        other = SECOND.get(self.metric, "accuracy")
        return {
            "Rank": str(rank) if self.ranked else "",
            **{key: _word(value) for key, value in group.settings.items()},
            "Seeds": str(len(group.seeds)),
            f"Validation{suffix}": group.cell("val", self.metric),
            "Versus 1st": group.versus_first,
            f"Test{suffix}": group.cell("test", self.metric),
            f"Test {metrics.NAMES[other]}": group.cell("test", other)
            if getattr(group, f"test_{other}")
            else "",
            "Seconds": f"{group.seconds:,.0f}",
            "Parameters": f"{group.parameters:,}",
            "Train + val": f"{group.n_train:,}"
            + (f" in {group.folds} folds" if group.folds else f" + {group.n_val:,}"),
            "Unlabeled": f"{group.n_unlabeled:,}",
            "Run": _first_of(group.runs),
        }

    def verdicts(self) -> list[list[str]]:
        """As a table, which is empty if no two settings share their test rows."""
        if not self.differences:
            return []
        rows, first = (
            "Validation" if self.split == "val" else "Test",
            self.differences[0].settings[1],
        )
        title = f"{rows} {metrics.NAMES[self.metric]}, minus that of {first}"
        header = [
            title,
            "Points" if self.metric == "accuracy" else "Gap",
            "95% interval",
            "Verdict",
        ]
        return [header, *(one.cells() for one in self.differences)]

    @property
    def about_two_runs(self) -> str | None:
        if self.paired_test is None or self.split == "val":
            return None
        if len(self.groups) == 1:
            return "These are two seeds of one setting, so the gap between them is noise."
        return f"{self.paired_test} To judge their settings, run three seeds of each."


def _word(value: object) -> str:
    return "null" if value is None else str(value)


def compare(runs: list[RunFolder], rank: bool = False, metric: str | None = None) -> Comparison:
    results = {run: run.read_finished() for run in runs}
    metric, members = metric or deciding_metric(results.values()), by_setting(results)
    warnings, unranked = stored_warnings(results), why_unranked(results, metric)

    def differ(split: str) -> bool:
        return (
            len({frozenset(_rows(r, split) for r in compared.values()) for compared in members}) > 1
        )

    if differ("test"):
        warnings.append("These runs have different test rows, so compare their results with care.")
    if ranked := rank and not unranked:
        members.sort(key=lambda compared: standing(compared.values(), metric), reverse=True)
        if differ("val"):
            warnings.append("These runs have different validation rows, so the ranks are rough.")
    elif unranked and (rank or unranked == OTHER_SCALES):
        warnings.append(unranked)
    shown = differing_settings(list(results.values()))
    groups = [_group(compared, shown) for compared in members]
    if any(map(_repeats_a_linear_model, members)):
        warnings.append(SEEDS_AGREE)
    seeds_matter = not all(result.config.model.is_linear for result in results.values())

    def from_first(split: str) -> list[Difference | None]:
        first, *others = (row_scores(compared, split, metric) for compared in members)
        return [
            difference(
                [group.name, groups[0].name], compared, first, metric, len(groups), seeds_matter
            )
            if compared and first
            else None
            for group, compared in zip(groups[1:], others, strict=True)
        ]

    split = "val" if ranked and not differ("val") else "test"
    differences = from_first(split)
    for group, found in zip(groups[1:], differences, strict=True):
        group.versus_first = found.verdict if found and split == "val" else ""
    tested = {
        _rows(compared, "test") if compared.test_accuracy is not None else None
        for compared in results.values()
    }
    paired = paired_test(*runs) if len(runs) == 2 and len(tested) == 1 and all(tested) else None
    return Comparison(groups, ranked, warnings, paired, metric, [*filter(None, differences)], split)


def _repeats_a_linear_model(results: Results) -> bool:
    configs = [result.config for result in results.values()]
    on_the_same_rows = len({config.data.seed for config in configs}) < len(configs)
    return configs[0].model.is_linear and on_the_same_rows


def _rows(result: Result, split: str) -> str:
    return result.fingerprints["train" if split == "val" and result.folds else split]


def row_scores(results: Results, split: str, metric: str) -> Scores:
    """Empty unless every run has kept its answers. A run that is there twice counts once."""
    found: dict[str, dict[object, np.ndarray]] = defaultdict(dict)
    for run, result in results.items():
        if not (run.predictions if split == "test" else run.val_predictions).exists():
            return {}
        if metric not in labelled_task(result.task).metrics:
            return {}
        scores = run.read_predictions(split).row_scores(metric)
        found[_rows(result, split)][result.config.seed, result.config.data.seed] = scores
    return {rows: np.stack(list(by_seed.values())) for rows, by_seed in found.items()}


def stored_warnings(results: Results) -> list[str]:
    """Each once, with the runs that have it. Of those that go on differently, the shared start."""
    by_start: dict[str, dict[str, str]] = defaultdict(dict)
    for run, result in results.items():
        for warning in result.warnings:
            first_sentence = re.split(r"(?<=\.) ", warning)[0]
            by_start[first_sentence][str(run)] = warning
    lines = []
    for start, by_run in by_start.items():
        wordings = set(by_run.values())
        shared = wordings.pop() if len(wordings) == 1 else start
        lines.append(f"{_first_of(list(by_run))}: {printable(shared, 1000)}")
    return lines


def _first_of(runs: list[str]) -> str:
    return f"{runs[0]} and {len(runs) - 1} more" if runs[1:] else runs[0]


def differing_settings(results: list[Result]) -> list[str]:
    """Without the many keys that differ only because the recipes or experiments do."""
    settings = [settings_of(result) for result in results]
    typed = typed_keys(word for result in results for word in result.overrides)
    choices = [(of_run["experiment"], of_run["recipe"]) for of_run in settings]

    def is_news(key: str) -> bool:
        values = [of_run.get(key) for of_run in settings]  # a retired setting is in only some
        implied = len(set(zip(choices, values, strict=True))) == len(set(choices))
        return len(set(values)) > 1 and (key in {"experiment", "recipe", *typed} or not implied)

    return list(filter(is_news, dict.fromkeys(key for of_run in settings for key in of_run)))


def _group(members: Results, shown: list[str]) -> Group:
    first, *_ = results = list(members.values())
    spreads: Any = {name: Spread.of([getattr(own, name) for own in results]) for name in FIGURES}
    return Group(
        settings={key: settings_of(first).get(key) for key in shown},
        runs=[str(run) for run in members],
        seeds=[result.config.seed for result in results],
        seconds=statistics.fmean(result.seconds for result in results),
        parameters=first.parameters,
        n_train=first.n_train,
        n_val=first.n_val,
        n_unlabeled=first.n_unlabeled,
        folds=len(first.folds),
        **spreads,
    )


def paired_test(one: RunFolder, other: RunFolder) -> PairedTest:
    first, second = (run.read_predictions().are_right() for run in (one, other))
    return mcnemar([str(one), str(other)], first, second)
