"""This module lists every setting, with its default, its legal values and its meaning.

A field is a key on the command line: `ModelConfig.d_model` is `model.d_model`. The defaults are the
tutorial's. The tutorial's YAML files in conf/ repeat them for the reader, and the other files there
state only what differs. Python's None is written as null in YAML and on the command line.

The first argument of `number`, `one_of`, `block` and `setting` is the default. `number(8, 1, 9)`
allows values from 1 up to, but not including, 9. `one_of` and `block` list the legal choices. A
setting with `needs` has an effect only while that condition holds, and `train` warns if a user
types a setting that has no effect.
"""

import math
from dataclasses import dataclass, field
from typing import Any

from sentilab.errors import UserError

# No model reads more than this many tokens of a text.
MAX_LENGTH = 16_384
# With model.pair_window=null, short texts get this window.
PAIR_WINDOW = 4
# With trainer.frozen=null, this share of a published model's layers is usually frozen.
DEFAULT_FROZEN_SHARE = 0.5
DEVICES = ("auto", "cpu", "cuda", "mps")
QUOTINGS = "double", "single", "backslash", "none"
LABEL_SETS, SCORES = "sets", "scores"
CLASSIFICATION, DENOISING = "classification", "denoising"
LANGUAGE_TASKS = "masked_lm", "causal_lm", DENOISING
# This value takes the place of a task's name for a model that has no head.
ENCODER = "encoder"
OPTIONS = "model.options"
DATA_KEYS = {"data.path", "data.val_path", "data.test_path", "data.unlabeled_path", "data.classes"}
MODEL_KEYS = {"tokenizer.name", "init_from", "teacher"}  # Each takes a path, or an id on the hub.
LIST_KEYS = DATA_KEYS | {"data.class_order"}  # These also take a list, as in [a,b].
# The values of these keys are taken as typed, and are not parsed by Hydra's override grammar.
VERBATIM_KEYS = LIST_KEYS | MODEL_KEYS | {"data.text_column", "data.label_column"}
VERBATIM_KEYS |= {"data.separator", "data.sheet", "data.label_separator"}
VERBATIM_KEYS |= {"data.group_column", "data.time_column", "data.split_column", "data.time_format"}
# A value is a name, a glob, a list of names and globs, or None. OmegaConf has no type for that.
Paths = Any
# These settings turn off the features that work only when each text has exactly one class.
SINGLE_LABEL_OFF = {
    "model.gate": False,
    "model.student": False,
    "model.doubt": False,
    "trainer.class_weights": False,
    "steps.logit_adjustment": 0.0,
    "steps.topics.rounds": 0,
    "steps.matrix_scaling": False,
    "steps.few_labels": False,
}
# These keys add or adjust the other parts of an ensemble, so a lone Transformer does not read them.
ENSEMBLE_KEYS = {"model.pair_window", "model.gate", "model.student", "model.doubt"}

BERT = "google-bert/bert-base-uncased"
# Several settings share the three conditions below as their `needs`.
IF_LEARNED = "tokenizer.name=trained or tokenizer.auto=true"
IF_UPDATE = "init_from!=null and task=classification or task=multilabel or task=regression"
IF_HELD_OUT = "data.folds=null and data.val_path=null"


def setting(default: Any, needs: str = "", **rules: Any) -> Any:
    """Return a dataclass field with a default, and with the rules that apply to its value.

    `needs` is the condition under which the setting has an effect. It joins comparisons with "and"
    and "or". Unlike in Python, "or" binds more tightly: "a and b or c" means a and (b or c).
    """
    return field(default=default, metadata={"needs": needs, **rules})


def one_of(default: str | None, *others: str, needs: str = "") -> Any:
    """Return a field whose value must be `default` or one of `others`."""
    return setting(default, needs, choices=(default, *others))


def block(default: str, *others: str) -> Any:
    """Return a field whose value is a listed choice, or the dotted name of a user's class."""
    return setting(default, choices=(default, *others), dotted=True)


def number(default: float | None, low: float, high: float = math.inf, needs: str = "") -> Any:
    """Return a field whose value must satisfy low <= value < high."""
    return setting(default, needs, range=(low, high))


def section(make: Any, needs: str = "") -> Any:
    """Return a field for a nested group of settings, whose defaults `make()` builds."""
    return field(default_factory=make, metadata={"needs": needs})


@dataclass
class FileOptions:
    """These settings say how to read a user's file. Their keys start with `data.`.

    If a setting of the file's format is null, it is worked out from the file.
    """

    # This column holds the texts.
    text_column: str | None = None
    # This column holds the labels.
    label_column: str | None = None
    # This character separates the columns of a file such as a CSV.
    separator: str | None = None
    # The file protects a separator inside a cell with these quotes, a backslash or nothing.
    quoting: str | None = one_of(None, *QUOTINGS)
    # True means that the first row holds the names of the columns.
    header: bool | None = None
    # This is the file's character encoding, such as utf-8 or cp1252.
    encoding: str | None = None
    # This is the name of the sheet to read from an Excel workbook.
    sheet: str | None = None
    # Each row has a set of labels, a score or, with null, one class. The task sets this value.
    label_form: str | None = one_of(None, LABEL_SETS, SCORES)
    # This string separates the labels of a row that has several.
    label_separator: str | None = setting(None, needs="task=multilabel")
    # Rows with the same value in this column, such as a customer's id, stay in the same split.
    group_column: str | None = None
    # This column holds dates. The newest rows become the test set, and the next newest validate.
    time_column: str | None = None
    # True reads 03/04/2024 as 3 April, and false reads it as 4 March.
    day_first: bool | None = setting(None, needs="data.time_column!=null")
    # This is the format of the dates, such as %d/%m/%Y.
    time_format: str | None = setting(None, needs="data.time_column!=null")
    # This column assigns each row to train, validation or test. With "none", no column does so.
    split_column: str | None = None
    # This is the version of the rules that read and split rows, scale scores and learn a
    # vocabulary. A stored run keeps its version, so that it gets the same rows when it is resumed,
    # reported on or updated.
    rules_version: int = number(2, 1, 3)

    @property
    def has_first_rules(self) -> bool:
        """Return whether the rules of `data.rules_version=1` apply."""
        return self.rules_version == 1


@dataclass(kw_only=True)
class DataConfig(FileOptions):
    """The `data.*` settings say where the texts are, how they are split and how each is read."""

    # --- Where the texts are
    # This chooses a built-in data set. "python" stands for rows that are passed to TextClassifier.
    source: str = one_of("imdb", "demo", "python")
    # This names a file, a folder or a data set on the Hugging Face hub. It replaces `source`.
    path: Paths = None
    # This chooses a subset of a hub data set that has several.
    subset: str | None = None
    # This lists the classes, or names a file with the columns name and description. The rows then
    # need no labels. See recipes/few_labels/.
    classes: Paths = None
    # This lists classes that are words from the lowest to the highest, as in [bad,fair,good].
    class_order: list[str] | None = setting(None, needs="task=classification")
    # The validation rows come from this path, and `val_size` does not apply.
    val_path: Paths = None
    # The test rows come from this path, and none are held out of the training rows.
    test_path: Paths = None
    # Further texts, without labels, come from this path.
    unlabeled_path: Paths = setting(None, needs="data.unlabeled=true")
    # True lets a recipe learn from unlabeled texts too, except copies of training or test texts.
    unlabeled: bool = False

    # --- The splits
    # This seed alone fixes the splits. The top-level `seed` has no effect on them.
    seed: int = number(42, 0, 2**32)
    # This many rows are used for training and validation together. A value up to 1 is a share of
    # the rows, and null takes all of them.
    train_size: int | float | None = number(None, 0)
    # This many of the training rows are held out for validation. A value below 1 is a share, which
    # gives at most 1,500 rows.
    val_size: float = number(0, 0, needs=IF_HELD_OUT)
    # This many rows are tested. A value below 1 is a share, and 0 leaves the run untested. Null
    # takes the whole test set or, if the data has none, holds out a fifth of the labelled rows.
    test_size: int | float | None = number(None, 0)
    # This many of the unlabeled texts are used. Null takes all of them.
    unlabeled_size: int | None = number(None, 0, needs="data.unlabeled=true")
    # Cross-validation with this many folds replaces the validation rows.
    folds: int | None = number(None, 2, 101)
    # If `val_size` is a share that gives fewer rows than this, no validation rows are held out.
    min_val_size: int = number(
        0, 0, needs=f"{IF_HELD_OUT} and data.val_size!=0 and data.val_size<1"
    )
    # Each class gets at least this many test rows, provided that it keeps a row to train on.
    min_class_test_size: int = number(1, 0, needs="data.test_path=null")
    # True keeps near-duplicate texts in the same split. False does so only for exact copies.
    group_near_duplicates: bool = True

    # --- How a text is read
    # A longer text is cut to this many tokens.
    max_length: int = number(256, 4, MAX_LENGTH + 1)
    # "head" keeps the start of a long text. "ends" takes a quarter of `max_length` from the start,
    # and three quarters from the end.
    truncation: str = one_of("head", "ends")
    # True reads the HTML tag <br /> as a space.
    strip_breaks: bool = False
    # True applies Unicode normalisation, so that a text gets the same tokens however it was typed.
    # See data/normalisation.py.
    normalise: bool = False
    # True makes the model read [PAD] as an ordinary token, as the tutorial's notebook does.
    keep_padding: bool = False

    def paths(self) -> dict[str, Paths]:
        """Return the path settings that are not null, by name, as in {"path": "a.csv"}."""
        return {
            key: value
            for key, value in vars(self).items()
            if key.endswith("path") and value is not None
        }


@dataclass
class TokenizerConfig:
    """The `tokenizer.*` settings choose a published vocabulary, or say how to learn one."""

    # This is a hub id, a folder or a tokenizer.json. "trained" learns a byte-pair encoding (BPE)
    # vocabulary from the training text.
    name: str = BERT
    # A learned vocabulary grows to about this many tokens, if the text has enough different words.
    vocab_size: int = number(8000, 16, 2**20, needs=IF_LEARNED)
    lowercase: bool = setting(True, needs=IF_LEARNED)
    # True builds tokens from bytes, as GPT-2 does. Such tokens keep spaces, and can spell any text.
    byte_level: bool = setting(False, needs=IF_LEARNED)
    # BPE merges two tokens only if the pair occurs at least this often.
    min_frequency: int = number(0, 0, needs=IF_LEARNED)
    # True marks the start of each word, and makes each symbol or emoji a separate token.
    mark_words: bool = setting(False, needs=f"tokenizer.byte_level=false and {IF_LEARNED}")
    # True learns a vocabulary if BERT's English one does not suit a user's texts.
    auto: bool = setting(False, needs=f"tokenizer.name={BERT}")


@dataclass(kw_only=True)
class ModelConfig:
    """The `model.*` settings describe the architecture.

    A model is an ensemble of one or more members, each of which turns a text into logits. The first
    few settings choose the members, and the others describe the Transformer.
    """

    # --- The members
    # This chooses the members. "transformer" is a Transformer alone, and "nbsvm" and "linear" are
    # linear models on n-grams. "wide_and_deep" and "cascade" have a linear member and a
    # Transformer. See recipes/registry.py.
    kind: str = "transformer"
    # True makes the Transformer a gate, which reweighs the linear member's evidence for each token.
    # A gate needs two classes. Null uses a gate if there are many long texts.
    gate: bool | None = False
    # True adds a second Transformer beside a gate. This student reads only the text, and not the
    # linear member's evidence.
    student: bool = False
    # True adds an out-of-distribution penalty, so that unfamiliar tokens lower the confidence.
    doubt: bool = False
    # The linear member pairs each token with this many tokens before it, and uses the pairs as
    # features. Null pairs tokens only if the texts are short.
    pair_window: int | None = number(None, 0, 9)
    # The Transformer reads at most this many tokens of a text, while a linear member reads up to
    # data.max_length. Null gives both the same limit.
    context: int | None = number(None, 4, MAX_LENGTH + 1)

    # --- The stack
    # This is the width of each token's vector.
    d_model: int = number(128, 2)
    # Each block has this many attention heads. The number must divide `d_model`.
    num_heads: int = number(8, 1)
    # The query heads share this many key and value heads, which is known as grouped-query
    # attention. Null gives each query head its own key and value head.
    kv_heads: int | None = number(None, 1, needs="model.mixer!=ssm or task=denoising")
    # True normalises each head's queries and keys, which bounds the attention scores.
    qk_norm: bool = setting(False, needs="model.mixer!=ssm or task=denoising")
    # The stack has this many blocks. With 0, the head pools the embeddings themselves.
    num_layers: int = number(2, 0)
    # This is the width inside the feed-forward. Null means 4 * d_model.
    d_ff: int | None = number(None, 1)
    # True lets each token see only itself and earlier tokens, as in GPT.
    causal: bool = False
    # The mixer is the sublayer that passes information between tokens. "ssm" is a state-space
    # model, and "hybrid" alternates state-space and attention layers.
    mixer: str = block("attention", "ssm", "hybrid")
    # "written" runs the formula in model/attention.py. "fused" runs PyTorch's kernel for it.
    attention: str = one_of("written", "fused", needs="model.mixer!=ssm or task=denoising")
    # This chooses the feed-forward's activation. GPT-2 uses "gelu_tanh", and ModernBERT "geglu".
    # "moe" is a mixture of experts.
    ffn: str = block("relu", "gelu", "swiglu", "gelu_tanh", "geglu", "moe")
    # The norm comes after each sublayer with "post", and before it with "pre". "pre" also adds a
    # norm at the end of the stack.
    norm: str = one_of("post", "pre")
    # This chooses LayerNorm or RMSNorm.
    norm_type: str = one_of("layer", "rms")
    # False leaves the biases out of attention, feed-forwards and norms.
    bias: bool = True
    # Each norm adds this epsilon to the variance, so that it never divides by zero.
    norm_eps: float = number(1e-5, 1e-30)
    # False leaves out the norm before the first attention. That suits a model with
    # `embedding_norm`, whose vectors have just been normalised.
    first_norm: bool = setting(True, needs="model.norm=pre")
    # True saves memory by recomputing each block's activations in the backward pass.
    gradient_checkpointing: bool = False
    # A user's own blocks can read any further settings from here, as in model.options.rank=4.
    options: dict[str, Any] = field(default_factory=dict)
    # True tells a user's own mixer which layer it is in. False builds each as if it were the first.
    depth_aware: bool = setting(True, needs="model.num_layers!=1")

    # --- Embeddings and positions
    # The embeddings are initialised with this standard deviation.
    embedding_std: float = number(1.0, 1e-6)
    # True multiplies the embeddings by sqrt(d_model). Null does so only with sinusoidal positions.
    scale_embeddings: bool | None = False
    # True adds a norm after the embeddings, as in BERT.
    embedding_norm: bool = False
    # Hashed 2-grams and 3-grams get an embedding table with this many rows, and 0 leaves it out. On
    # little data, the table shrinks to 16 rows for each token of the text.
    ngram_buckets: int = number(0, 0, 2**26)
    # This is the width of the n-gram embeddings. Null means the number of classes, up to 8.
    ngram_width: int | None = number(None, 1, needs="model.ngram_buckets!=0")
    # Latent semantic analysis (LSA) of the run's own text gives each n-gram a fixed vector of this
    # width. 0 leaves the vectors out, and null adds them if the data suits LSA.
    lsa_width: int | None = number(0, 0, 1025)
    # This chooses how the order of tokens is marked. "relative" learns an attention bias for each
    # distance, and also tells each token which sixteenth of its text it is in.
    positions: str = one_of("sinusoidal", "learned", "rotary", "relative")
    # This is the base of the rotary frequencies, which other libraries call rope_theta.
    rotary_base: float = number(10_000.0, 1, needs="model.positions=rotary")
    # Local layers use this base in place of `rotary_base`. See `reach`.
    local_rotary_base: float = number(
        10_000.0, 1, needs="model.positions=rotary and model.reach!=0"
    )

    # --- Which tokens attend to each other
    # Tokens attend only within windows of this size, which shift in every other layer. 0 means the
    # whole text. Null means 16 tokens, or 32 for a gate.
    window: int | None = number(0, 0, MAX_LENGTH + 1, needs="model.mixer!=ssm")
    # In a local layer, a token sees this many tokens on each side. 0 makes every layer global,
    # which means that a token sees the whole text.
    reach: int = number(0, 0, MAX_LENGTH, needs="model.mixer!=ssm and model.num_layers!=1")
    # One layer in this many is global, starting with the first. The other layers are local.
    global_every: int = number(3, 1, needs="model.reach!=0")

    # --- The head
    # This chooses how the vectors of a text's tokens are combined into one vector.
    pooling: str = block("mean", "attention", "mean_max", "first", "last")
    # "linear" maps the pooled vector straight to logits. The other choices add a hidden layer.
    head: str = one_of("linear", "tanh", "relu", "gelu_norm")

    # --- Dropout
    # This share is dropped from the embeddings and from each sublayer's output.
    dropout: float = number(0.1, 0, 1)
    # This share is dropped from the attention weights.
    attention_dropout: float = number(0.1, 0, 1, needs="model.mixer!=ssm or task=denoising")
    # This share is dropped from the activations inside the feed-forward.
    ffn_dropout: float = number(0.0, 0, 1)
    # This share is dropped from the pooled vector.
    pooling_dropout: float = number(0.0, 0, 1)

    # --- Other designs
    # A mixture of experts has this many feed-forwards in each block.
    experts: int = number(8, 2, 1025, needs="model.ffn=moe")
    # Each token is routed to this many of the experts.
    experts_per_token: int = number(2, 1, needs="model.ffn=moe")
    # This is the size of each head's state in a state-space layer.
    state_size: int = number(16, 1, 4097, needs="model.mixer!=attention")
    # The decoder of an encoder-decoder has this many blocks.
    decoder_layers: int = number(1, 1, needs="task=denoising")

    @property
    def custom_blocks(self) -> dict[str, str]:
        """Return the user's classes that this model imports, as in {"ffn": "my_blocks.Mine"}."""
        names = {key: getattr(self, key) for key in ("mixer", "ffn", "pooling")}
        return {key: name for key, name in names.items() if "." in name and not self.is_linear}

    @property
    def custom_classes(self) -> list[str]:
        """Return the dotted names of the user's classes that building this model imports."""
        return list(self.custom_blocks.values())

    @property
    def is_linear(self) -> bool:
        """Return whether the model is a linear member alone, without a Transformer."""
        return self.kind in ("nbsvm", "linear")

    @property
    def has_gated_ffn(self) -> bool:
        """Return whether the feed-forward is a gated linear unit, which has a third matrix."""
        return self.ffn in ("swiglu", "geglu")

    def is_local(self, depth: int) -> bool:
        """Return whether the layer with index `depth` attends only to tokens within `reach`."""
        return self.reach > 0 and depth % self.global_every > 0

    @property
    def window_size(self) -> int:
        """Return the size of the attention windows, or 0 if `window` is 0 or still null."""
        return self.window or 0

    @property
    def kv_width(self) -> int:
        """Return the width of all key heads together, which is also that of all value heads."""
        return self.d_model // self.num_heads * (self.kv_heads or self.num_heads)

    @property
    def ffn_width(self) -> int:
        """Return the width inside the feed-forward, which is 4 * d_model by default."""
        return self.d_ff or 4 * self.d_model

    @property
    def block_parameters(self) -> int:
        """Return a lower bound on the number of weights in all mixers and feed-forwards."""
        if self.is_linear:
            return 0
        d, custom = self.d_model, self.custom_blocks
        attention = 2 * d + 2 * self.kv_width
        by_mixer = {"attention": attention, "ssm": 3 * d, "hybrid": min(attention, 3 * d)}
        mixer = by_mixer.get(self.mixer, 0)
        per_ffn = 3 if self.has_gated_ffn else 2
        matrices = 0 if "ffn" in custom else per_ffn * (self.experts if self.ffn == "moe" else 1)
        return self.num_layers * d * max(1, mixer + matrices * self.ffn_width)


@dataclass(kw_only=True)
class TrainerConfig:
    """The `trainer.*` settings say how long, how and where a Transformer trains."""

    # --- How long
    # Training makes this many passes over the rows, which may be a fraction. With null, the number
    # is worked out from `token_budget`.
    epochs: float | None = number(12, 1e-6)
    # Training ends after this many optimiser steps, unless the epochs end sooner.
    max_steps: int | None = number(None, 1)
    # With `epochs` null, training takes enough epochs to read about this many tokens in all.
    token_budget: int = number(
        10_000_000, 1, needs="trainer.epochs=null or trainer.frozen=null and trainer.minutes=null"
    )
    # A whole run of recipe=pretrained should take this long. `token_budget` is chosen to fit.
    minutes: float | None = number(None, 1e-6, needs="trainer.epochs=null")
    # Each forward pass has this many rows. With null, the number is worked out from the data.
    batch_size: int | None = number(16, 1)
    # Each optimiser step accumulates the gradients of this many forward passes.
    accumulation: int = number(1, 1)
    # This metric, which must be one of the task's, chooses the best epoch and ranks runs. A search
    # ranks its trials by the loss in place of accuracy, unless the user types this key.
    metric: str = "accuracy"
    # The run keeps the weights of the last epoch, or those of the best epoch by `metric`.
    keep: str = one_of("last", "best", needs="data.folds=null")
    # Training stops early after this many epochs in which `metric` has not improved.
    patience: int | None = number(None, 1, needs="data.folds=null")

    # --- The optimiser
    # "muon" trains the blocks' matrices with Muon, and the other weights with AdamW.
    optimizer: str = block("adam", "adamw", "muon")
    # These are the optimiser's decay rates. Null keeps its defaults, which for Adam are
    # [0.9, 0.999].
    betas: list[float] | None = None
    # This is the learning rate at its peak.
    lr: float = number(1e-4, 1e-12)
    # After the warm-up, the learning rate stays constant, or falls to 0 along a line or a cosine.
    schedule: str = one_of("constant", "linear", "cosine")
    # The learning rate rises linearly during this share of all steps.
    warmup: float = number(0.0, 0, 1)
    # Weight decay applies to matrices, and not to biases or norms. Null means 1 / (lr * the steps
    # in an epoch), limited to the range from 0.1 to 5.
    weight_decay: float | None = number(0.0, 0)
    # Gradients are clipped to this total norm. Null turns clipping off.
    clip_norm: float | None = number(None, 1e-12)
    # If this is set, sparse row-wise Adagrad trains the embedding tables at this learning rate,
    # without weight decay or clipping.
    embedding_lr: float | None = number(None, 0, needs="trainer.frozen=0")
    # This is Adagrad's epsilon. A large value makes the rows of rare tokens move as in plain SGD.
    embedding_eps: float = number(
        1e-4, 1e-12, needs="trainer.embedding_lr!=null and trainer.frozen=0"
    )
    # A value above 0 freezes the embeddings and this share of the layers, starting with the first.
    # With null, the share is worked out from the data and `token_budget`.
    frozen: float | None = number(0.0, 0, 1)

    # --- The loss, and noise on the inputs
    # True weights the loss so that every class has the same total weight.
    class_weights: bool = False
    # This share of each label's probability is spread evenly over all classes.
    label_smoothing: float = number(0.0, 0, 1)
    # This is the weight of the auxiliary loss that spreads the tokens evenly over the experts.
    load_balancing: float = number(0.01, 0, needs="model.ffn=moe")
    # This share of the tokens is hidden from the model during training.
    token_masking: float = number(0.0, 0, 1)
    # In training, a longer text is cropped to this many tokens, from a random start. A crop
    # loses [CLS] and never reaches the later positions, so the model must depend on neither.
    crop: int | None = number(
        None,
        4,
        needs="model.positions=relative or model.positions=rotary and "
        "model.pooling=mean or model.pooling=mean_max or model.pooling=attention",
    )
    # Each long text adds this many random, sentence-sized crops to its batch, with the same label.
    snippets: float = number(0.0, 0, 8)
    # Adversarial training moves each text's embeddings by this share of their norm, in the
    # direction that raises the loss. 0 turns it off, and null uses it only if the texts are short.
    adversarial: float | None = number(0.0, 0)
    # Adversarial training starts after this share of the steps.
    adversarial_start: float = number(0.25, 0, 1, needs="trainer.adversarial!=0")

    # --- Where it runs, and what it records
    # "auto" means a CUDA GPU if there is one, and otherwise the CPU.
    device: str = one_of(*DEVICES)
    # This many processes on this machine share each batch, which is known as data parallelism.
    devices: int = number(1, 1, 1025)
    # Each process uses this many threads. Null divides PyTorch's default among the processes.
    threads: int | None = number(None, 1, 4097)
    # "auto" trains in mixed bf16 on a CUDA GPU that supports it, and otherwise in fp32. "native"
    # also uses bf16 on a CPU that has instructions for it.
    precision: str = one_of("auto", "fp32", "bf16", "native")
    # A checkpoint is written after this many minutes, as well as after each epoch.
    checkpoint_minutes: float = number(3.0, 0)
    # True keeps each epoch's weights, as checkpoints/epoch-01.pt and so on.
    keep_epochs: bool = False
    # TensorBoard gets a point after this many steps.
    log_every: int = number(50, 1)
    # True scores the test rows after each epoch, to draw a curve. The scores decide nothing.
    test_every_epoch: bool = False

    @property
    def rows_per_step(self) -> int:
        """Return the number of rows in one optimiser step, over all of its forward passes."""
        assert self.batch_size is not None  # A recipe replaces null before it makes batches.
        return self.batch_size * self.accumulation


@dataclass
class StageConfig:
    """These settings describe an extra stage of training, such as pretraining.

    Each field means what it does in `TrainerConfig`. A setting that is null or absent here comes
    from `trainer`.
    """

    # The stage trains on about this many tokens. 0 leaves the stage out.
    token_budget: int = number(0, 0)
    lr: float = number(2e-3, 1e-12)
    embedding_lr: float = number(0.01, 0)
    token_masking: float = number(0.0, 0, 1)
    embedding_eps: float | None = number(None, 1e-12)


@dataclass
class LsaConfig:
    """The `steps.topics.*` settings give the linear member latent semantic analysis (LSA).

    LSA gives each n-gram a vector, so that n-grams which occur in similar texts get similar
    vectors. It needs no labels.
    """

    # This is the width of the vectors. 0 leaves LSA out.
    width: int = number(0, 0, 4097)
    # This many of the most common n-grams get a vector.
    ngrams: int = number(250_000, 1)
    # The eigenvector solver runs this many iterations. More are slower and more exact.
    iterations: int = number(4, 1)
    # LSA is repeated for this many rounds of self-training, in which it favours the n-grams that
    # separate the model's own pseudo-labels. That needs two classes and much unlabeled text.
    rounds: int = number(0, 0, 100)


@dataclass(kw_only=True)
class StepsConfig:
    """The `steps.*` settings say what a recipe does besides training its Transformer on labels.

    Despite the key's name, they describe the stages of a recipe, and not optimiser steps.
    """

    # The linear member gets features from latent semantic analysis.
    topics: LsaConfig = section(LsaConfig, needs="steps.topics.width!=0")
    # True fits the linear member once more at the end, on the training and validation rows.
    refit: bool = setting(False, needs="data.folds=null")
    # This multiplies C, the inverse regularisation strength of the linear models. A larger value
    # fits the training rows more closely.
    linear_cost: float = number(1.0, 1e-6, 1e6)
    # The linear member is calibrated on about this many rows that were left out of its fit. If
    # there are fewer validation rows, out-of-fold scores of training rows are added.
    calibration_rows: int = number(1000, 0)
    # This stage pretrains the Transformer to guess hidden tokens, before it sees any label.
    pretrain: StageConfig = section(
        lambda: StageConfig(token_masking=0.15), needs="steps.pretrain.token_budget!=0"
    )
    # This stage trains the second Transformer that model.student=true adds.
    student: StageConfig = section(StageConfig, needs="model.student=true")
    # A gate also trains on this many single sentences for each training text.
    sentences: float = number(0.0, 0, 65)
    # A gate also trains on this many synthetic negations and contrasts for each training text.
    synthetic: float = number(0.0, 0, 65)
    # True lets the linear member mix its classes' scores, if held-out rows show a gain. Ratings
    # gain most. See ensemble/matrix_scaling.py.
    matrix_scaling: bool = False
    # True lets recipe=pretrained learn from the classes' names and from unlabeled texts, if the
    # labels are few. See recipes/few_labels/.
    few_labels: bool = False
    # True lets tokens share vectors for their character n-grams during training.
    subwords: bool = False
    # True starts the head from a linear model that is fitted on the frozen Transformer's vectors.
    linear_probe: bool = False
    # This is how strongly the predicted class favours rare classes. 0 takes the likeliest class, 1
    # treats all classes as equally common, and null chooses on held-out rows. See
    # tasks/imbalance.py.
    logit_adjustment: float | None = number(0.0, 0, 10)


@dataclass
class Config:
    """A Config holds all the settings of one training run."""

    # This seed fixes the initial weights and the batch order. data.seed fixes the splits.
    seed: int = number(0, 0, 2**32)
    data: DataConfig = section(DataConfig)
    tokenizer: TokenizerConfig = section(TokenizerConfig)
    model: ModelConfig = section(ModelConfig)
    trainer: TrainerConfig = section(TrainerConfig)
    steps: StepsConfig = section(StepsConfig)
    # The task says what the model predicts. If it is not typed, a file's labels may choose another
    # task. See tasks/__init__.py.
    task: str = CLASSIFICATION
    # Training starts from this parent, which is an earlier run or a published model. The new model
    # takes the parent's architecture and tokenizer.
    init_from: str | None = None
    # True also takes the parent's weights. False starts at random, to show what they are worth.
    init_weights: bool = True
    # True also keeps the parent's classes, if the new rows have any of them.
    init_labels: bool = setting(True, needs=IF_UPDATE)
    # True also trains on a sample of the parent's rows, if its data is still there and unchanged.
    init_rows: bool = setting(True, needs=IF_UPDATE)
    # This run or published classifier labels the unlabeled texts, and the new model learns from it.
    teacher: str | None = None

    @property
    def custom_classes(self) -> list[str]:
        """Return the dotted names of the user's classes that training this config imports."""
        is_custom = "." in self.trainer.optimizer and not self.model.is_linear
        return self.model.custom_classes + ([self.trainer.optimizer] if is_custom else [])


@dataclass
class SearchConfig:
    """The `search.*` settings control a hyperparameter search, in which each trial is a run.

    Setting either `trials` or `minutes` starts a search. These settings are not part of any run's
    config.
    """

    # The search ends after this many trials.
    trials: int | None = number(None, 1, 1001)
    # The search starts no trial that it expects to end after this many minutes.
    minutes: float | None = number(None, 1e-6)
    # This has the same nesting as Config, with a range in place of each value. See conf/search/.
    space: dict[str, Any] = field(default_factory=dict)


@dataclass
class LadderConfig:
    """A ladder is a sweep in which each run, or rung, adds a few overrides to the run before it."""

    # This maps each rung's name to the overrides that it adds, starting with the first run.
    rungs: dict[Any, Any] = field(default_factory=dict)
    # These overrides describe a separate run on the same data, to compare the rungs with.
    baseline: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Sampling:
    """These settings say how `sentilab generate` chooses each next token."""

    # At most this many tokens are generated.
    max_tokens: int = 100
    # The logits are divided by this temperature. 0 always takes the likeliest token.
    temperature: float = 0.8
    # Only this many of the likeliest tokens can be drawn. 0 allows every token.
    top_k: int = 40
    seed: int = 0

    def __post_init__(self) -> None:
        limits = {"max_tokens": 100_000, "temperature": 1000, "top_k": 2**31, "seed": 2**32 - 1}
        for name, most in limits.items():
            if not 0 <= getattr(self, name) <= most:
                raise UserError(f"{name.replace('_', '-')} must be from 0 to {most:,}.")
