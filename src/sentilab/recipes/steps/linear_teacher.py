"""The preparation step that counts n-grams: word vectors, linear models and their answers."""

import numpy as np
import torch
from torch import Tensor

from sentilab.errors import UserError
from sentilab.linear.lsa import lsa_vectors, multiply
from sentilab.linear.ngram_table import tabulate_ngrams
from sentilab.model.linear import LinearClassifier
from sentilab.model.ngrams import PRIME
from sentilab.recipes.steps.context import RunContext, Tensors

MAX_NGRAMS, MAX_WEIGHTS = 4_000_000, 32_000_000  # weights are n-grams x classes
MANY_TEXTS = 5000  # from here on, an n-gram seen once is not worth its memory
LSA_SHARE = 0.6  # of the teacher's verdict; NBSVM has the rest


def prepare_linear_teacher(context: RunContext) -> Tensors:
    """keys, weight and bias make a LinearClassifier. Without LSA, that is plain NBSVM."""
    # It imports scikit-learn, which takes a second that the default recipe need not wait.
    from sentilab.linear.regression import Labels, fit_lsa_regression, fit_nbsvm

    rows, labelled = context.train.tokens + context.unlabeled, len(context.train)
    if len(np.unique(context.train.targets)) < len(context.spec.labels):
        raise UserError("The linear teacher needs rows of every class. Set init_labels=false.")
    labels = Labels(context.train.targets, context.class_weights * context.config.steps.linear_cost)
    limit = min(MAX_NGRAMS, MAX_WEIGHTS // len(context.spec.labels))
    table = tabulate_ngrams(rows, 1 + (len(rows) >= MANY_TEXTS), limit)
    keys = torch.from_numpy(table.keys)
    weight, bias = fit_nbsvm(table.features[:labelled], labels)
    made = {"keys": keys, "weight": weight, "bias": bias}

    if context.config.steps.topics.width:
        columns, vectors = lsa_vectors(table, context.config.steps.topics)
        coefficients, offset = fit_lsa_regression(
            table.features[:labelled][:, columns], vectors, labels
        )
        weight.mul_(1 - LSA_SHARE)[columns] += LSA_SHARE * coefficients
        bias.lerp_(offset, LSA_SHARE)
        words = keys[columns] >= PRIME
        made |= {
            "topic_keys": keys[columns],
            "topic_counts": torch.from_numpy(table.counts[columns]),
            "topic_leaning": coefficients,
            "word_ids": keys[columns][words] - PRIME,
            "word_vectors": vectors[words, : context.spec.config.d_model],
        }
    return made | {"logits": multiply(table.features, weight) + bias}  # training rows first


def linear_classifier(teacher: dict[str, Tensor]) -> LinearClassifier:
    model = LinearClassifier(len(teacher["bias"]))
    model.load_state_dict({name: teacher[name] for name in model.state_dict()})
    return model
