import json
import shlex
from pathlib import Path

import pytest
import torch
from support import TINY, interrupt_once, result_of, same_weights

from sentilab import experiment
from sentilab.config.schema import Config, SearchConfig
from sentilab.launch.compose import group_options, plan
from sentilab.launch.search import trials as search
from sentilab.launch.search.record import SearchRecord, Trial
from sentilab.launch.search.space import build_search_space
from sentilab.recipes.stages.fitted_ensemble import FittedEnsemble
from sentilab.training.trainer import Trainer

WITH_ROWS = [*TINY, "data.val_size=32"]
QUICK = "experiment=demo", "recipe=nbsvm", "data.train_size=300", "data.test_size=40"


def trials_of(folder):
    return json.loads(Path(folder, "search.json").read_text())["trials"]


def test_the_first_trial_has_the_default_settings_and_only_the_winner_is_tested(cli, monkeypatch):
    cli("train", *WITH_ROWS, "hydra.run.dir=default").ok()
    tests, test = [], FittedEnsemble.test
    monkeypatch.setattr(FittedEnsemble, "test", lambda *a: tests.append(1) or test(*a))
    words = *WITH_ROWS, "search.trials=4", "hydra.run.dir=search"
    outcome = cli("train", *words).ok()
    trials, winner = trials_of("search"), result_of("search/winner")
    assert len(tests) == 1 and len(trials) == 4
    assert trials[0]["score"] == result_of("default")["val_loss"]
    assert winner["val_loss"] == min(trial["score"] or 9 for trial in trials)
    assert winner["fingerprints"] == result_of("default")["fingerprints"]
    assert not list(Path("search/trials").rglob("test_*"))

    command = shlex.split(outcome.out.rpartition("Repeat it")[2])
    cli(*command, "hydra.run.dir=again").ok()
    assert same_weights("again", "search/winner")
    assert result_of("again")["test_accuracy"] == winner["test_accuracy"]
    [scores] = cli("sentilab", "evaluate", "search", "--json").json_lines()
    assert scores["accuracy"] == winner["test_accuracy"]
    [ranks] = cli("sentilab", "compare", "search", "again", "--json").json_lines()
    assert [group["runs"] for group in ranks["groups"]] == [[str(Path("search/winner")), "again"]]
    files = cli("sentilab", "report", "search", "--plots", "pdf").ok().out.splitlines()
    assert "Which settings mattered" in Path(files[0]).read_text(encoding="utf-8")
    assert Path("search/report_plots/importance.pdf").read_bytes().startswith(b"%PDF")


def test_a_stopped_search_ends_as_an_unbroken_one_and_can_be_extended(cli, monkeypatch):
    cli("train", *QUICK, "search.trials=4", "hydra.run.dir=whole").ok()
    with monkeypatch.context() as patch:
        interrupt_once(patch, experiment, "fit", 2)
        cli("train", *QUICK, "search.trials=3", "hydra.run.dir=cut").refused("train resume=cut")
    cli("predict", "--checkpoint", "cut", "good").refused("no winner yet")
    cli("train", "resume=cut").ok()
    assert len(trials_of("cut")) == 3
    cli("train", *QUICK, "search.trials=4", "hydra.run.dir=cut").ok()
    for one, other in zip(trials_of("cut"), trials_of("whole"), strict=True):
        assert (one["values"], one["loss"]) == (other["values"], other["loss"])
    assert same_weights("cut/winner", "whole/winner")
    cli("train", *QUICK, "search.trials=4", "seed=1", "hydra.run.dir=cut").refused("another search")
    cli("train", *QUICK, "hydra.run.dir=cut").refused("in the way")


def test_a_poor_trial_is_pruned_and_a_broken_one_is_passed_over(cli, monkeypatch):
    monkeypatch.setattr(search, "UNPRUNED_TRIALS", 1)
    steps, update = [], Trainer._update
    monkeypatch.setattr(Trainer, "_update", lambda *a: steps.append(a[0].config.lr) or update(*a))
    space = "search=none", "search.space.trainer.lr=1e-9,1e30", "trainer.embedding_lr=0"
    words = "search.trials=3", "trainer.metric=loss", "hydra.run.dir=search"
    cli("train", *TINY, "data.train_size=800", "data.val_size=200", *space, *words).ok()
    states = {trial["values"]["trainer.lr"]: trial["state"] for trial in trials_of("search")}
    assert states == {5e-3: "finished", 1e-9: "pruned", 1e30: "failed"}
    assert steps.count(1e-9) == steps.count(5e-3) / 2


@pytest.mark.parametrize(
    "error",
    [
        MemoryError(),
        torch.OutOfMemoryError("CUDA out of memory."),
        RuntimeError("DefaultCPUAllocator: can't allocate memory"),
    ],
)
def test_a_trial_that_runs_out_of_memory_fails_alone(cli, monkeypatch, error):
    fit = experiment.fit

    def fit_or_fail(config, *arguments):
        if config.steps.linear_cost == 2:
            raise error
        return fit(config, *arguments)

    monkeypatch.setattr(experiment, "fit", fit_or_fail)
    space = "search=none", "search.space.steps.linear_cost=2,3"
    outcome = cli("train", *QUICK, *space, "search.trials=3", "hydra.run.dir=search").ok()
    states = {t["values"]["steps.linear_cost"]: t["state"] for t in trials_of("search")}
    assert states == {1: "finished", 2: "failed", 3: "finished"}
    assert "ran out of memory. Lower" in outcome.err
    cli("train", *QUICK, "steps.linear_cost=2").refused("ran out of memory. Lower")


def test_no_settings_are_tried_twice(cli):
    space = "search.space.steps.linear_cost=1,2", "search.space.trainer.class_weights=true,false"
    outcome = cli("train", *QUICK, *space, "search.trials=9", "hydra.run.dir=search").ok()
    tried = [tuple(trial["values"].values()) for trial in trials_of("search")]
    assert len(tried) == len(set(tried)) == 4
    assert "ends early" in outcome.err and result_of("search/winner")["test_accuracy"]


def test_a_search_stops_at_its_time_limit_and_can_use_folds(cli):
    cli("train", *QUICK, "search.minutes=1e-5", "data.folds=2", "hydra.run.dir=search").ok()
    [trial] = trials_of("search")
    assert trial["score"] == result_of("search/winner")["val_loss"]
    assert len(trial["curve"]) == 2


@pytest.mark.parametrize("metric", ["accuracy", "macro_f1"])
def test_a_typed_metric_chooses_the_winner(cli, metric):
    words = *QUICK, "search.trials=2", "hydra.run.dir=search"
    cli("train", *words, f"trainer.metric={metric}").ok()
    best = max(trial["score"] for trial in trials_of("search"))
    assert best == result_of("search/winner")[f"val_{metric}"]
    cli("train", *words).refused("another search")


def test_overrides_stay_fixed_and_yaml_can_change_the_search_space():
    Path("mine/search").mkdir(parents=True)
    Path("mine/search/own.yaml").write_text("defaults: [linear]\nspace: {model.d_model: [8, 16]}")
    words = "search.trials=2", "trainer.class_weights=true", "search=own"
    planned = plan([*words, f"hydra.searchpath=[file://{Path('mine').absolute()}]"])
    assert build_search_space(planned, {}).keys() == {"steps.linear_cost", "model.d_model"}


@pytest.mark.parametrize("recipe", sorted(set(group_options("recipe")) - {"pretrained", "encoder"}))
def test_each_recipe_has_a_search_space(recipe):
    assert build_search_space(plan([f"recipe={recipe}", "search.trials=2"]), {})


@pytest.mark.parametrize(
    "word, cause",
    [
        ("search.trials=0", "out of range"),
        ("search.trial=3", "Did you mean search.trials"),
        ("search.space.steps.linear_cots=1,2", "Did you mean steps.linear_cost"),
        ("search.space.trainer.lr=1e-3,1e-2", "would repeat one run"),
        ("search.space.data.seed=1,2", "would not compare"),
        ("search.space.steps.linear_cost=2", "is no range"),
        ("search.space.steps.linear_cost=interval(2,1)", "is no range"),
        ("search.space.steps.linear_cost=interval(-1,1)", "out of range"),
        ("search.space.steps.linear_cost=low,high", "low"),
        ("data.val_size=0", "needs validation rows"),
        ("search=none", "nothing left"),
        ("-m", "does not go with a sweep"),
    ],
)
def test_a_search_that_cannot_work_is_refused_before_it_starts(cli, word, cause):
    cli("train", *QUICK, "search.trials=2", word).refused(cause)
    assert not Path("outputs").exists()


def test_few_validation_rows_are_replaced_by_folds(cli):
    cli("train", *QUICK, "data.train_size=60", "search.trials=2", "hydra.run.dir=search").ok()
    assert len(result_of("search/winner")["folds"]) == 5


def simulated_search(seed, trials, score):
    """Run the search's own proposals against a formula. A score of None is a failure."""
    keys = "model.dropout", "model.ffn_dropout", "trainer.warmup", "trainer.token_masking"
    space = SearchConfig(space=dict.fromkeys(keys, "interval(0.0,0.9)"))
    record = SearchRecord(Config(seed=seed), [], {}, space, "loss")
    values = dict.fromkeys(keys, 0.1)
    with search._quiet_optuna():
        for _ in range(trials):
            loss = score(values)
            record.trials.append(Trial(values, "failed" if loss is None else "finished", loss))
            _, values = search._propose(record)
    return record


def test_a_search_learns_to_avoid_settings_that_fail():
    def loss(values):  # The loss improves right up to the point from which trials fail.
        return None if values["model.dropout"] > 0.3 else 1 - values["model.dropout"]

    late = [trial for seed in range(5) for trial in simulated_search(seed, 30, loss).trials[15:]]
    # Random proposals would fail two times in three.
    assert sum(trial.state == "failed" for trial in late) < 0.4 * len(late)


def test_a_short_search_finds_the_one_key_that_mattered():
    records = (simulated_search(seed, 12, lambda v: v["trainer.warmup"]) for seed in range(10))
    firsts = [next(iter(search._importances(record))) for record in records]
    assert firsts.count("trainer.warmup") >= 8
