"""Which rows train, which validate and which test. Only `data.*` settings have a say."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from sentilab.config import DataConfig
from sentilab.data import imdb
from sentilab.data.corpus import Corpus, Rows, digest
from sentilab.errors import UserError

TEST_SHARE = 0.2
MAX_VAL_SHARE_ROWS = 1500  # a share stops here: more rows are worth more in training
VAL_BLOCKS = 5


@dataclass
class Splits:
    name: str
    labels: list[str]
    train: Rows
    val: Rows
    test: Rows
    unlabeled: list[str]
    shared_texts: int  # distinct texts in both the training and the test rows
    notes: list[str]

    def fingerprints(self) -> dict[str, str]:
        labelled = {"train": self.train, "val": self.val, "test": self.test}
        prints = {
            name: digest([*rows.texts, *(self.labels[target] for target in rows.targets)])
            for name, rows in labelled.items()
        }
        return prints | {"unlabeled": digest(self.unlabeled)}


def make_splits(corpus: Corpus, config: DataConfig) -> Splits:
    pool, all_test = corpus.train, corpus.test
    if all_test is None:
        count = config.test_size or max(1, round(TEST_SHARE * len(pool)))
        _check_size("data.test_size", count, len(pool) - len(corpus.labels))
        pool, all_test = _hold_out(pool, count, config.seed, in_blocks=False)
        if not all_test:
            raise UserError(
                f"{corpus.name} has too few different texts to hold test rows out. "
                "Add rows, or set data.test_path."
            )
        test = all_test
    else:
        test = _sample(all_test, "data.test_size", config.test_size, config.seed, corpus.name)
    chosen = _sample(pool, "data.train_size", config.train_size, config.seed, corpus.name)
    train, val = _hold_out(chosen, _val_count(config, len(chosen)), config.seed, in_blocks=True)
    if len(np.unique(train.targets)) < 2:
        raise UserError("The training rows hold only one class. Raise data.train_size.")

    notes = list(corpus.notes)
    shared = len(set(chosen.texts).intersection(test.texts))
    if shared:
        notes.append(f"{shared:,} texts are in both the training and the test rows.")
    for target in np.setdiff1d(test.targets, train.targets):
        notes.append(f"The test label {corpus.labels[target]!r} is never seen in training.")
    unlabeled = _unlabeled(corpus, {*pool.texts, *all_test.texts}, config, notes)
    return Splits(corpus.name, corpus.labels, train, val, test, unlabeled, shared, notes)


def _check_size(key: str, wanted: int, available: int) -> None:
    if wanted > available:
        raise UserError(f"{key}={wanted} asks for more rows than the {available:,} available.")


def _sample(rows: Rows, key: str, size: int | None, seed: int, source: str) -> Rows:
    """`size` rows, in source order. A smaller sample is part of every larger one."""
    if size is None:
        return rows
    _check_size(key, size, len(rows))
    order = np.random.default_rng(seed).permutation(len(rows))  # as datasets' shuffle(seed)
    if source != imdb.NAME:  # IMDB keeps the tutorial's rows
        # Rank each row within its class, so that any prefix has the classes in proportion.
        rank = np.empty(len(rows))
        for target in np.unique(rows.targets):
            members = rows.targets[order] == target
            rank[members] = np.arange(members.sum()) / members.sum()
        order = order[np.argsort(rank, kind="stable")]
    return rows.take(np.sort(order[:size]))


def _val_count(config: DataConfig, rows: int) -> int:
    if config.val_size < 1:
        return min(round(config.val_size * rows), MAX_VAL_SHARE_ROWS)
    _check_size("data.val_size", int(config.val_size), rows - 1)
    return int(config.val_size)


def _hold_out(rows: Rows, count: int, seed: int, in_blocks: bool) -> tuple[Rows, Rows]:
    """(rest, held): up to `count` rows, by class, with identical texts on one side."""
    rng = np.random.default_rng(seed)
    copies = defaultdict(list)
    for index, text in enumerate(rows.texts):
        copies[text].append(index)
    held = np.zeros(len(rows), dtype=bool)
    sizes = np.bincount(rows.targets)
    quotas = np.diff(np.round(sizes.cumsum() * count / len(rows)), prepend=0).astype(int)
    quotas = np.minimum(quotas, sizes - 1)  # every class keeps a row to train on
    for target in np.flatnonzero(quotas > 0):
        members = np.flatnonzero(rows.targets == target)
        for index in _block_order(members, rng) if in_blocks else rng.permutation(members):
            if quotas[target] == 0:
                break
            if held[index]:
                continue
            group = copies[rows.texts[index]]
            needed = np.bincount(rows.targets[group], minlength=len(sizes))
            if (needed <= quotas.clip(min=0)).all():
                held[group] = True
                quotas -= needed
    return rows.take(np.flatnonzero(~held)), rows.take(np.flatnonzero(held))


def _block_order(members: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """An order whose every prefix is a few runs of neighbours, who often review the same film."""
    blocks = np.array_split(np.roll(members, rng.integers(len(members))), VAL_BLOCKS)
    depth = np.concatenate([np.arange(len(block)) for block in blocks])
    return np.concatenate(blocks)[np.argsort(depth, kind="stable")]


def _unlabeled(
    corpus: Corpus, labelled: set[str], config: DataConfig, notes: list[str]
) -> list[str]:
    if not config.unlabeled:
        return []
    texts = [text for text in corpus.unlabeled if text not in labelled]
    if dropped := len(corpus.unlabeled) - len(texts):
        notes.append(f"Left out {dropped:,} unlabeled texts that equal a training or test text.")
    if config.unlabeled_size is None:
        return texts
    _check_size("data.unlabeled_size", config.unlabeled_size, len(texts))
    order = np.random.default_rng(config.seed).permutation(len(texts))
    return [texts[index] for index in np.sort(order[: config.unlabeled_size])]
