"""This module measures how good predictions are, and how certain those measurements are.

Throughout, `probabilities` is [rows, classes], and `targets` is [rows] and holds each row's true
class. An optional `predicted` is [rows], and defaults to each row's likeliest class.
"""

import math
from typing import Any, NamedTuple

import numpy as np

# Tests use the 5% level, and a 95% interval spans this many standard errors on each side.
SIGNIFICANCE, Z_95 = 0.05, 1.959964
CALIBRATION_BINS = 15
# A class that the model lacks gets probability 0. Clipping to this value keeps the loss finite.
LEAST_PROBABILITY = 1e-12


class Metric(NamedTuple):
    """A Metric says how to show one measure of quality, and how to compare its values."""

    name: str  # This name is shown to users.
    is_error: bool = False  # An error is better when lower, and is not a share from 0 to 1.
    seed_gap: float = 0.02  # Two seeds of one setting seldom differ by more than this.
    beside: str = "accuracy"  # A table of runs shows this second metric beside the first.

    @property
    def title(self) -> str:
        """Return the name with a capital first letter, for a heading."""
        return self.name[0].upper() + self.name[1:]


METRICS = {
    "accuracy": Metric("accuracy", beside="macro_f1"),
    "macro_f1": Metric("macro-F1"),
    "loss": Metric("loss", is_error=True, seed_gap=0.05),
    "micro_f1": Metric("micro-F1", beside="macro_f1"),
    "mae": Metric("MAE", is_error=True, seed_gap=0.05, beside="spearman"),
    "spearman": Metric("Spearman"),
}


def figure_names() -> list[str]:
    """Return the key of every metric on both held-out splits, such as "val_accuracy"."""
    return [f"{split}_{metric}" for metric in METRICS for split in ("val", "test")]


def softmax(logits: np.ndarray) -> np.ndarray:
    """Turn logits into float64 probabilities that sum to 1 along the last axis."""
    exponentials = np.exp(logits.astype(np.float64) - logits.max(axis=-1, keepdims=True))
    return exponentials / exponentials.sum(axis=-1, keepdims=True)


def sigmoid(logits: np.ndarray) -> np.ndarray:
    """Turn each logit into an independent float64 probability, without overflow."""
    return np.exp(-np.logaddexp(0, -logits.astype(np.float64)))


def likeliest(probabilities: Any) -> Any:
    """Return each row's likeliest class, from an array or a tensor of probabilities or logits."""
    return probabilities.argmax(-1)


def widen(probabilities: np.ndarray, classes: int) -> np.ndarray:
    """Pad the probabilities with zeros to `classes` columns, for classes that the model lacks."""
    return np.pad(probabilities, ((0, 0), (0, classes - probabilities.shape[1])))


def accuracy(probabilities: np.ndarray, targets: np.ndarray) -> float:
    """Return the share of rows whose likeliest class is the true class."""
    return float((likeliest(probabilities) == targets).mean())


def log_loss(probabilities: np.ndarray, targets: np.ndarray) -> float:
    """Return the cross-entropy, which is the mean of -log(the true class's probability)."""
    chosen = probabilities[np.arange(len(targets)), targets]
    return float(-np.log(chosen.clip(min=1e-300)).mean())


def wilson_interval(share: float, count: float) -> tuple[float, float]:
    """Return the 95% Wilson interval for a share of successes in `count` independent trials."""
    spread = Z_95**2 / count
    centre = (share + spread / 2) / (1 + spread)
    radius = math.sqrt(spread * (share * (1 - share) + spread / 4)) / (1 + spread)
    return max(0.0, centre - radius), min(1.0, centre + radius)


def variance_of_mean(values: np.ndarray, groups: np.ndarray | None = None) -> tuple[float, int]:
    """Return the variance of a mean over rows, and its degrees of freedom.

    The rows of a group, such as one customer's or the copies of one text, are not independent, so
    each group counts as one draw (Liang and Zeger 1986). Without `groups`, each row does.
    """
    totals = _sum_by_group(values - values.mean(), groups)
    freedom = max(1, len(totals) - 1)
    return float(totals @ totals / len(values) ** 2 * len(totals) / freedom), freedom


def _sum_by_group(values: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """Return the sum of the values in each group. Without `groups`, each row is a group."""
    if groups is None:
        return values
    return np.bincount(np.unique(groups, return_inverse=True)[1], values)


def effective_rows(values: np.ndarray, groups: np.ndarray) -> float:
    """Return the effective sample size of grouped rows (Korn and Graubard 1998).

    That is the number of independent rows that would give an equally precise mean of `values`.
    """
    rows, sizes = len(values), _sum_by_group(np.ones(len(values)), groups)
    if len(sizes) == rows:
        return rows
    from scipy.special import stdtrit  # It takes a while to import, and is seldom needed.

    variance, freedom = variance_of_mean(values, groups)
    if variance < 1e-12:  # Nothing shows how alike a group's rows are, so each group counts once.
        return rows**2 / float(sizes @ sizes)
    for_few_groups = float(stdtrit(rows - 1, 0.975) / stdtrit(freedom, 0.975)) ** 2
    return min(rows, float(values.var()) / variance) * for_few_groups


def mcnemar(one: np.ndarray, other: np.ndarray, groups: np.ndarray | None = None) -> float:
    """Return the exact p-value of McNemar's test of whether two models are equally accurate.

    `one` and `other` mark the rows that each model gets right. A group counts once, for the model
    that gets more of its rows right.
    """
    from scipy.special import bdtr

    leads = _sum_by_group(one.astype(float) - other, groups)
    wins, losses = int((leads > 0).sum()), int((leads < 0).sum())
    return min(1.0, 2 * float(bdtr(min(wins, losses), wins + losses, 0.5)))


def confusion_matrix(
    probabilities: np.ndarray, targets: np.ndarray, predicted: np.ndarray | None = None
) -> np.ndarray:
    """Return the number of rows for each pair of classes, as [true class, predicted class]."""
    classes = probabilities.shape[1]
    cells = targets * classes + (likeliest(probabilities) if predicted is None else predicted)
    return np.bincount(cells, minlength=classes**2).reshape(classes, classes)


def precision_recall_f1(confusion: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the precision, the recall and the F1 of each class, from a confusion matrix."""
    return from_counts(confusion.diagonal(), confusion.sum(axis=0), confusion.sum(axis=1))


def from_counts(
    hits: np.ndarray, predicted: np.ndarray, actual: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the precision, the recall and the F1 of each label, from three counts of rows.

    The counts are [labels]: the true positives, the rows that were predicted to have the label, and
    the rows that do have it. A ratio whose denominator is 0 is returned as 0.
    """
    return (
        hits / predicted.clip(min=1),
        hits / actual.clip(min=1),
        2 * hits / (predicted + actual).clip(min=1),
    )


def macro_f1(confusion: np.ndarray) -> float:
    """Return the mean F1 of the classes that occur or are predicted."""
    occurs = confusion.sum(axis=0) + confusion.sum(axis=1) > 0
    return float(precision_recall_f1(confusion)[2][occurs].mean())


def row_scores(
    probabilities: np.ndarray, targets: np.ndarray, metric: str, predicted: np.ndarray | None = None
) -> np.ndarray:
    """Return a value for each row, such that the mean of the values is the metric.

    The variance of the values gives the metric's standard error. Macro-F1 is not a mean over rows,
    so each row gets the macro-F1 plus the row's first-order influence on it (the delta method).
    """
    probabilities = widen(probabilities, max(probabilities.shape[1], targets.max() + 1))
    guesses = likeliest(probabilities) if predicted is None else predicted
    rows = len(targets)
    if metric == "accuracy":
        return (guesses == targets).astype(float)
    if metric == "loss":
        return -np.log(
            probabilities[np.arange(rows), targets].astype(float).clip(LEAST_PROBABILITY)
        )
    confusion = confusion_matrix(probabilities, targets, guesses)
    f1, sizes = precision_recall_f1(confusion)[2], confusion.sum(axis=0) + confusion.sum(axis=1)
    # F1 = 2 hits / size, and a row adds to the size of its true class and of its guessed one.
    both = np.stack([guesses, targets])
    influence = (((guesses == targets) - f1[both]) / sizes[both]).sum(axis=0)
    return macro_f1(confusion) + influence * rows / np.count_nonzero(sizes)


def scores(
    split: str, probabilities: np.ndarray, targets: np.ndarray, predicted: np.ndarray | None = None
) -> dict[str, float]:
    """Return the loss, the accuracy and the macro-F1, under keys such as "val_macro_f1"."""
    probabilities = widen(probabilities, max(probabilities.shape[1], targets.max() + 1))
    confusion = confusion_matrix(probabilities, targets, predicted)
    return {
        f"{split}_loss": float(row_scores(probabilities, targets, "loss").mean()),
        f"{split}_accuracy": float(confusion.trace() / len(targets)),
        f"{split}_macro_f1": macro_f1(confusion),
    }


def merit(metric: str, value: float) -> float:
    """Return a metric's value with its sign chosen so that higher is always better."""
    return -value if METRICS[metric].is_error else value


def measured_on(split: str, metric: str) -> str:
    """Return a heading for a metric on a split, such as "Validation accuracy"."""
    return f"{'Test' if split == 'test' else 'Validation'} {METRICS[metric].name}"


def formatted(metric: str, value: float) -> str:
    """Return a metric's value as users see it, such as "93.10%" or "0.912"."""
    if metric == "mae":
        return rounded(value)
    return f"{value:.2%}" if metric == "accuracy" else f"{value:.3f}"


def headline(scores: dict[str, float]) -> str:
    """Format the first score that is not a loss, as in "accuracy: 93.10%"."""
    key = next(key for key in scores if not key.endswith("loss"))
    metric = key.partition("_")[2]
    return f"{METRICS[metric].name}: {formatted(metric, scores[key])}"


def rounded(score: float) -> str:
    """Return a number of any size as text: whole from 100 up, else to three significant digits."""
    return f"{score:,.0f}" if abs(score) >= 100 else f"{score:#.3g}"


def spearman(one: np.ndarray, other: np.ndarray) -> float:
    """Return Spearman's rank correlation of two arrays, or 0 if either array is constant.

    Tied values share their mean rank.
    """
    ranks = [
        np.searchsorted(np.sort(x), x, "left") + np.searchsorted(np.sort(x), x, "right")
        for x in (one, other)
    ]
    return float(np.corrcoef(ranks)[0, 1]) if all(map(np.ptp, ranks)) else 0.0


def quadratic_kappa(predicted: np.ndarray, actual: np.ndarray) -> float:
    """Return the quadratic weighted kappa of predicted and true ratings (Cohen 1968).

    Kappa is 1 minus the ratio of the mean squared error to the error that random pairing of the
    same values would give. Perfect agreement gives 1, and chance gives 0.
    """
    by_chance = predicted.var() + actual.var() + (predicted.mean() - actual.mean()) ** 2
    return float(1 - np.mean((predicted - actual) ** 2) / by_chance) if by_chance else 1.0


def fold_interval(score: float, of_folds: list[float]) -> tuple[float, float]:
    """Return the 95% interval of a cross-validated score, given the score of each of k folds.

    Folds share their training rows, so the variance of their mean is s^2 (1/k + 1/(k - 1)), and not
    s^2 / k (Nadeau and Bengio 2003).
    """
    from scipy.special import stdtrit

    k = len(of_folds)
    radius = stdtrit(k - 1, 0.975) * math.sqrt(np.var(of_folds, ddof=1) * (1 / k + 1 / (k - 1)))
    return max(0.0, score - float(radius)), score + float(radius)


def roc_auc(probabilities: np.ndarray, targets: np.ndarray) -> float | None:
    """Return the mean one-vs-rest area under the ROC curve, or None if only one class occurs."""
    areas = []
    for label in np.unique(targets):
        scores = probabilities[:, label]
        inside, others = scores[targets == label], np.sort(scores[targets != label])
        if len(others):
            # The area is the chance that a row of this class outranks a row of another class. A tie
            # counts as half.
            beaten = np.searchsorted(others, inside, "left") + np.searchsorted(
                others, inside, "right"
            )
            areas.append(beaten.mean() / 2 / len(others))
    return float(np.mean(areas)) if areas else None


def reliability(probabilities: np.ndarray, targets: np.ndarray) -> list[tuple[float, float, int]]:
    """Return the points of a reliability diagram, each as (mean confidence, accuracy, rows).

    The rows are sorted into equal-width bins of confidence. An empty bin gives no point.
    """
    confidence, right = probabilities.max(axis=1), likeliest(probabilities) == targets
    bins = (confidence * CALIBRATION_BINS).astype(int).clip(max=CALIBRATION_BINS - 1)
    members = (bins == index for index in np.unique(bins))
    return [(float(confidence[m].mean()), float(right[m].mean()), int(m.sum())) for m in members]


def calibration_error(probabilities: np.ndarray, targets: np.ndarray) -> float:
    """Return the expected calibration error, the mean gap between confidence and accuracy."""
    bins = reliability(probabilities, targets)
    return sum(abs(confidence - right) * rows for confidence, right, rows in bins) / len(targets)


def fit_temperature(logits: np.ndarray, targets: np.ndarray) -> float:
    """Return the temperature T for which softmax(logits / T) has the lowest cross-entropy.

    This is temperature scaling (Guo et al. 2017). T stays between 0.05 and 20.
    """
    rows, classes = logits.shape
    # The targets are smoothed by one imaginary row. Otherwise, a few rows that are all predicted
    # correctly would drive T to zero.
    goal = (np.eye(classes)[targets] * rows + 1 / classes) / (rows + 1)
    low, high = math.log(0.05), math.log(20.0)
    for _ in range(30):  # The loss is convex in 1 / T, so bisect on the sign of its slope.
        middle = (low + high) / 2
        too_sure = ((softmax(logits / math.exp(middle)) - goal) * logits).sum() > 0
        low, high = (middle, high) if too_sure else (low, middle)
    return math.exp(low)
