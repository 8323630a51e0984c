"""What comes before any recipe: a tokenizer, token rows, and an architecture that suits them."""

import logging
from dataclasses import replace

import numpy as np

from sentilab.config import Config, with_values
from sentilab.data.cautions import about_lengths
from sentilab.data.corpus import Rows
from sentilab.data.splits import TrainingData
from sentilab.data.tokenizer_choice import choose_tokenizer
from sentilab.data.tokens import TextTokenizer
from sentilab.data.vocabulary import build_tokenizer, warn_if_unknown
from sentilab.recipes.parent import Parent
from sentilab.recipes.recipe import Recipe, Record, TokenizedData
from sentilab.recipes.replay import importance_weights, parents_rows
from sentilab.recipes.steps.budget import sized_for
from sentilab.recipes.store import Store
from sentilab.tasks import get_task
from sentilab.tasks.task import LabelledTask

log = logging.getLogger(__name__)


def prepare(
    recipe: Recipe, data: TrainingData, config: Config, store: Store
) -> tuple[TokenizedData, Config, Record]:
    """-> the recipe's data, its config with `model` settled, and the record of those choices"""
    task = get_task(config.task)
    parent = Parent.of(config, store.folder) if config.init_from else None
    tokenizer, record = _tokenizer(data, config, parent, store)
    warn_if_unknown(tokenizer, data.train.texts)

    known = parent.known_classes(data.labels) if parent and config.init_weights else []
    replayed = parents_rows(config, data, store) if known else Rows.without_labels([])
    train, unlabeled = data.train + replayed, Rows.without_labels(data.unlabeled)
    if not task.labelled:  # then all of its text is alike
        train, unlabeled = train + unlabeled, Rows.without_labels([])
    weights = np.concatenate([rows.weights_or_ones() for rows in (data.train, replayed, data.val)])
    sizes = data.train.sizes(len(data.labels)).clip(min=1)
    shares = sizes / sizes.sum()
    exclusive = isinstance(task, LabelledTask) and task.exclusive
    if isinstance(task, LabelledTask):
        parents = parent.spec.labelled_task() if parent and known else None
        task = task.for_targets((train + data.val).targets, parents)
    if parent and known and config.init_rows and exclusive:
        shares = parent.class_shares(data.labels)
        weights *= importance_weights((train + data.val).targets, shares, len(known))
    tokenized = TokenizedData(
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
    cautions = [*task.cautions(data.labels, data.train + data.val, known)]
    for caution in [*cautions, *about_lengths(tokenizer, [tokenized.train, tokenized.val])]:
        log.warning("%s", caution)

    rows, read = tokenized.train.tokens, recipe.reads(config)
    model = sized_for(config.model, rows, tokenized.unlabeled, len(data.labels), read)
    settled = replace(
        config,
        model=parent.architecture(model, len(data.labels) if exclusive else 0) if parent else model,
    )
    return tokenized, settled, record | _changes(config, settled, read)


def _tokenizer(
    data: TrainingData, config: Config, parent: Parent | None, store: Store
) -> tuple[TextTokenizer, Record]:
    if parent and parent.origin:
        megabytes = sum(tensor.nbytes for tensor in parent.weights.values()) / 1e6
        log.info("Starting from %s: %.0f MB, pretrained on outside text.", parent.origin, megabytes)
        return parent.tokenizer(config), Record(resolved={"init_from": parent.origin})
    if parent:
        return parent.tokenizer(config), Record()

    chosen = {}
    if config.tokenizer.auto:  # the choice is stored: a resumed run may find that the hub answers
        made = store.once("tokenizer", lambda: vars(choose_tokenizer(config.tokenizer, data.train)))
        chosen = {f"tokenizer.{key}": value for key, value in made.items() if key != "auto"}
    tokenizer = build_tokenizer(with_values(config, chosen), data.train.texts + data.unlabeled)
    return get_task(config.task).with_special_tokens(tokenizer), Record(resolved=chosen)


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
