"""Runs side by side: what differs, and whether it matters."""

import re
import statistics
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from sentilab.analysis.verdicts import Difference, PairedTest, Scores, difference, mcnemar
from sentilab.config import typed_keys
from sentilab.metrics import METRICS, figure_names, measured_on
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

    def formatted(self, metric: str) -> str:
        if metric == "accuracy":
            return f"{self.mean:.2%}" + (f" ± {100 * self.sd:.2f}" if self.sd else "")
        return f"{self.mean:.3f}" + (f" ± {self.sd:.3f}" if self.sd else "")


@dataclass
class Group:
    """Runs that differ in `seed` and `data.seed` alone."""

    settings: dict[str, Any]
    figures: dict[str, Spread | None]  # by names such as val_accuracy
    runs: list[str]
    seeds: list[int] = field(default_factory=list)
    seconds: float = 0
    parameters: int | None = None
    n_train: int = 0
    n_val: int = 0
    n_unlabeled: int = 0
    folds: int = 0
    versus_first: str = ""  # the verdict on validation rows, in a ranking

    @property
    def name(self) -> str:
        words = (f"{key}={_word(value)}" for key, value in self.settings.items())
        return " ".join(words) or self.runs[0]

    def cell(self, split: str, metric: str) -> str:
        if not any(spread for name, spread in self.figures.items() if "loss" not in name):
            metric = "loss"  # of a language model
        if (spread := self.figures.get(f"{split}_{metric}")) is None:
            return "none"
        return f"loss {spread.formatted(metric)}" if metric == "loss" else spread.formatted(metric)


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
        metric, other = self.metric, METRICS[self.metric].beside
        suffix = "" if metric in ("accuracy", "loss") else f" {METRICS[metric].name}"
        beside = group.cell("test", other) if group.figures[f"test_{other}"] else ""
        held_out = f"in {group.folds} folds" if group.folds else f"+ {group.n_val:,}"
        return {
            "Rank": str(rank) if self.ranked else "",
            **{key: _word(value) for key, value in group.settings.items()},
            "Seeds": str(len(group.seeds)),
            f"Validation{suffix}": group.cell("val", metric),
            "Versus 1st": group.versus_first,
            f"Test{suffix}": group.cell("test", metric),
            f"Test {METRICS[other].name}": beside,
            "Seconds": f"{group.seconds:,.0f}",
            "Parameters": f"{group.parameters:,}",
            "Train + val": f"{group.n_train:,} {held_out}",
            "Unlabeled": f"{group.n_unlabeled:,}",
            "Run": _first_of(group.runs),
        }

    def verdicts(self) -> list[list[str]]:
        """As a table, which is empty if no two settings share their rows."""
        if not self.differences:
            return []
        first = self.differences[0].settings[1]
        title = f"{measured_on(self.split, self.metric)}, minus that of {first}"
        unit = "Points" if self.metric == "accuracy" else "Gap"
        return [[title, unit, "95% interval", "Verdict"], *(d.cells() for d in self.differences)]

    def as_json(self) -> dict[str, Any]:
        """Each group's figures stand beside its other fields."""
        stored = asdict(self)
        for group in stored["groups"]:
            group |= group.pop("figures")
        return stored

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
    ranked, split = rank and not unranked, "test"
    if _differ(members, "test"):
        warnings.append("These runs have different test rows, so compare their results with care.")
    if ranked:
        members.sort(key=lambda compared: standing(compared.values(), metric), reverse=True)
        if _differ(members, "val"):
            warnings.append("These runs have different validation rows, so the ranks are rough.")
        else:
            split = "val"
    elif unranked and (rank or unranked == OTHER_SCALES):
        warnings.append(unranked)
    if any(map(_repeats_a_linear_model, members)):
        warnings.append(SEEDS_AGREE)

    shown = differing_settings(list(results.values()))
    groups = [_group(compared, shown) for compared in members]
    seeds_matter = not all(result.config.model.is_linear for result in results.values())
    first, *others = (row_scores(compared, split, metric) for compared in members)
    differences = []
    for group, scores in zip(groups[1:], others, strict=True):
        names = [group.name, groups[0].name]
        if found := difference(names, scores, first, metric, len(groups), seeds_matter):
            differences.append(found)
            group.versus_first = found.verdict if split == "val" else ""
    return Comparison(groups, ranked, warnings, _paired_test(results), metric, differences, split)


def _differ(members: list[Results], split: str) -> bool:
    """Whether some settings were measured on other rows than the rest."""
    return len({frozenset(_rows(one, split) for one in runs.values()) for runs in members}) > 1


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
    return Group(
        settings={key: settings_of(first).get(key) for key in shown},
        figures={
            name: Spread.of([one.figures.get(name) for one in results]) for name in figure_names()
        },
        runs=[str(run) for run in members],
        seeds=[result.config.seed for result in results],
        seconds=statistics.fmean(result.seconds for result in results),
        parameters=first.parameters,
        n_train=first.n_train,
        n_val=first.n_val,
        n_unlabeled=first.n_unlabeled,
        folds=len(first.folds),
    )


def _paired_test(results: Results) -> PairedTest | None:
    """Of just two classifiers, with the same test rows."""
    tested = [_rows(one, "test") for one in results.values() if one.test_accuracy is not None]
    if not (len(results) == len(tested) == 2 and tested[0] == tested[1]):
        return None
    first, second = (run.read_predictions().are_right() for run in results)
    return mcnemar([*map(str, results)], first, second)
