"""This module estimates a job's memory, so that a job that cannot fit is refused early."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from statistics import fmean

from sentilab.config import flatten
from sentilab.config.schema import DEFAULT_FROZEN_SHARE, PAIR_WINDOW, Config
from sentilab.data.splits import Splits
from sentilab.errors import UserError
from sentilab.model.fused_attention import check_scores_fit, fused_overrides, holds_all_scores
from sentilab.utils.devices import choose_device, is_out_of_memory, memory_of
from sentilab.utils.memory import memory_held, memory_limit

FLOAT_BYTES = 4
ADAM_COPIES = 4  # Adam needs a weight, its gradient and two moments.
BLOCK_OVERHEAD = 20_000  # A block's Python objects take this many bytes, whatever its width.
# These sizes were measured on IMDB and on a million short texts.
ROW_BYTES, TOKEN_BYTES, NGRAM_BYTES = 400, 5, 8
NGRAMS_PER_TOKEN = 3
SAMPLE_TEXTS = 200
TEXT_BYTES_PER_TOKEN = 4.3  # This is the average for English in UTF-8.
SAFE_SHARE = 0.7  # An error suggests a number of rows that fills this share of the free memory.
SIZE_KEYS = ["model.d_model", "model.d_ff", "model.num_layers", "model.ngram_width"]
SIZE_KEYS += ["trainer.batch_size", "data.max_length"]


def training_bytes(config: Config, vocab_size: int, rows: int, length: int) -> int:
    """Return a low estimate of the bytes that one process needs to train the Transformer.

    The estimate covers the weights, the optimiser's state and one batch's activations. The training
    set has `rows` texts of `length` tokens each.
    """
    model, trainer = config.model, config.trainer
    if model.is_linear:
        return 0
    d, ngram_width = model.d_model, (model.ngram_width or 1) if model.ngram_buckets else 0
    tables = vocab_size * d + min(model.ngram_buckets, rows * length) * ngram_width
    frozen = DEFAULT_FROZEN_SHARE if trainer.frozen is None else trainer.frozen
    table_copies = ADAM_COPIES if trainer.embedding_lr is None and not frozen else 1
    trainable_share = 1 - frozen
    weights = int((1 + (ADAM_COPIES - 1) * trainable_share) * model.block_parameters)
    weights += ADAM_COPIES * 2 * ngram_width * d + table_copies * tables

    # Count the activations that the backward pass keeps for each token. Gradient checkpointing
    # keeps only each block's input.
    longest = min(filter(None, (config.data.max_length, model.context, trainer.crop)))
    length = longest if config.data.keep_padding else min(length, longest)
    scores = 0
    if model.mixer == "attention" and (model.attention == "written" or model.attention_dropout):
        # With dropout, the attention weights are kept both before and after it.
        copies = 2 if model.attention_dropout else 1
        scores = copies * model.num_heads * min(model.window or length, length)
    block = 7 * d + model.ffn_width + scores
    layers = model.num_layers - int(frozen * model.num_layers)
    token = layers * d + block if model.gradient_checkpointing else layers * block
    texts = max(1, min(trainer.batch_size or 1, rows) // trainer.devices)
    # Any other precision may mean bf16.
    activation = FLOAT_BYTES if trainer.precision == "fp32" else FLOAT_BYTES // 2
    return (
        FLOAT_BYTES * weights
        + activation * texts * length * token
        + BLOCK_OVERHEAD * model.num_layers
    )


def data_bytes(config: Config, rows: int, length: float, classes: int) -> int:
    """Return the bytes that `rows` texts of `length` tokens take, including their n-grams."""
    model, ngrams = config.model, 0
    if model.kind != "transformer" or model.lsa_width != 0:
        # Short texts get word-pair features. Long texts get latent semantic analysis (LSA), which
        # takes about as much memory.
        ngrams = NGRAMS_PER_TOKEN + (
            PAIR_WINDOW if model.pair_window is None else model.pair_window
        )
    return int(
        rows * (ROW_BYTES + FLOAT_BYTES * classes + length * (TOKEN_BYTES + NGRAM_BYTES * ngrams))
    )


def check_memory(config: Config, splits: Splits, vocab_size: int = 0) -> None:
    """Raise UserError if the model, its attention scores or the data would not fit in memory."""
    sample = splits.train.texts[:: max(1, len(splits.train) // SAMPLE_TEXTS)]
    # A text has at least as many tokens as words, so the estimate stays low.
    words = (min(len(text.split()), config.data.max_length) for text in sample)
    needed = training_bytes(config, vocab_size, len(splits.train), 1 + sum(words) // len(sample))
    device = choose_device(config.trainer.device)
    if device.type != "cuda":  # Without CUDA, all processes share the same memory.
        needed *= config.trainer.devices
    if needed > (available := memory_of(device)):
        raise UserError(
            f"Training needs at least {needed / 1e9:,.0f} GB of memory, and the {device.type} has "
            f"{available / 1e9:,.0f} GB. {_remedy(config)}"
        )
    check_scores_fit(config.model, _longest_text(config, splits), device)
    _check_room_for_data(config, splits)


def _longest_text(config: Config, splits: Splits) -> int:
    """Return a lower bound on the tokens that the Transformer will read of the longest text."""
    limit = min(config.data.max_length, config.model.context or config.data.max_length)
    longest = max(chain(splits.train.texts, splits.val.texts, splits.test.texts), key=len)
    return limit if config.data.keep_padding else min(limit, len(longest.split()))


def _check_room_for_data(config: Config, splits: Splits) -> None:
    """Raise UserError if the tokens and n-grams would not fit, and suggest sizes that would.

    The texts have already been read, so they count as memory in use.
    """
    texts = splits.train.texts + splits.val.texts + splits.unlabeled
    sample = texts[:: max(1, len(texts) // SAMPLE_TEXTS)]
    lengths = [
        min(len(text.encode()) / TEXT_BYTES_PER_TOKEN, config.data.max_length) for text in sample
    ]
    needed = data_bytes(config, len(texts), fmean(lengths), len(splits.labels))
    used, limit = memory_held(), memory_limit() // config.trainer.devices
    if used + needed <= limit:
        return
    share = SAFE_SHARE * (limit - used) / needed
    sizes = {"train": len(splits.train) + len(splits.val), "unlabeled": len(splits.unlabeled)}
    words = [f"data.{key}_size={int(share * size)}" for key, size in sizes.items() if size]
    remedy = f"This would fit: {' '.join(words)}"
    if share * sizes["train"] < 2 * len(splits.labels):
        remedy = "The texts alone fill nearly all of that memory, so train on a smaller file."
    raise UserError(
        f"Training on {len(texts):,} texts needs about {(used + needed) / 1e9:,.1f} GB of memory, "
        f"and there are {limit / 1e9:,.1f} GB. {remedy}"
    )


@contextmanager
def explain_lack_of_memory(config: Config) -> Iterator[None]:
    """Turn an out-of-memory error within the block into a UserError with advice.

    A job can pass `check_memory` and still run out, because that check uses a low estimate.
    """
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if is_out_of_memory(error):
            raise UserError(f"Training ran out of memory. {_remedy(config)}") from error
        raise


def _remedy(config: Config) -> str:
    """Return advice on how to train this config in less memory."""
    if config.model.is_linear:
        return "Lower some of data.train_size, data.unlabeled_size, data.max_length."
    values = flatten(config)
    sizes = ", ".join(f"{key}={values[key]}" for key in SIZE_KEYS if values[key])
    if not holds_all_scores(config.model):
        return f"Lower some of {sizes}."
    return (
        f"Lower some of {sizes}. On long texts, {fused_overrides(config.model)} saves much memory."
    )
