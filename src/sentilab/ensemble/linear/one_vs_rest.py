"""Fitting an NgramClassifier: an SVM for each label, on all rows and without each fold.

Scores get a ridge regression, and those above their mean stand for a class.
"""

import numpy as np
import torch
from torch import Tensor

from sentilab.data.targets import Classes, Scores, form_of
from sentilab.ensemble.linear.counting import multiply
from sentilab.ensemble.linear.features import Features, naive_bayes_ratio, share_of
from sentilab.ensemble.linear.lsa import Latent
from sentilab.ensemble.linear.svm import solve_svms
from sentilab.utils.progress import progress_bar

IDF_POWER = 1.5  # of a variance, so plain TF-IDF would be 2
COST = 0.7  # the SVM's C, for texts whose mean squared norm is 2
RIDGE_COST = 0.2  # the same for scores, of which no row is ever right enough to cost nothing
KNOWN_CLASS_COST = 0.25  # as a share of those
MAX_COLUMNS, MAX_CELLS = 32, 16_000_000  # SVMs solved together; cells are features x SVMs


class Kernel:
    """X X^T for K SVMs, each with its own variances."""

    def __init__(
        self,
        features: Features,
        inside: Tensor,
        outside: Tensor,
        naive_bayes: float,
        latent: Latent | None = None,
    ) -> None:
        """inside and outside [texts, K] mark each SVM's positive and negative training rows."""
        self.features, self.latent, texts = features, latent, len(features.all_scales)
        self.training = inside + outside
        counts = torch.from_numpy(features.counts).float().unsqueeze(1)
        if latent and latent.pseudo_counts:
            by_class = latent.pseudo_counts
        else:
            by_class = multiply(features.by_feature, inside), multiply(features.by_feature, outside)
        share = share_of(*by_class)

        def variances(prior: Tensor, energy: Tensor, hits: Tensor, misses: Tensor) -> Tensor:
            """A blend of TF-IDF and NBSVM (Wang and Manning 2012). Texts get unit mean square."""
            informed = naive_bayes_ratio(hits, misses, share).square_().mul_(prior)
            informed *= naive_bayes / (energy.T @ informed).clamp(min=1e-12)
            return informed.add_((1 - naive_bayes) * prior / (energy.T @ prior).clamp(min=1e-12))

        def idf(frequency: Tensor) -> Tensor:
            return (((1 + texts) / (1 + frequency)).log() + 1) ** IDF_POWER

        # The more of the texts are unlabeled, the more LSA knows that single n-grams do not.
        total = 2 * len(inside) / texts
        self.of_features = variances(idf(counts), features.energy, *by_class)
        self.of_features *= total * (1 - features.character_share)
        # A character n-gram counts once for each token that has it. With `rate` of those in a
        # text, it is present with probability 1 - exp(-rate): scale it down to that presence.
        rate = features.characters(counts) / texts
        presence = -(-rate).expm1()
        prior = idf(presence * texts) * (presence / rate) ** 2
        sums = map(features.characters, (features.energy, *by_class))
        self.of_characters = variances(prior, *sums) * (total * features.character_share)

    def weights(self, alpha: Tensor) -> Tensor:
        """[texts, K] -> [features, K], with their characters' weights and those through LSA."""
        direct = self._direct_weights(alpha)
        return direct.add_(self.latent.weights(alpha, self.training)) if self.latent else direct

    def _direct_weights(self, alpha: Tensor) -> Tensor:
        features = self.features
        sums = multiply(features.by_feature, alpha * features.scale)
        spelled = multiply(features.by_token, features.characters(sums) * self.of_characters)
        sums.mul_(self.of_features)[: features.vocab_size] += spelled
        return sums

    def __call__(self, alpha: Tensor) -> Tensor:
        features = self.features
        scores = multiply(features.by_text, self._direct_weights(alpha)).mul_(features.scale)
        return scores.add_(self.latent.scores(alpha, len(alpha))) if self.latent else scores


def fit_one_vs_rest(
    features: Features,
    targets: np.ndarray,
    classes: int,
    row_weights: np.ndarray,
    folds: np.ndarray,
    kept: list[int],
    latent: Latent | None = None,
    start: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """folds [rows] numbers the fold that holds each row out, or is -1. `start` is as in solve_svms.

    Weights come back for the folds that are `kept`. One without rows gives a model of them all.
    -> weights [kept, features, classes], biases [kept, classes], and the out-of-fold margins
    """
    rows, form, fold_of = len(folds), form_of(targets), torch.from_numpy(folds)[:, None]
    ridge, one_serves_both = isinstance(form, Scores), isinstance(form, Classes) and classes == 2
    costs = (RIDGE_COST if ridge else COST) * torch.from_numpy(row_weights).float()[:, None]
    weight = torch.zeros(len(kept), len(features.keys), classes)
    bias, margins = torch.zeros(len(kept), classes), torch.zeros(rows, classes)

    # One class against many gives noisy ratios, so Naive Bayes has less say then.
    naive_bayes = (classes if isinstance(form, Classes) else 2) ** -0.5
    fitted = torch.tensor([1]) if one_serves_both else torch.arange(classes)
    problems = torch.cartesian_prod(torch.arange(max(*kept, folds.max()) + 1), fitted)
    together = min(MAX_COLUMNS, max(1, MAX_CELLS // max(len(features.keys), 8 * rows)))
    chunks = problems.split(together)
    for chunk in progress_bar("linear", len(chunks), "part", iterable=chunks):
        fold, label = chunk.T
        goals = torch.from_numpy(form.goals(targets, label.numpy()))
        training, members = (fold_of != fold).float(), (goals > 0).float()
        inside, outside = training * members, training * (1 - members)
        kernel = Kernel(features, inside, outside, naive_bayes, latent)
        earlier = None if start is None else start[:, label]
        if earlier is not None:
            known = earlier.amax(0) > earlier.amin(0)  # a new class scores the same on every row
            training = training * torch.where(known, KNOWN_CLASS_COST, 1)
        alpha, offsets, scores = solve_svms(kernel, goals, training * costs, earlier, ridge)
        margins.index_add_(1, label, scores * (fold_of == fold))
        if torch.isin(fold, torch.tensor(kept)).any():
            weights = kernel.weights(alpha)
            for place, columns in enumerate(fold == number for number in kept):
                weight[place, :, label[columns]] = weights[:, columns]
                bias[place, label[columns]] = offsets[columns]
    if one_serves_both:
        for whole in (weight, bias, margins):
            whole[..., 0] = -whole[..., 1]
    return weight, bias, margins
