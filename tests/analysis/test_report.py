import html
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from labelled_rows import write_csv
from matplotlib.collections import PathCollection
from support import TINY, answers_of, in_browser, same_weights

from sentilab.analysis.report import plots
from sentilab.analysis.report.learning_curves import learning_curves, with_one_validation_line
from sentilab.analysis.report.overfitting import judge_overfitting
from sentilab.analysis.report.run_page import run_page
from sentilab.analysis.report.sweep_page import sweep_page
from sentilab.inference.explain import Word
from sentilab.runs.folder import RunFolder
from sentilab.runs.result import Result

MARKUP = "<script>document.title='ran'</script><img src=x> $a^$ &amp;"


def test_a_runs_page_fits_a_phone_and_shows_markup_as_text(cli):
    labels = "<b>$yes^$</b>", "아니오"
    rows = (f"{MARKUP} {'w' * 200} review {n},{labels[n % 2]}" for n in range(60))
    Path("data.csv").write_text("\n".join(["text,label", *rows]), encoding="utf-8")
    sizes = "data.train_size=40", "data.test_size=12"
    cli("train", *TINY, *sizes, "data.path=data.csv", "hydra.run.dir=run").ok()
    assert cli("sentilab", "report", "run").ok().out.strip() == str(Path("run/report.html"))
    source = Path("run/report.html").read_text(encoding="utf-8")
    assert "<script" not in source
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)', source))
    view = in_browser("run/report.html")
    assert MARKUP in view["text"]
    assert labels[0] in view["text"]
    # The images are the curves, the test plots and the attention maps.
    assert view["images"] == 2 + 4 + 1


def test_the_command_in_the_page_repeats_the_run(cli, tiny_run):
    cli("sentilab", "report", tiny_run, "-o", "page.html").ok()
    page = Path("page.html").read_text(encoding="utf-8")
    assert "late verdict" in page
    command = html.unescape(re.search("<pre>(.*)</pre>", page)[1])
    cli(*shlex.split(command), "hydra.run.dir=again").ok()
    assert same_weights(tiny_run, "again")


def test_a_linear_run_whose_data_is_gone_still_gets_a_page(cli, small_imdb):
    settings = f"data.path={small_imdb}", "recipe=nbsvm", "tokenizer=trained"
    cli("train", *settings, "hydra.run.dir=run").ok()
    shutil.rmtree(small_imdb)
    Path("run/test_mistakes.json").unlink()  # Older releases did not write this file.
    assert "Leaving out" in cli("sentilab", "report", "run").ok().err
    assert "Reliability diagram" in Path("run/report.html").read_text(encoding="utf-8")


def test_a_sweeps_page_has_a_plot_for_each_setting(cli):
    axes = "data.train_size=50,100", "data.max_length=8,16"
    cli("train", "-m", *TINY, "recipe=nbsvm", *axes, "hydra.sweep.dir=sweep").ok()
    cli("sentilab", "report", "sweep").ok()
    view = in_browser("sweep/report.html")
    assert view["images"] == 2
    assert "There is no winner" in view["text"]
    shown = cli("sentilab", "report", "sweep/0", "sweep/2", "--plots", "svg").ok().out
    files = [str(Path("comparison_plots", name)) for name in ("data.train_size.svg", "table.tex")]
    assert shown.split() == ["comparison.html", *files]
    assert "Verdicts" in Path("comparison.html").read_text(encoding="utf-8")


def test_a_sweeps_plots_show_every_run_and_every_curve(cli):
    axes = "model.pooling=mean,attention", "trainer.lr=1e-4,1e-2", "seed=0,1"
    cli("train", "-m", *TINY, "recipe=transformer", *axes, "hydra.sweep.dir=sweep").ok()
    with plots.report_style():
        page = sweep_page(Path("sweep"))
    figure = page["study"]["figures"]["trainer.lr"].figure
    scatters = [one for one in figure.axes[0].collections if isinstance(one, PathCollection)]
    dots = [y for scatter in scatters for _, y in scatter.get_offsets()]
    assert sorted(dots) == sorted(result.test_accuracy for result in page["results"])
    names = [text.get_text() for text in figure.legends[0].texts]
    assert names == ["model.pooling=mean", "model.pooling=attention"]
    assert sum(len(line.get_xdata()) > 0 for line in page["curves"].figure.axes[0].lines) == 8


def test_attention_maps_are_one_figure_that_says_what_it_leaves_out(cli, plain_run):
    words = "--sentence", "a fine film " * 20, "--plots", "svg"
    cli("sentilab", "report", plain_run, "-o", "page.html", *words).ok()
    figure = Path("page_plots/attention.svg").read_text(encoding="utf-8")
    assert all(part in figure for part in ("Layer 2, head 2", "Query", "Key", "Attention weight"))
    assert "the first 24 of " in Path("page.html").read_text(encoding="utf-8")


def test_the_mistakes_among_many_classes_are_named_even_after_the_file_has_changed(cli):
    rows = [f"word{n % 30} number {n},class{n % 30}" for n in range(240)]
    test = [*rows[:30], *(f"word7 oddly {n},class3" for n in range(4))]
    for name, own in (("it's mine.csv", rows), ("test.csv", test)):
        Path(name).write_text("\n".join(["text,label", *own]))
    words = (
        "data.path=it's mine.csv",
        "data.test_path=test.csv",
        "recipe=linear",
        "tokenizer=trained",
    )
    cli("train", *words, "hydra.run.dir=run").ok()
    Path("test.csv").write_text("text,label\nedited,class1")
    tables = cli("sentilab", "evaluate", "run").ok().out.split("\n\n")
    assert tables[1].splitlines()[1].split()[:5] == ["class3", "class7", "4", "word7", "oddly"]
    assert {line.split()[0] for line in tables[2].splitlines()[1:3]} == {"class3", "class7"}
    assert "Leaving out" not in cli("sentilab", "report", "run", "--plots", "svg").ok().err
    page = html.unescape(Path("run/report.html").read_text(encoding="utf-8"))
    assert "word7 oddly" in page and "data.source" not in page
    assert """train data.path="it's mine.csv" data.test_path=test.csv recipe=linear""" in page
    assert "class7" in Path("run/report_plots/confusion.svg").read_text(encoding="utf-8")


def test_two_epochs_still_give_a_validation_curve(tiny_run):
    run = RunFolder(tiny_run)
    lines = learning_curves(run, run.read_result(), "loss")
    assert len(lines["validation sample"]) == 8
    assert lines["validation sample"][-1] == pytest.approx(lines["validation"][-1], rel=1e-4)
    assert [*with_one_validation_line(lines)] == ["training", "validation"]


def answers_with(accuracy, rows):
    """Return answers on two classes of equal size, of which this share is right."""
    targets = np.arange(rows) % 2
    given = np.where(np.arange(rows) < accuracy * rows, targets, 1 - targets)
    return answers_of(np.eye(2)[given], targets)


@pytest.mark.parametrize(
    "training, test, rows, answer",
    [
        (0.99, 0.93, 1000, "Yes, but only mildly."),
        (0.99, 0.7, 1000, "Yes."),
        (0.99, 0.51, 1000, "Yes, badly."),
        (0.9, 0.89, 1000, "No."),
        (0.52, 0.51, 1000, "No, but it has learned little."),
        (0.99, 0.8, 5, "The rows cannot tell."),
    ],
)
def test_the_question_of_overfitting_gets_a_plain_answer(training, test, rows, answer):
    answers = {"Training": answers_with(training, 1000), "Test": answers_with(test, rows)}
    assert judge_overfitting("accuracy", answers)[0] == answer


def test_a_run_without_any_labelled_rows_gets_a_page(cli, tiny_run):
    run = RunFolder(shutil.copytree(tiny_run, Path("run")))
    result = run.read_result()
    kept = {name: getattr(result, name) for name in ("config", "labels", "parameters", "status")}
    Result(**kept, n_unlabeled=100).write(run.result)
    for file in (run.predictions, run.val_predictions, run.mistakes):
        file.unlink()
    assert "cannot be read" not in cli("sentilab", "report", "run").ok().err
    page = Path("run/report.html").read_text(encoding="utf-8")
    assert "no held-out rows with true labels" in page and "<table" not in page


def test_a_set_of_rows_keeps_its_colour_when_another_has_no_curve():
    line = [(1, 0.5), (2, 0.6)]
    images = [
        plots.curves(dict.fromkeys(names, line), "loss")
        for names in (["training", "validation"], ["validation"])
    ]
    assert len({image.figure.axes[0].lines[-1].get_color() for image in images}) == 1


@pytest.mark.parametrize("score, strength", [(0.2, 0.2), (5, 1)])
def test_weak_evidence_is_shaded_faintly(plain_run, monkeypatch, score, strength):
    monkeypatch.setattr("sentilab.Predictor.explain", lambda _, text: [Word(text[:1], 0, 1, score)])
    monkeypatch.setattr("sentilab.analysis.report.plots.to_image", lambda _: "")
    mistake, *_ = run_page(RunFolder(plain_run), "Fine.")["mistakes"]
    assert max(own or 0 for _, own in mistake["pieces"]) == pytest.approx(strength)


def test_test_rows_that_were_trained_on_do_not_hide_overfitting(cli):
    generator = np.random.default_rng(0)
    words = [f"w{number}" for number in range(300)]
    rows = [
        (" ".join(generator.choice(words, 12)), generator.choice(["a", "b"])) for _ in range(450)
    ]
    files = (
        write_csv("train.csv", "text,label", rows[:400]),
        write_csv("test.csv", "text,label", rows),
    )
    data = f"data.path={files[0]}", f"data.test_path={files[1]}"
    cli("train", *data, "recipe=linear", "tokenizer=trained", "hydra.run.dir=run").ok()
    cli("sentilab", "report", "run").ok()
    assert "Yes, badly." in Path("run/report.html").read_text("utf-8")
