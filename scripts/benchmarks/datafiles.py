"""This module finds and samples the benchmarks' data, and scores other libraries on it.

The data is in CSV files with the columns `text` and `label`.
"""

import csv
import json
import random
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from measuring import (
    RESULTS,
    Measurements,
    TimedRun,
    Words,
    cache_on_disk,
    digest,
    last_overrides,
    measure_script,
)
from peers import Row, labels_of, read_rows
from sklearn.metrics import accuracy_score, f1_score

from sentilab.data.splits import load_splits
from sentilab.launch.compose import config_for


@dataclass(frozen=True)
class DataSet:
    """A DataSet names a training file and a test file."""

    name: str
    train: Path
    test: Path

    @property
    def words(self) -> list[str]:
        """Return the overrides that make `train` use these two files."""
        return [f"data.path={self.train}", f"data.test_path={self.test}"]


def find_sets(folder: Path, patterns: Words) -> list[DataSet]:
    """Return the data sets in the subfolders that match the glob patterns, or exit if none does."""
    found = []
    for pattern in patterns:
        files = sorted(folder.glob(f"{pattern}/train.csv"))
        if not files:
            sys.exit(f"There is no {folder / pattern / 'train.csv'}.")
        found += [DataSet(file.parent.name, file, file.with_name("test.csv")) for file in files]
    return found


def imdb_set(*words: str) -> DataSet:
    """Write to CSV files the training and test reviews that a run with these overrides gets."""
    splits = load_splits(config_for(*last_overrides(words)).data)
    files = []
    for split in (splits.train, splits.test):
        labels = [splits.labels[target] for target in split.targets]
        files.append(write_rows("imdb", list(zip(split.texts, labels, strict=True))))
    return DataSet("imdb", *files)


def write_rows(name: str, rows: list[Row]) -> Path:
    """Write the rows to a CSV file that is named by their hash, and return its path.

    An existing file is left alone, so that the cached measurements on it stay valid.
    """
    path = RESULTS / f"{name}-{digest(rows)}.csv"
    if not path.exists():
        RESULTS.mkdir(parents=True, exist_ok=True)
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([("text", "label"), *rows])
    return path


def read_shuffled_rows(path: Path, seed: int) -> list[Row]:
    """Return a file's rows in the random order that the seed gives."""
    rows = read_rows(path)
    random.Random(seed).shuffle(rows)
    return rows


def ranks_in_class(rows: list[Row]) -> list[int]:
    """Return, for each row, the number of earlier rows with the same label."""
    seen, ranks = Counter(), []
    for _, label in rows:
        ranks.append(seen[label])
        seen[label] += 1
    return ranks


def stratified_sample(data: DataSet, size: int, seed: int) -> DataSet:
    """Return the data set with a stratified sample of its training rows.

    The sample has `size` rows, but at least three times as many rows as there are classes.
    """
    rows = read_shuffled_rows(data.train, seed)
    counts, ranks = Counter(labels_of(rows)), ranks_in_class(rows)
    order = sorted(range(len(rows)), key=lambda index: ranks[index] / counts[rows[index][1]])
    chosen = [rows[index] for index in order[: max(size, 3 * len(counts))]]
    return DataSet(data.name, write_rows(data.name, chosen), data.test)


def write_imbalanced_copy(path: Path, ratio: int) -> Path:
    """Write a copy of a file in which all classes but the commonest are rare, and return its path.

    Each other class keeps one row for every `ratio` rows of the commonest class.
    """
    rows = read_shuffled_rows(path, 0)
    [(common, size)] = Counter(labels_of(rows)).most_common(1)
    ranked = zip(rows, ranks_in_class(rows), strict=True)
    kept = [row for row, rank in ranked if row[1] == common or rank < size // ratio]
    return write_rows(path.parent.name, kept)


def few_shot_sample(data: DataSet, per_class: int, test_rows: int, seed: int) -> DataSet:
    """Return a sample with `per_class` training rows of each class and `test_rows` test rows."""
    rows = read_shuffled_rows(data.train, seed)
    chosen = [row for row, rank in zip(rows, ranks_in_class(rows), strict=True) if rank < per_class]
    test = read_shuffled_rows(data.test, seed)[:test_rows]
    return DataSet(data.name, write_rows(data.name, chosen), write_rows(data.name, test))


def run_scores(run: TimedRun) -> Measurements:
    """Return a run's test metrics, time and memory, under the keys that `peer_scores` uses."""
    return {
        "accuracy": run.result.test_accuracy,
        "macro_f1": run.result.test_macro_f1,
        "seconds": run.seconds,
        "gigabytes": run.gigabytes,
    }


def peer_scores(name: str, data: DataSet, **options: object) -> Measurements:
    """Train the named classifier of peers.py, and return its test metrics, time and memory."""
    measured = run_peer(name, data.train, data.test, json.dumps(options))
    answers = labels_of(read_rows(data.test)), measured.pop("predicted")
    scores = {"accuracy": accuracy_score(*answers), "macro_f1": f1_score(*answers, average="macro")}
    return measured | scores


@cache_on_disk
def run_peer(*arguments: object) -> Measurements:
    """Run peers.py in a new process, and return its predictions, time and memory."""
    return measure_script("peers.py", *arguments)
