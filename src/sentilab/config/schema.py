"""Every setting, with its default and its legal values.

The defaults are the tutorial's, and its YAML files in conf/ repeat them for the reader. The other
files there state only what differs.
A setting with `needs` has an effect only while that holds, and `train` says so if it does not.
"""

import math
from dataclasses import dataclass, field
from typing import Any

from sentilab.errors import UserError

MAX_LENGTH = 16_384
PAIR_WINDOW = 4  # of short texts, where model.pair_window is null
USUALLY_FROZEN = 0.5  # of a published model, with trainer.frozen=null
DEVICES = ("auto", "cpu", "cuda", "mps")
QUOTINGS = "double", "single", "backslash", "none"
LABEL_SETS, SCORES = "sets", "scores"
CLASSIFICATION, DENOISING = "classification", "denoising"
LANGUAGE_TASKS = "masked_lm", "causal_lm", DENOISING
ENCODER = "encoder"  # in place of a task: a model that has no head for one
OPTIONS = "model.options"
DATA_KEYS = {"data.path", "data.val_path", "data.test_path", "data.unlabeled_path"}
# Their values are taken as typed, and not by Hydra's grammar.
VERBATIM_KEYS = DATA_KEYS | {"tokenizer.name", "init_from", "data.text_column", "data.label_column"}
VERBATIM_KEYS |= {"data.separator", "data.sheet", "data.label_separator"}
VERBATIM_KEYS |= {"data.group_column", "data.time_column", "data.split_column", "data.time_format"}
Paths = Any  # a name, a glob, a list of them, or None: OmegaConf has no type for that

BERT = "google-bert/bert-base-uncased"
LEARNED = "tokenizer.name=trained or tokenizer.auto=true"
UPDATE = "init_from!=null and task=classification or task=multilabel or task=regression"
HELD_OUT = "data.folds=null and data.val_path=null"


def setting(default: Any, needs: str = "", **rules: Any) -> Any:
    return field(default=default, metadata={"needs": needs, **rules})


def one_of(default: str | None, *others: str, needs: str = "") -> Any:
    return setting(default, needs, choices=(default, *others))


def block(default: str, *others: str) -> Any:
    """One of these, or the dotted name of a user's own class."""
    return setting(default, choices=(default, *others), dotted=True)


def number(default: float | None, low: float, high: float = math.inf, needs: str = "") -> Any:
    """A setting with low <= value < high."""
    return setting(default, needs, range=(low, high))


def section(make: Any, needs: str = "") -> Any:
    return field(default_factory=make, metadata={"needs": needs})


@dataclass
class FileOptions:
    """How to read a user's file. What is left null is worked out from the file."""

    text_column: str | None = None
    label_column: str | None = None
    separator: str | None = None
    quoting: str | None = one_of(None, *QUOTINGS)
    header: bool | None = None
    encoding: str | None = None
    sheet: str | None = None
    label_form: str | None = one_of(None, LABEL_SETS, SCORES)  # the task sets it; null is a class
    label_separator: str | None = setting(None, needs="task=multilabel")  # between a row's labels
    group_column: str | None = None  # rows that share its value stay on one side of every split
    time_column: str | None = None  # the newest rows test, and those before them validate
    day_first: bool | None = setting(None, needs="data.time_column!=null")  # in 03/04/2024
    time_format: str | None = setting(None, needs="data.time_column!=null")  # such as %d/%m/%Y
    split_column: str | None = None  # It says train, validation or test. "none" means no column.
    # A stored run keeps the rules by which its rows were read, split and scaled, and by which its
    # vocabulary was learned. It can then be resumed, reported on and updated with the same rows.
    rules_version: int = number(2, 1, 3)

    @property
    def has_first_rules(self) -> bool:
        return self.rules_version == 1


@dataclass(kw_only=True)
class DataConfig(FileOptions):
    # --- Where the texts are
    source: str = one_of("imdb", "demo", "python")  # the last: rows given to TextClassifier
    path: Paths = None  # a file, a folder or a hub data set; replaces the source
    subset: str | None = None  # of a hub data set
    val_path: Paths = None  # replaces val_size
    test_path: Paths = None
    unlabeled_path: Paths = setting(None, needs="data.unlabeled=true")
    unlabeled: bool = False  # use unlabeled text, but none that is a training or test text

    # --- The splits
    seed: int = number(42, 0, 2**32)  # it alone fixes the splits
    # A count, or up to 1 a share, with the validation rows. Null takes all.
    train_size: int | float | None = number(None, 0)
    # A count, or below 1 a share, which stops at 1,500 rows.
    val_size: float = number(0, 0, needs=HELD_OUT)
    test_size: int | float | None = number(None, 0)  # like val_size; 0 leaves the run untested
    unlabeled_size: int | None = number(None, 0, needs="data.unlabeled=true")  # null takes all
    folds: int | None = number(None, 2, 101)  # cross-validation, in place of validation rows
    # If val_size is a share of fewer rows than this, they train instead.
    min_val_size: int = number(0, 0, needs=f"{HELD_OUT} and data.val_size!=0 and data.val_size<1")
    # A class gets at least so many of the test rows, if it keeps one to train on.
    min_class_test_size: int = number(1, 0, needs="data.test_path=null")
    group_near_duplicates: bool = True  # keep them on one side; false does so for copies alone

    # --- How a text is read
    max_length: int = number(256, 4, MAX_LENGTH + 1)  # tokens kept
    truncation: str = one_of("head", "ends")  # ends: a quarter from the start, the rest the end
    strip_breaks: bool = False  # read <br /> as a space
    normalise: bool = False  # read a text the same however it is typed: see data/normalisation.py
    keep_padding: bool = False  # hand the model [PAD] as ordinary tokens, as the tutorial does

    def paths(self) -> dict[str, Paths]:
        """Those that are set."""
        return {
            key: value
            for key, value in vars(self).items()
            if key.endswith("path") and value is not None
        }


@dataclass
class TokenizerConfig:
    name: str = BERT  # a hub id, a folder, a tokenizer.json, or "trained"
    vocab_size: int = number(8000, 16, 2**20, needs=LEARNED)
    lowercase: bool = setting(True, needs=LEARNED)
    byte_level: bool = setting(False, needs=LEARNED)  # it keeps spaces, and can spell any text
    min_frequency: int = number(0, 0, needs=LEARNED)  # it joins no rarer pair
    # It marks each word's start, and parts emoji.
    mark_words: bool = setting(False, needs=f"tokenizer.byte_level=false and {LEARNED}")
    # One is trained if the English vocabulary does not suit a user's text.
    auto: bool = setting(False, needs=f"tokenizer.name={BERT}")


@dataclass(kw_only=True)
class ModelConfig:
    # --- The members
    kind: str = "transformer"  # or nbsvm, linear, wide_and_deep, cascade: see recipes/registry.py
    gate: bool | None = False  # the Transformer reweighs the linear member; null follows the data
    student: bool = False  # beside a gate, a second Transformer reads the text without evidence
    doubt: bool = False  # an out-of-distribution penalty: less confidence in unfamiliar tokens
    pair_window: int | None = number(None, 0, 9)  # how far apart the linear member pairs tokens
    # The Transformer reads so many of a text's tokens, where a linear member reads them all.
    context: int | None = number(None, 4, MAX_LENGTH + 1)

    # --- The stack
    d_model: int = number(128, 2)
    num_heads: int = number(8, 1)
    # Grouped-query attention shares so many key and value heads among the query heads.
    kv_heads: int | None = number(None, 1, needs="model.mixer!=ssm or task=denoising")
    # This normalises each head's queries and keys, which bounds the attention scores.
    qk_norm: bool = setting(False, needs="model.mixer!=ssm or task=denoising")
    num_layers: int = number(2, 1)
    d_ff: int | None = number(None, 1)  # null means 4 * d_model
    causal: bool = False  # each token sees only those before it
    mixer: str = block("attention", "ssm", "hybrid")
    # `written` runs the formula in model/attention.py. `fused` runs PyTorch's kernel for it.
    attention: str = one_of("written", "fused", needs="model.mixer!=ssm or task=denoising")
    # gelu_tanh is GPT-2's, and geglu is ModernBERT's.
    ffn: str = block("relu", "gelu", "swiglu", "gelu_tanh", "geglu", "moe")
    norm: str = one_of("post", "pre")  # pre adds a final norm
    norm_type: str = one_of("layer", "rms")  # This chooses LayerNorm or RMSNorm.
    bias: bool = True  # False leaves the biases out of attention, feed-forwards and norms.
    norm_eps: float = number(1e-5, 1e-30)
    # False leaves out the norm before the first attention, where embedding_norm has just run.
    first_norm: bool = setting(True, needs="model.norm=pre")
    gradient_checkpointing: bool = False  # recompute each block in the backward pass
    options: dict[str, Any] = field(default_factory=dict)  # for custom blocks to read
    # False builds a mixer of yours as if it were in the first layer, whichever layer it is in.
    depth_aware: bool = setting(True, needs="model.num_layers!=1")

    # --- Embeddings and positions
    embedding_std: float = number(1.0, 1e-6)  # their initial spread
    # This multiplies them by sqrt(d_model). Null does so only beside sinusoidal positions.
    scale_embeddings: bool | None = False
    embedding_norm: bool = False  # a LayerNorm after the embeddings, as in BERT
    # Hashed embeddings for 2- and 3-grams: at most so many, and 16 for each token of the data.
    ngram_buckets: int = number(0, 0, 2**26)
    # Their width. Null is the number of classes, up to 8.
    ngram_width: int | None = number(None, 1, needs="model.ngram_buckets!=0")
    # The width of fixed n-gram vectors, which LSA finds in the run's own text.
    # 0 leaves them out, and null follows the data.
    lsa_width: int | None = number(0, 0, 1025)
    # Relative: a learned bias by distance, and which sixteenth of its text a token is in.
    positions: str = one_of("sinusoidal", "learned", "rotary", "relative")
    rotary_base: float = number(10_000.0, 1, needs="model.positions=rotary")
    local_rotary_base: float = number(
        10_000.0, 1, needs="model.positions=rotary and model.reach!=0"
    )

    # --- Which tokens meet
    # Tokens attend within windows of this size. 0 is the whole text, and null follows the gate.
    window: int | None = number(0, 0, MAX_LENGTH + 1, needs="model.mixer!=ssm")
    # In a local layer, a token sees so many tokens on each side of it. 0 makes every layer global.
    reach: int = number(0, 0, MAX_LENGTH, needs="model.mixer!=ssm and model.num_layers!=1")
    global_every: int = number(3, 1, needs="model.reach!=0")  # layers, starting with the first

    # --- The head
    pooling: str = block("mean", "attention", "mean_max", "first", "last")
    head: str = one_of("linear", "tanh", "relu", "gelu_norm")  # all but one have a hidden layer

    # --- Dropout
    dropout: float = number(0.1, 0, 1)  # on embeddings and sublayer outputs
    attention_dropout: float = number(0.1, 0, 1, needs="model.mixer!=ssm or task=denoising")
    ffn_dropout: float = number(0.0, 0, 1)  # inside the feed-forward
    pooling_dropout: float = number(0.0, 0, 1)  # on the pooled vector

    # --- Other designs
    experts: int = number(8, 2, 1025, needs="model.ffn=moe")
    experts_per_token: int = number(2, 1, needs="model.ffn=moe")
    state_size: int = number(16, 1, 4097, needs="model.mixer!=attention")  # of each head
    decoder_layers: int = number(1, 1, needs="task=denoising")

    @property
    def custom_blocks(self) -> dict[str, str]:
        """The classes that building this model imports, by key."""
        names = {key: getattr(self, key) for key in ("mixer", "ffn", "pooling")}
        return {key: name for key, name in names.items() if "." in name and not self.is_linear}

    @property
    def custom_classes(self) -> list[str]:
        """Return the dotted names of the user's classes that building this model imports."""
        return list(self.custom_blocks.values())

    @property
    def is_linear(self) -> bool:
        return self.kind in ("nbsvm", "linear")

    @property
    def has_gated_ffn(self) -> bool:
        return self.ffn in ("swiglu", "geglu")

    def is_local(self, depth: int) -> bool:
        return self.reach > 0 and depth % self.global_every > 0

    @property
    def window_size(self) -> int:
        return self.window or 0

    @property
    def kv_width(self) -> int:
        """Return the width of all key heads together, which is also that of all value heads."""
        return self.d_model // self.num_heads * (self.kv_heads or self.num_heads)

    @property
    def ffn_width(self) -> int:
        return self.d_ff or 4 * self.d_model

    @property
    def block_parameters(self) -> int:
        """At least so many, in the mixers' and the feed-forwards' matrices."""
        if self.is_linear:
            return 0
        d, custom = self.d_model, self.custom_blocks
        attention = 2 * d + 2 * self.kv_width
        by_mixer = {"attention": attention, "ssm": 3 * d, "hybrid": min(attention, 3 * d)}
        mixer = by_mixer.get(self.mixer, 0)
        of_each = 3 if self.has_gated_ffn else 2
        matrices = 0 if "ffn" in custom else of_each * (self.experts if self.ffn == "moe" else 1)
        return self.num_layers * d * max(1, mixer + matrices * self.ffn_width)


@dataclass(kw_only=True)
class TrainerConfig:
    # --- How long
    epochs: float | None = number(12, 1e-6)  # may be fractional; null follows token_budget
    # Training ends after this many optimiser steps, unless the epochs end sooner.
    max_steps: int | None = number(None, 1)
    # How many tokens to train on, in all.
    token_budget: int = number(
        10_000_000, 1, needs="trainer.epochs=null or trainer.frozen=null and trainer.minutes=null"
    )
    # How long a whole run of recipe=pretrained should take. It chooses the token_budget.
    minutes: float | None = number(None, 1e-6, needs="trainer.epochs=null")
    batch_size: int | None = number(16, 1)  # rows in a forward pass; null follows the data
    accumulation: int = number(1, 1)  # forward passes in an update
    metric: str = "accuracy"  # one of its task's. It chooses epochs, runs and, if typed, trials
    keep: str = one_of("last", "best", needs="data.folds=null")  # which epoch, by `metric`
    # Stop after so many epochs without a gain.
    patience: int | None = number(None, 1, needs="data.folds=null")

    # --- The optimiser
    # Muon trains the blocks' matrices, and leaves the other weights to AdamW.
    optimizer: str = block("adam", "adamw", "muon")
    betas: list[float] | None = None  # Null leaves them to the optimiser. Adam's are [0.9, 0.999].
    lr: float = number(1e-4, 1e-12)
    schedule: str = one_of("constant", "linear", "cosine")
    warmup: float = number(0.0, 0, 1)  # share of all steps
    # Not of biases and norms. Null is 1 / (lr x updates in a pass), kept from 0.1 to 5.
    weight_decay: float | None = number(0.0, 0)
    clip_norm: float | None = number(None, 1e-12)  # the largest gradient norm
    # If set, embedding tables get sparse row-wise Adagrad, without decay or clipping.
    embedding_lr: float | None = number(None, 0, needs="trainer.frozen=0")
    # Adagrad's epsilon. If it is large, rare rows move as in SGD.
    embedding_eps: float = number(
        1e-4, 1e-12, needs="trainer.embedding_lr!=null and trainer.frozen=0"
    )
    # Above 0, the embeddings and this share of the lowest layers stay. Null follows the data.
    frozen: float | None = number(0.0, 0, 1)

    # --- The loss, and noise on the inputs
    class_weights: bool = False  # give every class the same total weight
    label_smoothing: float = number(0.0, 0, 1)  # the share of a label spread over all classes
    load_balancing: float = number(0.01, 0, needs="model.ffn=moe")  # the weight of that loss
    token_masking: float = number(0.0, 0, 1)  # the share of the tokens that are hidden
    crop: int | None = number(None, 4)  # a longer text trains on so many tokens, from anywhere
    snippets: float = number(0.0, 0, 8)  # random crops added to a batch, for each of its rows
    # Move each text's embeddings against its label, by this share of their norm.
    adversarial: float | None = number(0.0, 0)
    # The share of the steps that go without that.
    adversarial_start: float = number(0.25, 0, 1, needs="trainer.adversarial!=0")

    # --- Where it runs, and what it records
    device: str = one_of(*DEVICES)
    devices: int = number(1, 1, 1025)  # processes on this machine, which share each batch
    threads: int | None = number(None, 1, 4097)  # for each process; null shares out PyTorch's
    precision: str = one_of("auto", "fp32", "bf16", "native")
    checkpoint_minutes: float = number(3.0, 0)  # between checkpoints, beside each epoch's
    keep_epochs: bool = False  # Keep each epoch's weights, as checkpoints/epoch-01.pt and so on.
    log_every: int = number(50, 1)  # steps between TensorBoard points
    test_every_epoch: bool = False  # draw a test curve, which decides nothing

    @property
    def rows_per_step(self) -> int:
        """Return the number of rows in one optimiser step, over all of its forward passes."""
        assert self.batch_size is not None  # A recipe replaces null before it makes batches.
        return self.batch_size * self.accumulation


@dataclass
class StageConfig:
    """A training step before the last one. What it does not set comes from `trainer`."""

    token_budget: int = number(0, 0)  # 0 leaves the step out
    lr: float = number(2e-3, 1e-12)
    embedding_lr: float = number(0.01, 0)
    token_masking: float = number(0.0, 0, 1)
    embedding_eps: float | None = number(None, 1e-12)


@dataclass
class LsaConfig:
    """Latent semantic analysis: vectors for n-grams, from which texts they share."""

    width: int = number(0, 0, 4097)  # 0 leaves them out
    ngrams: int = number(250_000, 1)  # the most common ones
    iterations: int = number(4, 1)
    rounds: int = number(0, 0, 100)  # of self-training, with two classes and much unlabeled text


@dataclass(kw_only=True)
class StepsConfig:
    """What a recipe does besides training its Transformer on the labels."""

    topics: LsaConfig = section(LsaConfig, needs="steps.topics.width!=0")
    # The linear member's final fit takes in the validation rows.
    refit: bool = setting(False, needs="data.folds=null")
    linear_cost: float = number(1.0, 1e-6, 1e6)  # scales the linear models' C: more fits closer
    calibration_rows: int = number(1000, 0)  # the linear member scores so many out of fold
    pretrain: StageConfig = section(
        lambda: StageConfig(token_masking=0.15), needs="steps.pretrain.token_budget!=0"
    )
    student: StageConfig = section(StageConfig, needs="model.student=true")
    sentences: float = number(0.0, 0, 65)  # single ones join each text that trains a gate
    synthetic: float = number(0.0, 0, 65)  # and so do negations and contrasts, made by rule
    linear_probe: bool = False  # the head starts as a regression on the frozen model's vectors
    # How far the decision favours rare classes: see tasks/imbalance.py. Null follows the data.
    logit_adjustment: float | None = number(0.0, 0, 10)


@dataclass
class Config:
    seed: int = number(0, 0, 2**32)  # of the weights and the batch order, never the rows
    data: DataConfig = section(DataConfig)
    tokenizer: TokenizerConfig = section(TokenizerConfig)
    model: ModelConfig = section(ModelConfig)
    trainer: TrainerConfig = section(TrainerConfig)
    steps: StepsConfig = section(StepsConfig)
    task: str = CLASSIFICATION  # unless a file shows another: see tasks/__init__.py
    init_from: str | None = None  # a run or a published model, with its architecture and tokenizer
    init_weights: bool = True  # its weights too; false shows what they are worth
    # And its classes, if these rows have any of them.
    init_labels: bool = setting(True, needs=UPDATE)
    init_rows: bool = setting(True, needs=UPDATE)  # and its rows, if they are still at hand

    @property
    def custom_classes(self) -> list[str]:
        """Return the dotted names of the user's classes that training this config imports."""
        is_custom = "." in self.trainer.optimizer and not self.model.is_linear
        return self.model.custom_classes + ([self.trainer.optimizer] if is_custom else [])


@dataclass
class SearchConfig:
    """It makes runs, and is no part of their configs. Either limit starts a search."""

    trials: int | None = number(None, 1, 1001)
    minutes: float | None = number(None, 1e-6)
    space: dict[str, Any] = field(default_factory=dict)  # as Config, with ranges for values

    @property
    def is_on(self) -> bool:
        return self.trials is not None or self.minutes is not None


@dataclass
class LadderConfig:
    """A sweep in which each run is the one before it, with a few more overrides."""

    rungs: dict[Any, Any] = field(default_factory=dict)  # each name's overrides, the lowest first
    baseline: list[str] = field(default_factory=list)  # of a run beside them, on the same data


@dataclass(frozen=True)
class Sampling:
    """How `sentilab generate` chooses tokens."""

    max_tokens: int = 100
    temperature: float = 0.8  # 0 always takes the likeliest token
    top_k: int = 40  # 0 allows every token
    seed: int = 0

    def __post_init__(self) -> None:
        limits = {"max_tokens": 100_000, "temperature": 1000, "top_k": 2**31, "seed": 2**32 - 1}
        for name, most in limits.items():
            if not 0 <= getattr(self, name) <= most:
                raise UserError(f"{name.replace('_', '-')} must be from 0 to {most:,}.")
