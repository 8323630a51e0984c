"""This module splits a corpus into training, validation and test rows.

The splits depend only on the `data.*` settings and, for a run with `init_from`, on which texts its
ancestors have seen.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from sentilab.config import DataConfig
from sentilab.data.corpus import Corpus, Rows, TrainingData, digest
from sentilab.data.holdout import assign_groups, describe_split, folds_of, hold_out
from sentilab.data.labels import label_key
from sentilab.data.seen import NOTHING_SEEN, Role, SeenTexts
from sentilab.data.targets import Classes
from sentilab.errors import UserError
from sentilab.readers import read_corpus

TEST_SHARE = 0.2  # By default, this share of the rows is held out if the data has no test set.
# A data.val_size below 1 gives at most this many rows, since further rows help more in training.
MAX_VAL_SHARE_ROWS = 1500
# A data.train_size below 1 gives at least this many rows for each class, on average.
MIN_ROWS_PER_CLASS = 4
# An update warns if it can hold out less than this share of the rows that were asked for.
ENOUGH_HELD_OUT = 0.9
# A language model needs 10 texts. By default it is tested on a tenth of them, up to 2,000.
MIN_TEXTS, TEXT_TEST_SHARE, MAX_TEST_TEXTS = 10, 0.1, 2000


@dataclass
class Splits:
    """This class holds a run's training, validation and test rows, with notes for the user."""

    name: str
    labels: list[str]  # These labels occur in the training rows.
    # These labels occur in the test rows but not in training. They are numbered after `labels`.
    unseen_labels: list[str]
    train: Rows
    val: Rows
    test: Rows
    unlabeled: list[str]
    shared_texts: int  # This many distinct test texts are also training or validation texts.
    notes: list[str]
    as_read: "Splits | None" = None  # These are the splits before they were renumbered or extended.
    # These rows were held out for the test. There are none if the data has a separate test set.
    held_out: Rows = field(default_factory=lambda: Rows.without_labels([]))
    cautions: list[str] = field(default_factory=list)
    method: str = ""  # These sentences tell the user how the rows were split.
    example_texts: tuple[str, ...] = ()  # A finished run shows its predictions for these texts.

    def without_test(self) -> TrainingData:
        """Return the rows that a recipe may learn from, which are all but the test rows."""
        return TrainingData(self.name, self.labels, self.train, self.val, self.unlabeled)

    def validating_rows(self, config: DataConfig) -> Rows:
        """Return the validation rows or, with cross-validation, the training rows."""
        return self.train if config.folds else self.val

    def with_classes(self, known: list[str]) -> "Splits":
        """Return the splits renumbered so that the `known` classes come first.

        An update passes its parent's classes. They are all kept, even if no row has them.
        """
        names = {label_key(label): label for label in known}
        labels = known + [label for label in self.labels if label_key(label) not in names]
        unseen = [label for label in self.unseen_labels if label_key(label) not in names]
        order = [label_key(label) for label in labels + unseen]
        numbers = np.array(
            [order.index(label_key(old)) for old in self.labels + self.unseen_labels]
        )
        train, val = (rows.renumber(numbers, len(labels)) for rows in (self.train, self.val))
        test = self.test.renumber(numbers, len(order))
        outdated = {
            _unseen_label_note(label) for label in self.unseen_labels if label not in unseen
        }
        notes = [note for note in self.notes if note not in outdated]
        return replace(
            self,
            labels=labels,
            unseen_labels=unseen,
            train=train,
            val=val,
            test=test,
            notes=notes,
            as_read=self.as_read or self,
        )

    def fingerprints(self) -> dict[str, str]:
        """Return a hash of each split's texts and labels, to detect later changes in the data.

        The hashes are those of the rows as they were read, so `with_classes` does not change them.
        """
        return dict((self.as_read or self)._fingerprints)

    @cached_property
    def _fingerprints(self) -> dict[str, str]:
        names = self.labels + self.unseen_labels
        labelled = {"train": self.train, "val": self.val, "test": self.test}
        prints = {
            name: digest([*rows.texts, *rows.form.decode(rows.targets, names)])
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

    A language model passes `need_labels=False`. An update, which trains a parent run's model
    further, passes the texts that its parent has seen and the labels that its parent knows.
    """
    corpus = read_corpus(config, need_labels, known_labels)  # The core uses no other extension.
    if need_labels:
        return make_splits(corpus, config, inherited=inherited)
    return make_text_splits(corpus, config, inherited)


def make_text_splits(
    corpus: Corpus, config: DataConfig, inherited: SeenTexts = NOTHING_SEEN
) -> Splits:
    """Split a corpus for a language model.

    Every token of a test text is scored, so fewer test rows are needed than for a classifier.
    """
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
    """Split a corpus into training, validation and test rows, and number its labels.

    Test and validation rows are held out, unless the corpus comes with its own. `most_tests` limits
    the number of test rows. `inherited` records what the run's ancestors have seen, so that rows
    which they trained on are not held out.
    """
    pool, all_test = corpus.train, corpus.test
    if pool:
        _check_columns(corpus, config)
        pool = assign_groups(pool, config)
    notes, cautions = list(corpus.notes), list(corpus.cautions)
    if all_test is None:
        count = _test_count(TEST_SHARE if config.test_size is None else config.test_size, len(pool))
        spare = len(pool) - len(corpus.labels)
        if corpus.expected_labels:  # There may be too few labels to test on any.
            spare = len(pool) - len(np.unique(pool.strata()))
            count = min(count, spare) if config.test_size is None else count
        _check_size("data.test_size", count, spare)
        roles = inherited.roles_of(pool)
        if trained := int((roles == Role.TRAINED).sum()):
            notes.append(
                "Rows that are not held out, since an ancestor has learned them or their group: "
                f"{trained:,}."
            )
        pool, all_test = hold_out(pool, count, config, Role.TESTED, roles)
        cautions += _shortfall_warnings("test", len(all_test), count, roles)
        if count and not all_test and not roles.any():
            raise UserError(
                f"{corpus.name} has too few different texts to hold test rows out. "
                "Add rows, or set data.test_path. If its texts only follow a template, set "
                "data.group_near_duplicates=false."
            )
        may_have_near_duplicates = corpus.val or config.group_column or config.time_column
        test = all_test if may_have_near_duplicates else replace(all_test, sketches=None)
    else:
        cautions += _test_overlap_warnings(pool, all_test)
        size = None if config.test_size is None else _test_count(config.test_size, len(all_test))
        test = _sample(all_test, "data.test_size", size, config.seed, corpus.is_stratified)
        test = assign_groups(test, config)
    size = _train_count(config.train_size, len(pool), len(corpus.labels))
    chosen = _sample(pool, "data.train_size", size, config.seed, corpus.is_stratified)
    if config.folds:
        train, val = chosen, chosen.empty_copy()
        # This call refuses impossible folds before any training starts.
        if train or not corpus.expected_labels:  # A teacher may yet label some rows.
            folds_of(train, config.folds, config.seed)
    elif corpus.val is None:
        count, roles = val_count(config, len(chosen)), inherited.roles_of(chosen)
        in_blocks = corpus.neighbours_are_alike or config.has_first_rules
        train, val = hold_out(chosen, count, config, Role.VALIDATED, roles, in_blocks)
        cautions += _shortfall_warnings("val", len(val), count, roles)
        if config.val_size and config.min_val_size and chosen and not count:
            cautions.append(
                "There are too few rows to spare any for validation, so the probabilities are not "
                "calibrated and the last epoch is kept. data.min_val_size=0 holds some out."
            )
    else:
        train, val = chosen, _given_validation(corpus, chosen, notes)
        val = assign_groups(val, config)
    if not corpus.expected_labels and len(np.unique(train.strata())) < min(2, len(corpus.labels)):
        raise UserError("The training rows hold only one class. Raise data.train_size.")

    if most_tests and len(test) > most_tests:
        notes.append(f"{most_tests:,} of the test rows are scored; data.test_size changes that.")
        test = _sample(test, "data.test_size", most_tests, config.seed, corpus.is_stratified)
    shared = len({*train.texts, *val.texts}.intersection(test.texts))
    if shared:
        notes.append(f"Texts in both the training and the test rows: {shared:,}.")
    seen, tested = (np.flatnonzero(rows.label_counts(len(corpus.labels))) for rows in (train, test))
    seen = np.arange(corpus.expected_labels) if corpus.expected_labels else seen
    unseen = np.setdiff1d(tested, seen)
    labels, unseen_labels = ([corpus.labels[target] for target in part] for part in (seen, unseen))
    notes += map(_unseen_label_note, unseen_labels)
    numbers = np.full(len(corpus.labels), -1)
    numbers[[*seen, *unseen]] = np.arange(len(seen) + len(unseen))
    train, val = (rows.renumber(numbers, len(seen)) for rows in (train, val))
    test = test.renumber(numbers, len(seen) + len(unseen))
    unlabeled = _unlabeled_texts(corpus, {*pool.texts, *val.texts, *all_test.texts}, config, notes)
    splits = Splits(corpus.name, labels, unseen_labels, train, val, test, unlabeled, shared, notes)
    held_out = all_test if corpus.test is None else Rows.without_labels([])
    method = describe_split(corpus, config, bool(val))
    return replace(
        splits,
        held_out=held_out,
        cautions=cautions,
        method=method,
        example_texts=corpus.example_texts,
    )


def _check_columns(corpus: Corpus, config: DataConfig) -> None:
    """Raise UserError if the config names a group or time column that the corpus lacks."""
    read = {"group_column": corpus.train.named_groups, "time_column": corpus.train.times}
    for key, values in read.items():
        if (name := getattr(config, key)) and values is None:
            raise UserError(f"data.{key}={name} needs that column in all of {corpus.name}.")


def _test_overlap_warnings(train: Rows, test: Rows) -> list[str]:
    """Return a warning if a separate test set shares groups or overlaps in time with training."""
    if train.named_groups is not None and test.named_groups is not None:
        shared = len(set(train.named_groups).intersection(test.named_groups))
        problem = f"Groups in both the training and the test file: {shared:,}."
    elif train.times is not None and test.times is not None:
        shared = int((test.times < train.times.max()).sum())
        problem = f"Test rows that are older than the newest training row: {shared:,}."
    else:
        return []
    return [f"{problem} For a clean split, name both files in data.path."] if shared else []


def _shortfall_warnings(split: str, held: int, wanted: int, roles: np.ndarray) -> list[str]:
    """Return a warning if too few rows were held out because ancestors have seen the others."""
    if not roles.any() or held >= ENOUGH_HELD_OUT * wanted:
        return []
    name = "validation" if split == "val" else split
    return [
        f"There are {held:,} {name} rows in place of {wanted:,}, since too few rows are new to "
        f"the earlier model. For more, add rows or set data.{split}_path."
    ]


def _unseen_label_note(label: str) -> str:
    """Return the note for a label that occurs in the test rows but not in training."""
    return f"The test label {label!r} is never seen in training; its rows count as wrong."


def _given_validation(corpus: Corpus, train: Rows, notes: list[str]) -> Rows:
    """Return the corpus's own validation rows, except those of classes absent from training.

    Rows that are left out, and texts that are also training texts, are reported in `notes`.
    """
    assert corpus.val is not None
    if shared := len(set(train.texts).intersection(corpus.val.texts)):
        notes.append(f"Texts in both the training and the validation rows: {shared:,}.")
    if not isinstance(train.form, Classes):
        return corpus.val
    known = np.isin(corpus.val.targets, train.targets) | (
        corpus.val.targets < corpus.expected_labels
    )
    unknown = ", ".join(repr(corpus.labels[t]) for t in np.unique(corpus.val.targets[~known])[:5])
    if not known.any():
        raise UserError(f"The labels in data.val_path ({unknown}) are not the training labels.")
    if unknown:
        count = f"{(~known).sum():,} validation rows"
        notes.append(f"Left out {count} whose label training never sees: {unknown}.")
    return corpus.val.take(np.flatnonzero(known))


def _check_size(key: str, wanted: int, available: int) -> None:
    """Raise UserError if the setting `key` asks for more rows than are available."""
    if wanted > available:
        raise UserError(f"{key}={wanted} asks for more rows than the {available:,} available.")


def _sample(rows: Rows, key: str, size: int | None, seed: int, stratified: bool) -> Rows:
    """Return a random sample of `size` rows in their original order, or all rows for None.

    With the same seed, a smaller sample is a subset of every larger sample. `key` names the
    setting for an error message.
    """
    if size is None:
        return rows
    _check_size(key, size, len(rows))
    # This order equals that of shuffle(seed) in the datasets library.
    order = np.random.default_rng(seed).permutation(len(rows))
    if stratified:
        # Rank each row within its class, so that any prefix has the classes in proportion.
        rank, strata = np.empty(len(rows)), rows.strata()
        for stratum in np.unique(strata):
            members = strata[order] == stratum
            rank[members] = np.arange(members.sum()) / members.sum()
        order = order[np.argsort(rank, kind="stable")]
    return rows.take(np.sort(order[:size]))


def _train_count(size: float | None, rows: int, classes: int) -> int | None:
    """Convert `data.train_size` to a number of rows, or to None for all rows.

    Even a tiny share gives a few rows for each class.
    """
    if size is None:
        return None
    if size > 1:
        return int(size)
    return min(rows, max(round(size * rows), MIN_ROWS_PER_CLASS * classes))


def _test_count(size: float, rows: int) -> int:
    """Convert `data.test_size` to a number of rows. A share gives at least one row."""
    return max(1, round(size * rows)) if 0 < size < 1 else int(size)


def val_count(config: DataConfig, rows: int) -> int:
    """Convert `data.val_size` to a number of rows, which is 0 if a share gives too few."""
    if config.val_size < 1:
        count = round(config.val_size * rows)
        return min(count, MAX_VAL_SHARE_ROWS) if count >= config.min_val_size else 0
    _check_size("data.val_size", int(config.val_size), rows - 1)
    return int(config.val_size)


def _unlabeled_texts(
    corpus: Corpus, labelled: set[str], config: DataConfig, notes: list[str]
) -> list[str]:
    """Return the unlabeled texts that the config asks for, without any that are in `labelled`."""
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
