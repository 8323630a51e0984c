"""Logistic regressions, by scikit-learn: NBSVM on n-grams, and one on dense vectors."""

import warnings
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from torch import Tensor

from sentilab.utils.progress import progress_bar

NBSVM_C = 30.0  # the inverse strength of the L2 penalty


@dataclass
class Labels:
    targets: np.ndarray  # every class occurs
    weights: np.ndarray  # of each row

    @property
    def classes(self) -> int:
        return int(self.targets.max()) + 1

    def fit(self, solver: LogisticRegression, features: object, answers: np.ndarray) -> None:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            solver.fit(features, answers, self.weights)


def fit_nbsvm(features: sparse.csr_array, labels: Labels) -> tuple[Tensor, Tensor]:
    """Wang and Manning (2012): a linear model on features scaled by their Naive Bayes log-ratio.

    The loss is logistic, so that scores are log-odds. -> weight [n-grams, classes], bias [classes]
    """
    classes = labels.classes
    weight, bias = torch.zeros(features.shape[1], classes), torch.zeros(classes)
    everywhere = np.bincount(features.indices, minlength=features.shape[1])
    fitted = range(classes) if classes > 2 else [1]  # each class against the rest
    for label in progress_bar("nbsvm", len(fitted), "class", iterable=fitted):
        members = labels.targets == label
        inside = np.bincount(features[members].indices, minlength=len(everywhere)) + 1.0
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
        labels.fit(solver, scaled, members)
        weight[:, label] = torch.from_numpy(solver.coef_[0] * ratio)
        bias[label] = solver.intercept_[0]
    return weight, bias


def fit_regression(texts: Tensor, labels: Labels, cost: float) -> tuple[Tensor, Tensor]:
    """Logistic, on texts [rows, width] of any scale. -> weight [width, classes], bias [classes]"""
    texts = texts.double()
    centre = texts.mean(dim=0)
    spread = (texts - centre).square().sum(dim=1).mean().sqrt().clamp(min=1e-12)
    solver = LogisticRegression(C=cost, max_iter=300)
    labels.fit(solver, ((texts - centre) / spread).numpy(), labels.targets)
    slopes = torch.from_numpy(solver.coef_.T) / spread
    bias = torch.from_numpy(solver.intercept_) - centre @ slopes
    first_of_two = (labels.classes - len(bias), 0)  # scikit-learn gives it no score
    pad = torch.nn.functional.pad
    return pad(slopes.float(), first_of_two), pad(bias.float(), first_of_two)
