"""A new member, recipe, task or metric is its own code and one line in a dictionary."""

import numpy as np
import pytest
import torch
from support import TINY, TINY_LM, result_of

from sentilab import Predictor
from sentilab.config import keys_like
from sentilab.data.batches import Batch
from sentilab.ensemble.ensemble import MEMBERS
from sentilab.ensemble.member import Member
from sentilab.metrics import METRICS, Metric
from sentilab.model.layouts import padding_mask
from sentilab.recipes.recipe import Record, reads
from sentilab.recipes.registry import RECIPES
from sentilab.recipes.stages.ensembling import FittedMember, fit_ensemble, stack_members, val_logits
from sentilab.recipes.stages.linear_member import LINEAR_SETTINGS, fit_linear
from sentilab.recipes.stages.members import new_member, train_member
from sentilab.tasks import TASKS
from sentilab.tasks.answers import Answers
from sentilab.tasks.classification import Classification
from sentilab.tasks.language import LanguageTask
from sentilab.tasks.token_targets import IGNORE_INDEX, NextToken


class NaiveBayes(Member):
    def __init__(self, config, tokenizer, classes):
        super().__init__()
        self.register_buffer("log_shares", torch.zeros(tokenizer.vocab_size, classes))

    def forward(self, ids, lengths):
        return (self.log_shares[ids] * padding_mask(ids, lengths).unsqueeze(-1)).sum(dim=1)


@reads(LINEAR_SETTINGS)
def with_naive_bayes(data, config, store):
    counts = np.ones((data.tokenizer.vocab_size, len(data.labels)))
    for ids, target in zip(data.train.tokens, data.train.targets, strict=True):
        np.add.at(counts[:, target], ids, 1)
    model = NaiveBayes(config.model, data.tokenizer, len(data.labels))
    model.log_shares.copy_(torch.from_numpy(np.log(counts / counts.sum(axis=0))))
    bayes = FittedMember("bayes", model, val_logits(model, data), Record())
    priors = {"linear": (0.5, 100.0), "bayes": (0.5, 100.0)}
    members = stack_members([fit_linear(data, config, store), bayes], priors, data)
    return fit_ensemble(members, data, config)


@pytest.mark.slow
def test_a_new_member_in_a_new_recipe_is_trained_explained_reported_and_exported(cli, monkeypatch):
    monkeypatch.setitem(MEMBERS, "bayes", NaiveBayes)
    monkeypatch.setitem(RECIPES, "with_bayes", with_naive_bayes)
    words = *TINY, "recipe=linear", "model.kind=with_bayes", "hydra.run.dir=run"
    assert "trainer.epochs has no effect" in cli("train", *words).ok().err

    predictor = Predictor.load("run")
    [both] = predictor.predict("The plot was great.")
    assert predictor.explain(both.text)
    cli("sentilab", "report", "run").ok()
    cli("sentilab", "export", "run").ok()
    [exported] = Predictor.load("run/export").predict(both.text)
    assert exported.confidence == pytest.approx(both.confidence, abs=1e-4)
    predictor.model.members["bayes"].log_shares.zero_()
    assert predictor.predict(both.text)[0].confidence != pytest.approx(both.confidence, abs=1e-3)


class BagOfWords(Member):
    def __init__(self, config, tokenizer, classes):
        super().__init__()
        self.weights = torch.nn.Embedding(tokenizer.vocab_size, classes)
        torch.nn.init.zeros_(self.weights.weight)
        self.bias = torch.nn.Parameter(torch.zeros(classes))

    def forward(self, ids, lengths):
        return self.bias + (self.weights(ids) * padding_mask(ids, lengths).unsqueeze(-1)).sum(dim=1)


@reads(keys_like("trainer.*"))
def bag_of_words(data, config, store):
    model = new_member("bag", data, config)
    member = train_member("bag", model, data.train, config.trainer, data, config, store)
    return fit_ensemble([member], data, config)


def test_a_new_member_learns_by_gradients_and_its_checkpoint_predicts(cli, monkeypatch):
    monkeypatch.setitem(MEMBERS, "bag", BagOfWords)
    monkeypatch.setitem(RECIPES, "bag", bag_of_words)
    cli("train", *TINY, "recipe=transformer", "model.kind=bag", "hydra.run.dir=run").ok()
    first, last = result_of("run")["history"]["train"]
    assert last["train_loss"] < first["train_loss"]
    [saved], [midway] = (
        Predictor.load(path).predict("Great.") for path in ("run", "run/checkpoints/train.pt")
    )
    assert saved.label == midway.label
    cli("sentilab", "report", "run").ok()


class Contrary(Classification):
    """This task answers with the least likely class."""

    def decide(self, probabilities):
        return probabilities.argmin(-1)


def test_a_new_task_decides_in_training_predicting_and_evaluating(cli, monkeypatch, tiny_run):
    monkeypatch.setitem(TASKS, "contrary", Contrary())
    cli("train", *TINY, "task=contrary", "hydra.run.dir=run").ok()
    accuracy = pytest.approx(1 - result_of(tiny_run)["test_accuracy"])
    assert result_of("run")["test_accuracy"] == accuracy
    assert cli("sentilab", "evaluate", "run", "--json").json_lines()[0]["accuracy"] == accuracy
    usual, contrary = (Predictor.load(run).predict("Great.")[0] for run in (tiny_run, "run"))
    assert usual.label != contrary.label


class BrierAnswers(Answers):
    def row_scores(self, metric):
        if metric == "brier":
            return np.square(self.probabilities - np.eye(2)[self.targets]).sum(axis=1)
        return super().row_scores(metric)

    def scores(self, split):
        return super().scores(split) | {f"{split}_brier": self.row_scores("brier").mean()}


class Forecasting(Classification):
    metrics = ("brier", "loss")
    answers_type = BrierAnswers


def test_a_new_metric_is_stored_and_ranks_a_sweep(cli, monkeypatch):
    monkeypatch.setitem(METRICS, "brier", Metric("Brier score", is_error=True))
    monkeypatch.setitem(TASKS, "forecasting", Forecasting())
    words = *TINY, "task=forecasting", "trainer.lr=1e-9,0.01", "hydra.sweep.dir=sweep"
    words += ("data.val_size=30",)
    assert "Validation Brier score" in cli("train", "-m", *words).ok().out
    [ranking] = cli("sentilab", "compare", "sweep", "--rank", "--json").json_lines()
    best, other = (group["val_brier"]["mean"] for group in ranking["groups"])
    assert best < other
    cli("sentilab", "report", "sweep").ok()
    cli("sentilab", "report", "sweep/0").ok()


class SameToken(NextToken):
    def add_targets(self, batch):
        asked = super().add_targets(batch).targets != IGNORE_INDEX
        return Batch(batch.ids, batch.lengths, batch.ids.where(asked, IGNORE_INDEX))


class Copying(LanguageTask):
    def targets(self, tokenizer, train, config):
        return SameToken()


def test_a_new_language_model_task_can_be_trained(cli, monkeypatch):
    monkeypatch.setitem(TASKS, "copying", Copying())
    words = "recipe=gpt", "task=copying", "trainer.lr=0.03", "hydra.run.dir=run"
    cli("train", *TINY_LM, *words).ok()
    assert result_of("run")["test_loss"] < 1.5
    cli("sentilab", "report", "run").ok()
