"""This module compares runs: which config keys differ, and whether the scores differ too.

Runs that differ only in their seeds form a group, which is also called a setting. A resolved
setting is a config value that a recipe worked out from the data, such as the number of epochs.
"""

import math
import re
import statistics
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from sentilab.analysis.choice import Choice
from sentilab.analysis.example_sentences import sentence_probabilities
from sentilab.analysis.verdicts import Difference, PairedTest, RowScores, difference, mcnemar
from sentilab.config import typed_keys
from sentilab.metrics import METRICS, SIGNIFICANCE, figure_names, formatted, measured_on
from sentilab.runs.code_version import changed_files
from sentilab.runs.folder import RunFolder
from sentilab.runs.ranking import (
    OTHER_SCALES,
    Results,
    deciding_metric,
    group_by_setting,
    have_different_rows,
    ranking_key,
    rows_fingerprint,
    settings_of,
    why_unranked,
)
from sentilab.runs.result import Result
from sentilab.tasks import labelled_task
from sentilab.utils.text import format_list, make_printable

CODE = "code"  # A comparison lists the hash of the code under this name, among the settings.
SEEDS_AGREE = (
    "A linear model is solved exactly, so every seed gives the same result. "
    "To vary the rows instead, sweep data.seed=1,2,3."
)


@dataclass
class Spread:
    """A Spread is the mean and the standard deviation of one metric over a group's runs."""

    mean: float
    sd: float | None  # A single run has no standard deviation.

    @classmethod
    def from_values(cls, values: list[Any]) -> "Spread | None":
        """Return the spread of the values, or None if any value is missing."""
        if None in values:
            return None
        return cls(statistics.fmean(values), statistics.stdev(values) if values[1:] else None)

    def as_text(self, metric: str) -> str:
        """Return the text "mean ± SD". For a percentage, only the mean gets the % sign."""
        sd = f" ± {formatted(metric, self.sd).removesuffix('%')}" if self.sd else ""
        return formatted(metric, self.mean) + sd

    def interval(self, runs: int, metric: str) -> tuple[float, float] | None:
        """Return the 95% t interval of the mean of this many runs, or None if they do not vary.

        If the metric is a share, the interval stays within 0 and 1.
        """
        from scipy.special import stdtrit

        if not self.sd:
            return None
        radius = float(stdtrit(runs - 1, 1 - SIGNIFICANCE / 2)) * self.sd / math.sqrt(runs)
        low, high = self.mean - radius, self.mean + radius
        is_share = not METRICS[metric].is_error and metric != "spearman"
        return (max(0.0, low), min(1.0, high)) if is_share else (low, high)


@dataclass
class Group:
    """A Group summarises the runs that differ only in `seed` and `data.seed`."""

    settings: dict[str, Any]
    figures: dict[str, Spread | None]  # The keys are names such as val_accuracy.
    runs: list[str]
    seeds: list[int] = field(default_factory=list)
    seconds: float = 0
    parameters: int | None = None
    n_train: int = 0
    n_val: int = 0
    n_unlabeled: int = 0
    folds: int = 0
    # In a ranking, this is the verdict against the winner on validation rows.
    versus_first: str = ""
    # These are the resolved settings that differ between the groups.
    resolved: dict[str, str] = field(default_factory=dict)
    # For each of the tutorial's sentences, these are the runs' probabilities of "positive".
    sentences: dict[str, list[float]] = field(default_factory=dict)

    @property
    def name(self) -> str:
        """Return the group's settings as key=value words, or its first run if there are none."""
        words = (f"{key}={format_value(value)}" for key, value in self.settings.items())
        return " ".join(words) or self.runs[0]

    def cell(self, split: str, metric: str) -> str:
        """Return a table cell with the group's score on a split, or "none" if it has no score."""
        if not any(spread for name, spread in self.figures.items() if "loss" not in name):
            metric = "loss"  # A language model has no other metric.
        if (spread := self.figures.get(f"{split}_{metric}")) is None:
            return "none"
        return f"loss {spread.as_text(metric)}" if metric == "loss" else spread.as_text(metric)


@dataclass
class Comparison:
    """A Comparison holds the groups of runs, and the verdicts on their differences."""

    groups: list[Group]
    ranked: bool  # If true, the groups are sorted by validation score, the best first.
    warnings: list[str]
    paired_test: PairedTest | None
    metric: str = "accuracy"
    # Each of these compares one group with the first group, on `split`.
    differences: list[Difference] = field(default_factory=list)
    split: str = "test"  # It is "val" in a ranking.
    choice: Choice | None = None  # There is none for one group, or if the runs cannot be ranked.

    def table(self) -> list[list[str]]:
        """Return a header and a row for each group, without the columns that are empty."""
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
            **{key: format_value(value) for key, value in group.settings.items()},
            "Seeds": str(len(group.seeds)),
            f"Validation{suffix}": group.cell("val", metric),
            "Versus 1st": group.versus_first,
            f"Test{suffix}": group.cell("test", metric),
            f"Test {METRICS[other].name}": beside,
            "Seconds": f"{group.seconds:,.0f}",
            "Parameters": f"{group.parameters:,}",
            "Train + val": f"{group.n_train:,} {held_out}",
            "Unlabeled": f"{group.n_unlabeled:,}",
            "Run": _abbreviate_runs(group.runs),
        }

    def verdicts(self) -> list[list[str]]:
        """Return a table that compares each group with the first, or [] without any verdicts."""
        return verdict_table(self.differences, self.split)

    def resolved_table(self) -> list[list[str]]:
        """Return a table of the resolved settings that differ, which is empty if none does."""
        keys = list(dict.fromkeys(key for group in self.groups for key in group.resolved))
        rows = [[one.name, *(one.resolved.get(key, "") for key in keys)] for one in self.groups]
        return [["Settings worked out from the data", *keys], *rows] if keys else []

    def sentence_table(self) -> list[list[str]]:
        """Return a table of each group's mean probability of "positive" for some example sentences.

        The sentences are TUTORIAL_SENTENCES in data/imdb.py, which runs on IMDB predict. If no
        group has predicted them, the result is [].
        """
        groups = [group for group in self.groups if group.sentences]
        texts = list(groups[0].sentences) if groups else []
        header = ["Probability of positive", *(f"Sentence {n}" for n in range(1, len(texts) + 1))]
        rows = [[one.name, *(_mean_share(one.sentences[text]) for text in texts)] for one in groups]
        return [header, *rows] if rows else []

    def as_json(self) -> dict[str, Any]:
        """Return the comparison as a dict, with each group's metrics among its other fields."""
        stored = asdict(self)
        for group in stored["groups"]:
            group |= group.pop("figures")
        return stored

    @property
    def two_run_remark(self) -> str | None:
        """Return a remark on the gap between exactly two runs, or None for any other comparison.

        The remark gives McNemar's test, unless the runs differ only in their seeds. A ranking gets
        no remark.
        """
        if self.paired_test is None or self.split == "val":
            return None
        if len(self.groups) == 1:
            return "These are two seeds of one setting, so the gap between them is noise."
        return f"{self.paired_test} To judge their settings, run three seeds of each."


def verdict_table(differences: list[Difference], split: str) -> list[list[str]]:
    """Return a table of several settings' differences from one setting, or [] if there are none."""
    if not differences:
        return []
    metric, (_, reference) = differences[0].metric, differences[0].settings
    title = f"{measured_on(split, metric)}, minus that of {reference}"
    unit = "Points" if metric == "accuracy" else "Gap"
    return [[title, unit, "95% interval", "Verdict"], *(one.cells() for one in differences)]


def _mean_share(shares: list[float]) -> str:
    """Return the mean of the shares in percent, with ± SD if there are several."""
    spread = f" ± {100 * statistics.stdev(shares):.1f}" if shares[1:] else ""
    return f"{statistics.fmean(shares):.1%}{spread}"


def format_value(value: object) -> str:
    """Return a setting's value as text, with None spelled as in an override."""
    return "null" if value is None else str(value)


def compare(runs: list[RunFolder], rank: bool = False, metric: str | None = None) -> Comparison:
    """Read the results of finished runs, and compare them with `compare_results`."""
    return compare_results({run: run.read_finished() for run in runs}, rank, metric)


def compare_results(results: Results, rank: bool = False, metric: str | None = None) -> Comparison:
    """Group finished runs by setting, and test each group against the first.

    If `rank` is true and the runs can be ranked, the groups are sorted and tested on validation
    rows. Otherwise they keep their order, and are tested on test rows. In either case, the
    comparison says which group the validation rows choose.
    """
    metric, members = metric or deciding_metric(results.values()), group_by_setting(results)
    warnings, unranked = stored_warnings(results), why_unranked(results, metric)
    ranked = rank and not unranked
    split = "val" if ranked else "test"
    if have_different_rows(members, "test"):
        warnings.append("These runs have different test rows, so compare their results with care.")
    if ranked:
        members.sort(key=lambda compared: ranking_key(compared.values(), metric), reverse=True)
    elif unranked and (rank or unranked == OTHER_SCALES):
        warnings.append(unranked)
    if any(map(_repeats_a_linear_model, members)):
        warnings.append(SEEDS_AGREE)

    shown = differing_settings(list(results.values()))
    resolved_keys = differing_resolved_settings(members, shown)
    groups = [_build_group(compared, shown, resolved_keys) for compared in members]
    if resolved_keys:
        keys = ", ".join(resolved_keys)
        warnings.append(f"These settings were worked out from the data, and differ too: {keys}.")
    scores = {split: [stored_scores(runs, split, metric) for runs in members]}
    seeds_matter = not all(result.config.model.is_linear for result in results.values())

    def differences_from(number: int, split: str) -> list[Difference]:
        """Return each other group's difference from the group with this index."""
        name, (base, row_groups) = groups[number].name, scores[split][number]
        found = (
            difference([group.name, name], own, base, metric, len(groups), seeds_matter, row_groups)
            for group, (own, _) in zip(groups, scores[split], strict=True)
            if group is not groups[number]
        )
        return [*filter(None, found)]

    differences, choice = differences_from(0, split), None
    if groups[1:] and not unranked:
        other = "test" if ranked else "val"
        scores[other] = [stored_scores(runs, other, metric) for runs in members]
        best = max(range(len(members)), key=lambda n: ranking_key(members[n].values(), metric))
        val, test = (groups[best].figures[f"{name}_{metric}"] for name in ("val", "test"))
        assert val is not None
        evidence = differences_from(best, "val"), differences_from(best, "test")
        choice = Choice(groups[best].name, metric, val.mean, test.mean if test else None, *evidence)
    if ranked:
        verdicts = {one.settings[0]: one.verdict for one in differences}
        for group in groups[1:]:
            group.versus_first = verdicts.get(group.name, "")
    paired = _paired_test(results)
    return Comparison(groups, ranked, warnings, paired, metric, differences, split, choice)


def _repeats_a_linear_model(results: Results) -> bool:
    """Return whether a group trains a linear model more than once on the same rows."""
    configs = [result.config for result in results.values()]
    on_the_same_rows = len({config.data.seed for config in configs}) < len(configs)
    return configs[0].model.is_linear and on_the_same_rows


def stored_scores(
    results: Results, split: str, metric: str
) -> tuple[RowScores, dict[str, np.ndarray]]:
    """Read the runs' score on every row of a split, and the group that each row belongs to.

    Runs with different `data.seed` values can have different rows. Both returned dictionaries are
    therefore keyed by the fingerprint of the rows. The first holds scores [runs, rows]. The second
    holds each row's group, which joins dependent rows such as copies of one text.

    Both dictionaries are empty if any run lacks the scores. Two runs with the same rows and the
    same seeds count once.
    """
    found: dict[str, dict[object, np.ndarray]] = defaultdict(dict)
    row_groups = {}
    for run, result in results.items():
        if not run.predictions_on(split).exists():
            return {}, {}
        if metric not in labelled_task(result.task).metrics:
            return {}, {}
        answers, rows = run.read_predictions(split), rows_fingerprint(result, split)
        found[rows][result.config.seed, result.config.data.seed] = answers.row_scores(metric)
        row_groups[rows] = answers.groups
    return {rows: np.stack(list(by_seed.values())) for rows, by_seed in found.items()}, row_groups


def stored_warnings(results: Results) -> list[str]:
    """Return the runs' warnings, each once, and a warning if the runs' code differs.

    Warnings that start with the same sentence are merged into that sentence.
    """
    by_start: dict[str, dict[str, str]] = defaultdict(dict)
    for run, result in results.items():
        for warning in result.warnings:
            first_sentence = re.split(r"(?<=\.) ", warning)[0]
            by_start[first_sentence][str(run)] = warning
    lines = []
    for start, by_run in by_start.items():
        wordings = set(by_run.values())
        shared = wordings.pop() if len(wordings) == 1 else start
        lines.append(f"{_abbreviate_runs(list(by_run))}: {make_printable(shared, 1000)}")
    if changed := changed_files([version for one in results.values() for version in one.code]):
        lines.append(f"These runs were trained with different code: {format_list(changed)}.")
    return lines


def _abbreviate_runs(runs: list[str]) -> str:
    """Return the first run's name with a count of the others, as in "sweep/0 and 2 more"."""
    return f"{runs[0]} and {len(runs) - 1} more" if runs[1:] else runs[0]


def differing_settings(results: list[Result]) -> list[str]:
    """Return the config keys whose values differ between the runs, and CODE if their code does.

    A key that differs only because the recipes or experiments do is left out, unless the user typed
    that key.
    """
    settings = [settings_of(result) for result in results]
    typed = typed_keys(word for result in results for word in result.overrides)
    choices = [(of_run["experiment"], of_run["recipe"]) for of_run in settings]

    def is_worth_showing(key: str) -> bool:
        # A retired key is missing from newer runs.
        values = [of_run.get(key) for of_run in settings]
        implied = len(set(zip(choices, values, strict=True))) == len(set(choices))
        return len(set(values)) > 1 and (key in {"experiment", "recipe", *typed} or not implied)

    keys = list(
        filter(is_worth_showing, dict.fromkeys(key for of_run in settings for key in of_run))
    )
    versions = [version for result in results for version in result.code]
    return [*keys, CODE] if changed_files(versions) else keys


def differing_resolved_settings(members: list[Results], shown: list[str]) -> list[str]:
    """Return the resolved settings that differ between groups of the same recipe.

    `members` holds each group's runs. Keys that are `shown` already are left out.
    """
    values = defaultdict(set)
    for runs in members:
        first = next(iter(runs.values()))
        for key in first.resolved.keys() - set(shown):
            values[key, first.choices.get("recipe")].add(_format_resolved(runs, key))
    return sorted({key for (key, _), found in values.items() if len(found) > 1})


def _format_resolved(runs: Results, key: str) -> str:
    """Return a resolved setting's value in these runs, or its range if the seeds disagree."""
    values = {result.resolved.get(key) for result in runs.values()}
    if all(type(value) in (int, float) for value in values):
        ends = (min(values), max(values))  # type: ignore[type-var]
        return " to ".join(dict.fromkeys(f"{x:.3g}" if type(x) is float else str(x) for x in ends))
    return " or ".join(sorted("unused" if value is None else str(value) for value in values))


def setting_value(result: Result, key: str) -> Any:
    """Return a run's value for one of the keys that `differing_settings` gives."""
    return result.code_hash if key == CODE else settings_of(result).get(key)


def _build_group(members: Results, shown: list[str], resolved_keys: list[str]) -> Group:
    """Summarise one setting's runs, with the config keys `shown` and the given resolved keys."""
    first, *_ = results = list(members.values())
    figures = [result.figures for result in results]
    return Group(
        settings={key: setting_value(first, key) for key in shown},
        resolved={key: _format_resolved(members, key) for key in resolved_keys},
        sentences=sentence_probabilities(results, "positive"),
        figures={
            name: Spread.from_values([of_run.get(name) for of_run in figures])
            for name in figure_names()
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
    """Return McNemar's test if the runs are two classifiers with the same test rows, or None."""
    tested = [
        rows_fingerprint(one, "test") for one in results.values() if one.test_accuracy is not None
    ]
    if not (len(results) == len(tested) == 2 and tested[0] == tested[1]):
        return None
    first, second = (run.read_predictions() for run in results)
    return mcnemar([*map(str, results)], first, second)
