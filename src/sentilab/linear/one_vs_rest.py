"""Fitting an NgramClassifier: an SVM for each class, on all rows and without each fold."""

import numpy as np
import torch
from torch import Tensor

from sentilab.linear.features import Features, Kernel
from sentilab.linear.latent import Latent
from sentilab.linear.svm import solve_svms
from sentilab.utils.progress import progress_bar

COST = 0.7  # the SVM's C, for texts whose mean squared norm is 2
KNOWN_CLASS_COST = 0.25  # as a share of that
MAX_COLUMNS, MAX_CELLS = 32, 16_000_000  # SVMs solved together; cells are features x SVMs


def fit_one_vs_rest(
    features: Features,
    classes_of: np.ndarray,
    class_weights: np.ndarray,
    folds: np.ndarray,
    kept: list[int],
    latent: Latent | None = None,
    start: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """folds [rows] numbers the fold that holds each row out, or is -1. `start` is as in solve_svms.

    Weights come back for the folds that are `kept`. One without rows gives a model of them all.
    -> weights [kept, features, classes], biases [kept, classes], and the out-of-fold margins
    """
    classes, rows = len(class_weights), len(folds)
    targets, fold_of = torch.from_numpy(classes_of)[:, None], torch.from_numpy(folds)[:, None]
    costs = COST * torch.from_numpy(class_weights).float()[targets]
    weight = torch.zeros(len(kept), len(features.keys), classes)
    bias, margins = torch.zeros(len(kept), classes), torch.zeros(rows, classes)

    fitted = torch.arange(classes) if classes > 2 else torch.tensor([1])
    problems = torch.cartesian_prod(torch.arange(max(*kept, folds.max()) + 1), fitted)
    together = min(MAX_COLUMNS, max(1, MAX_CELLS // max(len(features.keys), 8 * rows)))
    chunks = problems.split(together)
    for chunk in progress_bar("linear", len(chunks), "part", iterable=chunks):
        fold, label = chunk.T
        training, members = (fold_of != fold).float(), (targets == label).float()
        # One class against many gives noisy ratios, so Naive Bayes has less say then.
        inside, outside = training * members, training * (1 - members)
        kernel = Kernel(features, inside, outside, classes**-0.5, latent)
        earlier = None if start is None else start[:, label]
        if earlier is not None:
            known = earlier.amax(0) > earlier.amin(0)  # a new class scores the same on every row
            training = training * torch.where(known, KNOWN_CLASS_COST, 1)
        alpha, offsets, scores = solve_svms(kernel, 2 * members - 1, training * costs, earlier)
        margins.index_add_(1, label, scores * (fold_of == fold))
        if torch.isin(fold, torch.tensor(kept)).any():
            weights = kernel.weights(alpha)
            for place, columns in enumerate(fold == number for number in kept):
                weight[place, :, label[columns]] = weights[:, columns]
                bias[place, label[columns]] = offsets[columns]
    if classes == 2:  # one SVM serves both
        for whole in (weight, bias, margins):
            whole[..., 0] = -whole[..., 1]
    return weight, bias, margins
