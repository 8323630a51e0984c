"""IMDB loads through `datasets`, from the folder that IMDB_PATH names."""

import socket

import datasets
import pytest

from sentilab.config import DataConfig
from sentilab.data.imdb import load_imdb
from sentilab.data.splits import load_splits
from sentilab.errors import UserError


def test_every_split_comes_through_load_dataset_without_a_connection(
    small_imdb, monkeypatch, capfd
):
    calls, lookups, load = [], [], datasets.load_dataset
    monkeypatch.setattr(datasets, "load_dataset", lambda *a, **k: calls.append(a) or load(*a, **k))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *given, **_: lookups.append(given))
    corpus = load_imdb(small_imdb, with_unlabeled=True)  # The folder has no README.
    assert (len(corpus.train), len(corpus.test), len(corpus.unlabeled)) == (80, 40, 83)
    assert (len(calls), lookups, capfd.readouterr().err) == (3, [], "")
    assert datasets.is_progress_bar_enabled()


def test_python_callers_get_the_folder_in_imdb_path(small_imdb, monkeypatch):
    monkeypatch.setenv("IMDB_PATH", str(small_imdb))
    assert len(load_imdb().train) == 80
    splits = load_splits(DataConfig(train_size=20))
    assert (splits.name, len(splits.train), len(splits.test)) == ("IMDB", 20, 40)


@pytest.mark.parametrize("load", [load_imdb, lambda: load_splits(DataConfig())])
def test_a_wrong_imdb_path_is_named(monkeypatch, load):
    monkeypatch.setenv("IMDB_PATH", "nowhere")
    with pytest.raises(UserError, match="IMDB_PATH=nowhere does not hold IMDB"):
        load()


@pytest.mark.parametrize("kept", [0, 100])
def test_a_damaged_file_is_named(small_imdb, kept):
    file = next(small_imdb.rglob("test-*"))
    file.write_bytes(file.read_bytes()[:kept])
    with pytest.raises(UserError, match=f"{file.name} is damaged"):
        load_imdb(small_imdb)
