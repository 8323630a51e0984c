"""This module prepares a recipe's input: the tokenizer, the tokens and the model's sizes."""

import logging
from dataclasses import replace

import numpy as np

from sentilab.config import Config, with_values
from sentilab.config.keys import unmet_needs
from sentilab.data.corpus import Rows, TrainingData
from sentilab.data.tokenizing import warn_if_cut, warn_if_unknown
from sentilab.data.tokens import TextTokenizer
from sentilab.errors import UserError
from sentilab.recipes.recipe import Recipe, Record, TokenizedData
from sentilab.recipes.stages.budget import size_model
from sentilab.recipes.starting_point import StartingPoint
from sentilab.recipes.store import Store
from sentilab.tasks import get_task
from sentilab.tasks.task import LabelledTask

log = logging.getLogger(__name__)


def prepare(
    recipe: Recipe, data: TrainingData, config: Config, store: Store, start: StartingPoint
) -> tuple[TokenizedData, Config, Record]:
    """Return the tokenized data, the config with model sizes that suit it, and a record of them."""
    record, tokenizer = Record(resolved=start.announce()), start.tokenizer(data, config)
    warn_if_unknown(tokenizer, data.train.texts)
    warn_about_labels(data, config, start)
    tokenized = tokenize_data(data, config, tokenizer, store, start)
    warn_if_cut(tokenizer, tokenized.train, tokenized.val)

    rows, read = tokenized.train.tokens, recipe.reads(config)
    designed = recipe.design(config.model, tokenized) if recipe.design else {}
    model = replace(config.model, **designed)
    model = size_model(model, rows, tokenized.unlabeled, len(data.labels), read)
    sized = replace(config, model=start.architecture(model))
    if "trainer.crop" in unmet_needs(sized):
        sized = with_values(sized, {"trainer.crop": None})
    return tokenized, sized, record | _record_model_sizes(config, sized, read, list(designed))


def warn_about_labels(data: TrainingData, config: Config, start: StartingPoint) -> None:
    """Warn of problems in the labels that will hurt the model, such as a class of two rows."""
    known = data.labels if config.data.classes else start.known_classes(data.labels)
    for caution in get_task(config.task).cautions(data.labels, data.train + data.val, known):
        log.warning("%s", caution)


def tokenize_data(
    data: TrainingData,
    config: Config,
    tokenizer: TextTokenizer,
    store: Store,
    start: StartingPoint,
) -> TokenizedData:
    """Tokenize the training, validation and unlabeled rows, and give the labelled rows weights."""
    task, extra = get_task(config.task), start.extra_rows(data, config, store)
    train, unlabeled = data.train + extra, Rows.without_labels(data.unlabeled)
    if (
        task.is_single_label
        and len(np.unique(train.targets)) < 2
        and not _learns_from_names(config)
    ):
        raise UserError(
            f"{data.name} has only one class, and no rows of an earlier run are available. "
            "Add some rows of the other classes."
        )
    if not task.has_labels:  # A language model treats labelled and unlabeled text alike.
        train, unlabeled = train + unlabeled, Rows.without_labels([])
    parts, soft_targets = (data.train, extra, data.val), None
    weights = np.concatenate([rows.weights_or_ones() for rows in parts])
    if data.train.soft_targets is not None:
        soft_targets = np.vstack([rows.probabilities(len(data.labels)) for rows in parts])
    targets = (train + data.val).targets
    if isinstance(task, LabelledTask):
        task = task.fit_target_scale(targets, start.task(data.labels), config.data)
    shares, factors = start.rebalance(targets, data.labels, class_shares(data), config)
    if task.has_labels:
        weights *= factors
    return TokenizedData(
        task,
        data.name,
        tokenizer,
        data.labels,
        task.examples(tokenizer, train),
        task.examples(tokenizer, data.val),
        task.examples(tokenizer, unlabeled).tokens,
        start,
        data.train.originals(),
        weights,
        shares,
        data.n_test,
        soft_targets,
    )


def _learns_from_names(config: Config) -> bool:
    """Return whether the recipe can learn a class from its name, without any row."""
    return bool(config.data.classes) and not config.teacher


def class_shares(data: TrainingData) -> np.ndarray:
    """Return each class's share of the training rows. A class without rows counts as one row."""
    sizes = data.train.label_counts(len(data.labels)).clip(min=1)
    return sizes / sizes.sum()


def _record_model_sizes(
    requested: Config, sized: Config, read: set[str], designed: list[str]
) -> Record:
    """Return a record of the model settings that depend on the data, for result.json.

    `requested` is the config before those settings were chosen, and `sized` is the config after. A
    requested value that was replaced is logged, unless it was null. `designed` names the settings
    that the recipe has chosen itself. Only the keys in `read`, which the recipe reads, are
    recorded.
    """
    names = ["pair_window", *designed]
    names += [name for name in ("window", "lsa_width") if getattr(requested.model, name) is None]
    if sized.model.ngram_buckets:
        names += ["ngram_buckets", "ngram_width"]
    resolved = {}
    for name in names:
        if (key := f"model.{name}") in read:
            before, resolved[key] = getattr(requested.model, name), getattr(sized.model, name)
            if before not in (None, resolved[key]):
                log.info("%s is %s for this data, in place of %s.", key, resolved[key], before)
    return Record(resolved=resolved)
