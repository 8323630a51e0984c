import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

from sentilab import metrics


@pytest.mark.parametrize("seed", range(10))
def test_metrics_agree_with_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    classes = 2 + seed % 4
    targets = rng.integers(classes, size=300)
    logits = rng.normal(size=(300, classes)) + np.eye(classes)[targets]
    probabilities = metrics.softmax(logits)
    probabilities[:40] = probabilities[0]  # These rows are tied.
    guesses = probabilities.argmax(axis=1)
    confusion = metrics.confusion_matrix(probabilities, targets)

    assert (confusion == sk.confusion_matrix(targets, guesses)).all()
    assert metrics.accuracy(probabilities, targets) == sk.accuracy_score(targets, guesses)
    assert metrics.log_loss(probabilities, targets) == pytest.approx(
        sk.log_loss(targets, probabilities)
    )
    np.testing.assert_allclose(
        metrics.precision_recall_f1(confusion),
        sk.precision_recall_fscore_support(targets, guesses)[:3],
    )
    assert metrics.macro_f1(confusion) == pytest.approx(
        sk.f1_score(targets, guesses, average="macro")
    )
    scores = probabilities[:, 1] if classes == 2 else probabilities
    area = sk.roc_auc_score(targets, scores, multi_class="ovr")
    assert metrics.roc_auc(probabilities, targets) == pytest.approx(area)
    right, sure = calibration_curve(guesses == targets, probabilities.max(axis=1), n_bins=15)
    bins = np.array(metrics.reliability(probabilities, targets))
    np.testing.assert_allclose(bins[:, :2].T, [sure, right])
    error = np.average(abs(right - sure), weights=bins[:, 2])
    assert metrics.calibration_error(probabilities, targets) == pytest.approx(error)


@pytest.mark.parametrize("hits, rows", [(371, 500), (0, 10), (10, 10)])
def test_the_accuracy_interval_is_the_wilson_interval(hits, rows):
    expected = binomtest(hits, rows).proportion_ci(method="wilson")
    assert metrics.wilson_interval(hits / rows, rows) == pytest.approx(expected, abs=1e-6)


def test_temperature_undoes_overconfidence():
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(20_000, 3))
    targets = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    assert metrics.fit_temperature(3 * logits, targets) == pytest.approx(3, rel=0.04)


def test_calibration_on_a_few_right_answers_does_not_become_overconfident():
    logits, targets = np.array([[1.0, 0.0], [0.0, 1.0]] * 4), np.array([0, 1] * 4)
    assert metrics.softmax(logits / metrics.fit_temperature(logits, targets)).max() < 0.95
