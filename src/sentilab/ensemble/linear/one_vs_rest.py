"""This module fits an NgramClassifier's weights, with a one-vs-rest SVM for each label.

The same call fits the final model and the out-of-fold models, which each leave one fold out.
Numeric targets, such as ratings, get a ridge regression in place of an SVM. For the Naive Bayes
ratios, the targets above the mean then count as the positive class.
"""

import numpy as np
import torch
from torch import Tensor

from sentilab.data.targets import Classes, Form, Scores, form_of
from sentilab.ensemble.linear.counting import multiply
from sentilab.ensemble.linear.features import Features, class_count_share, naive_bayes_ratio
from sentilab.ensemble.linear.lsa import LsaKernel
from sentilab.ensemble.linear.svm import solve_svms
from sentilab.utils.progress import progress_bar

IDF_POWER = 1.5  # A feature's prior variance is its idf to this power. Plain TF-IDF would be 2.
COST = 0.7  # This is the SVM's C, for texts whose mean squared norm is 2.
# This is C for numeric targets. It is lower because the squared error penalises every row, whereas
# the hinge loss ignores the rows beyond the margin.
RIDGE_COST = 0.2
KNOWN_CLASS_COST = 0.25  # C is multiplied by this for a class that the initial model already knows.
# A soft goal reaches 1 at this multiple of the median log-odds of the texts' closest decisions.
SOFT_RANGE = 2.0
# These limit how many SVMs are solved together. The number of cells is features x SVMs.
MAX_COLUMNS, MAX_CELLS = 32, 16_000_000


class Kernel:
    """A Kernel multiplies by the Gram matrix X X^T for K SVMs at once, without forming it.

    Each SVM scales the features by its own prior variances, so each has its own X.
    """

    def __init__(
        self,
        features: Features,
        positives: Tensor,
        negatives: Tensor,
        naive_bayes: float,
        latent: LsaKernel | None = None,
    ) -> None:
        """Compute each SVM's prior variances for the features and the character n-grams.

        `positives` and `negatives` [texts, K] mark each SVM's positive and negative training rows.
        `naive_bayes` is the share of the variance, from 0 to 1, that Naive Bayes ratios decide.
        """
        self.features, self.latent, texts = features, latent, len(features.all_scales)
        self.training = positives + negatives
        counts = torch.from_numpy(features.counts).float().unsqueeze(1)
        if latent and latent.pseudo_counts:
            by_class = latent.pseudo_counts
        else:
            by_class = (
                multiply(features.by_feature, positives),
                multiply(features.by_feature, negatives),
            )
        share = class_count_share(*by_class)

        def variances(prior: Tensor, energy: Tensor, hits: Tensor, misses: Tensor) -> Tensor:
            """Return variances that blend TF-IDF with NBSVM (Wang and Manning 2012).

            They are normalised so that the texts have a mean squared norm of 1.
            """
            informed = naive_bayes_ratio(hits, misses, share).square_().mul_(prior)
            informed *= naive_bayes / (energy.T @ informed).clamp(min=1e-12)
            return informed.add_((1 - naive_bayes) * prior / (energy.T @ prior).clamp(min=1e-12))

        def idf(frequency: Tensor) -> Tensor:
            return (((1 + texts) / (1 + frequency)).log() + 1) ** IDF_POWER

        # The n-grams get less variance when more of the texts are unlabeled, because LSA then knows
        # more that single n-grams do not.
        total = 2 * len(positives) / texts
        self.feature_variances = variances(idf(counts), features.energy, *by_class)
        self.feature_variances *= total * (1 - features.character_share)
        # A character n-gram is counted once for each token that contains it, `rate` times in an
        # average text. It is present with probability 1 - exp(-rate), and is scaled down to that.
        rate = features.sum_by_character(counts) / texts
        presence = -(-rate).expm1()
        prior = idf(presence * texts) * (presence / rate) ** 2
        sums = map(features.sum_by_character, (features.energy, *by_class))
        self.character_variances = variances(prior, *sums) * (total * features.character_share)

    def weights(self, alpha: Tensor) -> Tensor:
        """Turn dual coefficients `alpha` [texts, K] into feature weights [features, K].

        The result includes the weights that come through character n-grams and through LSA.
        """
        direct = self._direct_weights(alpha)
        return direct.add_(self.latent.weights(alpha, self.training)) if self.latent else direct

    def _direct_weights(self, alpha: Tensor) -> Tensor:
        """Return the feature weights [features, K], with character n-grams but without LSA."""
        features = self.features
        sums = multiply(features.by_feature, alpha * features.scale)
        character_weights = features.sum_by_character(sums) * self.character_variances
        token_weights = multiply(features.by_token, character_weights)
        sums.mul_(self.feature_variances)[: features.vocab_size] += token_weights
        return sums

    def __call__(self, alpha: Tensor) -> Tensor:
        """Return X X^T alpha, the scores [texts, K] that these dual coefficients give."""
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
    latent: LsaKernel | None = None,
    start: Tensor | None = None,
    soft_targets: np.ndarray | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Fit an SVM for each label and fold, and return weights, biases and out-of-fold margins.

    `folds` [rows] holds each row's fold number, or -1 for a row that is never held out. Model k
    trains on every row outside fold k. `kept` lists the numbers of the models to return. If no row
    is in fold k, model k trains on all the rows. `start` holds an initial model's margins, as in
    `solve_svms`. `soft_targets` holds probabilities [rows, labels] to fit in place of the targets.

    The results have the shapes [kept, features, classes], [kept, classes] and [rows, classes].
    """
    rows, form, fold_of = len(folds), form_of(targets), torch.from_numpy(folds)[:, None]
    ridge, is_binary = isinstance(form, Scores), isinstance(form, Classes) and classes == 2
    costs = (RIDGE_COST if ridge else COST) * torch.from_numpy(row_weights).float()[:, None]
    weight = torch.zeros(len(kept), len(features.keys), classes)
    bias, margins = torch.zeros(len(kept), classes), torch.zeros(rows, classes)

    # One class against many gives noisy ratios, so Naive Bayes counts less with more classes.
    naive_bayes = (classes if isinstance(form, Classes) else 2) ** -0.5
    fitted = torch.tensor([1]) if is_binary else torch.arange(classes)
    problems = torch.cartesian_prod(torch.arange(max(*kept, folds.max()) + 1), fitted)
    chunk_size = min(MAX_COLUMNS, max(1, MAX_CELLS // max(len(features.keys), 8 * rows)))
    chunks = problems.split(chunk_size)
    soft_goals = None if soft_targets is None else _soft_goals(soft_targets, form)
    for chunk in progress_bar("linear", len(chunks), "part", iterable=chunks):
        fold, label = chunk.T
        goals = torch.from_numpy(form.target_matrix(targets, label.numpy()))
        goals = goals if soft_goals is None else soft_goals[:, label]
        training, is_positive = (fold_of != fold).float(), (goals > 0).float()
        positives, negatives = training * is_positive, training * (1 - is_positive)
        kernel = Kernel(features, positives, negatives, naive_bayes, latent)
        initial_scores = None if start is None else start[:, label]
        if initial_scores is not None:
            # The initial model gives an unknown class the same score on every row.
            known = initial_scores.amax(0) > initial_scores.amin(0)
            training = training * torch.where(known, KNOWN_CLASS_COST, 1)
        alpha, offsets, scores = solve_svms(kernel, goals, training * costs, initial_scores, ridge)
        margins.index_add_(1, label, scores * (fold_of == fold))
        if torch.isin(fold, torch.tensor(kept)).any():
            weights = kernel.weights(alpha)
            for place, columns in enumerate(fold == number for number in kept):
                weight[place, :, label[columns]] = weights[:, columns]
                bias[place, label[columns]] = offsets[columns]
    if is_binary:
        for array in (weight, bias, margins):
            array[..., 0] = -array[..., 1]
    return weight, bias, margins


def _soft_goals(probabilities: np.ndarray, form: Form) -> Tensor:
    """Turn probabilities [rows, labels] into goals: the margins that the SVMs should give.

    A goal is proportional to the label's log-odds against the likeliest other label, and is clipped
    to lie between -1 and 1. The goals thus also say which wrong labels came close. A probability of
    exactly 1 or 0, as in a row labelled by hand, gives a goal of 1 or -1.
    """
    logs = torch.from_numpy(probabilities).log()
    rivals = torch.from_numpy(1 - probabilities).clamp(min=0).log()
    if isinstance(form, Classes):
        first, second = logs.topk(2).values.split(1, dim=1)
        rivals = torch.where(logs == first, second, first)
    log_odds = logs - rivals
    closest = log_odds.abs().amin(dim=1)
    typical = closest[closest.isfinite()].median().nan_to_num(1.0).clamp(min=1e-6)
    return (log_odds / (SOFT_RANGE * typical)).clamp(-1, 1)
