import csv
import io
import shutil
from pathlib import Path

import numpy as np
import pytest

from sentilab.runs.folder import RunFolder
from sentilab.runs.predictions import StoredPredictions


@pytest.fixture
def variant(tiny_run):
    """A copy of a real run, edited to be right on the given test rows."""

    def make(name, right, seed=0, lr=0.1, test="same", column=None):
        run = RunFolder(shutil.copytree(tiny_run, Path(name)))
        result = run.read_result()
        hits = np.isin(np.arange(40), right)
        result.config.seed, result.config.trainer.lr = seed, lr
        result.config.data.text_column = column
        result.test_accuracy, result.fingerprints["test"] = hits.mean(), test
        result.write(run.result)
        StoredPredictions(np.eye(2)[hits.astype(int)], np.ones(40, int)).write(run.predictions)
        return name

    return make


def test_seeds_are_grouped_and_only_differences_are_shown(cli, variant):
    for seed, hits in enumerate([20, 24, 28]):
        variant(f"sweep/{seed}", range(hits), seed)
    arguments = "compare", "sweep", variant("other", range(40), lr=0.2)
    [found] = cli("sentilab", *arguments, "--json").json_lines()
    assert [group["settings"] for group in found["groups"]] == [
        {"trainer.lr": 0.1},
        {"trainer.lr": 0.2},
    ]
    assert found["groups"][0]["test_accuracy"] == pytest.approx({"mean": 0.6, "sd": 0.1})
    assert found["paired_test"] is None
    assert "60.00% ± 10.00" in cli("sentilab", *arguments).ok().out


@pytest.mark.parametrize(
    "first, second, p_value, verdict",
    [
        (range(20), range(1, 29), 22 / 1024, "is real: b"),
        (range(20), range(2, 23), 1, "could be chance"),
    ],
)
def test_two_runs_get_a_paired_test(cli, variant, first, second, p_value, verdict):
    arguments = "compare", variant("a", first), variant("b", second, lr=0.2)
    [found] = cli("sentilab", *arguments, "--json").json_lines()
    assert found["paired_test"]["p_value"] == pytest.approx(p_value)
    assert verdict in cli("sentilab", *arguments).ok().out


def test_different_test_rows_get_a_warning_and_no_verdict(cli, variant):
    outcome = cli("sentilab", "compare", variant("a", [1]), variant("b", [2], test="other")).ok()
    assert "different test rows" in outcome.err
    assert "McNemar" not in outcome.out


def test_settings_stay_text_in_csv_and_markdown(cli, variant):
    arguments = "compare", variant("a", [1], column="=a|<b>"), variant("b", [1, 2]), "--format"
    rows = list(csv.DictReader(io.StringIO(cli("sentilab", *arguments, "csv").ok().out)))
    assert (rows[0]["data.text_column"], float(rows[1]["test_accuracy"])) == ("'=a|<b>", 0.05)
    assert r"| =a\|\<b\> |" in cli("sentilab", *arguments, "markdown").ok().out
