"""These tests check the linear n-gram model against scikit-learn and against its definition."""

from functools import partial

import numpy as np
import pytest
import torch
from sklearn.svm import LinearSVC

from sentilab.config import LsaConfig
from sentilab.data.batches import pad
from sentilab.ensemble.linear.features import Features, character_ngrams
from sentilab.ensemble.linear.lanczos import top_eigenvectors
from sentilab.ensemble.linear.lsa import fit_lsa_kernel
from sentilab.ensemble.linear.one_vs_rest import fit_one_vs_rest
from sentilab.ensemble.linear.stacking import fit_weights
from sentilab.ensemble.linear.svm import solve_svms
from sentilab.ensemble.wide import NgramClassifier

SPELLINGS = ["", " ab", "abc", " 영", "화", " 好", "b", " cab"]


def random_rows(seed, count=40):
    rng = np.random.default_rng(seed)
    return [
        rng.integers(len(SPELLINGS), size=size) for size in rng.integers(1, 12, size=count)
    ], rng


@pytest.mark.parametrize("seed", range(3))
def test_the_solver_finds_what_liblinear_does(seed, monkeypatch):
    monkeypatch.setattr("sentilab.ensemble.linear.svm.TOLERANCE", 1e-7)
    rng = np.random.default_rng(seed)
    x = rng.normal(0.3, 0.5, size=(60, 8)).astype(np.float32)
    signs = np.sign(x[:, :2] + rng.normal(size=(60, 2)) / 2).astype(np.float32)
    costs, gram = np.where(np.arange(60) < 50, 0.7, 0).astype(np.float32), torch.from_numpy(x @ x.T)
    *_, scores = solve_svms(gram.matmul, torch.from_numpy(signs), torch.from_numpy(costs)[:, None])
    for column in range(2):  # A large intercept scaling leaves the intercept almost unregularised.
        theirs = LinearSVC(C=0.7, intercept_scaling=100, tol=1e-8).fit(x[:50], signs[:50, column])
        np.testing.assert_allclose(scores[:, column], theirs.decision_function(x), atol=0.01)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("seed", range(3))
def test_the_module_gives_the_margins_that_the_fit_held_out(seed, classes):
    rows, rng = random_rows(seed)
    features = Features(rows, SPELLINGS, 2 * seed, classes, None)
    folds, targets = np.where(np.arange(40) < 10, 0, -1), np.arange(40) % classes
    [weight], [bias], margins = fit_one_vs_rest(features, targets, classes, np.ones(40), folds, [0])
    model = NgramClassifier(classes, 2 * seed)
    model.load_state_dict(
        {"table.keys": features.keys, "edges": features.edges, "table.weight": weight, "bias": bias}
    )
    together = model(*pad(rows[:10]))
    torch.testing.assert_close(together, margins[:10], atol=1e-4, rtol=0)
    torch.testing.assert_close(together, torch.cat([model(*pad([row])) for row in rows[:10]]))

    # The held-out rows' labels must not affect the fit.
    targets[:10] = rng.integers(classes, size=10)
    again = fit_one_vs_rest(features, targets, classes, np.ones(40), folds, [0])[2]
    assert torch.equal(again, margins)


@pytest.mark.parametrize("rounds", [0, 1])
def test_a_held_out_row_scores_as_in_the_fit_when_lsa_has_read_it(rounds):
    """Check that a row cannot raise its own score through the LSA vectors of its n-grams."""
    torch.manual_seed(0)
    rows, _ = random_rows(0, 140)
    features, targets = Features(rows[:40], SPELLINGS, 0, 2, rows[40:]), np.arange(40) % 2
    latent = fit_lsa_kernel(features, LsaConfig(8, 1000, 4, rounds), targets, np.ones(2))
    folds = np.where(np.arange(40) == 3, 0, -1)
    [weight], [bias], margins = fit_one_vs_rest(
        features, targets, 2, np.ones(40), folds, [0], latent
    )
    model = NgramClassifier(2, 0)
    model.load_state_dict(
        {"table.keys": features.keys, "edges": features.edges, "table.weight": weight, "bias": bias}
    )
    torch.testing.assert_close(model(*pad([rows[3]]))[0], margins[3], atol=0.01, rtol=0)


@pytest.mark.parametrize("size", [5, 200])
def test_lanczos_finds_the_leading_eigenvectors(size):
    torch.manual_seed(0)
    rotation, spectrum = torch.linalg.qr(torch.randn(size, size)).Q, 0.7 ** torch.arange(size)
    values, vectors = top_eigenvectors((rotation * spectrum @ rotation.T).matmul, size, 16, 4)
    torch.testing.assert_close(values[:3], spectrum[:3], atol=1e-3, rtol=0)
    overlaps = (vectors[:, :3].T @ rotation[:, :3]).abs()
    torch.testing.assert_close(overlaps, torch.eye(3), atol=0.01, rtol=0)


def test_character_ngrams_stay_within_a_token_and_take_hangul_apart():
    shared = character_ngrams([" Abc", "bcd", "a", "한", "하"], range(2, 4))
    assert ((shared.T @ shared).toarray() == np.diag([4, 2, 0, 2, 0]) + _ones([0, 1], [3, 4])).all()


def _ones(*groups):
    table = np.zeros((5, 5))
    for group in groups:
        table[np.ix_(group, group)] = 1
    return table


def test_stacking_recovers_the_weights_and_gives_a_harmful_model_none():
    torch.manual_seed(0)
    one, other = torch.randn(2, 20_000, 3)
    targets = torch.multinomial((1.5 * one + 0.5 * other).softmax(1), 1)[:, 0]
    flat = [(1.0, 1e-3)] * 2
    losses = partial(torch.nn.functional.cross_entropy, target=targets, reduction="none")
    assert fit_weights([one, other], losses, flat).tolist() == pytest.approx([1.5, 0.5], abs=0.05)
    assert fit_weights([one, -other], losses, flat)[1] == 0
