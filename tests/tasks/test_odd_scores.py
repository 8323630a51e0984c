"""These tests cover scores with an outlier, a skew, a unit or a few non-numeric cells."""

import numpy as np
import pytest
from labelled_rows import SMALL, with_scores, write_csv
from support import result_of

from sentilab import Predictor, UserError
from sentilab.data.splits import load_splits
from sentilab.launch.compose import config_for
from sentilab.tasks.score_scale import choose_log_unit, outlier_mask

ROWS = with_scores(400)
TEXTS, SCORES = zip(*with_scores(400, seed=1), strict=True)
LINEAR = "data.path=rows.csv", "recipe=linear", *SMALL, "hydra.run.dir=run"


def predictions(model="run"):
    answers = Predictor.load(model).predict(TEXTS)
    return np.array([[answer.score, *answer.interval] for answer in answers]).T


def scores_in(cells, *words):
    write_csv("rows.csv", "text,score", [(ROWS[n][0], cell) for n, cell in enumerate(cells)])
    config = config_for("data.path=rows.csv", "data.test_size=0", "data.val_size=0", *words)
    assert config.task == "regression"
    splits = load_splits(config.data)
    return splits.train.targets.tolist(), " ".join(splits.notes)


@pytest.mark.parametrize("odd", [9999, -500])
@pytest.mark.parametrize("words", [[], ["data.folds=3"]])
def test_one_outlying_score_is_named_and_barely_changes_the_model(cli, odd, words):
    write_csv("rows.csv", "text,score", [*ROWS, ("Total", odd)])
    assert f"{odd} in line 402" in cli("train", *LINEAR, *words, "data.test_size=0").ok().err
    assert np.abs(predictions()[0] - SCORES).mean() < 0.4


@pytest.mark.parametrize("words", [[], ["data.folds=3"]])
def test_skewed_scores_are_learned_at_every_size_and_export(cli, words):
    write_csv(
        "rows.csv", "text,price", [(text, round(10 ** (score + 2), 3)) for text, score in ROWS]
    )
    assert "far outside" not in cli("train", *LINEAR, *words).ok().err
    (score, low, high), prices = predictions(), 10 ** (np.array(SCORES) + 2)
    for band in np.array_split(prices.argsort(), 4):
        assert 0.4 < np.median(score[band] / prices[band]) < 2.5
        assert ((low <= prices) & (prices <= high))[band].mean() > 0.7
    if not words:
        cli("sentilab", "export", "run").ok()
        assert predictions("run/export") == pytest.approx(predictions(), rel=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_ordinary_scores_are_neither_compressed_nor_called_outliers(seed):
    rng = np.random.default_rng(seed)
    stars = rng.choice([1.0, 2, 3, 4, 5], 500, p=[0.02, 0.02, 0.06, 0.2, 0.7])
    for scores in (stars, rng.normal(size=500), rng.random(30), np.array([1.0, 2.0])):
        assert choose_log_unit(scores) == 0 and not outlier_mask(scores, 0).any()


def test_a_clear_cut_text_keeps_an_interval_and_an_explanation(cli):
    write_csv("rows.csv", "text,score", [(text, np.clip(score, -1, 1)) for text, score in ROWS])
    cli("train", *LINEAR).ok()
    predictor, text = Predictor.load("run"), "superb good superb good"
    [answer] = predictor.predict(text)
    assert answer.score == pytest.approx(1) and answer.interval[0] < 0.99
    scores = [word.score for word in predictor.explain(text)]
    assert max(scores) > 0.05
    cli("sentilab", "export", "run").ok()
    exported = Predictor.load("run/export").explain(text)
    assert [word.score for word in exported] == pytest.approx(scores, abs=1e-3)


def test_without_its_parents_labels_an_update_learns_another_scale(cli):
    write_csv("rows.csv", "text,score", ROWS)
    cli("train", *LINEAR).ok()
    write_csv("other.csv", "text,score", with_scores(300, seed=2, scale=100.5))
    cli(
        "train", "init_from=run", "init_labels=false", "data.path=other.csv", "hydra.run.dir=b"
    ).ok()
    assert result_of("b")["test_mae"] < 40


@pytest.mark.parametrize(
    ("spelled", "step"),
    [
        (lambda n: f"{n}%", 1),
        (lambda n: f"{n / 10} out of 10 stars", 0.1),
        (lambda n: f"${n * 37.5:,.2f}", 37.5),
        (lambda n: f"{n * 37.5:,.2f} €".translate(str.maketrans(",.", ".,")), 37.5),
        (lambda n: f"{n * 37:,}".replace(",", "."), 37),
        (lambda n: f"{n / 8:.3f}", 0.125),
    ],
)
def test_a_column_of_numbers_is_read_whatever_its_unit_and_marks(spelled, step):
    assert scores_in([*map(spelled, range(60))])[0] == pytest.approx(np.arange(60) * step)


def test_cells_that_are_no_numbers_are_named():
    cells = [str(n / 4) for n in range(60)]
    for placeholder in ("#DIV/0!", "-"):
        scores, notes = scores_in([*cells[:9], placeholder, *cells[9:]])
        assert scores == [*map(float, cells)] and "line 11" in notes
    for mistake in ("4..5", "good", "1.2k"):
        with pytest.raises(UserError, match="line 62"):
            scores_in([*cells, mistake])
    with pytest.raises(UserError, match="same unit"):
        scores_in([*(f"{cell} kg" for cell in cells), "300 g"])
