"""These tests cover teacher=RUN, which trains a student on another model's answers."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from labelled_rows import NARROW, SMALL, with_scores, with_several_labels, write_csv, write_lists
from published_models import publish
from support import result_of

from sentilab import Predictor
from sentilab.analysis.coverage import validation_answers
from sentilab.data.demo import load_demo
from sentilab.data.targets import Classes
from sentilab.ensemble.linear.one_vs_rest import _soft_goals
from sentilab.errors import UserError
from sentilab.runs.folder import RunFolder
from sentilab.runs.lineage import splits_of
from sentilab.runs.ranking import OTHER_ROWS, why_rows_cannot_rank

DEMO = load_demo(5).train
ROWS = [
    (text, ["bad", "good"][target]) for text, target in zip(DEMO.texts, DEMO.targets, strict=True)
]
LINEAR = "recipe=linear", *SMALL


def texts_only(rows):
    return write_csv("texts.csv", "id,text", [(n % 3, text) for n, (text, _) in enumerate(rows)])


@pytest.fixture
def teacher(cli):
    path = write_csv("taught.csv", "text,label", ROWS[:400])
    cli("train", f"data.path={path}", "data.test_size=0", *LINEAR, "hydra.run.dir=teacher").ok()
    return "teacher=teacher"


def test_a_student_learns_from_texts_alone_and_outlives_its_teacher(cli, teacher):
    test = write_csv("test.csv", "text,label", ROWS[2000:2200])
    words = f"data.path={texts_only(ROWS[400:1400])}", f"data.test_path={test}", teacher
    outcome = cli("train", *words, *LINEAR, "hydra.run.dir=student").ok()
    figures, texts = result_of("student")["other_figures"], [text for text, _ in ROWS[2000:2200]]
    theirs, ours = (
        [a.label for a in Predictor.load(r).predict(texts)] for r in ("teacher", "student")
    )
    truth = [label for _, label in ROWS[2000:2200]]
    assert figures["teacher_test_accuracy"] == pytest.approx(np.mean(np.array(theirs) == truth))
    assert figures["teacher_test_agreement"] == pytest.approx(np.mean(np.array(theirs) == ours))
    assert min(figures["teacher_test_agreement"], figures["teacher_val_agreement"]) > 0.8
    assert "The student agrees with it on" in outcome.out

    shutil.rmtree("teacher")
    shutil.rmtree("student/model")
    cli("train", "resume=student").ok()
    assert [answer.label for answer in Predictor.load("student").predict(texts)] == ours


def test_true_labels_are_kept_and_the_teachers_rows_are_never_tested(cli, teacher):
    flipped = [(text, "bad") for text, _ in ROWS[400:500]]
    rows = ROWS[:100] + flipped + [(text, "") for text, _ in ROWS[500:700]]
    path = write_csv("mixed.csv", "text,label", rows)
    cli("train", f"data.path={path}", teacher, *LINEAR, "hydra.run.dir=student").ok()
    run = RunFolder(Path("student"))
    splits = splits_of(run.read_result(), run)
    assert splits.test and not set(splits.test.texts) & {text for text, _ in ROWS[:400]}
    trained = splits.train.take(np.flatnonzero(~splits.train.is_pseudo))
    assert set(
        zip(trained.texts, trained.form.decode(trained.targets, splits.labels), strict=True)
    ) <= set(rows)
    assert set(np.unique(trained.soft_targets)) == {0, 1}
    assert splits.train.is_pseudo.sum() + splits.val.is_pseudo.sum() == 200


@pytest.mark.parametrize(
    "words",
    [
        NARROW,
        [*NARROW, "model.gate=true"],
        [*NARROW, "recipe=reference"],
        ["recipe=nbsvm"],
        ["recipe=linear", "data.folds=2"],
        ["init_from=teacher"],
    ],
    ids=lambda words: words[-1],
)
def test_any_recipe_can_be_the_student_of_30_texts(cli, teacher, words):
    tokenizer = [] if "init_from=teacher" in words else SMALL
    cli(
        "train",
        f"data.path={texts_only(ROWS[400:430])}",
        teacher,
        *tokenizer,
        *words,
        "hydra.run.dir=run",
    ).ok()
    result = result_of("run")
    assert (result["labels"], result["n_train"] + result["n_val"]) == (["bad", "good"], 30)
    assert result["test_accuracy"] is None


@pytest.mark.parametrize(
    "task, metric, bound", [("multilabel", "micro_f1", 0.9), ("regression", "mae", -0.6)]
)
def test_a_student_takes_its_teachers_task(cli, task, metric, bound):
    if task == "multilabel":
        rows, write = (
            with_several_labels(700),
            lambda name, part: write_lists(f"{name}.jsonl", part),
        )
    else:
        rows, write = (
            with_scores(700),
            lambda name, part: write_csv(f"{name}.csv", "text,score", part),
        )
    cli("train", f"data.path={write('taught', rows[:300])}", *LINEAR, "hydra.run.dir=teacher").ok()
    words = f"data.path={texts_only(rows[300:600])}", f"data.test_path={write('test', rows[600:])}"
    cli("train", *words, "teacher=teacher", *SMALL, *NARROW, "hydra.run.dir=run").ok()
    result = result_of("run")
    assert result["task"] == task and f"teacher_test_{metric}" in result["other_figures"]
    assert np.sign(bound) * result[f"test_{metric}"] > bound


def test_a_published_classifier_can_teach(cli):
    names = {0: "NEGATIVE", 1: "POSITIVE"}
    publish("published", head="ForSequenceClassification", id2label=names)
    words = "experiment=demo", "data.train_size=60", f"data.unlabeled_path={texts_only(ROWS[:40])}"
    cli("train", *words, "teacher=published", "recipe=linear", "hydra.run.dir=run").ok()
    assert result_of("run")["n_train"] + result_of("run")["n_val"] > 90
    assert 0 < result_of("run")["other_figures"]["teacher_test_accuracy"] < 1


@pytest.mark.parametrize(
    "words, phrase",
    [
        (["data.path=taught.csv"], "nothing to label"),
        (["task=regression"], "cannot teach task=regression"),
        (["recipe=gpt"], "cannot teach task=causal_lm"),
        (["data.classes=[bad,fine]"], "other classes"),
        (["data.path=other.csv"], "not among the classes"),
        (["teacher=absent"], "absent"),
    ],
)
def test_a_lesson_that_cannot_work_is_refused(cli, teacher, words, phrase):
    write_csv("other.csv", "text,label", [(text, n % 2) for n, (text, _) in enumerate(ROWS[:20])])
    cli("train", f"data.path={texts_only(ROWS[:20])}", teacher, *words).refused(phrase)


def test_soft_goals_tell_near_misses_and_leave_true_labels_alone():
    probabilities = np.array([[0.5, 0.45, 0.05], [0.9, 0.09, 0.01], [0, 1, 0]], np.float32)
    unsure, sure, true = _soft_goals(probabilities, Classes()).tolist()
    assert true == [-1, 1, -1]
    assert unsure[2] < unsure[1] < 0 < unsure[0] < sure[0]


def test_students_are_ranked_only_on_the_same_guessed_labels(cli, teacher):
    words = f"data.path={texts_only(ROWS[400:1400])}", teacher, *LINEAR, "data.min_val_size=0"
    cli("train", *words, "hydra.run.dir=all").ok()
    cli("train", *words, "steps.linear_cost=2", "hydra.run.dir=costly").ok()
    cli("train", *words, "data.unlabeled_size=600", "hydra.run.dir=some").ok()
    results = {name: RunFolder(Path(name)).read_result() for name in ("all", "costly", "some")}
    assert why_rows_cannot_rank([results["all"], results["costly"]]) is None
    assert why_rows_cannot_rank([results["all"], results["some"]]) == OTHER_ROWS
    cli("sentilab", "compare", "all", "some").ok()


def test_agreement_with_the_teacher_is_never_given_as_accuracy(cli, teacher):
    words = f"data.path={texts_only(ROWS[400:1400])}", teacher, *LINEAR, "data.min_val_size=0"
    cli("train", *words, "hydra.run.dir=run").ok()
    cli("sentilab", "report", "run").ok()
    assert "no held-out rows with true labels" in Path("run/report.html").read_text("utf-8")
    with pytest.raises(UserError, match="teacher's labels alone"):
        validation_answers(Path("run"))
    write_csv("new.csv", "text", [(text,) for text, _ in ROWS[1400:1700]])
    [drift] = cli("sentilab", "evaluate", "run", "new.csv", "--unlabeled", "--json").json_lines()
    assert drift["estimated_accuracy"] is None


def test_a_parent_with_another_order_of_classes_leaves_the_teachers_score_alone(cli, teacher):
    awful = [(text, "awful") for text, _ in ROWS[2400:2420]]
    path = write_csv("three.csv", "text,label", awful + ROWS[:400])
    cli("train", f"data.path={path}", *LINEAR, "hydra.run.dir=parent").ok()
    test = write_csv("test.csv", "text,label", ROWS[2000:2200])
    words = f"data.path={texts_only(ROWS[400:700])}", f"data.test_path={test}", teacher
    cli("train", *words, *LINEAR, "hydra.run.dir=plain").ok()
    cli("train", *words, "init_from=parent", "hydra.run.dir=child").ok()
    plain, child = result_of("plain"), result_of("child")
    assert child["labels"] == ["awful", *plain["labels"]]
    scores = [one["other_figures"]["teacher_test_accuracy"] for one in (plain, child)]
    assert scores[0] == scores[1] > 0.6
