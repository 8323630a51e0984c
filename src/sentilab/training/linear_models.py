"""Fitting the weights of a LinearClassifier: NBSVM, and a regression on topics."""

import warnings
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from torch import Tensor

from sentilab.data.tokens import TokenRows
from sentilab.training.ngram_table import NgramTable, tabulate_ngrams
from sentilab.training.topics import multiply, topic_vectors

MAX_WEIGHTS = 8_000_000  # n-grams x classes
MANY_TEXTS = 5000  # from here on, an n-gram seen once is not worth its memory
NBSVM_C, TOPIC_C = 30.0, 10.0  # inverse strengths of the L2 penalty


@dataclass
class Labels:
    """Of the table's first rows."""

    targets: np.ndarray
    classes: int
    row_weights: np.ndarray


def fit_linear(rows: TokenRows, labels: Labels, topics: int) -> dict[str, Tensor]:
    """LinearClassifier's state. With `topics`, also a vector for each of `vector_keys`."""
    table = tabulate_ngrams(rows, 1 + (len(rows) >= MANY_TEXTS), MAX_WEIGHTS // labels.classes)
    features = table.features[: len(labels.targets)]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        weight, bias = _nbsvm(features, labels)
        extras = _add_topics(table, features, labels, topics, weight, bias) if topics else {}
    return {"keys": torch.from_numpy(table.keys), "weight": weight, "bias": bias} | extras


def _nbsvm(features: sparse.csr_array, labels: Labels) -> tuple[Tensor, Tensor]:
    """Wang and Manning (2012): a linear model on features scaled by their Naive Bayes log-ratio.

    The loss is logistic rather than hinge, so that scores are log-odds. One class against the rest.
    """
    weight = torch.zeros(features.shape[1], labels.classes)
    bias = torch.full((labels.classes,), -20.0)  # for a class without training rows
    everywhere = np.bincount(features.indices, minlength=features.shape[1])
    present = np.unique(labels.targets)
    for label in present[1:] if len(present) == 2 else present:
        members = labels.targets == label
        inside = np.bincount(features[members].indices, minlength=len(everywhere)) + 1.0
        outside = everywhere - inside + 2.0
        ratio = np.log(inside / inside.sum()) - np.log(outside / outside.sum())
        scaled = sparse.csr_array(
            (features.data * ratio[features.indices], features.indices, features.indptr),
            shape=features.shape,
        )
        solver = LogisticRegression(C=NBSVM_C, solver="liblinear", dual=True, tol=0.01)
        solver.set_params(random_state=int(torch.randint(2**31, ())))
        solver.fit(scaled, members, labels.row_weights)
        weight[:, label] = torch.from_numpy(solver.coef_[0] * ratio)
        bias[label] = solver.intercept_[0]
    if len(present) == 2:
        bias[present[0]] = 0.0
    return weight, bias


def _add_topics(
    table: NgramTable,
    features: sparse.csr_array,
    labels: Labels,
    width: int,
    weight: Tensor,
    bias: Tensor,
) -> dict[str, Tensor]:
    """Average a regression on the texts' topic vectors into `weight` and `bias`.

    A text's vector is a sum of its n-grams' vectors, so the regression is linear in n-grams too.
    """
    columns, vectors = topic_vectors(table, width)
    texts = multiply(features[:, columns], vectors).double()
    centre = texts.mean(dim=0)
    spread = (texts - centre).square().sum(dim=1).mean().sqrt().clamp(min=1e-12)
    solver = LogisticRegression(C=TOPIC_C, max_iter=300)
    solver.fit(((texts - centre) / spread).numpy(), labels.targets, labels.row_weights)
    slopes = torch.from_numpy(solver.coef_.T) / spread
    scored = solver.classes_[-slopes.shape[1] :]  # of two classes, only the second gets a score
    topic_weight = torch.zeros_like(weight)
    topic_weight[columns[:, None], scored] = vectors @ slopes.float()
    bias[scored] += (torch.from_numpy(solver.intercept_) - centre @ slopes).float()
    weight.add_(topic_weight).div_(2)
    bias.div_(2)
    keys = torch.from_numpy(table.keys[columns])
    words = keys >= 2_147_483_647
    return {"vector_ids": keys[words] - 2_147_483_647, "vectors": vectors[words], "topic_weight": topic_weight, "ng_keys": keys[~words], "ng_vectors": vectors[~words, :16].clone(), "counts": torch.from_numpy(table.counts)}
