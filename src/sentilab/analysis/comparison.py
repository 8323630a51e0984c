"""Runs side by side: what differs, and whether it matters."""

import statistics
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from sentilab.config import flatten
from sentilab.runs.folder import RunFolder
from sentilab.runs.result import Result, typed_keys
from sentilab.utils.text import printable

SIGNIFICANCE = 0.05
NO_VALIDATION = (
    "Not ranked: some runs have no validation rows, and test rows must not pick a winner. "
    "Add data.val_size=0.1 to get some."
)
OTHER_YARDSTICKS = (
    "These runs differ in their task, vocabulary or masking, so their figures cannot be ranked."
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
        return f"{self.mean:.2%}" + ("" if self.sd is None else f" ± {100 * self.sd:.2f}")

    def as_loss(self) -> str:
        return f"loss {self.mean:.3f}" + ("" if self.sd is None else f" ± {self.sd:.3f}")


@dataclass
class Group:
    """Runs that differ in their seed alone."""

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
    val_loss: Spread | None = None  # of language models, in place of accuracy
    test_loss: Spread | None = None

    def shortfall(self) -> float | None:
        """On validation rows. Less is better."""
        if self.val_accuracy:
            return 1 - self.val_accuracy.mean
        return self.val_loss.mean if self.val_loss else None


@dataclass
class PairedTest:
    """McNemar's exact test, on the rows that just one of two runs gets right."""

    runs: list[str]
    only_right: list[int]
    rows: int
    p_value: float

    def __str__(self) -> str:
        first, second = self.only_right
        better = self.runs[second > first]
        verdict = (
            f"The difference is real: {better} is the better of these two models"
            if self.p_value < SIGNIFICANCE
            else "The difference could be chance"
        )
        return (
            f"Of {self.rows:,} test rows, {first:,} are right only in {self.runs[0]} and "
            f"{second:,} only in {self.runs[1]}. {verdict} (McNemar's p = {self.p_value:.2g})."
        )


@dataclass
class Comparison:
    groups: list[Group]
    ranked: bool  # on validation rows, the best first
    warnings: list[str]
    paired_test: PairedTest | None

    def table(self) -> list[list[str]]:
        """A header, then a row for each group."""
        header = [*self.groups[0].settings, "Seeds", "Validation", "Test", "Seconds", "Parameters"]
        rows = [[*header, "Train + val", "Unlabeled", "Run"]]
        for group in self.groups:
            rows.append(
                [
                    *("null" if value is None else str(value) for value in group.settings.values()),
                    str(len(group.seeds)),
                    _cell(group.val_accuracy, group.val_loss),
                    _cell(group.test_accuracy, group.test_loss),
                    f"{group.seconds:,.0f}",
                    f"{group.parameters:,}",
                    f"{group.n_train:,} + {group.n_val:,}",
                    f"{group.n_unlabeled:,}",
                    _first_of(group.runs),
                ]
            )
        ranks = ["Rank", *map(str, range(1, len(rows)))]
        return (
            [[rank, *row] for rank, row in zip(ranks, rows, strict=True)] if self.ranked else rows
        )


def _cell(accuracy: Spread | None, loss: Spread | None) -> str:
    return loss.as_loss() if loss else str(accuracy or "none")


def _yardstick(result: Result) -> object:
    """Runs with the same one have figures on the same scale."""
    config = result.config
    if result.labels:
        return result.task
    # A trained vocabulary follows from the training text.
    texts = [
        result.fingerprints[s] for s in ("train", "unlabeled") if config.tokenizer.name == "trained"
    ]
    multiple = 1 if config.model.causal else config.trainer.masking_multiple
    return repr([result.task, config.tokenizer, texts, config.trainer.token_masking, multiple])


def compare(runs: list[RunFolder], rank: bool = False) -> Comparison:
    results = {run: run.read_finished() for run in runs}
    shown = differing_settings(list(results.values()))
    members = defaultdict(list)
    for run, result in results.items():
        # The fingerprints keep apart two runs on a file that was edited between them.
        members[repr([settings_of(result), result.fingerprints])].append(run)
    groups = [_group(group, [results[run] for run in group], shown) for group in members.values()]

    def differ(split: str) -> bool:
        return len({result.fingerprints[split] for result in results.values()}) > 1

    warnings = _stored_warnings(results)
    if differ("test"):
        warnings.append("These runs have different test rows, so compare their results with care.")
    alike = len(set(map(_yardstick, results.values()))) == 1
    ranked = rank and alike and all(group.shortfall() is not None for group in groups)
    if not alike:
        warnings.append(OTHER_YARDSTICKS)
    elif ranked:
        groups.sort(key=lambda group: group.shortfall() or 0)
        if differ("val"):
            warnings.append("These runs have different validation rows, so the ranks are rough.")
    elif rank:
        warnings.append(NO_VALIDATION)
    classifiers = all(result.labels and result.n_test for result in results.values())
    paired = paired_test(*runs) if classifiers and len(runs) == 2 and not differ("test") else None
    return Comparison(groups, ranked, warnings, paired)


def _stored_warnings(results: dict[RunFolder, Result]) -> list[str]:
    """Each once, with the runs that have it."""
    holders = defaultdict(list)
    for run, result in results.items():
        for warning in result.warnings:
            holders[printable(warning, 1000)].append(str(run))
    return [f"{_first_of(runs)}: {warning}" for warning, runs in holders.items()]


def _first_of(runs: list[str]) -> str:
    return runs[0] + f" and {len(runs) - 1} more" * (len(runs) > 1)


def settings_of(result: Result) -> dict[str, Any]:
    choices = {group: result.choices.get(group) for group in ("experiment", "recipe")}
    return choices | {key: value for key, value in flatten(result.config).items() if key != "seed"}


def differing_settings(results: list[Result]) -> list[str]:
    """Without the many keys that differ only because the recipes or experiments do."""
    settings = [settings_of(result) for result in results]
    typed = typed_keys(word for result in results for word in result.overrides)
    choices = [(own["experiment"], own["recipe"]) for own in settings]

    def is_news(key: str) -> bool:
        values = [own[key] for own in settings]
        implied = len(set(zip(choices, values, strict=True))) == len(set(choices))
        return len(set(values)) > 1 and (key in {"experiment", "recipe", *typed} or not implied)

    return list(filter(is_news, settings[0]))


def _group(runs: list[RunFolder], results: list[Result], shown: list[str]) -> Group:
    first = results[0]
    return Group(
        settings={key: settings_of(first)[key] for key in shown},
        runs=[str(run) for run in runs],
        seeds=[result.config.seed for result in results],
        val_accuracy=Spread.of([result.val_accuracy for result in results]),
        test_accuracy=Spread.of([result.test_accuracy for result in results]),
        seconds=statistics.fmean(result.seconds for result in results),
        parameters=first.parameters,
        n_train=first.n_train,
        n_val=first.n_val,
        n_unlabeled=first.n_unlabeled,
        val_loss=Spread.of([result.val_loss for result in results]),
        test_loss=Spread.of([result.test_loss for result in results]),
    )


def paired_test(one: RunFolder, other: RunFolder) -> PairedTest:
    first, second = (run.read_predictions().are_right() for run in (one, other))
    return mcnemar([str(one), str(other)], first, second)


def mcnemar(names: list[str], first: np.ndarray, second: np.ndarray) -> PairedTest:
    """`first` and `second` say which rows each model gets right."""
    from scipy.stats import binomtest

    only = [int((first & ~second).sum()), int((second & ~first).sum())]
    p_value = float(binomtest(only[0], sum(only)).pvalue) if any(only) else 1.0
    return PairedTest(names, only, len(first), p_value)
