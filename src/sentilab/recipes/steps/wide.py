"""The preparation step that fits the linear model on word and character n-grams."""

import logging
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from sentilab.data.batches import Examples
from sentilab.inference.scoring import compute_logits
from sentilab.linear.features import Features, lsa_of
from sentilab.linear.mixing import MARGIN_PRIOR, fit_weights
from sentilab.linear.one_vs_rest import fit_one_vs_rest
from sentilab.model.wide import NgramClassifier
from sentilab.recipes.steps.budget import are_long
from sentilab.recipes.steps.context import RunContext, Tensors

log = logging.getLogger(__name__)
FOLDS, ENOUGH_HELD_OUT = 5, 1000
LSA_TEXTS = 1000
MIN_SCALE = 0.01  # labels that are noise would otherwise get a temperature without end
NEW_CLASS_MARGIN = -1.0


@dataclass
class Wide:
    model: NgramClassifier  # it gives margins
    scale: float  # logits = scale * margins
    val_logits: Tensor  # from a fit without the validation rows


def fit_wide(context: RunContext) -> Wide:
    if not _suits_lsa(context):
        topics = vars(context.config.steps.topics)
        context.resolved |= {f"steps.topics.{key}": None for key in topics}
        if context.unlabeled and not context.config.steps.soft_labels:
            log.warning("The unlabeled texts are too few or too short for LSA, and are not used.")
    made = context.prepare("linear", lambda: _prepare(context))
    model = NgramClassifier(len(context.spec.labels), context.spec.config.pair_window or 0)
    model.load_state_dict({name: made[name] for name in model.state_dict()})
    context.record("linear", train_loss=float(made["loss"]))
    return Wide(model, float(made["scale"]), made["scale"] * made["val_margins"])


def _prepare(context: RunContext) -> Tensors:
    train, val, spec = context.train, context.val, context.spec
    rows, targets = train.tokens + val.tokens, np.concatenate([train.targets, val.targets])
    topics, window = context.config.steps.topics, spec.config.pair_window or 0
    lsa = lsa_of(rows + context.unlabeled, topics) if _suits_lsa(context) else None
    features = Features(rows, spec.tokenizer.spellings(), window, len(spec.labels), lsa)
    earlier = _parents_model(context)
    start = None if earlier is None else torch.from_numpy(compute_logits(earlier, rows))
    folds = np.append(_folds(train, len(val), context.config.seed), np.zeros(len(val), dtype=int))
    final = int(folds.max()) + 1 if context.config.steps.refit or not val else 0
    weight, latent, bias, margins = fit_one_vs_rest(
        features, targets, context.class_weights, folds, final, start
    )

    parts = [(features.keys, weight)] + ([(lsa.keys, lsa.vectors @ latent)] if lsa else [])
    edges = features.edges
    if earlier is not None:
        parts.append((earlier.keys, earlier.weight.data))
        bias, edges = bias + earlier.bias.data, max(edges, earlier.edges, key=len)
    keys, weight = _added(parts)
    held_out, truth = margins[torch.from_numpy(folds >= 0)], torch.from_numpy(targets[folds >= 0])
    scale = fit_weights([held_out], truth, [MARGIN_PRIOR]).clamp(min=MIN_SCALE)
    return {
        "keys": keys,
        "edges": edges,
        "weight": weight,
        "bias": bias,
        "scale": scale,
        "val_margins": margins[len(train) :].clone(),
        "loss": nn.functional.cross_entropy(scale * held_out, truth),
    }


def _suits_lsa(context: RunContext) -> bool:
    """Short texts share too few n-grams for it, unless there are more of them than have labels."""
    labelled, unlabeled = context.train.tokens + context.val.tokens, context.unlabeled
    informative = are_long(labelled + unlabeled) or len(unlabeled) > len(labelled)
    enough = len(labelled) + len(unlabeled) >= LSA_TEXTS
    return bool(context.config.steps.topics.width) and enough and informative


def _folds(train: Examples, validation_rows: int, seed: int) -> np.ndarray:
    """The validation rows are fold 0. While too few are held out, more folds help to calibrate.

    They are stratified, and keep copies of a text together. -1 marks the rows in none.
    """
    order = np.random.default_rng(seed).permutation(len(train))
    folds = np.empty(len(train), dtype=int)
    folds[order[np.argsort(train.targets[order], kind="stable")]] = np.arange(len(train)) % FOLDS
    first: dict[bytes, int] = {}
    folds = folds[[first.setdefault(row.tobytes(), at) for at, row in enumerate(train.tokens)]]
    wanted = validation_rows + folds * len(train) / FOLDS < ENOUGH_HELD_OUT
    return np.where(wanted, folds + bool(validation_rows), -1)


def _parents_model(context: RunContext) -> NgramClassifier | None:
    """With a column for each of this run's classes."""
    parent, labels = context.parent, context.spec.labels
    known = parent.known_classes(labels) if parent and context.config.init_weights else []
    if not (parent and known and parent.spec.config.has_ngram_svm):
        return None
    model = NgramClassifier(len(labels), context.spec.config.pair_window or 0)
    prefix = "" if parent.spec.config.is_linear else "wide."
    weights = {name: parent.weights[prefix + name] for name in model.state_dict()}
    columns = [known.index(label) if label in known else len(known) for label in labels]
    for name, of_new_class in (("weight", 0), ("bias", NEW_CLASS_MARGIN)):
        weights[name] = nn.functional.pad(weights[name], (0, 1), value=of_new_class)[..., columns]
    model.load_state_dict(weights)
    return model


def _added(parts: list[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
    """Tables of keys and weights as one, without the rows that say nothing."""
    keys = np.unique(np.concatenate([own for own, _ in parts]))
    total = torch.zeros(len(keys), parts[0][1].shape[1])
    for own, weight in parts:
        total.index_add_(0, torch.searchsorted(torch.from_numpy(keys), own), weight)
    useful = total.any(dim=1).index_fill_(0, torch.arange(2), True)  # one row would mean "unfitted"
    return torch.from_numpy(keys)[useful], total[useful]
