"""Fitting a recipe to the size of the data, from a few hundred rows to a million.

Each function here replaces settings that are null with values that suit the given rows.
"""

import math
from dataclasses import replace

import numpy as np

from sentilab.config import ModelConfig, TrainerConfig
from sentilab.config.schema import PAIR_WINDOW, USUALLY_FROZEN
from sentilab.data.tokens import TokenRows

SENTENCE, LONG_TEXT = 25, 100  # tokens, on average
ROW_COST = 64  # in tokens: however short a text is, an update has a fixed price

# The architecture.
GATE_TEXTS = 1000
WINDOW, GATE_WINDOW = 16, 32  # a gate must see a whole sentence
LSA_TEXTS, LSA_WIDTH = 1000, 64
BUCKETS_PER_TOKEN, MAX_NGRAM_WIDTH = 16, 8

# Any training step.
MAX_EPOCHS, ENOUGH_UPDATES = 3, 1200
MAX_LANGUAGE_EPOCHS = MAX_REGULARISED_EPOCHS = 8
MIN_BATCH, MAX_BATCH, BATCH_TOKENS, UPDATES_A_PASS = 16, 64, 2048, 32
MIN_WEIGHT_DECAY, MAX_WEIGHT_DECAY = 0.1, 5.0
ADVERSARIAL = 0.1

# A gate.
MIN_GATE_BATCH, GATE_BATCH_TOKENS, GATE_UPDATES = 4, 2400, 600
GATE_PASSES = 1.5  # in the time of one with an adversary

# A published model.
MIN_TUNING_BATCH, MAX_TUNING_BATCH, TUNING_UPDATES, MAX_TUNING_EPOCHS = 8, 32, 60, 12
TUNING_BATCH_TOKENS = 4096  # a batch's memory grows with its tokens
EMBEDDINGS_ALONE = 0.01  # as trainer.frozen, it rounds down to no layer


def are_long(rows: TokenRows) -> bool:
    return sum(map(len, rows)) > LONG_TEXT * len(rows)


def suit_lsa(labelled: TokenRows, unlabeled: TokenRows) -> bool:
    """Short texts share too few n-grams for it, unless there are more of them than have labels."""
    informative = are_long(labelled + unlabeled) or len(unlabeled) > len(labelled)
    return informative and len(labelled) + len(unlabeled) >= LSA_TEXTS


def costs(rows: TokenRows) -> np.ndarray:
    return np.array([max(len(row), ROW_COST) for row in rows], dtype=np.int64)


def tokens_a_pass(config: TrainerConfig, rows: TokenRows) -> int:
    return max(1, sum(min(len(row), config.crop or len(row)) for row in rows))


def affordable_rows(token_budget: int, rows: TokenRows, seed: int) -> np.ndarray:
    """The indices of a random sample that costs at most the budget."""
    order = np.random.default_rng(seed).permutation(len(rows))
    return np.sort(order[costs(rows)[order].cumsum() <= token_budget])


def sized_for(
    config: ModelConfig, train: TokenRows, unlabeled: TokenRows, classes: int, read: set[str]
) -> ModelConfig:
    """`read` has the keys that the recipe reads. An n-gram table shrinks to suit the text."""
    rows = train + unlabeled
    wanted = are_long(rows) and len(rows) >= GATE_TEXTS if config.gate is None else config.gate
    gate = wanted and classes == 2 and "model.gate" in read
    config = replace(config, gate=gate, student=config.student and gate)
    if gate:  # it weighs every token that the linear model reads
        config = replace(config, context=None)
    if config.window is None:
        config = replace(config, window=GATE_WINDOW if gate else WINDOW)
    if config.lsa_width is None:
        config = replace(config, lsa_width=LSA_WIDTH if suit_lsa(train, unlabeled) else 0)
    if config.pair_window is None and "model.pair_window" in read:
        config = replace(config, pair_window=0 if are_long(rows) else PAIR_WINDOW)
    return replace(
        config,
        ngram_buckets=min(config.ngram_buckets, BUCKETS_PER_TOKEN * sum(map(len, rows))),
        ngram_width=config.ngram_width or min(classes, MAX_NGRAM_WIDTH),
    )


def within_budget(config: TrainerConfig, rows: TokenRows, labelled: bool) -> TrainerConfig:
    """For any training step, after the rules below have had their say."""
    by_tokens = BATCH_TOKENS * len(rows) // tokens_a_pass(config, rows)
    most = min(MAX_BATCH, by_tokens, len(rows) // UPDATES_A_PASS)
    size = config.batch_size or max(MIN_BATCH, most)
    per_epoch = math.ceil(len(rows) / (size * config.accumulation))
    config = replace(config, batch_size=size)

    if config.frozen is None:
        config = replace(config, frozen=USUALLY_FROZEN)
    if config.adversarial is None:  # the longer a text, the less of its norm is signal
        shortness = min(1, SENTENCE * len(rows) / max(1, sum(map(len, rows))))
        config = replace(config, adversarial=0.0 if are_long(rows) else ADVERSARIAL * shortness)
    if config.weight_decay is None:  # forget in about one pass, so that none is learned by heart
        decay = np.clip(1 / (config.lr * per_epoch), MIN_WEIGHT_DECAY, MAX_WEIGHT_DECAY)
        config = replace(config, weight_decay=float(decay))
    if config.epochs is None:
        epochs = max(1, min(round(config.token_budget / costs(rows).sum()), MAX_EPOCHS))
        if labelled:  # further passes only memorise the labels
            epochs = min(epochs, math.ceil(ENOUGH_UPDATES / per_epoch))
        config = replace(config, epochs=epochs)
    return config


def within_regularised_budget(config: TrainerConfig, rows: TokenRows) -> TrainerConfig:
    """For a model whose dropout and adversary let it take many passes."""
    affordable = round(config.token_budget / tokens_a_pass(config, rows))
    return replace(config, epochs=config.epochs or max(1, min(affordable, MAX_REGULARISED_EPOCHS)))


def within_tuning_budget(config: TrainerConfig, rows: TokenRows) -> TrainerConfig:
    """For a published model. Even a few rows get enough updates to move it."""
    tokens = tokens_a_pass(config, rows)
    most = min(MAX_TUNING_BATCH, len(rows) // 6, TUNING_BATCH_TOKENS * len(rows) // tokens)
    size = config.batch_size or max(MIN_TUNING_BATCH, most)
    affordable = min(round(config.token_budget / tokens), MAX_EPOCHS)
    needed = math.ceil(TUNING_UPDATES / math.ceil(len(rows) / (size * config.accumulation)))
    epochs = config.epochs or max(affordable, min(needed, MAX_TUNING_EPOCHS))
    if config.frozen is None:  # every layer trains if half the budget pays for it
        cheap = 2 * epochs * tokens <= config.token_budget
        config = replace(config, frozen=EMBEDDINGS_ALONE if cheap else USUALLY_FROZEN)
    return replace(config, batch_size=size, epochs=epochs)


def within_gate_budget(config: TrainerConfig, rows: TokenRows) -> TrainerConfig:
    """For a gate. It may need only some of the rows, but many updates."""
    tokens = sum(map(len, rows))
    # In a second pass it would learn the labels by heart, and fall behind the linear model.
    epochs = config.epochs or min(GATE_PASSES * config.token_budget / tokens, 1.0)
    most = min(GATE_BATCH_TOKENS * len(rows) // tokens, int(epochs * len(rows)) // GATE_UPDATES)
    size = config.batch_size or max(MIN_GATE_BATCH, most)
    return replace(config, epochs=epochs, batch_size=size, adversarial=0.0)


def within_language_budget(config: TrainerConfig, rows: TokenRows) -> TrainerConfig:
    """For a language model, which may stop within its first pass."""
    epochs = min(config.token_budget / costs(rows).sum(), MAX_LANGUAGE_EPOCHS)
    return within_budget(replace(config, epochs=config.epochs or float(epochs)), rows, False)
