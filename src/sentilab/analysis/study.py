"""A study reports each setting's mean over its seeds, with a 95% interval for that mean."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean, stdev
from typing import Any, NamedTuple

from sentilab.analysis.comparison import differing_settings, setting_value
from sentilab.data.imdb import TUTORIAL_SENTENCES
from sentilab.metrics import METRICS, SIGNIFICANCE, formatted, measured_on
from sentilab.runs.ranking import Results, group_by_setting
from sentilab.runs.result import Result

THIRD_SENTENCE = TUTORIAL_SENTENCES[2]
TITLES = {"data.train_size": "Training rows", "trainer.lr": "Learning rate"}


class Estimate(NamedTuple):
    """An Estimate is a mean over seeds, with its 95% t interval if the seeds' values differ."""

    mean: float
    interval: tuple[float, float] | None

    @classmethod
    def from_values(cls, values: Sequence[float], is_share: bool) -> "Estimate":
        """Estimate the mean of the values. The interval of a share stays within 0 and 1."""
        from scipy.special import stdtrit

        mean = fmean(values)
        if len(set(values)) < 2:  # One seed, or a model that no seed changes, shows no spread.
            return cls(mean, None)
        quantile = float(stdtrit(len(values) - 1, 1 - SIGNIFICANCE / 2))
        radius = quantile * stdev(values) / math.sqrt(len(values))
        low, high = mean - radius, mean + radius
        return cls(mean, (max(0.0, low), min(1.0, high)) if is_share else (low, high))

    def cells(self, write: Callable[[float], str]) -> list[str]:
        """Return the mean and the interval as two cells of a table."""
        return [write(self.mean), " to ".join(map(write, self.interval or ()))]


@dataclass
class Setting:
    """A setting is a set of runs that differ only in their seeds."""

    values: dict[str, Any]  # It has a value for each key in which the settings differ.
    results: list[Result]

    def score(self, split: str, metric: str) -> Estimate:
        """Return the setting's mean score on one split."""
        scores = [result.score(split, metric) for result in self.results]
        return Estimate.from_values(
            scores, is_share=not METRICS[metric].is_error and metric != "spearman"
        )

    def third_sentence(self) -> list[float]:
        """Return each run's probability that the tutorial's third sentence is negative."""
        answers = (answer for result in self.results for answer in result.sentences)
        return [a["probabilities"]["negative"] for a in answers if a["text"] == THIRD_SENTENCE]


def group_into_settings(results: Results) -> list[Setting]:
    """Group runs into settings, sorted by their values where those are numbers."""
    keys = differing_settings(list(results.values()))
    groups = [list(group.values()) for group in group_by_setting(results)]
    settings = [
        Setting({key: setting_value(runs[0], key) for key in keys}, runs) for runs in groups
    ]
    for key in reversed(keys):
        if all(type(setting.values[key]) in (int, float) for setting in settings):
            settings.sort(key=partial(_value_at, key))
    return settings


def _value_at(key: str, setting: Setting) -> Any:
    return setting.values[key]


def have_third_sentence(settings: list[Setting]) -> bool:
    """Return whether every run has answered the tutorial's third sentence, as runs on IMDB do."""
    return all(len(setting.third_sentence()) == len(setting.results) for setting in settings)


def study_table(settings: list[Setting], split: str, metric: str) -> list[list[str]]:
    """Return a header, and a row for each setting with its score and its answer to sentence 3."""
    with_sentence = have_third_sentence(settings)
    header = [*map(axis_title, settings[0].values), "Seeds", measured_on(split, metric)]
    rows = [[*header, "95% interval"]]
    if with_sentence:
        rows[0] += ["Sentence 3: P(negative)", "95% interval", "Seeds right"]
    for setting in settings:
        row = [*("null" if value is None else str(value) for value in setting.values.values())]
        row += [str(len(setting.results))]
        row += setting.score(split, metric).cells(lambda score: formatted(metric, score))
        if with_sentence:
            shares = setting.third_sentence()
            row += Estimate.from_values(shares, is_share=True).cells("{:.0%}".format)
            row += [f"{sum(share > 0.5 for share in shares)} of {len(shares)}"]
        rows.append(row)
    return rows


def axis_title(key: str) -> str:
    """Return the title of a column or an axis for a config key. Common keys are put in words."""
    return f"{TITLES[key]} ({key})" if key in TITLES else key
