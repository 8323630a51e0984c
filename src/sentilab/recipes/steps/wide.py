"""The preparation step that fits the linear model on word and character n-grams."""

import logging
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from sentilab import metrics
from sentilab.data.batches import Examples
from sentilab.data.folds import dealt
from sentilab.inference.scoring import compute_logits
from sentilab.linear.features import Features
from sentilab.linear.latent import fit_latent
from sentilab.linear.mixing import MARGIN_PRIOR, fit_weights
from sentilab.linear.one_vs_rest import fit_one_vs_rest
from sentilab.model.wide import NgramClassifier
from sentilab.recipes.steps.budget import are_long
from sentilab.recipes.steps.context import RunContext, Tensors

log = logging.getLogger(__name__)
FOLDS = 5
LSA_TEXTS = 1000
MIN_SCALE = 0.01  # labels that are noise would otherwise get a temperature without end
NEW_CLASS_MARGIN = -1.0


@dataclass
class Wide:
    model: NgramClassifier  # it gives margins
    scale: float  # logits = scale * margins
    val_logits: Tensor  # from a fit without the validation rows
    folds: np.ndarray  # [training rows]: which fold holds each out, or -1
    without: dict[int, NgramClassifier]  # for a gate: the fit without each fold

    def scores(self, val: Examples) -> dict[str, float]:
        return {"linear_val_accuracy": metrics.accuracy(self.val_logits.numpy(), val.targets)}


def fit_wide(context: RunContext, held_out: int | None = None) -> Wide:
    """`held_out` is how many rows, validation rows first, should be scored out of fold."""
    config, train, val = context.config, context.train, context.val
    held_out = config.steps.calibration_rows if held_out is None else held_out
    if not _suits_lsa(context):
        context.resolved |= {f"steps.topics.{key}": None for key in vars(config.steps.topics)}
        if context.unlabeled and not config.steps.soft_labels:
            log.warning("The unlabeled texts are too few or too short for LSA, and are not used.")
    elif not _suits_self_training(context):
        context.resolved["steps.topics.rounds"] = None
    folds = np.append(_folds(train, len(val), config.seed, held_out), np.zeros(len(val), dtype=int))
    made = context.prepare("linear", lambda: _prepare(context, folds))

    def model_with(weight: Tensor, bias: Tensor) -> NgramClassifier:
        model = NgramClassifier(len(context.spec.labels), context.spec.config.pair_window or 0)
        shared = {name: made[name] for name in ("keys", "edges")}
        model.load_state_dict(shared | {"weight": weight, "bias": bias}, assign=True)
        return model

    context.record("linear", **{"train_loss": float(made["loss"])} if (folds >= 0).any() else {})
    of_folds = map(model_with, made.get("fold_weights", []), made.get("fold_biases", []))
    return Wide(
        model_with(made["weight"], made["bias"]),
        float(made["scale"]),
        made["scale"] * made["val_margins"],
        folds[: len(train)],
        dict(enumerate(of_folds)),
    )


def _prepare(context: RunContext, folds: np.ndarray) -> Tensors:
    train, val, spec = context.train, context.val, context.spec
    rows, targets = train.tokens + val.tokens, np.concatenate([train.targets, val.targets])
    lsa, topics = _suits_lsa(context), context.config.steps.topics
    topics = replace(topics, rounds=topics.rounds * _suits_self_training(context))
    window, unlabeled = spec.config.pair_window or 0, context.unlabeled if lsa else []
    features = Features(rows, spec.tokenizer.spellings(), window, len(spec.labels), unlabeled)
    latent = fit_latent(features, topics, train.targets, context.class_weights) if lsa else None
    earlier = _parents_model(context)
    start = None if earlier is None else torch.from_numpy(compute_logits(earlier, rows))
    count = int(folds.max()) + 1
    final = count if context.config.steps.refit or not val else 0
    kept = [final, *(range(count) if spec.config.gate else ())]
    costs = context.class_weights * context.config.steps.linear_cost
    weights, biases, margins = fit_one_vs_rest(features, targets, costs, folds, kept, latent, start)

    keys, edges = features.keys, features.edges
    del features, latent
    if earlier is not None:
        keys, weights = _with_earlier(keys, weights, earlier)
        biases, edges = biases + earlier.bias.data, max(edges, earlier.edges, key=len)
    useful = weights.any(dim=2).any(dim=0)
    useful[:2] = True  # one row would mean "unfitted"
    held_out, truth = margins[torch.from_numpy(folds >= 0)], torch.from_numpy(targets[folds >= 0])
    scale = fit_weights([held_out], truth, [MARGIN_PRIOR]).clamp(min=MIN_SCALE)
    return {
        "keys": keys[useful],
        "edges": edges,
        "weight": weights[0, useful],
        "bias": biases[0],
        "fold_weights": weights[1:, useful],
        "fold_biases": biases[1:],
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


def _suits_self_training(context: RunContext) -> bool:
    """Its counts replace the labelled rows' own, so they must come from at least as many texts."""
    return len(context.spec.labels) == 2 and len(context.unlabeled) >= len(context.train)


def _folds(train: Examples, validation_rows: int, seed: int, held_out: int) -> np.ndarray:
    """The validation rows are fold 0. While too few are held out, more folds help to calibrate.

    They are stratified, and keep copies of a text together. -1 marks the rows in none.
    """
    folds = dealt(train.targets, FOLDS, seed)
    first: dict[bytes, int] = {}
    folds = folds[[first.setdefault(row.tobytes(), at) for at, row in enumerate(train.tokens)]]
    wanted = validation_rows + folds * len(train) / FOLDS < held_out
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


def _with_earlier(keys: Tensor, weights: Tensor, earlier: NgramClassifier) -> tuple[Tensor, Tensor]:
    """Each of the tables in weights [tables, keys, classes], plus the earlier model's."""
    both = torch.cat([keys, earlier.keys]).unique()
    total = torch.zeros(len(weights), len(both), weights.shape[2])
    total[:, torch.searchsorted(both, keys)] = weights
    total[:, torch.searchsorted(both, earlier.keys)] += earlier.weight.data
    return both, total
