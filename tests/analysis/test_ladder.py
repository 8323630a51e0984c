"""These tests follow a ladder, a sweep that adds one change at a time, from YAML to report."""

import html
import re
import shlex
import shutil
from itertools import pairwise
from pathlib import Path

import pytest
from support import TINY, in_browser, interrupt_once, result_of, same_weights

from sentilab.analysis.ladder import Ladder, Rung, read_ladder
from sentilab.analysis.verdicts import Difference
from sentilab.config import flatten
from sentilab.launch.compose import config_for, plan
from sentilab.runs.folder import RunFolder
from sentilab.training.trainer import Trainer

ROOT = Path(__file__).parents[2]
MINE = """# @package _global_
ladder:
  baseline: [recipe=nbsvm]
  rungs:
    Barely learning: [recipe=transformer, trainer.lr=1e-9, trainer.embedding_lr=0]
    <b>A $rate$, v1.0: [trainer.lr=3e-3, trainer.embedding_lr=0.1]
    Mean pooling: [model.pooling=mean]
"""
IDLE = """# @package _global_
ladder:
  rungs:
    The start: [recipe=transformer, model.lsa_width=0]
    Overruled: [model.pooling=mean]
    Unread: [model.experts=4]
    Too few texts: [model.lsa_width=null]
    Applied: [model.ngram_buckets=2097151, trainer.lr=1e-2]
"""
CLIMB = "train", "--config-dir=mine", "sweep=mine", *TINY, "hydra.sweep.dir=ladder"


def write_ladder(text=MINE):
    Path("mine/sweep").mkdir(parents=True)
    Path("mine/sweep/mine.yaml").write_text(text)


def test_the_shipped_ladder_climbs_from_the_tutorial_to_the_recipe():
    *rungs, baseline = plan(["sweep=ladder"]).jobs
    configs = [flatten(job.config) for job in rungs]
    tutorial = flatten(config_for("experiment=full"))
    assert {key for key in tutorial if tutorial[key] != configs[0][key]} == {
        "data.val_size",
        "trainer.test_every_epoch",
        "steps.logit_adjustment",
    }
    assert rungs[-2].config == config_for("recipe=transformer")
    assert rungs[-1].config == config_for("recipe=transformer", "data.unlabeled=true")
    assert baseline.config == config_for("recipe=nbsvm")
    assert all(lower != upper for lower, upper in pairwise(configs))


def test_the_ladders_docs_page_lists_every_rung():
    lesson = (ROOT / "docs" / "ladder.md").read_text(encoding="utf-8")
    for number, job in enumerate(plan(["sweep=ladder"]).jobs[:-1]):
        assert f"### {number}. {job.rung}\n" in lesson


def test_overrides_apply_to_every_rung_but_only_data_overrides_to_the_baseline():
    typed = "data.train_size=500", "model.num_layers=3", "seed=4,5"
    *rungs, baseline = plan(["sweep=ladder", *typed]).jobs
    assert {(job.config.data.train_size, job.config.model.num_layers) for job in rungs} == {
        (500, 3)
    }
    assert [job.config.seed for job in rungs] == [4, 5] * (len(rungs) // 2)
    assert baseline.config == config_for("recipe=nbsvm", typed[0])


def test_a_users_ladder_gets_a_figure_gains_and_commands(cli):
    write_ladder()
    sizes = "data.train_size=1500", "data.test_size=400"
    printed = cli(*CLIMB, "seed=0,1", *sizes).ok().out
    assert "Rung 1 (<b>A $rate$, v1.0) gained most" in printed and "no effect" not in printed
    ladder = read_ladder(RunFolder(Path("ladder")))
    assert [rung.change for rung in ladder.rungs[1:]] == [
        ["trainer.lr=0.003", "trainer.embedding_lr=0.1"],
        ["model.pooling=mean"],
    ]
    scores = [result_of(f"ladder/{job}")["test_accuracy"] for job in range(4)]
    assert ladder.gain(1).estimate == pytest.approx((sum(scores[2:]) - sum(scores[:2])) / 2)
    low, high = ladder.gain(1).interval
    assert max(0, low) < ladder.gain(1).estimate < high

    cli("sentilab", "report", "ladder").ok()
    assert Path("ladder/report_plots/ladder.png").read_bytes().startswith(b"\x89PNG")
    figure = html.unescape(Path("ladder/report_plots/ladder.svg").read_text(encoding="utf-8"))
    assert "1. <b>A $rate$, v1.0" in figure and "recipe=nbsvm" in figure
    page = Path("ladder/report.html").read_text(encoding="utf-8")
    last = html.unescape(re.findall("<pre>(.*)</pre>", page)[-1])
    cli(*shlex.split(last), "hydra.run.dir=again").ok()
    assert same_weights("ladder/4", "again")
    view = in_browser("ladder/report.html")
    assert view["images"] == 1 and "(<b>A $rate$, v1.0) gained most" in view["text"]


def test_an_unfinished_rung_is_named_and_the_ladder_resumes(cli, monkeypatch):
    write_ladder()
    with monkeypatch.context() as patch:
        interrupt_once(patch, Trainer, "fit", call=2)
        assert "resume=ladder" in cli(*CLIMB).err
    cli("sentilab", "report", "ladder").ok()
    assert Path("ladder/report.html").read_text(encoding="utf-8").count("not finished") == 3
    assert "not finished" not in cli("train", "resume=ladder").ok().out


def test_a_ladder_with_two_settings_on_a_rung_is_reported_as_a_sweep(cli):
    write_ladder()
    words = "data.max_length=8,16", "trainer.epochs=1", "data.val_size=30"
    assert "Rank" in cli(*CLIMB, *words).ok().out


@pytest.mark.parametrize(
    ("rungs", "cause"),
    [
        ("{a: [model.poling=mean]}", "model.pooling"),
        ("{a: [mean]}", "'mean' is not a setting"),
        ("{a: model.pooling=mean}", "list"),
        ("{a: {model.pooling: mean}}", "list"),
        ("{baseline: [seed=1]}", "ladder.baseline"),
    ],
)
def test_a_faulty_ladder_is_refused_before_any_run(cli, rungs, cause):
    write_ladder(f"# @package _global_\nladder: {{rungs: {rungs}}}")
    cli(*CLIMB).refused(cause)
    assert not Path("ladder").exists()


@pytest.mark.slow
def test_a_rung_that_changes_nothing_gets_a_warning_and_no_gain(cli):
    write_ladder(IDLE)
    printed = cli(*CLIMB, "model.pooling=attention").ok().out
    assert re.search(r"1 \(Overruled\) changed nothing\. .*command line", printed)
    assert re.search(r"2 \(Unread\) changed nothing\. .*model\.ffn=moe", printed)
    assert re.search(r"3 \(Too few texts\) changed nothing\. .*model\.lsa_width=null", printed)
    gains = [row[2] for row in read_ladder(RunFolder(Path("ladder"))).table()[1:]]
    assert gains[:4] == ["", "no effect", "no effect", "no effect"] and gains[4][0] in "+-"
    cli("sentilab", "report", "ladder").ok()
    assert Path("ladder/report.html").read_text(encoding="utf-8").count("changed nothing") == 3


@pytest.mark.parametrize(
    ("metric", "gains", "outcome", "expected"),
    [
        ("accuracy", [0.01, 0.05], "better", r"Rung 2 \(c\) gained most: \+5\.00 points [^R]*$"),
        ("accuracy", [0.045, 0.05], "better", r"Rung 2.* Rung 1 \(b\) may have gained as much"),
        ("accuracy", [0.005, -0.2], "tie", r"Rung 1.* may be chance"),
        ("accuracy", [-0.1, -0.2], "worse", "No rung is better"),
        ("mae", [-0.1, 0.2], "better", r"Rung 1 \(b\) gained most: -0\.100 \("),
    ],
)
def test_the_verdict_names_the_largest_gain(monkeypatch, metric, gains, outcome, expected):
    found = [Difference(["x"], metric, gain, [gain - 0.01, gain + 0.01], outcome) for gain in gains]
    monkeypatch.setattr(Ladder, "gain", lambda _, number: [None, *found][number])
    ladder = Ladder([Rung(name, [], {}) for name in "abc"], None, "test", metric)
    assert re.match(expected, ladder.verdict())


@pytest.mark.slow
def test_a_second_ladder_is_a_second_line_and_the_page_fits_on_paper(cli):
    write_ladder(IDLE)
    cli(*CLIMB).ok()
    cli(*CLIMB[:-1], "model.num_layers=0", "hydra.sweep.dir=bare").ok()
    cli("sentilab", "report", "ladder", "bare").ok()
    figure = Path("comparison_plots/ladder.svg").read_text(encoding="utf-8")
    assert ">ladder<" in figure and ">bare (model.num_layers=0)<" in figure
    full, bare = (result_of(f"{folder}/0")["test_accuracy"] for folder in ("ladder", "bare"))
    row = f"0. The start\t{full:.2%}\t{bare:.2%}\t{100 * (full - bare):+.2f}"
    assert row in in_browser("comparison.html")["text"]

    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium") or shutil.which("google-chrome")
        )
        page = browser.new_page(viewport={"width": 680, "height": 900})  # This is A4 less margins.
        page.goto(Path("comparison.html").resolve().as_uri())
        overflows = "boxes => boxes.map(box => box.scrollWidth - box.clientWidth)"
        assert max(page.eval_on_selector_all(".scrolls", overflows)) > 0  # A screen can scroll.
        page.emulate_media(media="print")
        assert set(page.eval_on_selector_all(".scrolls", overflows)) == {0}
