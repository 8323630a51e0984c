"""Settings that change nothing, given the others."""

from collections.abc import Iterator
from dataclasses import fields

from sentilab.config.schema import CLASSIFICATION, Config, FileOptions, flatten

FOR_ANY_MODEL = {"model.kind", "steps.pipeline", "trainer.class_weights"}
FOR_ANY_MODEL |= {"trainer.device", "trainer.devices", "trainer.threads"}


def unused_settings(config: Config, own_files: bool, unlabeled: bool) -> dict[str, str]:
    """Each such key, with the reason. The flags say what the data turned out to have."""
    found: dict[str, str] = {}
    for applies, prefixes, reason in _rules(config, own_files, unlabeled):
        keys = (key for key in flatten(config) if f"{key} ".startswith(tuple(prefixes)))
        found = {key: reason for key in keys if applies and key not in FOR_ANY_MODEL} | found
    return found


def _rules(
    config: Config, own_files: bool, unlabeled: bool
) -> Iterator[tuple[bool, list[str], str]]:
    """Whether it applies; keys, whole if a space ends them; and why they are unused."""
    model, trainer, steps = config.model, config.trainer, config.steps
    linear, distilling = model.kind == "nbsvm", steps.soft_labels and unlabeled
    taught = linear or distilling or steps.word_vectors or steps.polarity
    neural_steps = [
        "steps.word_vectors",
        "steps.polarity",
        "steps.soft_labels",
        "steps.pretrain",
        "steps.neural_teacher",
    ]
    yield linear, ["model.", "trainer.", *neural_steps], "nbsvm has no Transformer to train"
    reading = [f"data.{item.name} " for item in fields(FileOptions)]
    yield not own_files, [*reading, "data.subset"], "no file of yours is read"
    yield config.data.path is not None and own_files, ["data.source"], "data.path replaces it"
    learned = config.tokenizer.name == "trained"
    vocabulary = ["tokenizer.vocab_size", "tokenizer.lowercase", "tokenizer.byte_level"]
    yield not learned, vocabulary, "it is for tokenizer=trained"
    yield not config.data.unlabeled, ["data.unlabeled_"], "data.unlabeled is false"
    reads_unlabeled = (
        taught
        or steps.pretrain.token_budget
        or config.task != CLASSIFICATION
        or (learned and not config.init_from)
    )
    yield not reads_unlabeled, ["data.unlabeled"], "no step of this recipe reads unlabeled text"
    yield not unlabeled, ["steps.soft_labels"], "there is no unlabeled text"
    yield not distilling, ["steps.neural_teacher"], "there are no pseudo-labels to make"
    yield not taught, ["steps.topics"], "no step of this recipe uses LSA"
    yield (
        not steps.topics.width,
        ["steps.topics.ngrams", "steps.topics.iterations"],
        "steps.topics.width is 0",
    )
    for name in ("pretrain", "neural_teacher"):
        own = [f"steps.{name}.{key}" for key in ("lr", "embedding_lr", "token_masking", "raise")]
        yield not getattr(steps, name).token_budget, own, f"steps.{name}.token_budget is 0"
    yield not model.ngram_buckets, ["model.ngram_width"], "model.ngram_buckets is 0"
    yield config.task in ("masked_lm", "causal_lm"), ["model.pooling"], "a language model has none"
    fixed_length = trainer.epochs is not None
    yield fixed_length and not distilling, ["trainer.token_budget"], "trainer.epochs is set"
    yield (
        fixed_length or trainer.embedding_lr is None,
        ["trainer.raise_embedding_lr"],
        "it needs trainer.epochs=null and a trainer.embedding_lr",
    )
    yield (
        trainer.weight_decay == 0,
        ["trainer.optimizer"],
        "Adam and AdamW differ only in weight decay",
    )
    guessing = config.task == "masked_lm" or steps.pretrain.token_budget
    yield not guessing, ["trainer.masking_multiple"], "no step guesses hidden tokens"
