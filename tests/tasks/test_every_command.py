"""Multi-label classification and regression must work wherever classification does."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from labelled_rows import (
    NARROW,
    SMALL,
    read_csv,
    with_scores,
    with_several_labels,
    write_csv,
    write_lists,
)
from support import in_browser, result_of

from sentilab import Predictor
from sentilab.cli import train

TASKS = {
    "multilabel": SimpleNamespace(
        write=lambda name, rows: write_lists(f"{name}.jsonl", rows),
        rows=with_several_labels,
        wrong=lambda labels: ["price"] if "price" not in labels else ["support"],
        metric="micro_f1",
        is_good=lambda f1: f1 > 0.85,
        fields=["text", "labels", "probabilities"],
        text="so the handle broke today",
        telling={"the", "handle", "broke"},
    ),
    "regression": SimpleNamespace(
        write=lambda name, rows: write_csv(f"{name}.csv", "text,score", rows),
        rows=with_scores,
        wrong=lambda score: 3 if score < 0 else -3,
        metric="mae",
        is_good=lambda mae: mae < 0.5,
        fields=["text", "score", "interval"],
        text="so superb and okay today",
        telling={"superb"},
    ),
}


@pytest.fixture(scope="module", params=TASKS)
def task(request, tmp_path_factory, private_cache):
    task, folder = TASKS[request.param], tmp_path_factory.mktemp(request.param)
    task.name, task.run = request.param, folder / "run"
    task.file = task.write(folder / "rows", task.rows(400))
    words = f"data.path={task.file}", *SMALL, *NARROW, f"hydra.run.dir={task.run}"
    assert train.main(list(words)) == 0
    return task


def numbers_in(answer):
    return answer.get("probabilities") or [answer["score"], *answer["interval"]]


def test_the_default_recipe_learns_each_task_and_predicts_in_its_format(cli, task):
    result = result_of(task.run)
    assert (result["task"], result["test_accuracy"]) == (task.name, None)
    assert task.is_good(result[f"test_{task.metric}"])
    answer, empty = cli("predict", "--checkpoint", task.run, "--json", task.text, "").json_lines()
    assert list(answer) == list(empty) == task.fields
    assert answer.get("labels") == ["quality"] or answer["score"] == pytest.approx(2, abs=0.6)
    assert not any(empty.values())
    shown = cli("predict", "--checkpoint", task.run, "--explain", task.text, " ").ok().out
    assert shown.split("for:")[1].split()[0] in task.telling and "empty" in shown


def test_a_file_is_scored_as_its_texts_are(cli, task):
    write_csv("texts.csv", "id,text", [(1, task.text), (2, "")])
    cli("predict", "--checkpoint", task.run, "--input=texts.csv", "--output=scored.csv").ok()
    cli("predict", "--checkpoint", task.run, "--input=texts.csv", "--output=scored.parquet").ok()
    (row, empty), [answer] = read_csv("scored.csv"), Predictor.load(task.run).predict(task.text)
    if task.name == "multilabel":
        assert row["predicted_labels"] == "quality"
    else:
        cells = [float(row[name]) for name in ("predicted_score", "interval_low", "interval_high")]
        assert cells == pytest.approx([answer.score, *answer.interval])
    assert not any(list(empty.values())[1:])


def test_evaluate_repeats_the_result_and_both_evaluate_and_audit_find_wrong_labels(cli, task):
    [found] = cli("sentilab", "evaluate", task.run, "--json", "--errors=own.csv").json_lines()
    assert found[task.metric] == pytest.approx(result_of(task.run)[f"test_{task.metric}"])
    rows = task.rows(150, seed=1)
    rows[:3] = [(text, task.wrong(label)) for text, label in rows[:3]]
    file, flipped = task.write("new", rows), {text for text, _ in rows[:3]}
    cli("sentilab", "evaluate", task.run, file, "--errors=errors.csv").ok()
    cli("sentilab", "audit", file, "tokenizer=trained", "data.folds=4", "-o", "audit.csv").ok()
    for listed in ("errors.csv", "audit.csv"):
        assert {row["text"] for row in read_csv(listed)[:4]} >= flipped
    cli("sentilab", "evaluate", task.run, "--target-accuracy=0.9").refused("is for classes")
    cli("sentilab", "probe", task.run).refused("for classes")


def test_the_report_shows_each_tasks_metrics(cli, task):
    cli("sentilab", "report", task.run, "-o", "page.html", "--plots=png").ok()
    text = in_browser("page.html")["text"]
    assert "drawn at random" in text
    if task.name == "multilabel":
        assert all(word in text for word in ("Micro-F1", "Precision", "Recall", "Support"))
    else:
        assert "Spearman" in text and any(Path().rglob("predicted-against-true-scores.png"))


def test_each_tasks_export_answers_alike_with_and_without_sentilab(cli, task, monkeypatch, capfd):
    cli("sentilab", "export", task.run, "-o", "export").ok()
    ours, theirs = (
        cli("predict", "--json", "--checkpoint", model, task.text).json_lines()[0]
        for model in (task.run, "export")
    )
    assert numbers_in(theirs) == pytest.approx(numbers_in(ours), abs=1e-4)
    assert theirs.get("labels") == ours.get("labels")
    monkeypatch.chdir("export")
    code = Path("README.md").read_text().split("```python")[1].split("```")[0]
    exec(code.replace("Your first text", task.text), {})
    printed = capfd.readouterr().out.splitlines()[0]
    assert printed == "['quality']" or np.isclose(float(printed.split()[0]), ours["score"], 1e-3)


@pytest.mark.parametrize("recipe", ["nbsvm", "transformer", "reference", "best", "pretrained"])
def test_every_recipe_trains_on_each_task(cli, task, recipe, request):
    words = [*SMALL, *NARROW]
    if recipe == "best":
        words += ["steps.pretrain.token_budget=2000"]
    elif recipe in ("transformer", "reference"):
        words += ["trainer.epochs=10", "trainer.lr=0.01", "data.max_length=24"]
    elif recipe == "pretrained":
        words = [*SMALL[1:], f"init_from={request.getfixturevalue('published_bert')}"]
    cli("train", f"data.path={task.file}", f"recipe={recipe}", *words, "hydra.run.dir=run").ok()
    assert task.is_good(result_of("run")[f"test_{task.metric}"])


def test_folds_searches_and_sweeps_use_each_tasks_metric(cli, task):
    words = f"data.path={task.file}", "recipe=linear", *SMALL
    assert "Out of fold" in cli("train", *words, "data.folds=3", "hydra.run.dir=folds").ok().out
    low, high = result_of("folds")["val_interval"]
    assert low <= (score := result_of("folds")[f"val_{task.metric}"]) <= high
    assert task.is_good(score)
    cli("train", *words, "search.trials=3", "hydra.run.dir=search").ok()
    cli("train", "-m", *words, "steps.linear_cost=1e-5,1", "hydra.sweep.dir=sweep").ok()
    assert Predictor.load("sweep").path.name == "1"
    [found] = cli("sentilab", "compare", "sweep", "--json").json_lines()
    assert (found["metric"], found["differences"][0]["verdict"]) == (task.metric, "better model")
    assert f"test_{task.metric}" in cli("sentilab", "compare", "sweep", "--format=csv").ok().out
    for folder in ("folds", "search", "sweep"):
        cli("sentilab", "report", folder).ok()


def test_each_tasks_model_is_rebuilt_from_its_checkpoints(cli, task):
    shutil.copytree(task.run, "run", ignore=shutil.ignore_patterns("model"))
    cli("train", "resume=run").ok()
    assert Predictor.load("run").predict(task.text) == Predictor.load(task.run).predict(task.text)
