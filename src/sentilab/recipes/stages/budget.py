"""This module scales a recipe to the size of the data, from a few hundred rows to a million.

Its main functions replace settings that are null with values that suit the given rows. The budget
is `trainer.token_budget`, the number of tokens to train on in all epochs together.
"""

import math
from dataclasses import replace

import numpy as np

from sentilab.config import Config, ModelConfig, TrainerConfig
from sentilab.config.schema import DEFAULT_FROZEN_SHARE, PAIR_WINDOW
from sentilab.data.tokens import TokenRows

SENTENCE, LONG_TEXT = 25, 100  # These are mean lengths in tokens.
# A row costs at least this many tokens of the budget, since a step has a fixed overhead.
ROW_COST = 64

# These constants size the architecture.
WINDOW = 16
LSA_TEXTS, LSA_WIDTH = 1000, 64
BUCKETS_PER_TOKEN, MAX_NGRAM_WIDTH = 16, 8

# These constants apply to every training stage.
MAX_EPOCHS, ENOUGH_STEPS = 3, 1200
MAX_LANGUAGE_EPOCHS = MAX_REGULARISED_EPOCHS = 8
MIN_BATCH, MAX_BATCH, BATCH_TOKENS, STEPS_PER_EPOCH = 16, 64, 2048, 32
MIN_WEIGHT_DECAY, MAX_WEIGHT_DECAY = 0.1, 5.0
ADVERSARIAL = 0.1

# These constants apply to fine-tuning a published model.
MIN_TUNING_BATCH, MAX_TUNING_BATCH, TUNING_STEPS, MAX_TUNING_EPOCHS = 8, 32, 60, 12
TUNING_BATCH_TOKENS = 4096  # A batch's memory grows with its number of tokens.
EMBEDDINGS_ALONE = 0.01  # This value of trainer.frozen freezes only the embeddings.


def are_long(rows: TokenRows) -> bool:
    """Return whether the texts have more than LONG_TEXT tokens on average."""
    return sum(map(len, rows)) > LONG_TEXT * len(rows)


def is_lsa_worthwhile(labelled: TokenRows, unlabeled: TokenRows) -> bool:
    """Return whether latent semantic analysis (LSA) is worthwhile for these texts.

    LSA needs many texts. Short texts share too few n-grams for it, unless the unlabeled texts
    outnumber the labelled ones.
    """
    informative = are_long(labelled + unlabeled) or len(unlabeled) > len(labelled)
    return informative and len(labelled) + len(unlabeled) >= LSA_TEXTS


def row_costs(rows: TokenRows) -> np.ndarray:
    """Return each row's cost in tokens, which is its length but at least ROW_COST."""
    return np.array([max(len(row), ROW_COST) for row in rows], dtype=np.int64)


def tokens_per_epoch(config: TrainerConfig, rows: TokenRows) -> int:
    """Return the number of tokens that one epoch reads, after any cropping."""
    return max(1, sum(min(len(row), config.crop or len(row)) for row in rows))


def affordable_rows(token_budget: int, rows: TokenRows, seed: int) -> np.ndarray:
    """Return the sorted indices of a random sample of rows that costs at most `token_budget`."""
    order = np.random.default_rng(seed).permutation(len(rows))
    return np.sort(order[row_costs(rows)[order].cumsum() <= token_budget])


def size_model(
    config: ModelConfig, train: TokenRows, unlabeled: TokenRows, classes: int, read: set[str]
) -> ModelConfig:
    """Return the model config with the sizes that depend on the texts filled in.

    These are the attention window, the window for token pairs, and the sizes of the n-gram tables.
    `read` holds the config keys that the recipe reads. `ngram_buckets` is an upper limit, which
    shrinks for a small corpus.
    """
    rows = train + unlabeled
    if config.window is None:
        config = replace(config, window=WINDOW)
    if config.lsa_width is None:
        config = replace(config, lsa_width=LSA_WIDTH if is_lsa_worthwhile(train, unlabeled) else 0)
    if config.pair_window is None and "model.pair_window" in read:
        config = replace(config, pair_window=0 if are_long(rows) else PAIR_WINDOW)
    return replace(
        config,
        ngram_buckets=min(config.ngram_buckets, BUCKETS_PER_TOKEN * sum(map(len, rows))),
        ngram_width=config.ngram_width or min(classes, MAX_NGRAM_WIDTH),
    )


def apply_budget(config: TrainerConfig, rows: TokenRows, labelled: bool) -> TrainerConfig:
    """Return the trainer settings with each null that depends on the data replaced by a value.

    Every training stage goes through this function, after any more specific rule in this module.
    `labelled` says whether the stage trains on labels.
    """
    by_tokens = BATCH_TOKENS * len(rows) // tokens_per_epoch(config, rows)
    most = min(MAX_BATCH, by_tokens, len(rows) // STEPS_PER_EPOCH)
    size = config.batch_size or max(MIN_BATCH, most)
    per_epoch = math.ceil(len(rows) / (size * config.accumulation))
    config = replace(config, batch_size=size)

    if config.frozen is None:
        config = replace(config, frozen=DEFAULT_FROZEN_SHARE)
    # A longer text gets a smaller perturbation, since less of its embeddings' norm is signal.
    if config.adversarial is None:
        shortness = min(1, SENTENCE * len(rows) / max(1, sum(map(len, rows))))
        config = replace(config, adversarial=0.0 if are_long(rows) else ADVERSARIAL * shortness)
    # The decay's timescale is about one epoch, so that the model does not memorise the rows.
    if config.weight_decay is None:
        decay = np.clip(1 / (config.lr * per_epoch), MIN_WEIGHT_DECAY, MAX_WEIGHT_DECAY)
        config = replace(config, weight_decay=float(decay))
    if config.epochs is None:
        epochs = max(1, min(round(config.token_budget / row_costs(rows).sum()), MAX_EPOCHS))
        if labelled:  # Epochs beyond ENOUGH_STEPS steps would only memorise the labels.
            epochs = min(epochs, math.ceil(ENOUGH_STEPS / per_epoch))
        config = replace(config, epochs=epochs)
    return config


def apply_regularised_budget(config: Config, rows: TokenRows) -> TrainerConfig:
    """Return the trainer settings with the epochs chosen for a strongly regularised model.

    Dropout and masking let such a model take many epochs without overfitting. With subword vectors
    it learns in half as many.
    """
    trainer, share = config.trainer, 0.5 if config.steps.subwords else 1
    affordable = min(trainer.token_budget / tokens_per_epoch(trainer, rows), MAX_REGULARISED_EPOCHS)
    return replace(trainer, epochs=trainer.epochs or max(1, round(share * affordable)))


def apply_tuning_budget(config: TrainerConfig, rows: TokenRows) -> TrainerConfig:
    """Return the settings for fine-tuning a published model: batch size, epochs and frozen share.

    A small data set gets small batches and extra epochs, so that the model takes enough steps.
    """
    tokens = tokens_per_epoch(config, rows)
    most = min(MAX_TUNING_BATCH, len(rows) // 6, TUNING_BATCH_TOKENS * len(rows) // tokens)
    size = config.batch_size or max(MIN_TUNING_BATCH, most)
    affordable = min(round(config.token_budget / tokens), MAX_EPOCHS)
    needed = math.ceil(TUNING_STEPS / math.ceil(len(rows) / (size * config.accumulation)))
    epochs = config.epochs or max(affordable, min(needed, MAX_TUNING_EPOCHS))
    if config.frozen is None:  # Every layer trains if that costs at most half the budget.
        cheap = 2 * epochs * tokens <= config.token_budget
        config = replace(config, frozen=EMBEDDINGS_ALONE if cheap else DEFAULT_FROZEN_SHARE)
    return replace(config, batch_size=size, epochs=epochs)


def apply_language_budget(config: TrainerConfig, rows: TokenRows) -> TrainerConfig:
    """Return the trainer settings for a language model, which may stop within its first epoch."""
    epochs = min(config.token_budget / row_costs(rows).sum(), MAX_LANGUAGE_EPOCHS)
    return apply_budget(replace(config, epochs=config.epochs or float(epochs)), rows, False)
