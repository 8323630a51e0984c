"""Which rows train, which validate and which test.

Only `data.*` settings have a say, and what the ancestors of a run with `init_from` have seen.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from sentilab.config import DataConfig
from sentilab.data import imdb
from sentilab.data.corpus import Corpus, Rows, TrainingData, digest
from sentilab.data.holdout import about_split, folds_of, grouped, hold_out
from sentilab.data.labels import label_key
from sentilab.data.seen import NOTHING_SEEN, Role, SeenTexts
from sentilab.data.targets import Classes
from sentilab.errors import UserError
from sentilab.readers import read_corpus

TEST_SHARE = 0.2
MAX_VAL_SHARE_ROWS = 1500  # a share stops here: more rows are worth more in training
ROWS_A_CLASS = 4  # at least, in a share of the training rows
ENOUGH_HELD_OUT = 0.9  # of the rows asked for
MIN_TEXTS, TEXT_TEST_SHARE, MAX_TEST_TEXTS = 10, 0.1, 2000  # for a language model


@dataclass
class Splits:
    name: str
    labels: list[str]  # the classes that training sees
    unseen_labels: list[str]  # in the test rows alone; their targets follow those of `labels`
    train: Rows
    val: Rows
    test: Rows
    unlabeled: list[str]
    shared_texts: int  # distinct texts in both the training and the test rows
    notes: list[str]
    as_read: "Splits | None" = None  # before `with_classes`
    # For the test, unless that was given apart.
    held_out: Rows = field(default_factory=lambda: Rows.without_labels([]))
    cautions: list[str] = field(default_factory=list)
    method: str = ""  # how the rows were split, in words

    def without_test(self) -> TrainingData:
        return TrainingData(self.name, self.labels, self.train, self.val, self.unlabeled)

    def with_classes(self, known: list[str]) -> "Splits":
        """Numbered so that the `known` classes come first, whether or not any row has them."""
        names = {label_key(label): label for label in known}
        labels = known + [label for label in self.labels if label_key(label) not in names]
        unseen = [label for label in self.unseen_labels if label_key(label) not in names]
        order = [label_key(label) for label in labels + unseen]
        numbers = np.array(
            [order.index(label_key(old)) for old in self.labels + self.unseen_labels]
        )
        train, val = (rows.renumbered(numbers, len(labels)) for rows in (self.train, self.val))
        test = self.test.renumbered(numbers, len(order))
        outdated = {_never_seen(label) for label in self.unseen_labels if label not in unseen}
        notes = [note for note in self.notes if note not in outdated]
        return replace(
            self,
            labels=labels,
            unseen_labels=unseen,
            train=train,
            val=val,
            test=test,
            notes=notes,
            as_read=self,
        )

    def fingerprints(self) -> dict[str, str]:
        return dict((self.as_read or self)._fingerprints)

    @cached_property
    def _fingerprints(self) -> dict[str, str]:
        names = self.labels + self.unseen_labels
        labelled = {"train": self.train, "val": self.val, "test": self.test}
        prints = {
            name: digest([*rows.texts, *rows.form.spelled(rows.targets, names)])
            for name, rows in labelled.items()
        }
        return prints | {"unlabeled": digest(self.unlabeled)}


def load_splits(
    config: DataConfig,
    need_labels: bool = True,
    inherited: SeenTexts = NOTHING_SEEN,
    known_labels: Sequence[str] = (),
) -> Splits:
    """Read the data that the config names, and split it into training, validation and test rows.

    An update passes what its parent has seen, and the labels that its parent knows.
    """
    corpus = read_corpus(config, need_labels, known_labels)  # The core uses no other extension.
    if need_labels:
        return make_splits(corpus, config, inherited=inherited)
    return make_text_splits(corpus, config, inherited)


def make_text_splits(
    corpus: Corpus, config: DataConfig, inherited: SeenTexts = NOTHING_SEEN
) -> Splits:
    """For a language model, to which every token is a test, so that fewer test rows will do."""
    if len(corpus.labels) == 1 and corpus.test is None:
        if len(corpus.train) < MIN_TEXTS:
            raise UserError(
                f"{corpus.name} has too few texts to hold some out: {len(corpus.train)}, where "
                f"{MIN_TEXTS} are needed. Put each on its own line, or blank lines between them."
            )
        count = min(round(TEXT_TEST_SHARE * len(corpus.train)), MAX_TEST_TEXTS)
        config = replace(config, test_size=count if config.test_size is None else config.test_size)
    return make_splits(corpus, config, None if config.test_size else MAX_TEST_TEXTS, inherited)


def make_splits(
    corpus: Corpus,
    config: DataConfig,
    most_tests: int | None = None,
    inherited: SeenTexts = NOTHING_SEEN,
) -> Splits:
    _check_columns(corpus, config)
    pool, all_test = grouped(corpus.train, config), corpus.test
    notes, cautions = list(corpus.notes), list(corpus.cautions)
    if all_test is None:
        count = _test_count(TEST_SHARE if config.test_size is None else config.test_size, len(pool))
        _check_size("data.test_size", count, len(pool) - len(corpus.labels))
        roles = inherited.roles_of(pool)
        if trained := int((roles == Role.TRAINED).sum()):
            notes.append(
                "Rows that are not held out, since an ancestor has learned them or their group: "
                f"{trained:,}."
            )
        pool, all_test = hold_out(pool, count, config, Role.TESTED, roles)
        cautions += _too_few("test", len(all_test), count, roles)
        if count and not all_test and not roles.any():
            raise UserError(
                f"{corpus.name} has too few different texts to hold test rows out. "
                "Add rows, or set data.test_path. If its texts only follow a template, set "
                "data.group_near_duplicates=false."
            )
        may_have_twins = corpus.val or config.group_column or config.time_column
        test = all_test if may_have_twins else replace(all_test, sketches=None)
    else:
        cautions += _about_given_test(pool, all_test)
        size = None if config.test_size is None else _test_count(config.test_size, len(all_test))
        test = _sample(all_test, "data.test_size", size, config.seed, corpus.name)
        test = grouped(test, config)
    size = _train_count(config.train_size, len(pool), len(corpus.labels))
    chosen = _sample(pool, "data.train_size", size, config.seed, corpus.name)
    if config.folds:
        train, val = chosen, chosen.none()
        folds_of(train, config.folds, config.seed)  # or a refusal, before any work
    elif corpus.val is None:
        count, roles = _val_count(config, len(chosen)), inherited.roles_of(chosen)
        in_blocks = corpus.neighbours_are_alike or config.has_first_rules
        train, val = hold_out(chosen, count, config, Role.VALIDATED, roles, in_blocks)
        cautions += _too_few("val", len(val), count, roles)
        if config.val_size and config.min_val_size and not count:
            cautions.append(
                "There are too few rows to spare any for validation, so the probabilities are not "
                "calibrated and the last epoch is kept. data.min_val_size=0 holds some out."
            )
    else:
        train, val = chosen, _given_validation(corpus, chosen, notes)
        val = grouped(val, config)
    if len(np.unique(train.strata())) < min(2, len(corpus.labels)):
        raise UserError("The training rows hold only one class. Raise data.train_size.")

    if most_tests and len(test) > most_tests:
        notes.append(f"{most_tests:,} of the test rows are scored; data.test_size changes that.")
        test = _sample(test, "data.test_size", most_tests, config.seed, corpus.name)
    shared = len({*train.texts, *val.texts}.intersection(test.texts))
    if shared:
        notes.append(f"Texts in both the training and the test rows: {shared:,}.")
    seen, tested = (np.flatnonzero(rows.sizes(len(corpus.labels))) for rows in (train, test))
    unseen = np.setdiff1d(tested, seen)
    labels, unseen_labels = ([corpus.labels[target] for target in part] for part in (seen, unseen))
    notes += map(_never_seen, unseen_labels)
    numbers = np.full(len(corpus.labels), -1)
    numbers[[*seen, *unseen]] = np.arange(len(seen) + len(unseen))
    train, val = (rows.renumbered(numbers, len(seen)) for rows in (train, val))
    test = test.renumbered(numbers, len(seen) + len(unseen))
    unlabeled = _unlabeled(corpus, {*pool.texts, *val.texts, *all_test.texts}, config, notes)
    splits = Splits(corpus.name, labels, unseen_labels, train, val, test, unlabeled, shared, notes)
    held_out = all_test if corpus.test is None else Rows.without_labels([])
    method = about_split(corpus, config, bool(val))
    return replace(splits, held_out=held_out, cautions=cautions, method=method)


def _check_columns(corpus: Corpus, config: DataConfig) -> None:
    read = {"group_column": corpus.train.named_groups, "time_column": corpus.train.times}
    for key, values in read.items():
        if (name := getattr(config, key)) and values is None:
            raise UserError(f"data.{key}={name} needs that column in all of {corpus.name}.")


def _about_given_test(train: Rows, test: Rows) -> list[str]:
    if train.named_groups is not None and test.named_groups is not None:
        shared = len(set(train.named_groups).intersection(test.named_groups))
        problem = f"Groups in both the training and the test file: {shared:,}."
    elif train.times is not None and test.times is not None:
        shared = int((test.times < train.times.max()).sum())
        problem = f"Test rows that are older than the newest training row: {shared:,}."
    else:
        return []
    return [f"{problem} For a clean split, name both files in data.path."] if shared else []


def _too_few(split: str, held: int, wanted: int, roles: np.ndarray) -> list[str]:
    if not roles.any() or held >= ENOUGH_HELD_OUT * wanted:
        return []
    name = "validation" if split == "val" else split
    return [
        f"There are {held:,} {name} rows in place of {wanted:,}, since too few rows are new to "
        f"the earlier model. For more, add rows or set data.{split}_path."
    ]


def _never_seen(label: str) -> str:
    return f"The test label {label!r} is never seen in training; its rows count as wrong."


def _given_validation(corpus: Corpus, train: Rows, notes: list[str]) -> Rows:
    assert corpus.val is not None
    if shared := len(set(train.texts).intersection(corpus.val.texts)):
        notes.append(f"Texts in both the training and the validation rows: {shared:,}.")
    if not isinstance(train.form, Classes):
        return corpus.val
    known = np.isin(corpus.val.targets, train.targets)
    unknown = ", ".join(repr(corpus.labels[t]) for t in np.unique(corpus.val.targets[~known])[:5])
    if not known.any():
        raise UserError(f"The labels in data.val_path ({unknown}) are not the training labels.")
    if unknown:
        count = f"{(~known).sum():,} validation rows"
        notes.append(f"Left out {count} whose label training never sees: {unknown}.")
    return corpus.val.take(np.flatnonzero(known))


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
        rank, strata = np.empty(len(rows)), rows.strata()
        for stratum in np.unique(strata):
            members = strata[order] == stratum
            rank[members] = np.arange(members.sum()) / members.sum()
        order = order[np.argsort(rank, kind="stable")]
    return rows.take(np.sort(order[:size]))


def _train_count(size: float | None, rows: int, classes: int) -> int | None:
    """However small a share is, it has room for a few rows of each class."""
    if size is None:
        return None
    if size > 1:
        return int(size)
    return min(rows, max(round(size * rows), ROWS_A_CLASS * classes))


def _test_count(size: float, rows: int) -> int:
    return max(1, round(size * rows)) if 0 < size < 1 else int(size)


def _val_count(config: DataConfig, rows: int) -> int:
    if config.val_size < 1:
        count = round(config.val_size * rows)
        return min(count, MAX_VAL_SHARE_ROWS) if count >= config.min_val_size else 0
    _check_size("data.val_size", int(config.val_size), rows - 1)
    return int(config.val_size)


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
