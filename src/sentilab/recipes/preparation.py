"""This module prepares a recipe's input: the tokenizer, the tokens and the model's sizes."""

import logging
from dataclasses import replace

import numpy as np

from sentilab.config import Config, with_values
from sentilab.config.keys import unmet_needs
from sentilab.data.corpus import Rows, TrainingData
from sentilab.data.tokenizer_choice import choose_tokenizer
from sentilab.data.tokenizing import warn_if_cut, warn_if_unknown
from sentilab.data.tokens import TextTokenizer
from sentilab.data.vocabulary import build_tokenizer
from sentilab.errors import UserError
from sentilab.recipes.parent.model import Parent
from sentilab.recipes.parent.replay import importance_weights, parents_rows
from sentilab.recipes.recipe import Recipe, Record, TokenizedData
from sentilab.recipes.stages.budget import size_model
from sentilab.recipes.store import Store
from sentilab.tasks import get_task
from sentilab.tasks.task import LabelledTask

log = logging.getLogger(__name__)


def resolve_tokenizer(data: TrainingData, config: Config, store: Store) -> tuple[Config, Record]:
    """Return the config with `tokenizer.auto` replaced by a choice, and a record of that choice."""
    if config.init_from or not config.tokenizer.auto:
        return config, Record()
    # The choice is stored, since it depends on whether the hub can be reached. A resumed run must
    # keep its first tokenizer.
    choice = store.compute_once(
        "tokenizer", lambda: vars(choose_tokenizer(config.tokenizer, data.train))
    )
    chosen = {f"tokenizer.{key}": value for key, value in choice.items() if key != "auto"}
    return with_values(config, chosen), Record(resolved=chosen)


def prepare(
    recipe: Recipe, data: TrainingData, config: Config, store: Store
) -> tuple[TokenizedData, Config, Record]:
    """Return the tokenized data, the config with model sizes that suit it, and a record of them."""
    parent = Parent.load(config, store) if config.init_from else None
    tokenizer, record = _tokenizer(data, config, parent)
    warn_if_unknown(tokenizer, data.train.texts)
    warn_about_labels(data, config, parent)
    tokenized = tokenize_data(data, config, tokenizer, store, parent)
    warn_if_cut(tokenizer, tokenized.train, tokenized.val)

    rows, read = tokenized.train.tokens, recipe.reads(config)
    members = list(parent.spec.members) if parent else None
    designed = recipe.design(config.model, tokenized, members) if recipe.design else {}
    model = replace(config.model, **designed)
    model = size_model(model, rows, tokenized.unlabeled, len(data.labels), read)
    sized = replace(config, model=parent.architecture(model) if parent else model)
    if "trainer.crop" in unmet_needs(sized):
        sized = with_values(sized, {"trainer.crop": None})
    return tokenized, sized, record | _record_model_sizes(config, sized, read, list(designed))


def warn_about_labels(data: TrainingData, config: Config, parent: Parent | None = None) -> None:
    """Warn of problems in the labels that will hurt the model, such as a class of two rows."""
    known = data.labels if config.data.classes else _known_classes(data, config, parent)
    for caution in get_task(config.task).cautions(data.labels, data.train + data.val, known):
        log.warning("%s", caution)


def tokenize_data(
    data: TrainingData,
    config: Config,
    tokenizer: TextTokenizer,
    store: Store,
    parent: Parent | None = None,
) -> TokenizedData:
    """Tokenize the training, validation and unlabeled rows, and give the labelled rows weights.

    An update, which continues from a parent run's classifier, also gets some of the parent's rows.
    """
    task, known = get_task(config.task), _known_classes(data, config, parent)
    replayed = parents_rows(config, data, store) if known else Rows.without_labels([])
    train, unlabeled = data.train + replayed, Rows.without_labels(data.unlabeled)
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
    parts, soft_targets = (data.train, replayed, data.val), None
    weights = np.concatenate([rows.weights_or_ones() for rows in parts])
    if data.train.soft_targets is not None:
        soft_targets = np.vstack([rows.probabilities(len(data.labels)) for rows in parts])
    shares = class_shares(data)
    if isinstance(task, LabelledTask):
        parent_task = parent.spec.labelled_task() if parent and known else None
        task = task.fit_target_scale((train + data.val).targets, parent_task, config.data)
    if parent and known and config.init_rows and task.is_single_label:
        shares = parent.class_shares(data.labels)
        weights *= importance_weights((train + data.val).targets, shares, len(known))
    return TokenizedData(
        task,
        data.name,
        tokenizer,
        data.labels,
        task.examples(tokenizer, train),
        task.examples(tokenizer, data.val),
        task.examples(tokenizer, unlabeled).tokens,
        parent if config.init_weights else None,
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


def _known_classes(data: TrainingData, config: Config, parent: Parent | None) -> list[str]:
    """Return the parent's classes if this run keeps them, or else an empty list."""
    return parent.known_classes(data.labels) if parent and config.init_weights else []


def _tokenizer(
    data: TrainingData, config: Config, parent: Parent | None
) -> tuple[TextTokenizer, Record]:
    """Return the parent's tokenizer or a new one, with a record of a published parent's origin."""
    if parent and parent.origin:
        megabytes = sum(tensor.nbytes for tensor in parent.weights.values()) / 1e6
        log.info("Starting from %s: %.0f MB, pretrained on outside text.", parent.origin, megabytes)
        return parent.tokenizer(config), Record(resolved={"init_from": parent.origin})
    if parent:
        return parent.tokenizer(config), Record()
    tokenizer = build_tokenizer(config, data.train.texts + data.unlabeled)
    return get_task(config.task).extend_tokenizer(tokenizer), Record()


def _record_model_sizes(
    requested: Config, sized: Config, read: set[str], designed: list[str]
) -> Record:
    """Return a record of the model settings that depend on the data, and log each changed value.

    `read` holds the keys that the recipe reads. No other key is recorded. `designed` names
    the settings that the recipe has chosen itself.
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
