"""These tests check verdicts by simulation, with rows and seeds that both vary in quality."""

import numpy as np
import pytest

from sentilab import metrics
from sentilab.analysis.verdicts import difference


def simulated(rng, hardness, seeds, spread, gain=0.0):
    skill = 1.5 + gain + spread * rng.normal(size=(seeds, 1))
    return {"rows": (rng.logistic(size=(seeds, len(hardness))) < skill - hardness).astype(float)}


def share_called_different(settings, seeds, spread, gain=0.0, repeats=400):
    """Return how often a simulated sweep's best setting is called better than its worst."""
    rng, called = np.random.default_rng(0), 0
    for _ in range(repeats):
        hardness = 3 * rng.normal(size=300)
        gains = [gain, *[0] * (settings - 1)]
        runs = [simulated(rng, hardness, seeds, spread, own) for own in gains]
        runs.sort(key=lambda own: own["rows"].mean())
        verdict = difference(["a", "b"], runs[-1], runs[0], "accuracy", settings).verdict
        called += verdict == "better"
    return called / repeats


@pytest.mark.parametrize("spread", [0, 0.3, 1])
@pytest.mark.parametrize("settings, seeds", [(2, 1), (2, 3), (6, 3), (2, 5)])
def test_identical_settings_are_seldom_called_different(settings, seeds, spread):
    assert share_called_different(settings, seeds, spread) <= 0.06


def test_a_clear_gain_is_found():
    assert share_called_different(2, 3, spread=0.1, gain=1.5, repeats=50) > 0.9


def test_agreeing_seeds_give_no_verdict_on_too_few_rows():
    first, second = np.ones((3, 50)), np.ones((3, 50))
    second[:, :3] = 0
    assert difference(["a", "b"], {"x": first}, {"x": second}, "accuracy").verdict == "tie"


def test_row_scores_give_the_metric_and_the_error_that_a_bootstrap_gives():
    rng = np.random.default_rng(0)
    targets = rng.choice(4, 600, p=[0.6, 0.2, 0.1, 0.1])
    probabilities = metrics.softmax(rng.normal(size=(600, 4)) + 1.5 * np.eye(4)[targets])
    draws = rng.integers(600, size=(500, 600))
    again = [metrics.scores("val", probabilities[rows], targets[rows]) for rows in draws]
    for metric in ("accuracy", "macro_f1", "loss"):
        own = metrics.row_scores(probabilities, targets, metric)
        assert own.mean() == pytest.approx(
            metrics.scores("val", probabilities, targets)[f"val_{metric}"]
        )
        spread = np.std([scores[f"val_{metric}"] for scores in again])
        assert own.std() / 600**0.5 == pytest.approx(spread, rel=0.12)
