"""These tests cover recipe=pretrained, a cascade of the linear model and a published encoder."""

import json
import math
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from published_models import as_sentence_transformer, publish
from support import interrupt_once, result_of, same_weights

from sentilab import Predictor
from sentilab.data.batches import pad
from sentilab.data.demo import load_demo
from sentilab.data.tokens import Examples
from sentilab.ensemble.cascade import Cascade
from sentilab.launch.compose import config_for
from sentilab.model.heads import SequenceClassifier
from sentilab.model.layouts import truncate
from sentilab.recipes.recipe import TokenizedData
from sentilab.recipes.stages import cascading, tuning_plan
from sentilab.recipes.stages.cascading import adds_nothing, fit_cascade
from sentilab.runs.folder import RunFolder
from sentilab.runs.lineage import splits_of
from sentilab.tasks import get_task
from sentilab.training.optimizers import Optimizers

SIZES = "experiment=demo", "data.train_size=300", "data.val_size=60", "data.test_size=100"
TRAIN = "train", *SIZES, "recipe=pretrained", "trainer.device=cpu", "model.context=12"
TEXTS = load_demo(7).train.texts[:40]


@pytest.fixture
def run(cli, published_bert, monkeypatch):
    """Train a cascade that is forced to consult its encoder, though a random one adds nothing."""
    monkeypatch.setattr(cascading, "NEGLIGIBLE_LOSS", -math.inf)
    monkeypatch.setattr(cascading, "MAX_LOG_ODDS", 0.3)
    cli(*TRAIN, f"init_from={published_bert}", "trainer.epochs=1", "hydra.run.dir=run").ok()
    return "run"


def rows_asked(monkeypatch):
    """Return a list to which each later call of an encoder appends its number of texts."""
    counts, forward = [], SequenceClassifier.forward
    monkeypatch.setattr(
        SequenceClassifier,
        "forward",
        lambda *given: counts.append(len(given[1])) or forward(*given),
    )
    return counts


def test_the_result_has_each_members_accuracy_and_only_unsure_texts_reach_the_encoder(
    run, monkeypatch
):
    result, predictor, test = result_of(run), Predictor.load(run), held_out_by(run)
    rows = predictor.spec.tokenizer.encode(test.texts)
    members, cascade = predictor.model.members, predictor.model.cascade
    with torch.no_grad():
        logits = {name: member(*pad(rows)) for name, member in members.items()}
    for name, alone in logits.items():
        assert result[f"{name}_test_accuracy"] == (alone.argmax(1).numpy() == test.targets).mean()
        assert result[f"{name}_val_accuracy"] is not None
    of_linear = (cascade.scale * logits["linear"]).softmax(1).numpy()
    unsure = of_linear.max(axis=1) < cascade.confidence
    assert 0 < unsure.mean() == pytest.approx(result["transformer_share"]) and not unsure.all()

    counts = rows_asked(monkeypatch)
    found = predictor.probabilities(rows)
    assert sum(counts) == unsure.sum()
    assert (found.argmax(axis=1) == test.targets).mean() == result["test_accuracy"]
    np.testing.assert_allclose(found[~unsure], of_linear[~unsure], atol=1e-6)
    assert np.abs(found - of_linear)[unsure].max() > 0.01
    one_by_one = np.concatenate([predictor.probabilities([row]) for row in rows])
    np.testing.assert_allclose(one_by_one, found, atol=1e-5)


def held_out_by(run):
    folder = RunFolder(Path(run))
    return splits_of(folder.read_result(), folder).test


def test_a_sample_of_many_test_rows_scores_the_encoder_alone(run, cli, published_bert, monkeypatch):
    monkeypatch.setattr("sentilab.recipes.stages.fitted_ensemble.MEMBER_TEST_TOKENS", 300)
    words = f"init_from={published_bert}", "trainer.epochs=1", "hydra.run.dir=sampled"
    assert "of the test rows" in cli(*TRAIN, *words).ok().out
    whole, sampled = result_of(run), result_of("sampled")
    assert 20 < sampled["n_transformer_test"] < 40 and whole["n_transformer_test"] == 100
    for figure in ("test_accuracy", "test_loss", "linear_test_accuracy", "transformer_share"):
        assert sampled[figure] == pytest.approx(whole[figure])


def test_the_ensemble_is_explained_exported_reported_and_updated(run, cli):
    predictor, long_text = Predictor.load(run), " ".join(TEXTS[:5])
    assert len(predictor.explain(long_text)) > 12
    attention = predictor.attention(long_text)
    assert len(attention.tokens) == 12 and attention.weights[0].shape[1:] == (12, 12)

    cli("sentilab", "export", run).ok()
    rows = predictor.spec.tokenizer.encode([*TEXTS, long_text])
    exported = Predictor.load("run/export")
    for batch in (rows, *([row] for row in rows)):
        expected = predictor.probabilities(batch)
        np.testing.assert_allclose(exported.probabilities(batch), expected, atol=1e-4)

    cli("sentilab", "report", run).ok()
    assert "where the linear part is unsure" in Path("run/report.html").read_text(encoding="utf-8")

    words = *SIZES, "data.seed=1", "init_from=run", "trainer.epochs=1", "trainer.device=cpu"
    cli("train", *words, "hydra.run.dir=child").ok()
    child = Predictor.load("child").spec
    assert (list(child.members), child.config.context) == (["linear", "transformer"], 12)
    assert result_of("child")["test_accuracy"] >= result_of("child")["parent_test_accuracy"] - 0.02
    alone = config_for("init_from=run", "recipe=encoder")
    assert (alone.model.kind, alone.model.context, alone.data.max_length) == (
        "transformer",
        None,
        12,
    )


def test_an_encoder_that_adds_nothing_has_no_weight_and_is_not_run(
    cli, published_bert, monkeypatch
):
    rows = (
        f"{'x ' * 9}{label} {number}{' x' * 30},{label}" for number, label in enumerate("ab" * 200)
    )
    Path("rows.csv").write_text("\n".join(["text,label", *rows]))
    words = "recipe=pretrained", f"init_from={published_bert}", "model.context=12"
    words += "data.group_near_duplicates=false", "data.val_size=100", "trainer.epochs=1"
    assert "without it" in cli("train", "data.path=rows.csv", *words, "hydra.run.dir=run").ok().out
    assert json.loads(Path("run/model/config.json").read_text())["members"]["transformer"] == [0, 0]
    counts = rows_asked(monkeypatch)
    assert Predictor.load("run").predict(["x a", "x"])[0].label == "a"
    assert counts == []


def test_a_budget_in_minutes_resumes_and_can_be_repeated(cli, published_bert, monkeypatch):
    monkeypatch.setattr(tuning_plan, "_measure_speed", lambda *_: [0.02, 0.06])
    words = *TRAIN, f"init_from={published_bert}"
    outcome = cli(*words, "trainer.minutes=3", "hydra.run.dir=whole").ok()
    assert "of the 240 rows" in outcome.err and "about 3 minutes" in outcome.err
    budget = result_of("whole")["resolved"]["trainer.token_budget"]

    interrupt_once(monkeypatch, Optimizers, "step", 3)
    assert cli(*words, "trainer.minutes=3", "hydra.run.dir=broken").code == 130
    monkeypatch.setattr(tuning_plan, "_measure_speed", lambda *_: [1.0, 3.0])
    cli("train", "resume=broken").ok()
    cli(*words, f"trainer.token_budget={budget}", "hydra.run.dir=again").ok()
    assert same_weights("whole", "again") and same_weights("whole", "broken")
    assert "too few" in cli(*words, "trainer.minutes=0.1").ok().err


def test_uncertain_rows_come_first_after_one_of_each_class():
    uncertainty, targets = np.repeat([0.0, 0.4], 500), np.array([1] + [0] * 999)
    order = tuning_plan._most_uncertain_first(uncertainty, targets, seed=0)
    assert sorted(order) == list(range(1000)) and 0 in order[:2]
    assert (order[:400] >= 500).mean() > 0.98


@pytest.mark.parametrize(
    "words, context, max_length",
    [
        ([], 20, 1024),
        (["model.context=48"], 48, 1024),
        (["data.max_length=30"], 30, 30),
        (["data.max_length=2000"], 48, 2000),
    ],
)
def test_each_member_reads_as_much_as_it_can(words, context, max_length):
    publish("st")
    as_sentence_transformer("st", {}, max_seq_length=20)
    config = config_for("recipe=pretrained", "init_from=st", *words)
    assert (config.model.context, config.data.max_length) == (context, max_length)


def test_truncating_a_batch_equals_truncating_each_text(run):
    tokenizer, rng = Predictor.load(run).spec.tokenizer.cut_to(12), np.random.default_rng(0)
    for _ in range(20):
        rows = [rng.integers(99, size=length) for length in rng.integers(1, 30, size=3)]
        ids, lengths = truncate(*pad(rows), 12, tokenizer.tail)
        found = [row[:length].tolist() for row, length in zip(ids, lengths, strict=True)]
        assert found == [tokenizer.truncate(row).tolist() for row in rows]


def two_witnesses(rng, rows, encoder_skill):
    """Simulate two members with independent evidence, so that their logits are best summed."""
    targets = rng.integers(2, size=rows)

    def member(skill):
        log_odds = 2 * skill * (skill * (2 * targets - 1) + rng.normal(size=rows))
        logits = torch.tensor(np.stack([-log_odds, log_odds], axis=1) / 2)
        return SimpleNamespace(
            weights=[1.0, 1.0],
            val_logits=logits,
            linear=SimpleNamespace(val_logits=logits, scale=1),
        )

    return member(1.5), member(encoder_skill), Examples([range(200)] * rows, targets)


@pytest.mark.parametrize("rows", [100, 1500])
@pytest.mark.parametrize("encoder_skill", [0.7, 1.2])
def test_a_cascade_loses_little_accuracy_on_new_rows(rows, encoder_skill):
    rng = np.random.default_rng(0)
    linear, encoder, val = two_witnesses(rng, rows, encoder_skill)
    data = SimpleNamespace(val=val, task=get_task("classification"))
    data.row_loss_function = partial(TokenizedData.row_loss_function, data)
    assert not adds_nothing([linear, encoder], linear, data)
    cascade = fit_cascade([linear, encoder], data)

    linear, encoder, test = two_witnesses(rng, 50_000, encoder_skill)
    whole, lengths = linear.val_logits + encoder.val_logits, torch.full([len(test)], 200)
    right = [
        (logits.argmax(1).numpy() == test.targets).mean()
        for logits in (whole, cascade.blend(linear.val_logits, whole, lengths))
    ]
    assert right[0] - right[1] < 0.002
    assert (cascade.share(linear.val_logits, lengths) > 0).float().mean() < 0.7


def test_a_cascades_logits_are_continuous_across_its_threshold():
    log_odds = torch.linspace(0, 6, 601).unsqueeze(1)
    margins, mixed = torch.cat([0 * log_odds, log_odds], dim=1), torch.tensor([[3.0, 0.0]])
    blended = Cascade(1.0, 1 / (1 + math.exp(-3))).blend(margins, mixed, torch.ones(601))
    assert torch.equal(blended[:150], mixed.expand(150, 2))
    assert torch.equal(blended[301:], margins[301:])
    assert blended.diff(dim=0).abs().max() < 0.1
