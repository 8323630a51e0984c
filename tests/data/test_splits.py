from dataclasses import replace

import datasets
import numpy as np
import pytest

from sentilab.config import DataConfig
from sentilab.data.corpus import Corpus, Rows
from sentilab.data.splits import make_splits
from sentilab.readers.loading import load_corpus


def numbered(prefix, targets):
    return Rows([f"{prefix} {row}" for row in range(len(targets))], np.array(targets))


def imdb_like():
    targets = [0] * 500 + [1] * 500
    return Corpus(
        "IMDB",
        ["n", "p"],
        numbered("train", targets),
        numbered("test", targets),
        is_stratified=False,
    )


def test_imdb_samples_are_the_first_rows_of_the_tutorials_shuffle():
    corpus = imdb_like()
    splits = make_splits(corpus, DataConfig(train_size=100, test_size=30))
    for rows, sample in ((corpus.train, splits.train), (corpus.test, splits.test)):
        shuffled = datasets.Dataset.from_dict({"text": rows.texts}).shuffle(seed=42)
        assert set(sample.texts) == set(shuffled[: len(sample)]["text"])
    assert (len(splits.train), len(splits.test)) == (100, 30)


@pytest.mark.parametrize(("are_alike", "rules"), [(True, 2), (False, 2), (False, 1)])
def test_validation_rows_are_blocks_only_where_neighbours_are_alike(are_alike, rules):
    corpus = imdb_like()
    corpus.neighbours_are_alike = are_alike
    splits = make_splits(corpus, DataConfig(val_size=0.2, rules_version=rules))
    rows = np.array([int(text.split()[1]) for text in splits.val.texts])
    assert ("blocks of neighbours" in splits.method) == are_alike
    assert np.bincount(splits.val.targets).tolist() == [100, 100]
    assert ((np.diff(rows) > 1).sum() <= 11) == (are_alike or rules == 1)
    assert len(splits.train) == 800


@pytest.mark.parametrize("seed", range(20))
def test_splits_lose_no_row_and_share_no_text(seed):
    rng = np.random.default_rng(seed)
    count = int(rng.integers(40, 400))
    texts = [f"text {number}" for number in rng.integers(count, size=count)]
    targets = np.sort(rng.choice(3, size=count, p=[0.7, 0.2, 0.1]))
    corpus = Corpus("file", ["a", "b", "c"], Rows(texts, targets), None)
    config = DataConfig(val_size=0.1, seed=seed)
    splits = make_splits(corpus, config)
    parts = splits.train, splits.val, splits.test

    assert sorted(text for part in parts for text in part.texts) == sorted(texts)
    assert sum(len(set(part.texts)) for part in parts) == len(set(texts))
    held = np.bincount(splits.test.targets, minlength=3)
    np.testing.assert_allclose(held, 0.2 * np.bincount(targets, minlength=3), atol=2)
    other = make_splits(corpus, replace(config, val_size=0, train_size=20))
    assert other.test.texts == splits.test.texts


def test_a_file_sorted_by_label_samples_evenly():
    corpus = Corpus("file", ["a", "b", "c"], numbered("x", [0] * 600 + [1] * 300 + [2] * 100), None)
    splits = make_splits(corpus, DataConfig(train_size=50))
    assert np.bincount(splits.train.targets).tolist() == [30, 15, 5]


def test_unlabeled_text_never_includes_a_test_review(small_imdb):
    config = DataConfig(path=str(small_imdb), unlabeled=True, test_size=1)
    corpus = load_corpus(config)
    splits = make_splits(corpus, config)
    assert (len(corpus.unlabeled), len(splits.unlabeled)) == (83, 80)
    assert not set(splits.unlabeled) & set(corpus.test.texts)


def test_the_unpacked_archive_reads_like_the_hubs_files(small_imdb, tmp_path):
    expected = load_corpus(DataConfig(path=str(small_imdb), unlabeled=True))
    folders = {"train/unsup": expected.unlabeled}
    for split, rows in (("train", expected.train), ("test", expected.test)):
        for target, name in enumerate(["neg", "pos"]):
            folders[f"{split}/{name}"] = rows.take(np.flatnonzero(rows.targets == target)).texts
    for name, texts in folders.items():
        (tmp_path / "aclImdb" / name).mkdir(parents=True)
        for number, text in enumerate(texts):
            (tmp_path / "aclImdb" / name / f"{number}_7.txt").write_text(text)
    found = load_corpus(DataConfig(path=str(tmp_path / "aclImdb"), unlabeled=True))
    assert found.labels == ["negative", "positive"]
    config = DataConfig(unlabeled=True)
    assert make_splits(found, config).fingerprints() == make_splits(expected, config).fingerprints()
