"""Logistic and ridge regressions, by scikit-learn: NBSVM on n-grams, and one on dense vectors."""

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

NBSVM_C = 30.0  # the inverse strength of the L2 penalty
RIDGE_C = 0.05  # as a share of a logistic regression's C


@dataclass
class Labels:
    targets: np.ndarray  # every class occurs, and scores are standardised
    weights: np.ndarray  # of each row
    count: int

    @property
    def are_classes(self) -> bool:
        return isinstance(form_of(self.targets), Classes)

    def goals(self, label: int) -> np.ndarray:
        return form_of(self.targets).goals(self.targets, np.array([label]))[:, 0]

    def fit(self, solver: Any, features: Any, goals: np.ndarray) -> tuple[np.ndarray, Any]:
        """-> coefficients and intercepts. `solver` is for labels, and scores get their own."""
        if isinstance(form_of(self.targets), Scores):
            solver = Ridge(alpha=1 / (RIDGE_C * solver.C))
        elif np.ptp(goals) == 0:  # every row has this label, or none has
            return np.zeros(features.shape[1]), goals[0] * np.log(1 + len(goals))
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            solver.fit(features, goals, self.weights)
        return solver.coef_, solver.intercept_


def fit_nbsvm(features: sparse.csr_array, labels: Labels) -> tuple[Tensor, Tensor]:
    """Wang and Manning (2012): a linear model on features scaled by their Naive Bayes log-ratio.

    The loss is logistic, so that scores are log-odds. -> weight [n-grams, classes], bias [classes]
    """
    classes = labels.count
    weight, bias = torch.zeros(features.shape[1], classes), torch.zeros(classes)
    everywhere = np.bincount(features.indices, minlength=features.shape[1])
    fitted = [1] if labels.are_classes and classes == 2 else range(classes)  # against the rest
    for label in progress_bar("nbsvm", len(fitted), "class", iterable=fitted):
        goals = labels.goals(label)
        inside = np.bincount(features[goals > 0].indices, minlength=len(everywhere)) + 1.0
        outside = everywhere - inside + 2.0
        ratio = np.log(inside / inside.sum()) - np.log(outside / outside.sum())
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


def fit_regression(texts: Tensor, labels: Labels, cost: float) -> tuple[Tensor, Tensor]:
    """On texts [rows, width] of any scale. -> weight [width, classes], bias [classes]"""
    texts = texts.double()
    centre = texts.mean(dim=0)
    spread = (texts - centre).square().sum(dim=1).mean().sqrt().clamp(min=1e-12)
    solver = LogisticRegression(C=cost, max_iter=300)
    vectors = ((texts - centre) / spread).numpy()
    problems = [labels.targets] if labels.are_classes else map(labels.goals, range(labels.count))
    coefficients, intercepts = zip(*(labels.fit(solver, vectors, g) for g in problems), strict=True)
    slopes = torch.from_numpy(np.vstack(coefficients).T) / spread
    bias = torch.from_numpy(np.hstack(intercepts)) - centre @ slopes
    first_of_two = (labels.count - len(bias), 0)  # scikit-learn gives it no score
    pad = torch.nn.functional.pad
    return pad(slopes.float(), first_of_two), pad(bias.float(), first_of_two)
