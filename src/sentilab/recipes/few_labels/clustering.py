"""This module fits a linear head from text vectors, of which few or none have a label.

Each class starts at its *anchor*, the mean of its name's vector and its labelled texts' vectors.
Rounds of expectation-maximisation then assign the unlabeled texts to the classes, and move each
class towards its texts. The later rounds use linear discriminant analysis, which discounts the
directions in which texts vary within a class. Each class keeps a pull towards its anchor.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

SHARPNESS = 25.0  # This factor turns cosine similarities into logits.
ROUNDS, PLAIN_ROUNDS = 10, 2  # The first rounds are soft k-means, without discriminant analysis.
# An anchor pulls as hard as PULL_PER_ROW texts for each of its first ANCHOR_ROWS rows. Its share
# in a class's weights is never less than LEAST_PULL.
PULL_PER_ROW, ANCHOR_ROWS, LEAST_PULL = 3, 10, 0.15
# This pushes the classes' sizes part of the way towards equality, so that none swallows another.
BALANCE, BALANCING_ROUNDS = 0.5, 3


@dataclass(frozen=True)
class Space:
    """A Space removes from text vectors the direction that they all share.

    That common direction says nothing about a text's class.
    """

    common: Tensor  # This is that direction, as a unit vector [D].
    length: Tensor  # This is the mean length of what remains of a text's vector.

    @classmethod
    def fit(cls, vectors: Tensor) -> "Space":
        """Return a Space that is fitted to the common direction of the text vectors [texts, D]."""
        common = normalize(normalize(vectors).mean(dim=0), dim=0)
        remains = cls(common, torch.ones(())).project(vectors)
        return cls(common, remains.norm(dim=1).mean().clamp(min=1e-6))

    def project(self, vectors: Tensor) -> Tensor:
        """Return vectors [n, D] without the common direction, with a length of about 1."""
        return (vectors - (vectors @ self.common).outer(self.common)) / self.length

    def of_texts(self, vectors: Tensor) -> Tensor:
        """Return text vectors [texts, D] without the common direction, scaled to a length of 1."""
        return normalize(self.project(vectors))

    def of_names(self, vectors: Tensor) -> Tensor:
        """Return the class names' vectors [classes, D], centred and then treated as texts.

        Subtracting the names' mean leaves only what tells the names apart.
        """
        units = normalize(vectors)
        return self.of_texts(units - units.mean(dim=0))


def fit_head(
    vectors: Tensor, targets: Tensor, names: Tensor, name_weights: Tensor, rounds: int = ROUNDS
) -> Tensor:
    """Return the weights [classes, D] of a linear head that needs no bias.

    The first rows of `vectors` [texts, D] have the classes in `targets`, and the others have no
    label. `names` [classes, D] holds the vectors of the classes' names. `name_weights` [classes]
    says how many labelled texts each name counts as.
    """
    # With very few texts, the names help to show the common direction.
    space = Space.fit(vectors if len(vectors) > 1 else torch.cat([vectors, names]))
    texts, known = space.of_texts(vectors), one_hot(targets, len(names)).float()
    sums = name_weights[:, None] * space.of_names(names) + known.T @ texts[: len(known)]
    weights = anchors = normalize(sums)
    strength = PULL_PER_ROW * (name_weights + known.sum(dim=0)).clamp(1, ANCHOR_ROWS)
    for number in range(rounds if len(texts) else 0):
        memberships = _balanced_softmax(SHARPNESS * texts @ weights.T)
        memberships[: len(known)] = known
        sizes = memberships.sum(dim=0)
        means = memberships.T @ texts / sizes.clamp(min=1e-6)[:, None]
        is_plain = number < PLAIN_ROUNDS
        directions = normalize(means) if is_plain else _discriminants(texts, memberships, means)
        pull = (strength / (strength + sizes)).clamp(min=LEAST_PULL)
        weights = directions.lerp(anchors, pull[:, None])
    return SHARPNESS * space.project(weights)


def _balanced_softmax(logits: Tensor) -> Tensor:
    """Return each text's probabilities [texts, classes], with a bias against large classes.

    A class's size is its mean probability over the texts. The biases move the sizes part of the way
    towards being equal.
    """
    biases, classes = torch.zeros(logits.shape[1]), logits.shape[1]
    for _ in range(BALANCING_ROUNDS):
        relative_sizes = classes * (logits + biases).softmax(dim=1).mean(dim=0)
        biases = biases.lerp(-(relative_sizes + 1e-9).log(), BALANCE)
    return (logits + biases).softmax(dim=1)


def _discriminants(texts: Tensor, memberships: Tensor, means: Tensor) -> Tensor:
    """Return each class's direction [classes, D] by linear discriminant analysis.

    The analysis whitens the space: it shrinks the directions in which texts vary within a class. A
    direction's dot product with a text is about their cosine similarity in the whitened space. A
    multiple of the identity is added to the covariance, which keeps its inverse stable.
    """
    count, width = texts.shape
    residuals = texts - memberships @ means
    covariance = residuals.T @ residuals / count
    shrinkage = covariance.diagonal().mean().clamp(min=1e-6) * (1 + width / count)
    precision = torch.linalg.inv(covariance + shrinkage * torch.eye(width))
    directions = means @ precision
    class_lengths = (directions * means).sum(dim=1, keepdim=True).sqrt()
    text_length = (precision * (texts.T @ texts / count)).sum().sqrt()
    return directions / (class_lengths * text_length).clamp(min=1e-12)
