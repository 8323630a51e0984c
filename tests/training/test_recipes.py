import random
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import sparse
from support import DISTILLED, TINY, result_of, weights_of

from sentilab.data.batches import pad
from sentilab.linear.lsa import _right_singular_vectors
from sentilab.linear.ngram_table import tabulate_ngrams
from sentilab.model.linear import LinearClassifier
from sentilab.recipes.steps.pretraining import MaskedTokens

TOPICS = {
    "billing": "invoice refund charge payment card price",
    "bug": "crash error freeze broken glitch fails",
    "login": "password account locked reset username signin",
    "wish": "feature please add support option theme",
}
FILLER = [
    "the",
    "my",
    "it",
    "is",
    "we",
    "have",
    "today",
    "again",
    "with",
    "app",
    "help",
    "urgent",
    "when",
    "after",
]


def write_tickets(name, counts, seed=0, on_topic=2):
    """Short synthetic tickets."""
    rng, lines = random.Random(seed), ["text,label"]
    for (label, words), count in zip(TOPICS.items(), counts, strict=False):
        for _ in range(count):
            chosen = rng.choices(words.split(), k=on_topic) + rng.choices(FILLER, k=6)
            lines.append(f"{' '.join(rng.sample(chosen, len(chosen)))},{label}")
    Path(name).write_text("\n".join(lines))
    return name


@pytest.mark.parametrize("recipe", ["fast", "linear", "best", "nbsvm"])
def test_recipes_learn_several_classes_from_a_few_short_rows(cli, recipe):
    path = write_tickets("tickets.csv", [80, 60, 40, 20])
    cli(
        "train", f"data.path={path}", "tokenizer=trained", f"recipe={recipe}", "hydra.run.dir=run"
    ).ok()
    result = result_of("run")
    assert result["labels"] == list(TOPICS)
    assert result["test_macro_f1"] > 0.9


@pytest.mark.parametrize("recipe", ["fast", "nbsvm"])
def test_class_weights_undo_the_prior(cli, recipe):
    path = write_tickets("noise.csv", [1350, 150], on_topic=0)
    rare = {}
    for on in (False, True):
        settings = f"recipe={recipe}", "data.val_size=0", "trainer.epochs=1", f"hydra.run.dir={on}"
        cli(
            "train",
            f"data.path={path}",
            "tokenizer=trained",
            f"trainer.class_weights={on}",
            *settings,
        ).ok()
        rare[on] = np.load(f"{on}/test_predictions.npz")["probabilities"][:, 1].mean()
    assert rare[True] > 1.3 * rare[False]


def test_an_unseen_test_label_is_named_and_counts_as_wrong(cli):
    paths = (
        f"data.path={write_tickets('a.csv', [30, 30])}",
        f"data.test_path={write_tickets('b.csv', [9, 9, 2], 1)}",
    )
    outcome = cli("train", *paths, "recipe=nbsvm", "tokenizer=trained", "hydra.run.dir=run").ok()
    assert "'login' is never seen in training" in outcome.err
    assert (result_of("run")["labels"], result_of("run")["test_accuracy"]) == (
        ["billing", "bug"],
        0.9,
    )
    [figures] = cli("sentilab", "evaluate", "run", "--json").json_lines()
    assert figures["classes"]["login"] == {"precision": 0, "recall": 0, "f1": 0, "rows": 2}


def test_unlabeled_text_can_be_turned_off(cli, small_imdb):
    settings = f"data.path={small_imdb}", "data.train_size=80", "data.unlabeled=false"
    cli("train", *TINY, *settings, "hydra.run.dir=run").ok()
    assert result_of("run")["n_unlabeled"] == 0
    assert not Path("run/checkpoints/soft_labels.pt").exists()


@pytest.mark.parametrize("seed", range(5))
def test_the_linear_module_scores_what_was_fitted(seed):
    rng = np.random.default_rng(seed)
    rows = [rng.integers(6, size=size) for size in rng.integers(1, 30, size=20)]
    table = tabulate_ngrams(rows, min_texts=2, limit=100)
    weight, model = torch.randn(len(table.keys), 3), LinearClassifier(3)
    model.load_state_dict(
        {"keys": torch.from_numpy(table.keys), "weight": weight, "bias": torch.ones(3)}
    )
    np.testing.assert_allclose(
        model(*pad(rows)).detach(), table.features @ weight.numpy() + 1, atol=1e-5
    )

    padded = [[-1, -1, *row] for row in rows]
    ngrams = {
        tuple(row[i - n : i]) for row in padded for n in (1, 2, 3) for i in range(3, len(row) + 1)
    }
    assert len(tabulate_ngrams(rows, min_texts=1, limit=10**6).keys) == len(ngrams)


def test_the_randomised_svd_finds_the_leading_directions():
    rng = np.random.default_rng(0)
    dense = (rng.normal(size=(60, 3)) * [9, 5, 3]) @ rng.normal(size=(3, 40)) + rng.normal(
        size=(60, 40)
    )
    found = _right_singular_vectors(sparse.csr_array(dense.astype(np.float32)), 70, 3)[:, :3]
    np.testing.assert_allclose(
        abs(np.linalg.svd(dense).Vh[:3] @ found.numpy()), np.eye(3), atol=1e-3
    )


def test_pretraining_hides_the_share_that_is_set(cli, monkeypatch):
    hide, counts = MaskedTokens.hide, []

    def counting(masking, batch):
        ids, *rest = hide(masking, batch)
        counts.append(
            [int((ids == masking.tokenizer.mask_id).sum()), int((batch.lengths - 2).sum())]
        )
        return ids, *rest

    monkeypatch.setattr(MaskedTokens, "hide", counting)
    settings = *TINY, "recipe=best", "steps.pretrain.token_budget=1"
    cli("train", *settings, "steps.pretrain.token_masking=0.3").ok()
    hidden, words = np.sum(counts, axis=0)
    assert hidden / words == pytest.approx(0.3, abs=0.01)
    cli("train", *settings, "steps.pretrain.token_masking=0").refused("needs tokens to guess")


@pytest.mark.parametrize("typed, used", [([], 0.1), (["trainer.embedding_lr=0.003"], 0.003)])
def test_the_result_has_the_settings_that_were_used(cli, typed, used):
    Path("slow").mkdir()  # a recipe's own rate, which may be raised
    Path("slow/rate.yaml").write_text("# @package _global_\ntrainer: {embedding_lr: 0.02}")
    outcome = cli(
        "train",
        *DISTILLED,
        *TINY,
        "--config-dir=.",
        "+slow=rate",
        "trainer.warmup=0",
        "trainer.epochs=null",
        *typed,
        "hydra.run.dir=run",
    ).ok()
    result, stored = result_of("run"), torch.load("run/checkpoints/train.pt", weights_only=True)
    asked, resolved = result["config"], result["resolved"]
    steps = stored["progress"]["position"]
    last_rate = stored["optimizers"][1]["param_groups"][0]["lr"]  # after a linear decay
    assert last_rate * steps == pytest.approx(used) == resolved["trainer.embedding_lr"]
    assert ("trainer.embedding_lr is 0.1 for this data" in outcome.err) == (not typed)
    assert (asked["trainer"]["epochs"], resolved["trainer.epochs"]) == (
        None,
        len(result["history"]["train"]),
    )
    table = weights_of("run")["encoder.embedding.ngrams.table.weight"]
    assert table.shape == (resolved["model.ngram_buckets"], resolved["model.ngram_width"])
    assert asked["model"]["ngram_buckets"] > len(table)
