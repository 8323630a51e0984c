"""The tutorial's recipe needs only the core, and trains as the fuller recipe does."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from support import TINY, TINY_LM, result_of, weights_of
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.utils.data import DataLoader

from sentilab import Predictor, experiment
from sentilab.config import Config, DataConfig, ModelConfig, TokenizerConfig, TrainerConfig
from sentilab.data.splits import load_splits
from sentilab.launch.compose import config_for, plan
from sentilab.recipes.reference import reference
from sentilab.recipes.reference_run import extensions_needed
from sentilab.training.run_files import RunFiles
from sentilab.training.trainer import Trainer

CORE = {"config", "data", "model", "training", "utils", "errors", "metrics"}
EXAMPLE = Path(__file__).parents[2] / "examples" / "own_training_loop.py"
REFERENCE = [*TINY, "recipe=reference"]


def modules_loaded_by(code):
    listing = "\nimport json, sys; print(json.dumps(list(sys.modules)))"
    output = subprocess.check_output([sys.executable, "-c", code + listing], text=True)
    return json.loads(output.splitlines()[-1])


def outside_the_core(modules):
    ours = (name for name in modules if name.startswith("sentilab."))
    return {name for name in ours if name.split(".")[1] not in CORE}


@pytest.fixture
def calls(monkeypatch):
    """Return a list that gains an entry whenever a run calls the tutorial's recipe."""
    made = []
    monkeypatch.setattr(experiment, "reference", lambda *given: made.append(1) or reference(*given))
    return made


@pytest.fixture(scope="module")
def demo_data():
    return load_splits(DataConfig(source="demo", train_size=40, test_size=4)).without_test()


def test_importing_the_recipe_loads_at_most_60_modules_and_no_extension():
    modules = modules_loaded_by("import sentilab.recipes.reference")
    assert outside_the_core(modules) == {"sentilab.recipes", "sentilab.recipes.reference"}
    assert len([name for name in modules if name.split(".")[0] == "sentilab"]) <= 60


@pytest.mark.parametrize("name", ["sampled", "full"])
def test_the_tutorials_experiments_use_the_reference_recipe(cli, calls, small_imdb, name):
    sizes = "data.train_size=32", "data.test_size=8", "trainer.epochs=1"
    cli("train", f"experiment={name}", f"data.path={small_imdb}", "tokenizer=trained", *sizes).ok()
    assert len(calls) == 1


def test_the_reference_recipe_can_be_called_as_a_plain_function(demo_data):
    config = Config(
        tokenizer=TokenizerConfig("trained"),
        model=ModelConfig(d_model=16),
        trainer=TrainerConfig(epochs=4, lr=0.01, device="cpu"),
    )
    trained = reference(demo_data, config, RunFiles(Path("last.pt"), Path("curves")))
    assert trained.history[-1]["train_loss"] < trained.history[0]["train_loss"]
    saved = torch.load("last.pt", weights_only=True)["model"]
    torch.testing.assert_close(saved, trained.model.state_dict())
    logged = EventAccumulator("curves").Reload().Tags()["scalars"]
    assert {"train/loss", "train/accuracy"} <= set(logged)


@pytest.mark.parametrize(
    "settings",
    [
        "",
        "data.keep_padding=true data.max_length=80",  # Texts this long are packed.
        "data.val_size=30 trainer.keep=best trainer.accumulation=3 steps.logit_adjustment=1",
        "model.window=4 model.pooling=attention model.positions=relative trainer.embedding_lr=0.1",
    ],
)
def test_the_core_and_the_fuller_recipe_give_the_same_losses_weights_and_result(
    cli, calls, monkeypatch, settings
):
    words = "experiment=demo", "recipe=reference", "data.train_size=70", "data.test_size=20"
    words += "trainer.epochs=2", "trainer.device=cpu", *settings.split()
    cli("train", *words, "hydra.run.dir=core").ok()
    monkeypatch.setattr(experiment, "extensions_needed", lambda *_: ["a test"])
    cli("train", *words, "hydra.run.dir=fuller").ok()
    assert len(calls) == 1

    core, fuller = result_of("core"), result_of("fuller")
    for ours, theirs in zip(core["history"]["train"], fuller["history"]["train"], strict=True):
        assert ours == pytest.approx(theirs, abs=1e-6)
    for name in ("resolved", "warnings", "decision", "parameters", "test_accuracy"):
        assert core[name] == fuller[name]
    torch.testing.assert_close(weights_of("core"), weights_of("fuller"))
    curves = (EventAccumulator(f"{run}/tensorboard").Reload().Tags() for run in ("core", "fuller"))
    assert len({frozenset(tags["scalars"]) for tags in curves}) == 1


@pytest.mark.parametrize(
    "word",
    [
        "model.lsa_width=4",
        "model.ffn=moe",
        "trainer.epochs=null",
        "trainer.token_masking=0.1",
        "trainer.class_weights=true",
    ],
)
def test_a_key_that_needs_an_extension_goes_to_the_fuller_recipe_with_a_notice(cli, calls, word):
    assert f"reference.py lacks {word}" in cli("train", *REFERENCE, word).ok().err
    assert not calls


def test_weighted_rows_and_other_tasks_need_an_extension(demo_data):
    config = config_for("recipe=reference")
    weighted = replace(demo_data.train, weights=np.linspace(0.5, 1.5, len(demo_data.train)))
    assert extensions_needed(config, replace(demo_data, train=weighted)) == ["weighted rows"]
    assert extensions_needed(replace(config, task="regression"), demo_data) == ["task=regression"]


def test_only_the_ladders_first_rung_needs_no_extension(demo_data):
    first, *others = plan(["sweep=ladder"]).jobs
    assert extensions_needed(first.config, demo_data) == []
    assert all(extensions_needed(job.config, demo_data) for job in others)


@pytest.mark.parametrize(
    "words",
    [
        TINY,
        REFERENCE,
        [*TINY, "recipe=best", "model.gate=true", "steps.pretrain.token_budget=500"],
        [*TINY_LM, "recipe=gpt"],
    ],
    ids=["fast", "reference", "best", "gpt"],
)
def test_the_trainer_gets_every_recipes_batches_from_a_data_loader(cli, monkeypatch, words):
    loaders, fit = [], Trainer.fit

    def recording(trainer, model, objective, loader, *rest, **options):
        loaders.append(type(loader))
        return fit(trainer, model, objective, loader, *rest, **options)

    monkeypatch.setattr(Trainer, "fit", recording)
    cli("train", *words).ok()
    assert set(loaders) == {DataLoader}


def test_a_reference_run_and_its_checkpoint_predict_alike_without_datasets_or_transformers(cli):
    cli("train", *REFERENCE, "hydra.run.dir=run").ok()
    paths = "run", "run/checkpoints/train.pt"
    saved, midway = (Predictor.load(path).predict("Not good.") for path in paths)
    assert saved == midway
    predicting = "from sentilab.cli.predict import main; assert not main(['--checkpoint=run', 'a'])"
    assert not {"datasets", "transformers"} & set(modules_loaded_by(predicting))


@pytest.mark.slow
def test_the_tutorials_model_learns_real_reviews(cli, calls, real_imdb):
    """Use a higher learning rate and less text than the tutorial, to learn within a minute."""
    shorter = "data.train_size=8000", "data.test_size=2000", "data.max_length=64"
    quicker = "data.truncation=ends", "trainer.lr=1e-3", "trainer.epochs=2"
    cli("train", "experiment=sampled", real_imdb, *shorter, *quicker, "hydra.run.dir=run").ok()
    result = result_of("run")
    assert (len(calls), result["parameters"]) == (1, 4_303_618)
    assert result["test_accuracy"] > 0.66  # A guess gets 0.5, give or take 0.02.


@pytest.mark.slow
def test_the_example_learns_real_reviews_with_the_core_alone(real_imdb, monkeypatch):
    monkeypatch.setenv("IMDB_PATH", real_imdb.removeprefix("data.path="))
    code = EXAMPLE.read_text("utf-8") + "assert correct / len(test) > 0.8"
    assert outside_the_core(modules_loaded_by(code)) == set()
