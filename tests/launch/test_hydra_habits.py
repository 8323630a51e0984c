"""A command that Hydra users would type must work, or get a message with one that does."""

import html
import re
import shlex
import shutil
from pathlib import Path

import pytest
from support import TINY, in_new_process, result_of, same_weights

from sentilab.launch.compose import config_for

EXPERIMENT = "defaults:\n  - override /data: demo\ndata:\n  train_size: 80\n  test_size: 9\n"
SMALL = "tokenizer=trained", "recipe=transformer", "trainer.epochs=1"


def write_experiment(text):
    Path("mine/experiment").mkdir(parents=True)
    Path("mine/experiment/small.yaml").write_text(text)


def repeat(cli, run, *words):
    return cli("train", "--config-path", f"{run}/.hydra", "--config-name", "config", *words)


@pytest.mark.parametrize(
    "words", ["recipe=fast", "recipe=reference trainer.betas=[0.8,0.9]", "init_from=parent"]
)
def test_a_stored_config_repeats_its_run(cli, tiny_run, words):
    shutil.copytree(tiny_run, "parent")
    cli("train", *TINY, *words.split(), "hydra.run.dir=run").ok()
    assert "no effect" not in repeat(cli, "run", "hydra.run.dir=again").ok().err
    assert same_weights("run", "again")
    [compared] = cli("sentilab", "compare", "run", "again", "--json").json_lines()
    assert len(compared["groups"]) == 1


def test_a_sweeps_run_repeats_from_any_folder_and_with_other_seeds(cli, monkeypatch):
    rows = (f"note {n} is {('bad', 'good')[n % 2]},{n % 2}\n" for n in range(40))
    Path("${rows}.csv").write_text("text,label\n" + "".join(rows))
    cli("train", "-m", *SMALL, "data.path=${rows}.csv", "seed=5", "hydra.run.dir=sweep").ok()
    Path("elsewhere").mkdir(), monkeypatch.chdir("elsewhere")
    repeat(cli, "../sweep/0", "-m", "seed=5,6", "hydra.run.dir=again").ok()
    assert same_weights("../sweep/0", "again/0") and not same_weights("again/0", "again/1")
    repeat(cli, "../sweep/0", "recipe=linear").refused("single keys")


def test_both_of_the_reports_commands_repeat_a_run_with_a_config_dir(cli):
    write_experiment(f"# @package _global_\n{EXPERIMENT}")
    cli("train", "--config-dir", "mine", "experiment=small", *SMALL, "hydra.run.dir=run").ok()
    cli("sentilab", "report", "run").ok()
    stored, typed = re.findall("<pre>(train .*)</pre>", Path("run/report.html").read_text("utf-8"))
    cli(*shlex.split(html.unescape(typed)), "hydra.run.dir=typed").ok()
    shutil.rmtree("mine")
    cli(*shlex.split(html.unescape(stored)), "hydra.run.dir=stored").ok()
    assert same_weights("run", "typed") and same_weights("run", "stored")


def test_a_sweep_takes_hydra_run_dir_and_names_its_runs_in_tensorboard(cli):
    cli("train", "-m", *TINY, "trainer.lr=1e-2,1e-3", "hydra.run.dir=sweep").ok()
    curves = sorted(file.parent for file in Path("sweep").rglob("events.*"))
    assert {folder.as_posix() for folder in curves} == {
        "sweep/0/tensorboard/trainer.lr=0.01",
        "sweep/1/tensorboard/trainer.lr=0.001",
    }
    assert result_of("sweep/0")["name"] == "trainer.lr=0.01"


def test_a_plus_before_a_group_changes_nothing():
    assert config_for("+experiment=demo") == config_for("experiment=demo")


def test_info_shows_the_files_that_make_the_config():
    assert (
        "model/reference"
        in in_new_process("train", "experiment=full", "--info", "defaults").ok().out
    )


@pytest.mark.parametrize(
    "words, advice",
    [
        ("trainer.device=cuda:1", "CUDA_VISIBLE_DEVICES=1 train"),
        ("--config-name sampled", "train experiment=sampled"),
        ("--config-name mine", "needs --config-path"),
        ("--config-path nowhere", "does not exist"),
        ("--config-dir mine experiment=small", "# @package _global_"),
        ("--config-path mine/experiment --config-name small", "--config-dir DIR experiment=NAME"),
        ("model.hidden_size=8", "Did you mean model.d_model?"),
        ("model.num_head=8", "Did you mean model.num_heads?"),
        ("model.lr=0.1", "Did you mean trainer.lr?"),
        ("model.window_size=8", "lists them all"),
    ],
)
def test_an_unsupported_hydra_usage_is_refused_with_a_working_alternative(cli, words, advice):
    write_experiment(EXPERIMENT)
    cli("train", *words.split()).refused(advice)
