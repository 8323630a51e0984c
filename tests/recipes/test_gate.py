"""These tests cover the gate and the synthetic rows that train it.

The gate is a Transformer that reweighs a linear model's evidence.
"""

import random
from pathlib import Path

import numpy as np
import pytest
import torch
from support import interrupt_once, result_of, same_weights, weights_of

from sentilab import Predictor
from sentilab.analysis import probe_cases
from sentilab.config import Config, ModelConfig, TokenizerConfig
from sentilab.data.batches import pad
from sentilab.data.vocabulary import build_tokenizer
from sentilab.ensemble.gate import GatedClassifier
from sentilab.ensemble.wide import feature_keys
from sentilab.model.transformer import Transformer
from sentilab.recipes.gate import negation
from sentilab.recipes.gate.examples import GateExamples
from sentilab.recipes.gate.sentences import Sentences
from sentilab.training.trainer import Trainer

OPINIONS = [["dull", "awful", "silly", "weak"], ["great", "lovely", "clever", "moving"]]
THINGS = ["plot", "cast", "music", "ending", "story"]
PLOT = ["A man walks to the town.", "The girl finds a dog.", "Two men meet in the rain."]
SMALL = "tokenizer=trained", "trainer.device=cpu", "model.gate=true", "model.d_model=16"
SHORT = *SMALL, "data.path=a.csv", "trainer.epochs=1", "data.test_size=9"
BEST = "recipe=best", "steps.pretrain.token_budget=1", "trainer.precision=fp32"


def write(name="a.csv", labels=("negative", "positive"), rows=80, spell=str, seed=0):
    """Write synthetic reviews without "not" or "but", whose opinions mostly fit their labels."""
    rng, lines = random.Random(seed), ["text,label"]
    for row in range(rows):
        sides = [(row + (rng.random() < 0.1)) % 2 for _ in range(3)]
        parts = [f"The {rng.choice(THINGS)} is {rng.choice(OPINIONS[side])}." for side in sides]
        parts += rng.choices(PLOT, k=3)
        lines.append(f"{spell(' '.join(rng.sample(parts, 6)))},{labels[row % len(labels)]}")
    Path(name).write_text("\n".join(lines))


def random_model():
    torch.manual_seed(0)
    config = ModelConfig(
        kind="wide_and_deep", d_model=8, num_heads=2, window=4, gate=True, pair_window=2
    )
    model, rng = GatedClassifier(Transformer(config, 6, 30)).eval(), np.random.default_rng(0)
    rows = [rng.integers(6, size=size) for size in (1, 2, 9, 30)]
    keys = feature_keys(pad(rows)[0], 2).unique()[1::2]
    table = {"table.keys": keys, "table.weight": torch.randn(len(keys), 2), "bias": torch.randn(2)}
    model.linear.load_state_dict(table | {"edges": model.linear.edges})
    model.negators[3] = 1
    return model, rows


def test_the_evidence_adds_up_to_the_linear_model():
    model, rows = random_model()
    evidence = model.evidence(*pad(rows), model.linear)
    log_odds = evidence[..., :3].sum(dim=(1, 2)) / evidence[..., 3].sum(dim=1).sqrt()
    expected = (model.linear(*pad(rows)) - model.linear.bias).diff().flatten()
    torch.testing.assert_close(log_odds, expected)


def test_only_ngrams_with_a_negator_are_set_apart():
    model, _ = random_model()
    ids = torch.tensor([[0, 1, 3, 2, 4, 5]])
    keys = feature_keys(ids).unique()[1:]
    table = {"table.keys": keys, "table.weight": torch.tensor([0.0, 1.0]).repeat(len(keys), 1)}
    model.linear.load_state_dict(model.linear.state_dict() | table)
    _, plain, negated, _ = model.evidence(ids, torch.tensor([6]), model.linear)[0].T.tolist()
    assert (plain, negated) == ([0, 1, 0, 0, 1, 2], [0, 0, 2, 2, 1, 0])


def test_an_answer_does_not_depend_on_the_batch():
    model, rows = random_model()
    for parameter in model.gate.parameters():
        parameter.data.normal_(0.3, 0.2)
    torch.testing.assert_close(model(*pad(rows)), torch.cat([model(*pad([row])) for row in rows]))


def test_the_gate_learns_not_and_but_from_reviews_that_have_neither(cli):
    labels = "neg", "POS"
    write(labels=labels, rows=600)
    cli("train", *SMALL, "data.path=a.csv", "trainer.epochs=2", "hydra.run.dir=run").ok()
    texts = [f"The cast is {word}." for word in ("not great", "not awful")]
    texts += [
        f"The plot is {a}, but the music is {b}." for a, b in (("great", "dull"), ("dull", "great"))
    ]
    assert [one.label for one in Predictor.load("run").predict(texts)] == [*labels, *labels]


@pytest.mark.parametrize(
    "data",
    [{"labels": ("spam", "ham")}, {"spell": lambda text: text.replace("e", "o").replace("i", "u")}],
)
def test_no_synthetic_rows_unless_english_and_about_sentiment(cli, data):
    write(**data)
    for share in (0, 3):
        outcome = cli("train", *SHORT, f"steps.synthetic={share}", f"hydra.run.dir={share}").ok()
    assert "steps.synthetic had no effect on this data" in outcome.err
    assert same_weights("0", "3")


@pytest.mark.parametrize(
    "plain, negated",
    [
        ("it is good .", {"it isn ' t good .", "it isnt good .", "it is far from good ."}),
        ("i liked it .", {"i didn ' t like it .", "i did not like it .", "i never liked it ."}),
        ("this works .", {"this doesn ' t work ."}),
        ("a film with charm .", {"a film without charm ."}),
    ],
)
def test_synthetic_negations_are_grammatical(plain, negated):
    config = Config(tokenizer=TokenizerConfig("trained"))
    tokenizer = build_tokenizer(config, [plain, *negated] * 9)
    negator = negation.Negator(Sentences(tokenizer), random.Random(0))
    made = (np.concatenate(negator(tokenizer.encode([plain])[0][1:-1])[0]) for _ in range(300))
    assert {" ".join(map(tokenizer.backend.id_to_token, ids)) for ids in made} >= negated


def test_synthetic_rows_bring_no_word_from_the_probes_lists(cli, monkeypatch):
    """Use a vocabulary that has the probes' words, and reviews that do not."""
    listed = {*probe_cases.PRAISE, *probe_cases.BLAME, *probe_cases.ASPECTS}
    write(rows=300)
    spelled = [*Path("a.csv").read_text().split(), *listed, "not", "but"] * 9
    build_tokenizer(Config(tokenizer=TokenizerConfig("trained")), spelled).backend.save("all.json")
    words, synthetic = set(), GateExamples.synthetic

    def noting(examples, count):
        made, backend = synthetic(examples, count), examples.data.tokenizer.backend
        words.update(backend.id_to_token(token) for one in made for token in one.ids)
        return made

    monkeypatch.setattr(GateExamples, "synthetic", noting)
    cli("train", *SHORT, "tokenizer.name=all.json").ok()
    assert {"not", "but"} <= words and not words & listed


def test_a_share_of_an_epoch_is_recorded_as_that(cli):
    write()
    cli(
        "train", *SHORT, "trainer.epochs=0.25", "trainer.test_every_epoch=true", "hydra.run.dir=run"
    )
    assert result_of("run")["resolved"]["trainer.epochs"] == 0.25
    assert "test_accuracy" in result_of("run")["history"]["train"][0]


def test_best_resumes_from_within_each_stage(cli, monkeypatch):
    write()
    arguments = [*SHORT, *BEST, "trainer.batch_size=16"]
    cli("train", *arguments, "hydra.run.dir=unbroken").ok()
    for call, step in [(2, "pretrain"), (4, "student"), (14, "train")]:
        with monkeypatch.context() as patch:
            interrupt_once(patch, Trainer, "_update", call)
            assert cli("train", *arguments, "hydra.run.dir=broken").code == 130
        assert Path(f"broken/checkpoints/{step}.pt").exists()
    assert "Resuming train" in cli("train", "resume=broken").ok().err
    assert same_weights("broken", "unbroken")


@pytest.mark.slow
def test_a_gate_trains_the_same_in_two_processes_as_in_one(cli):
    write()
    settings = *SHORT, "trainer.batch_size=8", "model.ffn=gelu"
    for devices in (1, 2):
        cli("train", *settings, f"trainer.devices={devices}", f"hydra.run.dir={devices}").ok()
    one, two = (result_of(run)["history"]["train"][-1] for run in "12")
    assert one == pytest.approx(two, abs=1e-3)


@pytest.mark.parametrize("labels", [("negative", "positive"), ("negative", "positive", "mixed")])
def test_a_gated_model_can_be_updated_explained_and_reported(cli, labels):
    write()
    write("b.csv", labels, seed=1)
    cli("train", *SHORT, "hydra.run.dir=old").ok()
    cli("train", "init_from=old", "data.path=b.csv", "trainer.epochs=1", "hydra.run.dir=new").ok()
    assert ("gate.power" in weights_of("new")) == (len(labels) == 2)
    assert "great" in cli("predict", "--checkpoint=new", "--explain", "The cast is great.").ok().out
    cli("sentilab", "report", "new", "-o", "page.html").ok()
    assert "<h2>Attention" in Path("page.html").read_text(encoding="utf-8")
