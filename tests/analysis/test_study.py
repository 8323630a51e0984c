"""A sweep must end in a table and a plot that can go into a paper."""

import re
from pathlib import Path
from statistics import fmean

import pytest
from scipy import stats
from support import TINY, in_browser, result_of

from sentilab.analysis.latex import as_latex
from sentilab.analysis.report.sweep_page import sweep_page
from sentilab.analysis.report.sweep_plots import differing_parts
from sentilab.launch.compose import plan


@pytest.mark.slow
def test_the_tutorials_study_is_one_sweep_and_one_report(cli, small_imdb, monkeypatch):
    monkeypatch.setenv("IMDB_PATH", str(small_imdb))
    small = "data.train_size=80,20", "data.test_size=40", "tokenizer=trained", *TINY[3:]
    cli("train", "sweep=tutorial", *small, "trainer.lr=0.02", "hydra.sweep.dir=study").ok()
    cli("sentilab", "report", "study", "--plots", "pdf").ok()
    assert Path("study/report_plots/data.train_size.pdf").exists()

    results = [result_of(f"study/{number}") for number in range(6)]
    small_ones = [one for one in results if one["n_train"] == 20]
    accuracies = [one["test_accuracy"] for one in small_ones]
    negative = [one["sentences"][2]["probabilities"]["negative"] for one in small_ones]
    low, high = stats.t.interval(0.95, 2, fmean(accuracies), stats.sem(accuracies))
    study = sweep_page(Path("study"))["study"]
    _, first, second = study["table"]
    assert first[:4] == ["20", "3", f"{fmean(accuracies):.2%}", f"{low:.2%} to {high:.2%}"]
    assert (first[4], second[0]) == (f"{fmean(negative):.0%}", "80")
    assert first[6] == f"{sum(share > 0.5 for share in negative)} of 3"
    assert first[3].replace("%", r"\%") in Path("study/report_plots/table.tex").read_text()

    top, bottom = study["figures"]["data.train_size"].figure.axes
    assert (top.get_ylabel(), bottom.get_ylabel()) == ("Test accuracy", "Sentence 3: P(negative)")
    assert "Training rows" in bottom.get_xlabel()
    _, _, [bars] = top.containers[0]
    assert bars.get_segments()[0][:, 1] == pytest.approx([low, high])

    assert f"{1 - fmean(negative):.1%} ±" in cli("sentilab", "compare", "study").ok().out
    rates = [
        one["suites"][0]["rate"] for one in cli("sentilab", "probe", "study", "--json").json_lines()
    ]
    last_line = cli("sentilab", "probe", "study").ok().out.splitlines()[-1]
    assert re.match(rf"data.train_size=20 +3 +{fmean(rates[3:]):.2%}", last_line)
    assert "Seeds right" in in_browser("study/report.html")["text"]


def test_settings_that_follow_the_data_are_shown_where_they_differ(cli, monkeypatch):
    monkeypatch.setattr(
        "sentilab.recipes.stages.budget.is_lsa_worthwhile", lambda rows, _: len(rows) > 99
    )
    sizes = "recipe=transformer", "data.train_size=50,200", "hydra.sweep.dir=sweep"
    assert "model.lsa_width" in cli("train", "-m", *TINY, *sizes).ok().out
    [found] = cli("sentilab", "compare", "sweep", "--json").json_lines()
    assert [group["resolved"]["model.lsa_width"] for group in found["groups"]] == ["0", "64"]
    assert "trainer.epochs" not in found["groups"][0]["resolved"]
    assert "resolved model.lsa_width" in cli("sentilab", "compare", "sweep", "--format=csv").out


def test_positional_encodings_never_swamp_the_token_embeddings():
    for job in plan(["sweep=architecture", "model.norm=pre", "model.ffn=relu"]).jobs:
        assert job.config.model.scale_embeddings == (job.config.model.positions == "sinusoidal")


def test_latex_has_booktabs_rules_and_aligned_numbers():
    rows = [["Name", "Score", "Gap"], ["a_b", "91.20% ± 10.31", "-0.50"], ["c", "8.00%", "+12.25"]]
    assert as_latex([*rows, ["d", "7.00% ± 0.20", "+1.00"]]).splitlines() == [
        r"\begin{tabular}{lrr}",
        r"\toprule",
        r"Name & Score & Gap \\",
        r"\midrule",
        r"a\_b & 91.20\% $\pm$ 10.31 & $-$0.50 \\",
        r"c & 8.00\%\phantom{ $\pm$ 10.31} & +12.25 \\",
        r"d & 7.00\% $\pm$ \phantom{0}0.20 & +1.00 \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


def test_a_long_name_keeps_the_part_that_differs(cli):
    folders = [f"{'long_' * 20}{end}_{'name' * 5}" for end in ("first", "other")]
    for folder, rate in zip(folders, (0.01, 0.001), strict=True):
        cli("train", *TINY, f"trainer.lr={rate}", f"hydra.run.dir={folder}").ok()
    shown = cli("sentilab", "compare", *folders).ok().out
    assert all(folder in shown.partition("\n\n")[0] for folder in folders)
    assert ["first" in label for label in differing_parts(folders)] == [True, False]


def test_the_summary_counts_the_parameters_without_embeddings(cli):
    shown = cli("train", *TINY, "recipe=reference", "model.num_layers=1").ok().out
    attention, feed_forward, norms, head = 4 * 16 * 17, 32 * 17 + 16 * 33, 4 * 16, 2 * 17
    assert f"({attention + feed_forward + norms + head:,} without embeddings)" in shown
