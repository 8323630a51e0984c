"""This module reports each setting's mean over its seeds, with a 95% interval for that mean."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from sentilab.analysis.comparison import Spread, differing_settings, format_value, setting_value
from sentilab.analysis.example_sentences import THIRD_SENTENCE, sentence_probabilities
from sentilab.metrics import formatted, measured_on
from sentilab.runs.ranking import Results, group_by_setting
from sentilab.runs.result import Result

SHARE = "accuracy"  # A probability has the same range as this metric.
TITLES = {"data.train_size": "Training rows", "trainer.lr": "Learning rate"}


def mean_and_interval(values: list[float], metric: str) -> tuple[float, tuple[float, float] | None]:
    """Return the mean of the seeds' values, and its 95% interval if the values differ."""
    spread = Spread.from_values(values)
    assert spread is not None
    return spread.mean, spread.interval(len(values), metric)


@dataclass
class Setting:
    """A setting is a set of runs that differ only in their seeds."""

    values: dict[str, Any]  # It has a value for each key in which the settings differ.
    results: list[Result]

    def scores(self, split: str, metric: str) -> list[float]:
        """Return each run's score on one split."""
        return [result.score(split, metric) for result in self.results]

    def third_sentence(self) -> list[float]:
        """Return each run's probability that THIRD_SENTENCE, a mixed review, is negative."""
        return sentence_probabilities(self.results, "negative").get(THIRD_SENTENCE, [])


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
    """Return whether every run has stored a prediction for THIRD_SENTENCE, as runs on IMDB do."""
    return all(len(setting.third_sentence()) == len(setting.results) for setting in settings)


def study_table(settings: list[Setting], split: str, metric: str) -> list[list[str]]:
    """Return a header, and a row for each setting with its mean score and that mean's interval.

    If every run has predicted THIRD_SENTENCE, further columns show those predictions.
    """
    with_sentence = have_third_sentence(settings)
    header = [*map(axis_title, settings[0].values), "Seeds", measured_on(split, metric)]
    rows = [[*header, "95% interval"]]
    if with_sentence:
        rows[0] += ["Sentence 3: P(negative)", "95% interval", "Seeds right"]
    for setting in settings:
        row = [*map(format_value, setting.values.values()), str(len(setting.results))]
        row += _cells(setting.scores(split, metric), metric, partial(formatted, metric))
        if with_sentence:
            shares = setting.third_sentence()
            row += _cells(shares, SHARE, "{:.0%}".format)
            row += [f"{sum(share > 0.5 for share in shares)} of {len(shares)}"]
        rows.append(row)
    return rows


def _cells(values: list[float], metric: str, write: Callable[[float], str]) -> list[str]:
    """Return the mean of the seeds' values and its interval, as two cells of a table."""
    mean, interval = mean_and_interval(values, metric)
    return [write(mean), " to ".join(map(write, interval or ()))]


def axis_title(key: str) -> str:
    """Return the title of a column or an axis for a config key. Common keys are put in words."""
    return f"{TITLES[key]} ({key})" if key in TITLES else key
