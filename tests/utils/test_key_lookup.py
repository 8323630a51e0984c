import numpy as np
import pytest
import torch

from sentilab.ensemble.linear import counting
from sentilab.ensemble.wide import feature_keys
from sentilab.model.ngrams import PRIME, NgramTable
from sentilab.utils.key_lookup import HashIndex, binary_search


@pytest.mark.parametrize("size", [1, 2, 100, 50_000])
def test_a_hash_index_finds_what_a_binary_search_finds(size):
    rng = np.random.default_rng(size)
    table = np.unique(np.append(np.arange(size // 2), rng.integers(5 * PRIME, size=size)))
    keys = np.concatenate([table, table + 1, [-1], rng.integers(5 * PRIME, size=1000)])
    rows, known = HashIndex(table, np.arange(len(table))).find(keys)
    expected_rows, expected = binary_search(torch.from_numpy(table), torch.from_numpy(keys))
    assert known.tolist() == expected.tolist()
    assert rows[known].tolist() == expected_rows[expected].tolist()


def test_replacing_a_tables_keys_rebuilds_its_index():
    table, keys = NgramTable(torch.arange(10), torch.zeros(10, 2)), torch.arange(2000)
    assert table.find(keys)[1].sum() == 10
    table.keys = torch.arange(500, 600)
    assert table.find(keys)[1].nonzero().flatten().tolist() == list(range(500, 600))


def random_rows(count):
    rng = np.random.default_rng(0)
    return [rng.zipf(1.5, size=rng.integers(0, 40)) % 50 for _ in range(count)]


def test_the_matrix_says_which_text_has_which_ngram(monkeypatch):
    monkeypatch.setattr(counting, "BATCH_TOKENS", 200)
    rows = random_rows(60)
    sets = [set(feature_keys(torch.tensor(row)[None]).flatten().tolist()) - {-1} for row in rows]
    keys, counts = counting.document_frequencies(rows, feature_keys)
    assert keys.tolist() == sorted(set().union(*sets))
    assert counts.tolist() == [sum(key in one for one in sets) for key in keys]
    matrix = counting.incidence_matrix(rows, feature_keys, keys[::2]).toarray()
    assert matrix.tolist() == [[key in one for key in keys[::2]] for one in sets]


def test_a_sample_of_a_large_corpus_has_its_common_ngrams(monkeypatch):
    rows = random_rows(2000)
    keys, counts = counting.document_frequencies(rows, feature_keys)
    monkeypatch.setattr(counting, "MAX_COUNTED", 30_000)
    sampled, _ = counting.document_frequencies(rows, feature_keys)
    assert len(sampled) < len(keys) / 2
    assert np.isin(keys[counts >= 50], sampled).all()
