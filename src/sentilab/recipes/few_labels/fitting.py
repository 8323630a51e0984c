"""This module trains the members of `recipe=pretrained` from names, few labels and unlabeled text.

1. The encoder's head is initialised from the vectors of the classes' names and labelled texts.
2. The encoder is fine-tuned on the names and the labels. Its weights are then averaged with the
   published weights.
3. Clustering the unlabeled texts gives the final head.
4. Out-of-fold scores on the labelled rows weigh the encoder against the linear model.

Without any label, only stage 3 runs, and the encoder is the only member.
"""

import logging
import time
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np
import torch
from torch import Tensor

from sentilab.config import Config, keys_like
from sentilab.data.tokens import TokenRows
from sentilab.ensemble.linear.stacking import fit_weights
from sentilab.model.heads import SequenceClassifier
from sentilab.recipes.few_labels import clustering, names
from sentilab.recipes.recipe import FittedModel, Record, TokenizedData
from sentilab.recipes.stages.budget import is_lsa_worthwhile
from sentilab.recipes.stages.ensembling import FittedMember, LinearScores, fit_ensemble
from sentilab.recipes.stages.linear_member import LinearMember, fit_linear
from sentilab.recipes.stages.linear_probe import text_vectors
from sentilab.recipes.stages.members import new_member, train_member
from sentilab.recipes.stages.tuning_plan import plan_cascade_encoder
from sentilab.recipes.store import Store, Tensors

log = logging.getLogger(__name__)

# Labels are few if a class has under ROWS_PER_CLASS rows on average. They are also few if there are
# under FEW_ROWS rows in all, and none could be spared for validation.
FEW_ROWS, ROWS_PER_CLASS = 400, 16
# The encoder reads at most this many of the unlabeled texts, and this many of their tokens.
MOST_TEXTS, MOST_TOKENS = 10_000, 150_000
TUNING_SHARPNESS = 0.4  # A softer head leaves the encoder something to learn from its few rows.
# The encoder keeps this share of what fine-tuning changed, as in WiSE-FT (Wortsman et al. 2022).
KEPT_CHANGE = 0.5
ROWS_TO_TRUST = 16  # With fewer labelled rows, that share shrinks in proportion.
# The weights of the linear model, the encoder and the classes' log shares have Gaussian priors with
# these means and precisions.
PRIORS = [(0.1, 10.0), (0.7, 10.0), (0.0, 5.0)]
UNUSED_SETTINGS = keys_like("steps.linear_probe", "steps.subwords", "steps.pretrain.*")
UNCALIBRATED = (
    "The probabilities are not calibrated, since there are no labels to check them against. "
    "A confidence of 90% does not mean that 90% of such answers are right."
)


def has_few_labels(data: TokenizedData, config: Config) -> bool:
    """Return whether this is a new classifier on pretrained weights, with few labels or none."""
    is_new = data.task.is_single_label and data.start.has_weights and not data.has_trained_head
    rows = len(data.train) + len(data.val)
    is_few = rows < ROWS_PER_CLASS * len(data.labels) or (rows < FEW_ROWS and not data.val)
    is_wanted = config.steps.few_labels and data.soft_targets is None
    return not data.train or bool(is_new and is_few and is_wanted)


def with_rows_for_empty_classes(data: TokenizedData, config: Config) -> TokenizedData:
    """Return the data with a training row added for each class in `data.classes` that has none.

    The new row's text is the class's name.
    """
    if not config.data.classes or config.teacher or data.has_trained_head:
        return data
    names.require_clues(texts := names.class_texts(data.labels, config), data)
    return names.with_name_rows(data, data.tokenizer.encode(texts), data.class_sizes() == 0)


@dataclass(frozen=True)
class Clues:
    """Clues holds the encoder's vectors for the class names, labelled rows and unlabeled texts."""

    names: Tensor  # [classes, D]
    labelled: Tensor  # The training rows come first, and then the validation rows.
    unlabeled: Tensor
    targets: Tensor
    name_weights: Tensor

    def fit_head(self, rows: Tensor, rounds: int = clustering.ROUNDS) -> Tensor:
        """Return a head's weights, fitted on the labelled rows that the mask `rows` marks."""
        vectors = torch.cat([self.labelled[rows], self.unlabeled])
        # A class without a row among these needs its name, even if that is only a code.
        is_empty = self.targets[rows].bincount(minlength=len(self.names)) == 0
        weights = self.name_weights.maximum(is_empty.float())
        return clustering.fit_head(vectors, self.targets[rows], self.names, weights, rounds)


def fit_with_few_labels(data: TokenizedData, config: Config, store: Store) -> FittedModel:
    """Fit the encoder and, if there are labels, the linear model, and return their ensemble."""
    started, texts = time.monotonic(), names.class_texts(data.labels, config)
    names.require_clues(texts, data)
    short = data.cut_to(config.model.context)
    model, sample = new_member("transformer", short, config), _sample(short.unlabeled, config.seed)
    read = partial(_read_clues, model, short, texts, config=config, store=store)
    is_training = torch.arange(len(data.train) + len(data.val)) < len(data.train)
    record = Record({"clustering": [{}]}, dict.fromkeys(sorted(UNUSED_SETTINGS)))

    if not data.train:
        clues = read("vectors", sample)
        weights = clues.fit_head(is_training)
        _set_head(model, weights)
        record |= _describe_shares(clues.unlabeled @ weights.T, data.labels, bool(data.val))
        encoder = FittedMember("transformer", model, clues.labelled @ weights.T, record)
        return fit_ensemble([encoder], data, config)

    frozen = read("frozen_vectors", [])
    named = names.with_name_rows(
        data, data.tokenizer.encode(texts), frozen.name_weights.numpy() > 0
    )
    if not is_lsa_worthwhile(data.train.tokens, data.unlabeled):
        named = replace(named, unlabeled=[])
    linear = fit_linear(named, config, store, held_out=len(is_training))
    _set_head(model, TUNING_SHARPNESS * frozen.fit_head(is_training, rounds=0))
    scored = replace(named, n_test=data.n_test + len(sample))
    record |= _fine_tune(model, linear, scored, config, store, time.monotonic() - started)

    clues = read("vectors", sample)
    linear, weight, biases = _weigh_members(linear, frozen, data)
    weights = clues.fit_head(is_training)
    val_logits = clues.labelled[~is_training] @ weights.T + biases
    if data.val and config.steps.refit:
        weights = clues.fit_head(torch.ones_like(is_training))
    _set_head(model, weights, biases)
    record |= _describe_shares(clues.unlabeled @ weights.T + biases, data.labels, True)
    encoder = FittedMember("transformer", model, val_logits, record, [weight] * 2, True)
    return fit_ensemble([linear, encoder], data, config)


def _sample(rows: TokenRows, seed: int) -> TokenRows:
    """Return as many of the unlabeled texts as the encoder can afford to read, drawn at random."""
    drawn = [rows[row] for row in np.random.default_rng(seed).permutation(len(rows))[:MOST_TEXTS]]
    return drawn[: np.searchsorted(np.cumsum([*map(len, drawn)]), MOST_TOKENS) + 1]


def _read_clues(
    model: SequenceClassifier,
    data: TokenizedData,
    texts: list[str],
    stage: str,
    unlabeled: TokenRows,
    config: Config,
    store: Store,
) -> Clues:
    """Encode the class names in `texts`, the labelled rows and `unlabeled`, and return Clues."""
    parts = data.tokenizer.encode(texts), data.train.tokens + data.val.tokens, unlabeled

    def encode() -> Tensors:
        return {"vectors": text_vectors(model, [row for part in parts for row in part], config)}

    vectors = store.prepare(stage, encode)["vectors"]
    of_names, labelled, others = vectors.split([len(part) for part in parts])
    targets = torch.from_numpy(np.concatenate([data.train.targets, data.val.targets]))
    return Clues(of_names, labelled, others, targets, names.name_weights(texts))


def _set_head(model: SequenceClassifier, weights: Tensor, biases: Tensor | None = None) -> None:
    biases = torch.zeros(len(weights)) if biases is None else biases
    model.head.load_state_dict({"weight": weights, "bias": biases})


def _fine_tune(
    model: SequenceClassifier,
    linear: LinearMember,
    data: TokenizedData,
    config: Config,
    store: Store,
    seconds_spent: float,
) -> Record:
    """Train the encoder on the rows, and then undo part of the change.

    A few rows pull an encoder away from what it knew. Averaging its weights with the published ones
    keeps most of both.
    """
    plan = plan_cascade_encoder(linear, data, config, store, seconds_spent)
    before = {name: part.detach().cpu().clone() for name, part in model.encoder.named_parameters()}
    rows = plan.data.resample_rows(np.arange(len(plan.data.train)), config.seed)
    examples = plan.data.training_examples(rows)
    member = train_member("transformer", model, examples, plan.training, plan.data, config, store)
    kept = KEPT_CHANGE * min(1, len(data.originals) / ROWS_TO_TRUST)
    for name, part in model.encoder.named_parameters():
        part.data.lerp_(before[name].to(part.device), 1 - kept)
    return member.record | plan.record


def _weigh_members(
    linear: LinearMember, frozen: Clues, data: TokenizedData
) -> tuple[LinearMember, float, Tensor]:
    """Fit the weights of the two members, and a bias for each class.

    Return the linear member with its weight set, the encoder's weight, and the biases [classes] for
    the encoder's head. No rows can be spared to fit these, so they come from cross-validation. Each
    fold gets a head on the unchanged encoder's vectors, since fine-tuning for each fold would take
    too long.
    """
    folds = torch.from_numpy(np.append(linear.folds[: len(data.train)], np.zeros(len(data.val))))
    encoder_logits = torch.zeros(len(folds), len(data.labels))
    for held in (folds == fold for fold in folds.unique()):
        encoder_logits[held] = frozen.labelled[held] @ frozen.fit_head(~held).T
    sizes = torch.from_numpy(data.class_sizes()) + 1
    log_shares = (sizes / sizes.max()).log()

    scores = cast(LinearScores, linear.linear)
    # A row that is alone in its class says nothing about how well a class is learned from its rows.
    usable = (folds >= 0) & (frozen.targets.bincount()[frozen.targets] > 1)
    parts = [scores.held_out_logits, encoder_logits[folds >= 0]]
    parts.append(log_shares.expand_as(parts[1]))
    losses = data.row_loss_function(frozen.targets[usable].numpy())
    factors = fit_weights([part[usable[folds >= 0]] for part in parts], losses, PRIORS)
    of_linear, of_encoder, of_shares = factors.tolist()
    of_encoder = max(of_encoder, 0.01)

    scores = replace(scores, held_out_logits=torch.stack(parts, dim=-1) @ factors)
    linear = replace(linear, weights=[of_linear * scores.scale] * 2, linear=scores)
    return linear, of_encoder, of_shares / of_encoder * log_shares


def _describe_shares(logits: Tensor, labels: list[str], is_calibrated: bool) -> Record:
    """Return a record of each class's share of the unlabeled texts, which can reveal a bad name."""
    remarks = {} if is_calibrated else {"Probabilities": UNCALIBRATED}
    if not len(logits):
        return Record(figures={"remarks": remarks})
    counts = logits.argmax(dim=1).bincount(minlength=len(labels)) / len(logits)
    shares = dict(sorted(zip(labels, counts.tolist(), strict=True), key=lambda pair: -pair[1]))
    listing = ", ".join(f"{label} {share:.1%}" for label, share in shares.items())
    remarks = {"Class shares": f"Of {len(logits):,} unlabeled texts: {listing}."} | remarks
    return Record(figures={"unlabeled_class_shares": shares, "remarks": remarks})
