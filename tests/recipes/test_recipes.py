import random
from pathlib import Path

import numpy as np
import pytest
import torch
from support import ALONE, TINY, TINY_LM, result_of, weights_of

from sentilab import Predictor, Sampling, TextGenerator
from sentilab.data.batches import pad
from sentilab.ensemble.linear.counting import tabulate_ngrams
from sentilab.ensemble.nbsvm import LinearClassifier
from sentilab.model.attention import MultiHeadAttention
from sentilab.tasks.token_targets import MaskedTokens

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
    """Write short synthetic support tickets."""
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
    settings = f"data.path={small_imdb}", "tokenizer=trained", "recipe=linear"
    for on in (True, False):
        cli("train", *settings, f"data.unlabeled={on}", f"hydra.run.dir={on}").ok()
    assert [result_of(run)["n_unlabeled"] for run in ("True", "False")] == [80, 0]
    learned = (Predictor.load(run).spec.tokenizer.backend.get_vocab() for run in ("True", "False"))
    assert next(learned) != next(learned)


@pytest.mark.parametrize("seed", range(5))
def test_the_linear_module_scores_what_was_fitted(seed):
    rng = np.random.default_rng(seed)
    rows = [rng.integers(6, size=size) for size in rng.integers(1, 30, size=20)]
    table = tabulate_ngrams(rows, min_texts=2, limit=100)
    weight, model = torch.randn(len(table.keys), 3), LinearClassifier(3)
    model.load_state_dict(
        {"table.keys": torch.from_numpy(table.keys), "table.weight": weight, "bias": torch.ones(3)}
    )
    np.testing.assert_allclose(
        model(*pad(rows)).detach(), table.features @ weight.numpy() + 1, atol=1e-5
    )

    padded = [[-1, -1, *row] for row in rows]
    ngrams = {
        tuple(row[i - n : i]) for row in padded for n in (1, 2, 3) for i in range(3, len(row) + 1)
    }
    assert len(tabulate_ngrams(rows, min_texts=1, limit=10**6).keys) == len(ngrams)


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


def test_the_result_has_the_settings_that_were_used(cli):
    left_open = "trainer.epochs=null", "trainer.batch_size=null", "trainer.weight_decay=null"
    outcome = cli("train", *ALONE, *TINY, *left_open, "hydra.run.dir=run").ok()
    result, stored = result_of("run"), torch.load("run/checkpoints/train.pt", weights_only=True)
    asked, resolved = result["config"], result["resolved"]
    assert asked["trainer"]["epochs"] is None
    assert resolved["trainer.epochs"] == len(result["history"]["train"])
    updates = resolved["trainer.epochs"] * result["n_train"] / resolved["trainer.batch_size"]
    assert stored["progress"]["position"] == updates
    decay = stored["optimizers"][0]["param_groups"][0]["weight_decay"]
    assert decay == resolved["trainer.weight_decay"]

    table = weights_of("run")["encoder.embedding.ngrams.table.weight"]
    assert table.shape == (resolved["model.ngram_buckets"], resolved["model.ngram_width"])
    assert f"model.ngram_buckets is {len(table)} for this data, in place of" in outcome.err


@pytest.mark.parametrize("recipe", ["fast", "reference", "pretrained", "gpt"])
def test_a_change_to_attention_changes_what_is_learned_and_predicted(
    cli, monkeypatch, published_bert, recipe
):
    words = {
        "fast": TINY,
        # Texts of this length are packed.
        "reference": [*TINY, "data.keep_padding=true", "data.max_length=80"],
        "pretrained": [*TINY[:3], f"init_from={published_bert}", "trainer.epochs=1"],
        "gpt": TINY_LM,
    }[recipe]

    def trained(name):
        cli("train", *words, f"recipe={recipe}", f"hydra.run.dir={name}").ok()
        return weights_of(name)

    def output():
        if recipe == "gpt":
            return TextGenerator.load("plain").generate("The plot", Sampling(top_k=0))
        return Predictor.load("plain").predict("The plot was not good.")[0].confidence

    plain, before, forward = trained("plain"), output(), MultiHeadAttention.forward
    monkeypatch.setattr(MultiHeadAttention, "forward", lambda *given: -9 * forward(*given))
    changed = trained("changed")
    name = next(name for name in plain if name.endswith("head.weight") or "blocks.1.feed" in name)
    assert not torch.allclose(plain[name], changed[name], atol=1e-5, rtol=0)
    assert output() != (before if recipe == "gpt" else pytest.approx(before, abs=1e-4))
