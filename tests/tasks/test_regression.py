"""These tests cover regression and ordinal classes."""

import numpy as np
import pytest
from labelled_rows import SMALL, with_scores, write_csv
from scipy.stats import spearmanr
from sklearn.base import clone
from sklearn.metrics import cohen_kappa_score
from support import result_of

from sentilab import Predictor, TextRegressor, metrics
from sentilab.config import DataConfig
from sentilab.data.splits import load_splits
from sentilab.launch.compose import config_for
from sentilab.tasks import get_task

ROWS = with_scores(300)


def task_of(scores, *words):
    write_csv("rows.csv", "text,score", zip([text for text, _ in ROWS], scores, strict=True))
    return config_for("data.path=rows.csv", *words).task


def test_many_real_values_are_scores_and_stars_are_classes_unless_asked():
    real = [score for _, score in ROWS]
    assert task_of(real) == task_of([str(x).replace(".", ",") for x in real]) == "regression"
    data = config_for("data.path=rows.csv", "data.test_size=0", "data.val_size=0").data
    assert load_splits(data).train.targets.tolist() == real
    assert task_of([round(x, 1) for x in real], "task=classification") == "classification"
    halves = [1 + n % 9 / 2 for n in range(300)]
    assert task_of(halves) == task_of([n % 30 for n in range(300)]) == "classification"
    assert task_of(halves, "task=regression") == "regression"


@pytest.mark.parametrize(
    "scores, words, message",
    [
        ([*range(298), "high", "inf"], ["task=regression"], "line 300 is 'high'"),
        ([f"{1 + n % 9},{100 + n}" for n in range(300)], ["task=regression"], "thousands"),
        (range(300), [], "task=regression"),
        ([2.5] * 300, ["task=regression"], "only one"),
    ],
)
def test_scores_that_cannot_be_read_are_refused_with_the_cause(cli, scores, words, message):
    task_of(scores, *words)
    cli("train", "data.path=rows.csv", *words).refused(message)


def test_settings_for_classes_are_refused(cli):
    task_of([score for _, score in ROWS])
    for word in ("trainer.metric=accuracy", "trainer.class_weights=true", "model.gate=true"):
        cli("train", "data.path=rows.csv", word).refused(f"{word} does not go with task=regression")
    cli("train", "experiment=demo", "task=regression").refused("one class for each text")


@pytest.mark.parametrize("cut", [np.inf, 0.5])
@pytest.mark.parametrize("rows", [40, 1000])
def test_intervals_hold_nine_in_ten_new_rows_even_if_the_scale_ends(rows, cut):
    rng, held = np.random.default_rng(0), []
    for _ in range(20):
        logits = rng.normal(size=(rows + 2000, 1))
        scores = (0.7 * logits[:, 0] + rng.laplace(0, 0.4, len(logits))).clip(max=cut)
        task = get_task("regression").fit_target_scale(scores, None, DataConfig())
        task = task.fit_rule(logits[:rows], scores[:rows])
        outputs = task.outputs(logits[rows:])
        assert (outputs[:, 1] <= outputs[:, 0]).all() and (outputs[:, 0] <= outputs[:, 2]).all()
        held.append(task.answers(outputs, scores[rows:]).accuracy())
    assert 0.885 < np.mean(held) < 0.9 + 2.5 / rows + 0.01


def test_rank_correlation_and_kappa_are_the_usual_ones():
    rng = np.random.default_rng(0)
    one = rng.integers(1, 6, 200)
    other = (one + rng.integers(-2, 2, 200)).clip(1, 5)
    assert metrics.spearman(one, other) == pytest.approx(spearmanr(one, other).statistic)
    kappa = cohen_kappa_score(one, other, weights="quadratic")
    assert metrics.quadratic_kappa(one, other) == pytest.approx(kappa)


def test_the_estimator_answers_on_the_scores_own_scale(tmp_path):
    texts, scores = zip(*ROWS, strict=True)
    plain = TextRegressor("linear", overrides={"tokenizer": "trained"}).fit(texts, scores)
    large = clone(plain).fit(texts, 1e6 + 1e4 * np.array(scores))
    new, truth = zip(*with_scores(300, seed=1), strict=True)
    assert plain.score(new, truth) > 0.85
    assert large.predict(new) == pytest.approx(1e6 + 1e4 * plain.predict(new), abs=500)
    low, high = plain.predict_interval(new).T
    assert ((low <= truth) & (truth <= high)).mean() > 0.8
    [answer] = Predictor.load(large.save(tmp_path / "saved")).predict(new[0])
    assert answer.score == pytest.approx(large.predict(new[:1])[0])


def test_an_update_stays_a_regression_in_its_parents_units(cli):
    write_csv("old.csv", "text,score", with_scores(300, scale=100.5))
    write_csv("new.csv", "text,score", [(t, round(s, -2)) for t, s in with_scores(60, 1, 100)])
    cli("train", "data.path=old.csv", "recipe=linear", *SMALL, "hydra.run.dir=old").ok()
    cli("train", "data.path=new.csv", "init_from=old", "hydra.run.dir=new").ok()
    [answer] = Predictor.load("new").predict("so bad and just awful today")
    assert answer.score == pytest.approx(-300, abs=80)


def test_star_ratings_get_mean_error_kappa_and_an_ordered_confusion_matrix(cli):
    write_csv("train.csv", "text,stars", [(t, round(s) + 10) for t, s in ROWS if round(s) != -1])
    write_csv("test.csv", "text,stars", [(t, round(s) + 10) for t, s in with_scores(100, 1)])
    words = "data.path=train.csv", "data.test_path=test.csv", "recipe=linear"
    assert "quadratic kappa" in cli("train", *words, *SMALL, "hydra.run.dir=run").ok().out
    [found] = cli("sentilab", "evaluate", "run", "--json").json_lines()
    values, matrix = np.array(found["labels"], dtype=int), np.array(found["confusion_matrix"])
    assert 9 in values and (np.diff(values) > 0).all()
    mae = (np.abs(values[:, None] - values) * matrix).sum() / 100
    assert result_of("run")["test_mae"] == found["mae"] == pytest.approx(mae)
    assert result_of("run")["test_qwk"] > 0.8
