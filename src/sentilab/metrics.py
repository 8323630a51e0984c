"""How good predictions are. `probabilities` is [rows, classes]; `targets` is [rows].

Where a function takes `predicted` classes, [rows], they default to the likeliest.
"""

import math
from typing import Any, NamedTuple

import numpy as np

SIGNIFICANCE, Z_95 = 0.05, 1.959964
CALIBRATION_BINS = 15
LEAST_PROBABILITY = 1e-12  # in a loss that decides: a class that the model lacks gets 0


class Metric(NamedTuple):
    name: str  # for a person
    is_error: bool = False  # less is better, and it is no share
    seed_gap: float = 0.02  # that two seeds of one setting seldom exceed
    beside: str = "accuracy"  # the second figure in a table of runs

    @property
    def title(self) -> str:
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
    return [f"{split}_{metric}" for metric in METRICS for split in ("val", "test")]


def softmax(logits: np.ndarray) -> np.ndarray:
    exponentials = np.exp(logits.astype(np.float64) - logits.max(axis=-1, keepdims=True))
    return exponentials / exponentials.sum(axis=-1, keepdims=True)


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits.astype(np.float64)))


def likeliest(probabilities: Any) -> Any:
    """Each row's class. It takes logits too, in an array or a tensor."""
    return probabilities.argmax(-1)


def widen(probabilities: np.ndarray, classes: int) -> np.ndarray:
    """Add zeros for classes that the model does not know."""
    return np.pad(probabilities, ((0, 0), (0, classes - probabilities.shape[1])))


def accuracy(probabilities: np.ndarray, targets: np.ndarray) -> float:
    return float((likeliest(probabilities) == targets).mean())


def log_loss(probabilities: np.ndarray, targets: np.ndarray) -> float:
    chosen = probabilities[np.arange(len(targets)), targets]
    return float(-np.log(chosen.clip(min=1e-300)).mean())


def wilson_interval(share: float, count: float) -> tuple[float, float]:
    """The 95% interval of a share of `count` independent trials."""
    spread = Z_95**2 / count
    centre = (share + spread / 2) / (1 + spread)
    radius = math.sqrt(spread * (share * (1 - share) + spread / 4)) / (1 + spread)
    return max(0.0, centre - radius), min(1.0, centre + radius)


def variance_of_mean(values: np.ndarray, groups: np.ndarray | None = None) -> tuple[float, int]:
    """Return the variance of a mean over rows, and its degrees of freedom.

    The rows of a group, such as one customer's or the copies of one text, are not independent, so
    each group counts as one draw (Liang and Zeger 1986). Without `groups`, each row does.
    """
    totals = _by_group(values - values.mean(), groups)
    freedom = max(1, len(totals) - 1)
    return float(totals @ totals / len(values) ** 2 * len(totals) / freedom), freedom


def _by_group(values: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    if groups is None:
        return values
    return np.bincount(np.unique(groups, return_inverse=True)[1], values)


def effective_rows(values: np.ndarray, groups: np.ndarray) -> float:
    """Return how many independent rows these grouped ones are worth (Korn and Graubard 1998)."""
    rows, sizes = len(values), _by_group(np.ones(len(values)), groups)
    if len(sizes) == rows:
        return rows
    from scipy.special import stdtrit  # It takes a while to import, and is seldom needed.

    variance, freedom = variance_of_mean(values, groups)
    if variance < 1e-12:  # Nothing shows how alike a group's rows are, so each group counts once.
        return rows**2 / float(sizes @ sizes)
    for_few_groups = float(stdtrit(rows - 1, 0.975) / stdtrit(freedom, 0.975)) ** 2
    return min(rows, float(values.var()) / variance) * for_few_groups


def mcnemar(one: np.ndarray, other: np.ndarray, groups: np.ndarray | None = None) -> float:
    """Return the exact p-value that two models are equally accurate.

    `one` and `other` mark the rows that each gets right. A group counts once, for the model that
    gets more of its rows right.
    """
    from scipy.special import bdtr

    leads = _by_group(one.astype(float) - other, groups)
    wins, losses = int((leads > 0).sum()), int((leads < 0).sum())
    return min(1.0, 2 * float(bdtr(min(wins, losses), wins + losses, 0.5)))


def confusion_matrix(
    probabilities: np.ndarray, targets: np.ndarray, predicted: np.ndarray | None = None
) -> np.ndarray:
    """[true class, predicted class] counts."""
    classes = probabilities.shape[1]
    cells = targets * classes + (likeliest(probabilities) if predicted is None else predicted)
    return np.bincount(cells, minlength=classes**2).reshape(classes, classes)


def precision_recall_f1(confusion: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return from_counts(confusion.diagonal(), confusion.sum(axis=0), confusion.sum(axis=1))


def from_counts(
    hits: np.ndarray, predicted: np.ndarray, actual: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each label's precision, recall and F1; 0 where there is nothing to divide by."""
    return (
        hits / predicted.clip(min=1),
        hits / actual.clip(min=1),
        2 * hits / (predicted + actual).clip(min=1),
    )


def macro_f1(confusion: np.ndarray) -> float:
    """Mean F1 of the classes that occur or are predicted."""
    occurs = confusion.sum(axis=0) + confusion.sum(axis=1) > 0
    return float(precision_recall_f1(confusion)[2][occurs].mean())


def row_scores(
    probabilities: np.ndarray, targets: np.ndarray, metric: str, predicted: np.ndarray | None = None
) -> np.ndarray:
    """Each row's part in a metric: their mean is the metric, and their variance gives its error.

    Macro-F1 is no mean over rows, so a row gets its first-order influence on it (delta method).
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
    """The metrics that can decide, under names such as val_macro_f1."""
    probabilities = widen(probabilities, max(probabilities.shape[1], targets.max() + 1))
    confusion = confusion_matrix(probabilities, targets, predicted)
    return {
        f"{split}_loss": float(row_scores(probabilities, targets, "loss").mean()),
        f"{split}_accuracy": float(confusion.trace() / len(targets)),
        f"{split}_macro_f1": macro_f1(confusion),
    }


def merit(metric: str, value: float) -> float:
    """More is better."""
    return -value if METRICS[metric].is_error else value


def measured_on(split: str, metric: str) -> str:
    return f"{'Test' if split == 'test' else 'Validation'} {METRICS[metric].name}"


def formatted(metric: str, value: float) -> str:
    if metric == "mae":
        return rounded(value)
    return f"{value:.2%}" if metric == "accuracy" else f"{value:.3f}"


def headline(scores: dict[str, float]) -> str:
    """The first of these that is no loss, as in "accuracy: 93.10%"."""
    key = next(key for key in scores if not key.endswith("loss"))
    metric = key.partition("_")[2]
    return f"{METRICS[metric].name}: {formatted(metric, scores[key])}"


def rounded(score: float) -> str:
    """A number on the user's own scale, which may be of any size."""
    return f"{score:,.0f}" if abs(score) >= 100 else f"{score:#.3g}"


def spearman(one: np.ndarray, other: np.ndarray) -> float:
    """The correlation of their ranks, in which ties share one. It is 0 if either is constant."""
    ranks = [
        np.searchsorted(np.sort(x), x, "left") + np.searchsorted(np.sort(x), x, "right")
        for x in (one, other)
    ]
    return float(np.corrcoef(ranks)[0, 1]) if all(map(np.ptp, ranks)) else 0.0


def quadratic_kappa(predicted: np.ndarray, actual: np.ndarray) -> float:
    """1 - their mean squared gap / that of the same values paired at random (Cohen 1968)."""
    by_chance = predicted.var() + actual.var() + (predicted.mean() - actual.mean()) ** 2
    return float(1 - np.mean((predicted - actual) ** 2) / by_chance) if by_chance else 1.0


def fold_interval(score: float, of_folds: list[float]) -> tuple[float, float]:
    """The 95% interval of a cross-validated score. Folds share their training rows, so the
    variance of their mean is s^2 (1/k + 1/(k - 1)), and not s^2 / k (Nadeau and Bengio 2003).
    """
    from scipy.special import stdtrit

    k = len(of_folds)
    radius = stdtrit(k - 1, 0.975) * math.sqrt(np.var(of_folds, ddof=1) * (1 / k + 1 / (k - 1)))
    return max(0.0, score - float(radius)), score + float(radius)


def roc_auc(probabilities: np.ndarray, targets: np.ndarray) -> float | None:
    """Each class against the rest, averaged. None if only one class occurs."""
    areas = []
    for label in np.unique(targets):
        scores = probabilities[:, label]
        inside, others = scores[targets == label], np.sort(scores[targets != label])
        if len(others):
            # The chance that a member outranks a row of another class, with ties counting half.
            beaten = np.searchsorted(others, inside, "left") + np.searchsorted(
                others, inside, "right"
            )
            areas.append(beaten.mean() / 2 / len(others))
    return float(np.mean(areas)) if areas else None


def reliability(probabilities: np.ndarray, targets: np.ndarray) -> list[tuple[float, float, int]]:
    """(mean confidence, accuracy, rows) for each equal-width bin of confidence that has rows."""
    confidence, right = probabilities.max(axis=1), likeliest(probabilities) == targets
    bins = (confidence * CALIBRATION_BINS).astype(int).clip(max=CALIBRATION_BINS - 1)
    members = (bins == index for index in np.unique(bins))
    return [(float(confidence[m].mean()), float(right[m].mean()), int(m.sum())) for m in members]


def calibration_error(probabilities: np.ndarray, targets: np.ndarray) -> float:
    """The expected gap between confidence and accuracy (ECE)."""
    bins = reliability(probabilities, targets)
    return sum(abs(confidence - right) * rows for confidence, right, rows in bins) / len(targets)


def fit_temperature(logits: np.ndarray, targets: np.ndarray) -> float:
    """Temperature scaling (Guo et al. 2017): the T for which softmax(logits / T) fits best."""
    rows, classes = logits.shape
    # Smoothed by one imagined row, or a few rows that are all right would drive T to zero.
    goal = (np.eye(classes)[targets] * rows + 1 / classes) / (rows + 1)
    low, high = math.log(0.05), math.log(20.0)
    for _ in range(30):  # the loss is convex in 1 / T, so bisect on the sign of its slope
        middle = (low + high) / 2
        too_sure = ((softmax(logits / math.exp(middle)) - goal) * logits).sum() > 0
        low, high = (middle, high) if too_sure else (low, middle)
    return math.exp(low)
