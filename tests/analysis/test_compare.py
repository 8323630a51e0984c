import csv
import html
import io
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import answers_of

from sentilab.analysis.comparison import stored_warnings
from sentilab.runs.folder import RunFolder
from sentilab.runs.result import Result
from sentilab.runs.row_files import write_answers


@pytest.fixture
def variant(tiny_run):
    """Copy a real run, and edit its predictions to be right on the given test rows."""

    def make(name, right, seed=0, lr=0.1, test="same", column=None, split=42):
        run = RunFolder(shutil.copytree(tiny_run, Path(name)))
        result = run.read_result()
        hits = np.isin(np.arange(40), right)
        result.config.seed, result.config.trainer.lr = seed, lr
        result.config.data.text_column, result.config.data.seed = column, split
        result.test_accuracy, result.fingerprints["test"] = hits.mean(), test
        result.val_accuracy, result.n_val = hits.mean(), len(hits)
        result.write(run.result)
        for file in (run.predictions, run.val_predictions):
            write_answers(file, answers_of(np.eye(2)[hits.astype(int)], np.ones(40, int)))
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
        (range(20), range(1, 29), 22 / 1024, "b is the better of these two models"),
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
    latex = cli("sentilab", *arguments, "latex").ok().out
    assert r"=a\textbar{}\textless{}b\textgreater{} & 1 & 2.50\% &" in latex
    assert latex.startswith(r"\begin{tabular}") and latex.endswith("\\end{tabular}\n")


def test_two_seeds_of_one_setting_get_no_winner(cli, variant):
    shown = cli("sentilab", "compare", variant("a", range(5)), variant("b", range(35), 1)).ok().out
    assert "two seeds of one setting" in shown and "better" not in shown


def test_settings_get_verdicts_and_the_leaderboard_marks_ties(cli, variant):
    for lr, hits, seeds in [(0.1, 36, 3), (0.2, 35, 3), (0.3, 8, 3), (0.4, 4, 1)]:
        for seed in range(seeds):
            variant(f"sweep/{lr}-{seed}", range(hits + seed), seed, lr)
    [found] = cli("sentilab", "compare", "sweep", "--rank", "--json").json_lines()
    verdicts = ["tie", "worse", "worse model"]
    assert [group["versus_first"] for group in found["groups"]] == ["", *verdicts]
    assert [one["verdict"] for one in found["differences"]] == verdicts
    low, high = found["differences"][1]["interval"]
    assert low < found["differences"][1]["estimate"] == pytest.approx(-0.7) and -0.7 < high < 0


def test_compare_and_the_page_agree_when_the_test_rows_contradict_the_choice(cli, variant):
    for lr, val, test in [(0.1, 30, 38), (0.2, 31, 10)]:
        for seed in range(2):
            run = RunFolder(Path(variant(f"sweep/{lr}-{seed}", range(test), seed, lr)))
            hits = (np.arange(40) < val).astype(int)
            write_answers(run.val_predictions, answers_of(np.eye(2)[hits], np.ones(40, int)))
            run.read_result().with_figures({"val_accuracy": val / 40}).write(run.result)
    findings = [
        "The validation rows choose: trainer.lr=0.2, with a validation accuracy of 77.50%. "
        "It ties with trainer.lr=0.1.",
        "The test rows say: That choice has a test accuracy of 25.00%. "
        "It is worse than trainer.lr=0.1.",
        "To settle the tie: ",
    ]
    cli("sentilab", "report", "sweep", "-o", "page.html").ok()
    page = html.unescape(re.sub("<.*?>", "", Path("page.html").read_text(encoding="utf-8")))
    shown = [cli("sentilab", "compare", "sweep", *flags).ok().out for flags in ([], ["--rank"])]
    assert all(finding in text for finding in findings for text in (page, *shown))


def test_a_model_without_a_record_of_its_rows_gets_a_caution(cli, tiny_run):
    shutil.copytree(tiny_run / "model", "bare", ignore=shutil.ignore_patterns("seen_texts.npz"))
    Path("rows.csv").write_text("text,label\nA fine film.,positive\nA dull one.,negative\n")
    shown = cli("sentilab", "compare", "bare", tiny_run, "--data=rows.csv").ok().out
    assert "The old model has no record" in shown and "The new model has no" not in shown


def test_runs_on_other_splits_are_grouped_and_paired_by_split(cli, variant):
    for split in range(4):
        variant(f"sweep/a{split}", range(30 + 3 * split), test=str(split), split=split)
        variant(f"sweep/b{split}", range(3 * split), lr=0.2, test=str(split), split=split)
    outcome = cli("sentilab", "compare", "sweep", "--json")
    [found] = outcome.json_lines()
    assert [len(group["runs"]) for group in found["groups"]] == [4, 4]
    assert [one["verdict"] for one in found["differences"]] == ["worse"]
    assert "different test rows" not in outcome.err


def test_warnings_that_differ_only_after_their_first_sentence_are_shown_once():
    results = {
        RunFolder(Path(name)): Result(warnings=["Cut. Raise it.", f"Seen. It scores {name}."])
        for name in "ab"
    }
    assert stored_warnings(results) == ["a and 1 more: Cut. Raise it.", "a and 1 more: Seen."]
