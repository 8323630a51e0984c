"""This module fits logistic and ridge regressions with scikit-learn.

`fit_nbsvm` works on sparse n-gram features, and `fit_regression` works on dense text vectors.
"""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge
from torch import Tensor

from sentilab.data.targets import Classes, Scores, form_of
from sentilab.utils.progress import progress_bar

NBSVM_C = 30.0  # C is the inverse strength of the L2 penalty.
RIDGE_C = 0.05  # A ridge regression's C is this share of the logistic regression's C.


@dataclass
class WeightedTargets:
    """This class holds the targets and the row weights that a regression is fitted to."""

    targets: np.ndarray  # Every class must occur, and numeric targets must be standardised.
    weights: np.ndarray  # Each row has one weight.
    count: int  # This is the number of labels.

    @property
    def are_classes(self) -> bool:
        """Return whether each row has exactly one class, and not a set of labels or a score."""
        return isinstance(form_of(self.targets), Classes)

    def goals(self, label: int) -> np.ndarray:
        """Return 1 for each row that has this label, and -1 for the others.

        Numeric targets, such as ratings, are returned as they are.
        """
        return form_of(self.targets).target_matrix(self.targets, np.array([label]))[:, 0]

    def fit(self, solver: Any, features: Any, goals: np.ndarray) -> tuple[np.ndarray, Any]:
        """Fit a regression of `goals` on `features`, and return its coefficients and intercepts.

        `solver` is a logistic regression. For numeric targets, a ridge regression takes its place.
        """
        if isinstance(form_of(self.targets), Scores):
            solver = Ridge(alpha=1 / (RIDGE_C * solver.C))
        elif np.ptp(goals) == 0:  # Either every row has this label, or no row has it.
            return np.zeros(features.shape[1]), goals[0] * np.log(1 + len(goals))
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            solver.fit(features, goals, self.weights)
        return solver.coef_, solver.intercept_


def fit_nbsvm(features: sparse.csr_array, labels: WeightedTargets) -> tuple[Tensor, Tensor]:
    """Fit NBSVM, and return its weight [n-grams, classes] and bias [classes].

    NBSVM (Wang and Manning 2012) is a linear model on features that are scaled by their Naive Bayes
    log-count ratio. This version uses the logistic loss, so that its scores are log-odds.
    """
    classes = labels.count
    weight, bias = torch.zeros(features.shape[1], classes), torch.zeros(classes)
    frequencies = np.bincount(features.indices, minlength=features.shape[1])
    # Each label is fitted one-vs-rest, so two classes need only one model.
    fitted = [1] if labels.are_classes and classes == 2 else range(classes)
    for label in progress_bar("nbsvm", len(fitted), "class", iterable=fitted):
        goals = labels.goals(label)
        positives = np.bincount(features[goals > 0].indices, minlength=len(frequencies)) + 1.0
        negatives = frequencies - positives + 2.0
        ratio = np.log(positives / positives.sum()) - np.log(negatives / negatives.sum())
        scaled = sparse.csr_array(
            (features.data * ratio[features.indices], features.indices, features.indptr),
            shape=features.shape,
        )
        seed = int(torch.randint(2**31, ()))
        solver = LogisticRegression(
            C=NBSVM_C, solver="liblinear", dual=True, tol=0.01, random_state=seed
        )
        slopes, intercept = labels.fit(solver, scaled, goals)
        weight[:, label] = torch.from_numpy(slopes.ravel() * ratio)
        bias[label] = np.ravel(intercept).item()
    return weight, bias


def fit_regression(texts: Tensor, labels: WeightedTargets, cost: float) -> tuple[Tensor, Tensor]:
    """Fit a linear head to text vectors [rows, width], and return its weight and bias.

    The vectors are centred and rescaled for the fit, so they may have any scale. `cost` is
    scikit-learn's C. The weight is [width, classes], and the bias is [classes].
    """
    texts = texts.double()
    centre = texts.mean(dim=0)
    spread = (texts - centre).square().sum(dim=1).mean().sqrt().clamp(min=1e-12)
    solver = LogisticRegression(C=cost, max_iter=300)
    vectors = ((texts - centre) / spread).numpy()
    problems = [labels.targets] if labels.are_classes else map(labels.goals, range(labels.count))
    coefficients, intercepts = zip(*(labels.fit(solver, vectors, g) for g in problems), strict=True)
    slopes = torch.from_numpy(np.vstack(coefficients).T) / spread
    bias = torch.from_numpy(np.hstack(intercepts)) - centre @ slopes
    # With two classes, scikit-learn scores only the second, so the first is padded with zeros.
    padding = (labels.count - len(bias), 0)
    pad = torch.nn.functional.pad
    return pad(slopes.float(), padding), pad(bias.float(), padding)
