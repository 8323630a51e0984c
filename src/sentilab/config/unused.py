"""Settings that change nothing, given the others."""

from collections.abc import Iterator
from dataclasses import fields
from fnmatch import fnmatchcase

from sentilab.config.schema import (
    CLASSIFICATION,
    DENOISING,
    LANGUAGE_TASKS,
    Config,
    FileOptions,
    TokenizerConfig,
    flatten,
)

ALWAYS_USED = {"model.kind", "trainer.class_weights", "trainer.device", "trainer.devices"}
ALWAYS_USED |= {"trainer.threads", "steps.pipeline", "trainer.metric"}
READING = " ".join(f"data.{item.name}" for item in fields(FileOptions))
NEURAL_STEPS = "steps.word_vectors steps.polarity steps.soft_labels steps.pretrain.* steps.neural*"
NEURAL_STEPS += " steps.student.* steps.linear_probe"

MIXING_ONLY = """model.subword* trainer.crop trainer.snippets trainer.adversarial* trainer.label*
    trainer.token_masking steps.word_vectors steps.polarity steps.soft_labels steps.neural*
    steps.linear_probe model.doubt steps.calibration_rows"""
GATE_ONLY = "steps.sentences steps.synthetic model.student steps.student.*"


def idle_with(gate: bool, student: bool = False) -> list[str]:
    """The keys that are for the other way of joining a linear model and a Transformer."""
    return _matching(
        MIXING_ONLY + " model.pooling* model.head" * (not student) if gate else GATE_ONLY
    )


def _matching(patterns: str) -> list[str]:
    keys = (key for key in flatten(Config()) if key not in ALWAYS_USED)
    return [key for key in keys if any(fnmatchcase(key, one) for one in patterns.split())]


def unused_settings(config: Config, own_files: bool, unlabeled: bool) -> dict[str, str]:
    """Each such key, with the reason. The flags say what the data turned out to have."""
    found: dict[str, str] = {}
    for applies, patterns, reason in _rules(config, own_files, unlabeled):
        for key in _matching(patterns) if applies else ():
            found.setdefault(key, reason)
    return found


def _rules(config: Config, own_files: bool, unlabeled: bool) -> Iterator[tuple[object, str, str]]:
    data, model, trainer, steps = config.data, config.model, config.trainer, config.steps
    linear, distilling = model.is_linear, steps.soft_labels and unlabeled
    taught = model.kind != "transformer" or distilling or steps.word_vectors or steps.polarity
    learned, fixed_length = (
        config.tokenizer.name == "trained" or config.tokenizer.auto,
        trainer.epochs is not None,
    )
    guessing = config.task == "masked_lm" or steps.pretrain.token_budget
    reads_text = taught or guessing or config.task != CLASSIFICATION
    reads_text = reads_text or (learned and not config.init_from)
    yield (
        linear,
        f"model.[!p]* model.po* trainer.* {NEURAL_STEPS}",
        "a linear model has no Transformer to train",
    )
    yield not own_files, f"{READING} data.subset", "no file of yours is read"
    yield own_files and data.path, "data.source", "data.path replaces it"
    yield not learned, "tokenizer.*_* tokenizer.lowercase", "it is for tokenizer=trained"
    yield (
        data.folds,
        "data.*val_size trainer.keep trainer.patience steps.refit",
        "with data.folds, no fit holds validation rows out",
    )
    yield data.val_path, "data.val_size", "data.val_path gives the validation rows"
    yield data.val_path or not 0 < data.val_size < 1, "data.min_val_size", "val_size is no share"
    yield config.tokenizer.byte_level, "tokenizer.mark_words", "byte-level tokens keep their spaces"
    named = config.tokenizer.name != TokenizerConfig.name or not config.tokenizer.auto
    yield named, "tokenizer.auto", "the tokenizer is named, or the data is IMDB"
    yield not data.unlabeled, "data.unlabeled_*", "data.unlabeled is false"
    yield not reads_text, "data.unlabeled", "no step of this recipe reads unlabeled text"
    yield not unlabeled, "steps.soft_labels", "there is no unlabeled text"
    yield not distilling, "steps.neural_teacher.*", "there are no pseudo-labels to make"
    yield not taught, "steps.topics.*", "no step of this recipe uses LSA"
    yield not taught, "steps.linear_cost", "this recipe has no linear model"
    yield not steps.topics.width, "steps.topics.[!w]*", "steps.topics.width is 0"
    for name in ("pretrain", "neural_teacher"):
        skipped = not getattr(steps, name).token_budget
        yield skipped, f"steps.{name}.[!t]* steps.{name}.*masking", "that step's token_budget is 0"
    yield (
        not model.has_ngram_svm,
        "model.pair_window steps.refit steps.cal*",
        "it is for fast and linear",
    )
    yield not model.has_ngram_svm or not unlabeled, "steps.topics.rounds", "nothing self-trains"
    yield model.kind != "wide_and_deep", "model.gate model.doubt", "it is for fast and best"
    yield model.kind != "wide_and_deep" or model.gate is False, GATE_ONLY, "the model has no gate"
    gated = model.kind == "wide_and_deep" and model.gate
    yield gated, " ".join(idle_with(True, model.student)), "model.gate is true"
    yield not model.student, "steps.student.*", "model.student is false"
    yield not model.subwords, "model.subword_dropout", "model.subwords is false"
    yield trainer.adversarial == 0, "trainer.adversarial_start", "trainer.adversarial is 0"
    yield model.ffn != "moe", "model.experts* trainer.load_balancing", "it is for model.ffn=moe"
    yield model.mixer == "attention", "model.state_size", "it is for state-space layers"
    yield model.mixer == "ssm", "model.window", "no layer attends"
    yield model.mixer == "ssm" and config.task != DENOISING, "model.attention_*", "no layer attends"
    yield not model.own_blocks, "model.options", "it is for blocks of your own"
    yield config.task != DENOISING, "model.decoder_layers", "it is for recipe=denoise"
    yield not model.ngram_buckets, "model.ngram_width", "model.ngram_buckets is 0"
    language_model = config.task in LANGUAGE_TASKS
    yield language_model, "model.pooling* model.head", "a language model has none"
    yield fixed_length and not distilling, "trainer.token_budget", "trainer.epochs is set"
    own_length = fixed_length or model.kind == "wide_and_deep"
    yield own_length, "trainer.raise_embedding_lr", "no rate is raised in this recipe"
    yield (
        trainer.embedding_lr is None,
        "trainer.*_embedding_lr trainer.*_eps",
        "no table uses Adagrad",
    )
    yield trainer.frozen != 0, "trainer.*embedding_*", "trainer.frozen keeps the embeddings fixed"
    yield trainer.weight_decay == 0, "trainer.optimizer", "the two differ only in weight decay"
    yield (
        not config.init_from or config.task != CLASSIFICATION,
        "init_labels",
        "no classifier goes on",
    )
    yield not guessing, "trainer.masking_multiple", "no step guesses hidden tokens"
