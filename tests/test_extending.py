"""A new task or recipe is one file and its YAML."""

from pathlib import Path

import pytest
from support import TINY, TINY_LM, result_of

from sentilab import recipes, tasks

TASK = """
from sentilab.data.batches import Batch
from sentilab.tasks._language import LanguageModelling
from sentilab.tasks.causal_lm import NextToken

class SameToken(NextToken):
    name = "copying"

    def with_targets(self, batch):
        asked = super().with_targets(batch).targets >= 0
        return Batch(batch.ids, batch.lengths, batch.ids.where(asked, -1))

class Copying(LanguageModelling):
    def objective(self, context, config):
        return SameToken()

TASK = Copying()
"""
RECIPE = """
def train(context):
    model = context.new_model()
    for step in ("first", "train"):
        context.fit(step, context.config.trainer, model, context.train)
    return model
"""


@pytest.fixture
def add(monkeypatch):
    def add(package, name, source, yaml):
        Path("mine/recipe").mkdir(parents=True)
        Path(f"mine/{name}.py").write_text(source)
        Path(f"mine/recipe/{name}.yaml").write_text(f"# @package _global_\n{yaml}")
        path = [*package.__path__, str(Path("mine").absolute())]
        monkeypatch.setattr(package, "__path__", path)
        monkeypatch.setattr(package.__spec__, "submodule_search_locations", path)
        return "--config-dir=mine", f"recipe={name}", "hydra.run.dir=run"

    return add


def test_a_new_task(cli, add):
    own = add(tasks, "copying", TASK, "defaults: [gpt]\ntask: copying")
    cli("train", *TINY_LM, *own, "trainer.lr=0.03").ok()
    assert result_of("run")["test_loss"] < 1.5
    cli("sentilab", "report", "run").ok()
    cli("train", "task=other").refused("causal_lm", "copying")


def test_a_new_recipe(cli, add):
    cli(
        "train", *TINY, *add(recipes, "twice", RECIPE, "defaults: [fast]\nsteps: {pipeline: twice}")
    ).ok()
    assert list(result_of("run")["history"]) == ["first", "train"]
    cli("predict", "--checkpoint", "run", "good").ok()
