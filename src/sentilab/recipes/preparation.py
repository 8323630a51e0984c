"""What comes before any recipe: a tokenizer, token rows, and an architecture that suits them."""

import logging
from dataclasses import replace

import numpy as np

from sentilab.config import Config, with_values
from sentilab.data.corpus import Rows, TrainingData
from sentilab.data.tokenizer_choice import choose_tokenizer
from sentilab.data.tokenizing import warn_if_cut, warn_if_unknown
from sentilab.data.tokens import TextTokenizer
from sentilab.data.vocabulary import build_tokenizer
from sentilab.errors import UserError
from sentilab.recipes.parent import Parent
from sentilab.recipes.recipe import Recipe, Record, TokenizedData
from sentilab.recipes.replay import importance_weights, parents_rows
from sentilab.recipes.steps.budget import sized_for
from sentilab.recipes.store import Store
from sentilab.tasks import get_task
from sentilab.tasks.task import LabelledTask

log = logging.getLogger(__name__)


def settle_tokenizer(data: TrainingData, config: Config, store: Store) -> tuple[Config, Record]:
    """Return the config with `tokenizer.auto` replaced by a choice, and a record of that choice."""
    if config.init_from or not config.tokenizer.auto:
        return config, Record()
    # The choice is stored, since the hub may answer a resumed run after failing the first one.
    made = store.once("tokenizer", lambda: vars(choose_tokenizer(config.tokenizer, data.train)))
    chosen = {f"tokenizer.{key}": value for key, value in made.items() if key != "auto"}
    return with_values(config, chosen), Record(resolved=chosen)


def prepare(
    recipe: Recipe, data: TrainingData, config: Config, store: Store
) -> tuple[TokenizedData, Config, Record]:
    """Return a recipe's tokenized data, a config whose model suits it, and a record of choices."""
    parent = Parent.of(config, store.folder) if config.init_from else None
    tokenizer, record = _tokenizer(data, config, parent)
    warn_if_unknown(tokenizer, data.train.texts)
    warn_about_labels(data, config, parent)
    tokenized = tokenize_data(data, config, tokenizer, store, parent)
    warn_if_cut(tokenizer, tokenized.train, tokenized.val)

    rows, read = tokenized.train.tokens, recipe.reads(config)
    model = sized_for(config.model, rows, tokenized.unlabeled, len(data.labels), read)
    if parent:
        model = parent.architecture(model, len(data.labels) if _is_exclusive(config) else 0)
    settled = replace(config, model=model)
    return tokenized, settled, record | _changes(config, settled, read)


def warn_about_labels(data: TrainingData, config: Config, parent: Parent | None = None) -> None:
    """Tell the user what in the labels will hold the model back, such as a class of two rows."""
    known = _known_classes(data, config, parent)
    for caution in get_task(config.task).cautions(data.labels, data.train + data.val, known):
        log.warning("%s", caution)


def tokenize_data(
    data: TrainingData,
    config: Config,
    tokenizer: TextTokenizer,
    store: Store,
    parent: Parent | None = None,
) -> TokenizedData:
    """Return the rows as tokens with weights. An update also gets some of its parent's rows."""
    task, known = get_task(config.task), _known_classes(data, config, parent)
    replayed = parents_rows(config, data, store) if known else Rows.without_labels([])
    train, unlabeled = data.train + replayed, Rows.without_labels(data.unlabeled)
    if _is_exclusive(config) and len(np.unique(train.targets)) < 2:
        raise UserError(
            f"{data.name} has only one class, and no earlier rows are at hand to tell it from. "
            "Add some rows of the other classes."
        )
    if not task.labelled:  # A language model treats labelled and unlabeled text alike.
        train, unlabeled = train + unlabeled, Rows.without_labels([])
    weights = np.concatenate([rows.weights_or_ones() for rows in (data.train, replayed, data.val)])
    shares = class_shares(data)
    if isinstance(task, LabelledTask):
        parents = parent.spec.labelled_task() if parent and known else None
        task = task.for_targets((train + data.val).targets, parents, config.data)
    if parent and known and config.init_rows and _is_exclusive(config):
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
    )


def class_shares(data: TrainingData) -> np.ndarray:
    """Return each class's share of the training rows. A class without rows counts as one row."""
    sizes = data.train.sizes(len(data.labels)).clip(min=1)
    return sizes / sizes.sum()


def _known_classes(data: TrainingData, config: Config, parent: Parent | None) -> list[str]:
    return parent.known_classes(data.labels) if parent and config.init_weights else []


def _is_exclusive(config: Config) -> bool:
    return isinstance(task := get_task(config.task), LabelledTask) and task.exclusive


def _tokenizer(
    data: TrainingData, config: Config, parent: Parent | None
) -> tuple[TextTokenizer, Record]:
    if parent and parent.origin:
        megabytes = sum(tensor.nbytes for tensor in parent.weights.values()) / 1e6
        log.info("Starting from %s: %.0f MB, pretrained on outside text.", parent.origin, megabytes)
        return parent.tokenizer(config), Record(resolved={"init_from": parent.origin})
    if parent:
        return parent.tokenizer(config), Record()
    tokenizer = build_tokenizer(config, data.train.texts + data.unlabeled)
    return get_task(config.task).with_special_tokens(tokenizer), Record()


def _changes(asked: Config, settled: Config, read: set[str]) -> Record:
    names = ["pair_window"]
    if "model.gate" in read or asked.model.window is None:
        names += ["gate", "window"]
    if asked.model.lsa_width is None:
        names.append("lsa_width")
    if settled.model.ngram_buckets:
        names += ["ngram_buckets", "ngram_width"]
    resolved = {}
    for name in names:
        if (key := f"model.{name}") in read:
            before, resolved[key] = getattr(asked.model, name), getattr(settled.model, name)
            if before not in (None, resolved[key]):
                log.info("%s is %s for this data, in place of %s.", key, resolved[key], before)
    return Record(resolved=resolved)
