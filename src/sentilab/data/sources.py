"""From a data config to a corpus: the demo, IMDB, or the user's own files."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from sentilab.config import DataConfig, FileOptions, Paths
from sentilab.data import imdb
from sentilab.data.corpus import Corpus, Rows
from sentilab.data.demo import load_demo
from sentilab.data.labels import MAX_CLASSES, class_names, label_key, tidy
from sentilab.data.named_splits import local_path, split_files
from sentilab.data.paths import anchored, names_in, short_name
from sentilab.data.plain_text import load_plain_text
from sentilab.data.records import (
    UNLABELED_FOLDER,
    Records,
    merged_splits,
    read_class_folders,
    read_file,
    read_text_files,
    subfolders,
)
from sentilab.errors import NeedsSetting, UserError


def load_corpus(config: DataConfig) -> Corpus:
    config = anchored(config)
    path = config.path
    if path is None and config.source == "python":
        raise UserError("These rows were given in Python, and are not stored. Set data.path.")
    if path is None and config.source == "demo":
        corpus = load_demo(config.seed)
    elif path is None or (path == imdb.REPO and not Path(path).exists()):
        corpus = imdb.load_imdb(None, config.unlabeled)
    elif isinstance(path, str) and imdb.is_imdb_folder(Path(path)):
        corpus = imdb.load_imdb(Path(path), config.unlabeled)
    else:
        corpus = _own_corpus(path, config)
    if config.test_path is not None:
        _set_test(corpus, read_test_records(config.test_path, config), short_name(config.test_path))
    if config.val_path is not None:
        splits = read_splits(config.val_path, config)
        corpus.val = _number_labels(corpus, splits.get("validation") or splits["train"])
    _add_unlabeled(corpus, config)
    return corpus


def load_text_corpus(config: DataConfig) -> Corpus:
    """For a language model. Labels, if there are any, serve only to split the rows as they would
    be for a classifier, which can then start from this model and still be tested fairly."""
    config = anchored(config)
    try:
        corpus = load_corpus(config)
    except UserError:
        if config.path is None or imdb.is_imdb(names_in(config.path)[0]) or config.label_column:
            raise
        corpus = load_plain_text(config)
        _add_unlabeled(corpus, config)
    if corpus.without_label and config.unlabeled:
        corpus.notes.append("The rows with no label are used as unlabeled text.")
        corpus.unlabeled += corpus.without_label
    return corpus


def _add_unlabeled(corpus: Corpus, config: DataConfig) -> None:
    if config.unlabeled_path is not None and config.unlabeled:
        for name in names_in(config.unlabeled_path):
            records = _read_unlabeled(Path(name), config)
            corpus.unlabeled += records.texts
            corpus.notes += records.notes
    elif config.unlabeled_path is not None:
        corpus.notes.append("data.unlabeled_path is not used, since data.unlabeled is false.")


def read_splits(name: Paths, options: FileOptions, subset: str | None = None) -> dict[str, Records]:
    """Files, folders or hub data sets. What has no splits of its own is all "train"."""
    return merged_splits(_read_one(one, options, subset) for one in names_in(name))


def _read_one(name: str, options: FileOptions, subset: str | None) -> dict[str, Records]:
    path = local_path(name, subset)
    if not path.is_dir():
        return {"train": read_file(path, options)}
    splits: dict[str, Records]
    parts = {folder.name: folder for folder in subfolders(path)}
    if "train" in parts and subfolders(parts["train"]):
        splits = {s: read_class_folders(parts[s], options) for s in ("train", "test") if s in parts}
        path = parts["train"]
    elif (files := split_files(path, subset)).get("train"):
        splits = {split: Records() for split in files if files[split]}
        for split, records in splits.items():
            for file in files[split]:
                records.extend(read_file(file, options))
    else:
        splits = {"train": read_class_folders(path, options)}
    if (path / UNLABELED_FOLDER).is_dir():
        splits["unsup"] = unlabeled = read_text_files(path / UNLABELED_FOLDER, options)
        unlabeled.labels = ["-1"] * len(unlabeled.texts)
    return splits


def read_test_records(name: Paths, options: FileOptions) -> Records:
    splits = read_splits(name, options)
    return splits[_test_split(splits) or "train"]


def _test_split(splits: dict[str, Records]) -> str | None:
    labelled = (s for s in ("test", "validation") if s in splits and not splits[s].all_unlabeled)
    return next(labelled, None)


def _own_corpus(paths: Paths, config: DataConfig) -> Corpus:
    splits, name = read_splits(paths, config, config.subset), short_name(paths)
    train = splits.pop("train")
    if train.all_unlabeled:
        raise UserError(
            f"Every label in {name} is -1, so it is unlabeled: use it as data.unlabeled_path."
        )
    corpus = Corpus(name, [], Rows([], np.empty(0)), None)
    corpus.train = _number_labels(corpus, train)
    corpus.without_label = train.without_label
    _check_classes(name, corpus)
    sizes = np.bincount(corpus.train.targets)
    if rare := [
        repr(corpus.labels[t]) for t in np.flatnonzero((sizes <= 2) & (sizes < sizes.max() / 2))
    ]:
        corpus.notes.append(
            f"Classes of one or two rows, perhaps mistyped: {', '.join(rare[:20])}."
        )
    test_split = None if config.test_path else _test_split(splits)
    for split, records in splits.items():
        if split == test_split:
            corpus.notes.append(f"The {split} split gives the test rows.")
            _set_test(corpus, records, name)
        elif records.all_unlabeled:
            corpus.notes += [*records.notes, f"The {split} split is unlabeled."]
            corpus.unlabeled += records.texts
        else:
            corpus.notes.append(f"The {split} split is not used.")
    return corpus


def _set_test(corpus: Corpus, records: Records, name: str) -> None:
    if records.all_unlabeled:
        corpus.notes.append(
            f"Every label in {name} is -1, so it is unlabeled text, not a test set."
        )
        corpus.unlabeled += records.texts
        return
    known = len(corpus.labels)
    corpus.test = _number_labels(corpus, records)
    if corpus.test.targets.min() >= known or len(corpus.labels) > 2 * MAX_CLASSES:
        raise UserError(
            f"The test labels in {name} ({', '.join(corpus.labels[known:][:5])}) do not match "
            f"the training labels ({', '.join(corpus.labels[:known][:5])})."
        )


def _number_labels(corpus: Corpus, records: Records) -> Rows:
    """Labels that are new to the corpus join its list."""
    corpus.notes += records.notes
    numbers = {label_key(label): number for number, label in enumerate(corpus.labels)}
    for key, name in class_names(records.labels).items():
        if key not in numbers:
            numbers[key] = len(corpus.labels)
            corpus.labels.append(name)
    targets = {label: numbers[label_key(label)] for label in Counter(records.labels)}
    merged = [f"{a!r} as {b!r}" for a in targets if tidy(a) != (b := corpus.labels[targets[a]])]
    if merged:
        corpus.notes.append(f"Read the label {', '.join(merged[:10])}.")
    return Rows(records.texts, np.array([targets[label] for label in records.labels]))


def _check_classes(name: str, corpus: Corpus) -> None:
    classes, rows = len(corpus.labels), len(corpus.train)
    if classes == 1:
        raise UserError(f"{name} has only one class, {corpus.labels[0]!r}. A classifier needs two.")
    if classes > MAX_CLASSES or classes > 0.7 * rows:
        raise NeedsSetting(
            f"{name} has {classes:,} different labels in {rows:,} rows. "
            f"Labels must repeat, and the limit is {MAX_CLASSES:,} classes.",
            "label_column",
            "NAME",
            "if another column holds them",
        )


def _read_unlabeled(path: Path, config: DataConfig) -> Records:
    if path.is_dir():
        return read_text_files(path, config)
    try:
        return read_file(path, config, labelled=False)
    except NeedsSetting:  # the training file's layout need not be this file's
        return read_file(path, replace(FileOptions(), encoding=config.encoding), labelled=False)
