"""The least memory that a config needs, so that what cannot fit is refused before it is tried."""

from sentilab.config.schema import PAIR_WINDOW, USUALLY_FROZEN, Config, ModelConfig

FLOAT = 4  # bytes
ADAM_COPIES = 4  # a weight, its gradient and two moments
BLOCK_OVERHEAD = 20_000  # bytes of Python objects, however narrow the block
# Bytes, as measured on IMDB and on a million short texts.
A_ROW, A_TOKEN, AN_NGRAM = 400, 5, 8
NGRAMS_A_TOKEN = 3


def block_parameters(model: ModelConfig) -> int:
    """At least so many, in the mixers' and the feed-forwards' matrices."""
    if model.is_linear:
        return 0
    d, custom = model.d_model, model.custom_blocks
    mixer = 0 if "mixer" in custom else (4 if model.mixer == "attention" else 3) * d
    of_each = 3 if model.has_gated_ffn else 2
    matrices = 0 if "ffn" in custom else of_each * (model.experts if model.ffn == "moe" else 1)
    return model.num_layers * d * max(1, mixer + matrices * model.ffn_width)


def training_bytes(config: Config, vocab_size: int, rows: int, length: int) -> int:
    """For one process, on `rows` texts of `length` tokens. It errs on the low side."""
    model, trainer = config.model, config.trainer
    if model.is_linear:
        return 0
    d, ngram_width = model.d_model, (model.ngram_width or 1) if model.ngram_buckets else 0
    tables = vocab_size * d + min(model.ngram_buckets, rows * length) * ngram_width
    frozen = USUALLY_FROZEN if trainer.frozen is None else trainer.frozen
    table_copies = ADAM_COPIES if trainer.embedding_lr is None and not frozen else 1
    learning = 1 - frozen
    weights = int((1 + (ADAM_COPIES - 1) * learning) * block_parameters(model))
    weights += ADAM_COPIES * 2 * ngram_width * d + table_copies * tables

    # What the backward pass keeps for each token. Checkpointing keeps only each block's input.
    longest = min(filter(None, (config.data.max_length, model.context, trainer.crop)))
    length = longest if config.data.keep_padding else min(length, longest)
    scores = 0
    if model.attention_dropout and model.mixer == "attention":
        scores = model.num_heads * min(model.window or length, length)
    block = 7 * d + model.ffn_width + scores
    layers = model.num_layers - int(frozen * model.num_layers)
    token = layers * d + block if model.gradient_checkpointing else layers * block
    texts = max(1, min(trainer.batch_size or 1, rows) // trainer.devices)
    activation = FLOAT if trainer.precision == "fp32" else FLOAT // 2  # it may be bf16
    return FLOAT * weights + activation * texts * length * token + BLOCK_OVERHEAD * model.num_layers


def data_bytes(config: Config, rows: int, length: float, classes: int) -> int:
    """What grows with the data: `rows` texts of `length` tokens, and their n-grams."""
    model, ngrams = config.model, 0
    if model.kind != "transformer" or model.lsa_width != 0:
        # Short texts get pairs, and long ones get LSA, which takes about as much room.
        ngrams = NGRAMS_A_TOKEN + (PAIR_WINDOW if model.pair_window is None else model.pair_window)
    return int(rows * (A_ROW + FLOAT * classes + length * (A_TOKEN + AN_NGRAM * ngrams)))
