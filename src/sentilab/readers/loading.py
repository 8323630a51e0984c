"""This module builds the corpus that a data config names: the demo, IMDB or a user's files."""

from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from functools import partial
from pathlib import Path

import numpy as np

from sentilab.config import DataConfig, FileOptions, Paths
from sentilab.data import imdb
from sentilab.data.corpus import Corpus, Rows
from sentilab.data.demo import load_demo
from sentilab.data.labels import MAX_CLASSES, class_names, label_key, parse_number, tidy
from sentilab.data.targets import FORMS
from sentilab.errors import NoLabels, UserError
from sentilab.readers.classes import (
    check_class_order,
    may_have_labels,
    read_classes,
    require_known_classes,
)
from sentilab.readers.column_roles import NO_COLUMN
from sentilab.readers.dates import read_times
from sentilab.readers.folders import read_folder
from sentilab.readers.imdb_copies import is_imdb, is_imdb_folder, validate_imdb_path
from sentilab.readers.named_splits import local_path
from sentilab.readers.paths import expand_paths, short_name, with_absolute_paths
from sentilab.readers.plain_text import load_plain_text
from sentilab.readers.read_cache import read_once
from sentilab.readers.records import Records, merge_splits, read_file, read_text_files
from sentilab.readers.selection import Selection
from sentilab.readers.tables.archives import unpack_if_archive
from sentilab.readers.tables.missing import MARKERS
from sentilab.utils.needs_setting import NeedsSetting

WITHOUT_LABELS = "To start with few labels or none, list the classes in data.classes."


def load_corpus(config: DataConfig, known_labels: Sequence[str] = ()) -> Corpus:
    """Return the labelled corpus that a config names, with any test, validation or unlabeled rows.

    `known_labels` are the classes of the parent run, when training continues from an earlier model.
    """
    config = with_absolute_paths(config)
    path, like, classes = config.path, None, list(read_classes(config))
    if path is None and config.source == "python":
        raise UserError("These rows were given in Python, and are not stored. Set data.path.")
    if path is None and config.source == "demo":
        corpus = load_demo(config.seed)
    elif path is None:
        corpus = imdb.load_imdb(validate_imdb_path(), config.unlabeled)
    elif path == imdb.REPO and not Path(path).exists():
        corpus = imdb.load_imdb(imdb.REPO, config.unlabeled)
    elif isinstance(path, str) and is_imdb_folder(Path(path)):
        corpus = imdb.load_imdb(Path(path), config.unlabeled)
    elif classes and (texts := _read_if_unlabeled(config, classes)):
        no_rows = Rows([], FORMS[config.label_form].encode([], {}, []))
        corpus = Corpus(short_name(path), classes, no_rows, None, texts.texts, texts.notes)
    else:
        try:
            splits = read_main_splits(config)
        except NoLabels as error:
            raise NoLabels(f"{error} {WITHOUT_LABELS}") from error
        corpus = _build_corpus(short_name(path), splits, config, known_labels, classes)
        like = splits["train"].selection
    if classes:
        require_known_classes(corpus.labels, classes, corpus.name)
        present = set(map(label_key, corpus.labels))
        corpus.labels += [name for name in classes if label_key(name) not in present]
        corpus.expected_labels = len(classes)
        _use_rows_without_label(corpus)
    if config.class_order and not config.label_form:
        check_class_order(corpus.labels, config.class_order)
    if corpus.train.form is not FORMS[config.label_form]:
        raise UserError(
            f"{corpus.name} has one class for each text, which does not suit this task. "
            "Set data.path, or leave the task out."
        )
    if config.test_path is not None:
        records = read_test_records(config.test_path, config, like)
        _set_test(corpus, records, short_name(config.test_path), config)
    if config.val_path is not None:
        splits = _read_held_out(config.val_path, config, like)
        records = (splits.get("validation") or training_rows(splits)).require_no_doubts()
        corpus.val = _encode_rows(corpus, records, config)
    _add_unlabeled(corpus, config)
    return corpus


def _read_if_unlabeled(config: DataConfig, classes: list[str]) -> Records | None:
    """Return the texts in `data.path` if none of them has a label, or else None."""
    paths = [unpack_if_archive(Path(name)) for name in expand_paths(config.path)]
    is_folder_of_texts = all(path.is_dir() and not any(path.glob("*/")) for path in paths)
    if any(may_have_labels(path, config, classes) for path in paths):
        try:
            if not training_rows(read_main_splits(config)).is_unlabeled:
                return None
        except NoLabels:
            pass
        except UserError:
            if not is_folder_of_texts:
                raise

    def read_texts() -> Records:
        records = Records()
        for path in paths:
            records.extend(
                read_text_files(path, config)
                if path.is_dir()
                else read_file(path, config, labelled=False)
            )
        return records

    records = read_once(_reading_key(config, "texts"), read_texts)
    note = f"{short_name(config.path)} is read as texts without labels."
    return Records(records.texts.copy(), notes=[*records.notes, note])


def load_text_corpus(config: DataConfig) -> Corpus:
    """Return the corpus for a language model, which needs no labels.

    If the data has labels, they serve only to split the rows as a classifier's run would. A
    classifier can then start from the language model and still be tested fairly.
    """
    config = with_absolute_paths(config)
    try:
        corpus: Corpus | None = load_corpus(config)
    except UserError:
        if config.path is None or is_imdb(expand_paths(config.path)[0]) or config.label_column:
            raise
        corpus = None
    if corpus is None or corpus.file_per_class:
        corpus = load_plain_text(config)
        _add_unlabeled(corpus, config)
    if config.unlabeled:
        _use_rows_without_label(corpus)
    return corpus


def _use_rows_without_label(corpus: Corpus) -> None:
    """Add the texts of the rows that lack a label to the corpus's unlabeled texts."""
    if corpus.without_label:
        corpus.notes.append("The rows with no label are used as unlabeled text.")
        corpus.unlabeled += corpus.without_label


def _add_unlabeled(corpus: Corpus, config: DataConfig) -> None:
    """Add the texts of `data.unlabeled_path` to the corpus, if `data.unlabeled` is true."""
    if config.unlabeled_path is not None and config.unlabeled:
        for name in expand_paths(config.unlabeled_path):
            records = _read_unlabeled(unpack_if_archive(Path(name)), config)
            corpus.unlabeled += records.texts
            corpus.notes += records.notes
    elif config.unlabeled_path is not None:
        corpus.notes.append("data.unlabeled_path is not used, since data.unlabeled is false.")


def read_main_splits(config: DataConfig) -> dict[str, Records]:
    """Return the rows of each split in `data.path`, in lists that the caller may change."""
    config = with_absolute_paths(config)
    read = partial(read_splits, config.path, config, config.subset)
    return merge_splits([read_once(_reading_key(config, "splits"), read)])


def _reading_key(config: DataConfig, purpose: str) -> str:
    """Return a cache key made of `purpose` and the settings that say how `data.path` is read."""
    options = (getattr(config, option.name) for option in fields(FileOptions))
    return repr([purpose, config.path, config.subset, *options])


def read_splits(
    name: Paths, options: FileOptions, subset: str | None = None, like: Selection | None = None
) -> dict[str, Records]:
    """Return the rows of each split in one or more files, folders or hub data sets.

    A source without splits belongs wholly to "train". All tables follow the columns in `like`, or
    else the columns of the first table.
    """
    parts = []
    for one in expand_paths(name):
        path = local_path(one, subset)
        if path.is_dir():
            parts.append(read_folder(path, options, subset, like))
        else:
            parts.append(read_file(path, options, like=like).group_by_split())
            if subset:
                parts[-1]["train"].notes.append(f"{path.name} has no subsets.")
        like = like or parts[-1].get("train", Records()).selection
    return merge_splits(parts)


def _read_held_out(name: Paths, options: FileOptions, like: Selection | None) -> dict[str, Records]:
    """Return the splits of the data that a test or validation path names.

    `data.subset` belongs to the training data. It also applies here if the path is the training
    path, or if this data set cannot be read without a subset.
    """
    data_config = options if isinstance(options, DataConfig) else DataConfig()
    try:
        return read_splits(
            name, options, data_config.subset if name == data_config.path else None, like
        )
    except NeedsSetting as need:
        if need.key != "subset" or data_config.subset is None:
            raise
        return read_splits(name, options, data_config.subset, like)


def training_rows(splits: dict[str, Records]) -> Records:
    """Return the training split, or raise UserError if it is missing or ambiguous."""
    if "train" not in splits:
        raise UserError(
            f"This data set has no train split, only {' and '.join(splits)}. Name one of its files."
        )
    return splits["train"].require_no_doubts()


def read_test_records(name: Paths, options: FileOptions, like: Selection | None = None) -> Records:
    """Return the rows to test on in a file, a folder or a hub data set.

    The test split is preferred, and then the validation split. If neither has labels, the training
    split is used. All rows of a plain file count as its training split.
    """
    splits = _read_held_out(name, options, like)
    if split := _test_split(splits):
        return splits[split].require_no_doubts()
    records = training_rows(splits)
    if "test" in splits:
        records.notes.append("The test split has no labels, so these are the train split's rows.")
    return records


def _test_split(splits: dict[str, Records]) -> str | None:
    """Return the first of "test" and "validation" that exists and has labels, or None."""
    labelled = (s for s in ("test", "validation") if s in splits and not splits[s].is_unlabeled)
    return next(labelled, None)


def _build_corpus(
    name: str,
    splits: dict[str, Records],
    config: DataConfig,
    known_labels: Sequence[str],
    classes: list[str],
) -> Corpus:
    """Build a corpus from the splits of a user's data, and note how each split is used.

    `classes` holds the names in `data.classes`, if that is set.
    """
    train = training_rows(splits)
    if train.selection and train.selection.questions:
        raise train.selection.questions[0]
    if train.is_unlabeled:
        raise UserError(
            f"Every label in {name} is -1, so it is unlabeled: use it as data.unlabeled_path."
        )
    corpus = Corpus(
        name, classes, Rows([], np.empty(0)), None, file_per_class=bool(train.class_files)
    )
    corpus.train = _encode_rows(corpus, train, config)
    corpus.without_label = train.without_label
    # With data.rules_version=1, any data that has IMDB's name is sampled as IMDB is.
    corpus.is_stratified = not (config.has_first_rules and name == imdb.NAME)
    other_column = train.selection.other_label_column if train.selection else None
    if not classes:
        _check_classes(corpus, known_labels, other_column)
    corpus.cautions += _class_cautions(corpus)
    filler = set(splits.get("test", Records()).labels)
    # Some data sets withhold their test labels by writing "?" or 0 in every row.
    if len(filler) == 1 and not splits["test"].is_unlabeled:
        corpus.notes.append(f"Every label in the test split is {min(filler)!r}.")
        if label_key(min(filler)) not in map(label_key, corpus.labels):
            splits = splits | {"test": splits["test"].as_unlabeled()}
    test_split = None if config.test_path else _test_split(splits)
    by_column = config.split_column not in (None, NO_COLUMN) and not (
        config.val_path or config.folds
    )
    for split, records in splits.items():
        if split == "validation" and by_column and split != test_split:
            corpus.val = _encode_rows(corpus, records, config)
        elif split == test_split:
            corpus.notes.append(f"The {split} split gives the test rows.")
            _set_test(corpus, records.require_no_doubts(), name, config)
        elif records.is_unlabeled:
            corpus.notes += [*records.notes, f"The {split} split is unlabeled."]
            corpus.unlabeled += records.texts
        elif split != "train" and config.path not in (config.val_path, config.test_path):
            hint = " Name it as data.val_path to validate on it." if split == "validation" else ""
            corpus.notes.append(f"The {split} split is not used.{hint}")
    return corpus


def _class_cautions(corpus: Corpus) -> Iterator[str]:
    """Yield a warning for each class, such as NA or -1, that may really mark a missing label."""
    labels = corpus.labels
    lone_minus_one = "0" in labels and "-2" not in labels
    for label in labels:
        if label in MARKERS or (label == "-1" and lone_minus_one):
            yield (
                f"The label {label} is taken for a class. "
                "If it marks rows without one, leave it empty."
            )


def _set_test(corpus: Corpus, records: Records, name: str, config: DataConfig) -> None:
    """Store the records as the corpus's test rows.

    If every label is -1, the labels are withheld, and the texts join the corpus's unlabeled texts
    instead. Raise UserError if the test labels do not match the training labels.
    """
    if records.is_unlabeled:
        corpus.notes.append(
            f"Every label in {name} is -1, so it is unlabeled text, not a test set."
        )
        corpus.unlabeled += records.texts
        return
    known = len(corpus.labels)
    corpus.test = _encode_rows(corpus, records, config)
    if not corpus.test.label_counts(known)[:known].any() or len(corpus.labels) > 2 * MAX_CLASSES:
        raise UserError(
            f"The test labels in {name} ({', '.join(corpus.labels[known:][:5])}) do not match "
            f"the training labels ({', '.join(corpus.labels[:known][:5])})."
        )


def _encode_rows(corpus: Corpus, records: Records, config: DataConfig) -> Rows:
    """Encode records as `Rows`, and add their notes and any new classes to the corpus."""
    corpus.notes += records.notes
    corpus.cautions += records.cautions
    form = FORMS[config.label_form]
    numbers = _number_labels(corpus, form.label_names(records.labels))
    # This check comes first because encoding may allocate a [rows, labels] matrix.
    if config.label_form and len(corpus.labels) > 2 * MAX_CLASSES:
        raise UserError(f"{corpus.name} has over {MAX_CLASSES:,} labels, which is the limit.")
    rows = Rows(records.texts, form.encode(records.labels, numbers, records.places))
    rows.places, rows.named_groups = np.array(records.places, object), records.named_groups()
    if len(records.times) == len(rows):
        rows.times = read_times(records.times, records.places, config.day_first, config.time_format)
    if alone := records.groups.count(""):
        corpus.notes.append(f"Rows without a group, each of which is its own group: {alone:,}.")
    return rows


def _number_labels(corpus: Corpus, written: list[str]) -> dict[str, int]:
    """Return the class index for each spelling of a label, and add new classes to the corpus."""
    numbers = {label_key(label): number for number, label in enumerate(corpus.labels)}
    for key, name in class_names(written).items():
        if key not in numbers:
            numbers[key] = len(corpus.labels)
            corpus.labels.append(name)
    targets = {label: numbers[label_key(label)] for label in dict.fromkeys(written)}
    merged = [f"{a!r} as {b!r}" for a in targets if tidy(a) != (b := corpus.labels[targets[a]])]
    if merged:
        corpus.notes.append(f"Read the label {', '.join(merged[:10])}.")
    return targets


def _check_classes(corpus: Corpus, known: Sequence[str], other_column: str | None) -> None:
    """Raise UserError if the training rows have only one class, or too many distinct labels.

    `known` holds the parent run's classes. The error suggests `other_column` as the label column.
    """
    name, classes, rows = corpus.name, len(corpus.labels), len(corpus.train)
    new = len(set(map(label_key, corpus.labels)).difference(map(label_key, known)))
    if not known and (corpus.train.targets == corpus.train.targets[0]).all():
        [label] = corpus.train.form.decode(corpus.train.targets[:1], corpus.labels)
        problem = f"{name} has only one class, {label!r}. A classifier needs two."
    elif classes > MAX_CLASSES or new > 0.7 * rows:
        problem = (
            f"{name} has {classes:,} different labels in {rows:,} rows. "
            f"Labels must repeat, and the limit is {MAX_CLASSES:,} classes."
        )
        if np.isfinite([*map(parse_number, corpus.labels)]).all():
            problem += " If they are scores, set task=regression."
        else:
            problem += f" {WITHOUT_LABELS}"
    else:
        return
    if other_column is None:
        raise UserError(problem)
    raise NeedsSetting(problem, "label_column", other_column, "if that column holds the labels")


def _read_unlabeled(path: Path, config: DataConfig) -> Records:
    """Return the texts of an unlabeled file, or of a folder with one text in each file."""
    if path.is_dir():
        return read_text_files(path, config)
    try:
        return read_file(path, config, labelled=False)
    except UserError:
        # The options describe the training file, and this file may have other columns.
        return read_file(path, replace(FileOptions(), encoding=config.encoding), labelled=False)
