"""These tests follow a ladder, a sweep that adds one change at a time, from YAML to report."""

import html
import re
import shlex
from itertools import pairwise
from pathlib import Path

import pytest
from matplotlib.text import Text
from support import TINY, in_browser, interrupt_once, result_of, same_weights

from sentilab.analysis.ladder import read_ladder
from sentilab.analysis.report import plots
from sentilab.analysis.report.ladder_page import ladder_plot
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
    assert "1. <b>A $rate$, v1.0" in cli(*CLIMB, "seed=0,1", *sizes).ok().out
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
    assert view["images"] == 1 and "<b>A $rate$" in view["text"]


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


def test_labels_of_crowded_rungs_do_not_overlap():
    rungs = {f"{n}. A rather long name": (50 + n, [0.9 + n / 1000]) for n in range(1, 9)}
    with plots.report_style():
        image = ladder_plot({"0. Start": (3000, [0.8]), **rungs}, None, "test", "accuracy")
        image.figure.draw_without_rendering()
        boxes = [Text.get_window_extent(label) for label in image.figure.axes[0].texts]
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * 9
