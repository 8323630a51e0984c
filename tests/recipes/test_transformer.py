"""These tests cover recipe=transformer and the LSA vectors in its embedding."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from support import TINY, interrupt_once, result_of, same_weights

from sentilab import Predictor
from sentilab.config import LsaConfig
from sentilab.data.demo import load_demo
from sentilab.ensemble.linear.lsa import ngram_vectors
from sentilab.model.ngrams import PRIME, ngram_keys
from sentilab.training.trainer import Trainer

WITH_LSA = *TINY, "recipe=transformer", "model.lsa_width=8"


def lsa_table(run):
    return Predictor.load(run).model.members["transformer"].encoder.embedding.lsa.table


def test_the_recipe_has_no_linear_member_and_short_texts_get_no_lsa(cli):
    cli("train", "experiment=demo", "recipe=transformer", "hydra.run.dir=run").ok()
    result = result_of("run")
    assert result["test_accuracy"] > 0.9
    assert result["resolved"]["model.lsa_width"] == 0 < result["resolved"]["trainer.adversarial"]
    assert list(json.loads(Path("run/model/config.json").read_text())["members"]) == ["transformer"]


def test_the_adversary_lets_a_model_learn_from_few_short_texts(cli):
    words = "experiment=demo", "recipe=transformer", "data.train_size=1500", "hydra.run.dir=run"
    cli("train", *words).ok()
    assert result_of("run")["test_accuracy"] > 0.75


def test_words_of_the_same_texts_get_similar_vectors():
    rng = np.random.default_rng(0)
    # The rows belong to three topics.
    rows = [rng.integers(20, size=12) + 20 * (n % 3) for n in range(300)]
    torch.manual_seed(0)
    keys, vectors = ngram_vectors(rows, LsaConfig(width=3, ngrams=60))
    assert keys.tolist() == list(range(PRIME, PRIME + 60))
    units = torch.nn.functional.normalize(vectors)
    topics = torch.arange(60) // 20
    assert torch.equal(units @ units.T > 0.5, topics == topics[:, None])


@pytest.mark.parametrize("rows", [[[1], [2]], [[1, 2], [1, 2], [1, 2]], [[], [5]]])
def test_a_few_texts_still_give_finite_vectors_of_the_full_width(rows):
    _, vectors = ngram_vectors([np.array(row, dtype=int) for row in rows], LsaConfig(width=8))
    assert vectors.shape[1] == 8 and vectors.isfinite().all()


def test_the_vectors_stay_fixed_through_training_a_resume_and_an_update(cli, monkeypatch):
    cli("train", *WITH_LSA, "hydra.run.dir=whole").ok()
    with monkeypatch.context() as patch:
        interrupt_once(patch, Trainer, "_update", call=3)
        cli("train", *WITH_LSA, "hydra.run.dir=resumed")
    cli("train", "resume=resumed").ok()
    assert same_weights("whole", "resumed")

    cli("train", *TINY, "init_from=whole", "data.seed=1", "hydra.run.dir=child").ok()
    assert lsa_table("whole").weight.std() > 0
    assert torch.equal(lsa_table("whole").weight, lsa_table("child").weight)


@pytest.mark.slow
def test_an_export_does_not_mistake_two_column_lsa_vectors_for_logits(cli):
    cli("train", *WITH_LSA, "model.lsa_width=2", "hydra.run.dir=run").ok()
    cli("sentilab", "export", "run").ok()
    [whole], [exported] = (Predictor.load(at).predict("Not dull.") for at in ("run", "run/export"))
    assert exported.probabilities == pytest.approx(whole.probabilities, abs=1e-4)


def test_unlabeled_text_gives_vectors_to_its_words_and_test_text_does_not(cli):
    rows = [f"{'good' if n % 2 else 'bad'} film {n},{n % 2}" for n in range(40)]
    Path("train.csv").write_text("\n".join(["text,label", *rows]))
    Path("test.csv").write_text("\n".join(["text,label", *(f"film 7 bad {n},1" for n in range(9))]))
    Path("more.csv").write_text("\n".join(["text", *(f"film good {n}" for n in range(9))]))
    files = "data.path=train.csv", "data.test_path=test.csv", "data.unlabeled_path=more.csv"
    sizes = "data.train_size=null", "data.test_size=null", "data.unlabeled=true"
    cli("train", *WITH_LSA, *files, *sizes, "hydra.run.dir=run").ok()

    def knows_its_last_pair(text):
        (row,) = Predictor.load("run").spec.tokenizer.encode([text])
        keys = ngram_keys(torch.tensor(row[None]).long())
        return bool(lsa_table("run").find(keys[0, -2, 1:2])[1])  # The last token is a marker.

    assert knows_its_last_pair("film good")
    assert not knows_its_last_pair("film 7 bad")


@pytest.mark.slow
def test_a_transformer_with_lsa_exports_whole_and_pruned(cli):
    cli("train", *WITH_LSA, "hydra.run.dir=run").ok()
    texts = load_demo(1).test.texts[:50]

    def probabilities(path):
        return [[*one.probabilities.values()] for one in Predictor.load(path).predict(texts)]

    cli("sentilab", "export", "run", "-o", "whole").ok()
    np.testing.assert_allclose(probabilities("whole"), probabilities("run"), atol=1e-5)
    cli("sentilab", "export", "run", "-o", "small", "--max-mb", "0.2").ok()
    np.testing.assert_allclose(probabilities("small"), probabilities("run"), atol=0.2)
