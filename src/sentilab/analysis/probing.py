"""This module probes a model's behaviour with suites of cases whose right answers are known."""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from sentilab.analysis.comparison import Spread, compare
from sentilab.analysis.label_matching import is_sentiment, match_labels
from sentilab.analysis.probe_cases import Case, built_in_suites
from sentilab.config import FileOptions
from sentilab.data.labels import label_key
from sentilab.errors import UserError
from sentilab.inference.predictor import Predictor
from sentilab.metrics import wilson_interval
from sentilab.readers.records import read_file
from sentilab.runs.folder import RunFolder


@dataclass
class ProbeAnswer:
    """A ProbeAnswer is the model's answer to one text of a failed case."""

    text: str
    expected: str
    label: str | None
    confidence: float | None
    # It is "wrong" for a wrong label, or "changed" if the labels only had to agree and did not.
    remark: str = ""


@dataclass
class SuiteResult:
    """A SuiteResult holds a suite's pass rate, its 95% interval and the failed cases."""

    suite: str
    cases: int
    passed: int  # A pair passes only if both of its texts do.
    rate: float
    interval: tuple[float, float]
    failures: list[list[ProbeAnswer]]


def custom_suite(path: Path, options: FileOptions) -> tuple[list[Case], list[str]]:
    """Read each row of a labelled file as a case, and return the cases and the reader's notes."""
    records = read_file(path, options)
    pairs = zip(records.texts, records.labels, strict=True)
    return [Case((text,), (label,)) for text, label in pairs], records.notes


def probe(predictor: Predictor, custom: dict[str, list[Case]] | None = None) -> list[SuiteResult]:
    """Run the built-in suites if the model's labels are sentiments, then the `custom` suites."""
    if not predictor.task.is_single_label:
        raise UserError(
            "Probes are for classes, and this model does not give each text exactly one. "
            "Measure it with `sentilab evaluate`."
        )
    suites = (built_in_suites() if is_sentiment(predictor.labels) else {}) | (custom or {})
    return [_run_suite(predictor, name, cases) for name, cases in suites.items()]


def rates_by_setting(found: dict[Path, list[SuiteResult]]) -> list[list[str]]:
    """Return a table of each suite's pass rate, as the mean and SD over each setting's seeds."""
    runs = [RunFolder(path) for path in found if RunFolder(path).is_finished()]
    groups = {one.name: [*map(Path, one.runs)] for one in compare(runs).groups} if runs else {}
    groups |= {str(path): [path] for path in found if RunFolder(path) not in runs}
    rates = {path.resolve(): {one.suite: one.rate for one in found[path]} for path in found}
    suites = list(dict.fromkeys(suite for of_model in rates.values() for suite in of_model))
    rows = [["Pass rate by setting", "Seeds", *suites]]
    for name, paths in groups.items():
        spreads = (
            Spread.from_values([rates[p.resolve()].get(suite) for p in paths]) for suite in suites
        )
        rows.append([name, str(len(paths)), *(s.as_text("accuracy") if s else "" for s in spreads)])
    return rows


def _run_suite(predictor: Predictor, suite: str, cases: list[Case]) -> SuiteResult:
    """Predict every case of a suite, and return the pass rate and the failures."""
    wanted = [label for case in cases for label in case.expected or ()]
    names = match_labels(wanted, predictor.labels) if wanted else {}
    if unknown := sorted(set(names.values()) - set(predictor.labels)):
        raise UserError(f"{suite} expects labels that the model lacks: {', '.join(unknown[:10])}.")
    predictions = iter(predictor.predict(text for case in cases for text in case.texts))
    failures = []
    for case in cases:
        found = list(islice(predictions, len(case.texts)))
        expected = [names[label_key(label)] for label in case.expected or ()]
        expected = expected or [str(found[0].label)] * len(found)
        if [answer.label for answer in found] != expected:
            fault = "wrong" if case.expected else "changed"
            failures.append(
                [
                    ProbeAnswer(
                        a.text, label, a.label, a.confidence, "" if a.label == label else fault
                    )
                    for a, label in zip(found, expected, strict=True)
                ]
            )
    passed = len(cases) - len(failures)
    rate = passed / len(cases)
    return SuiteResult(suite, len(cases), passed, rate, wilson_interval(rate, len(cases)), failures)
