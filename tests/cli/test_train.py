import shlex
import subprocess
import sys
from pathlib import Path

import hydra
import pytest
import torch
from support import TINY, in_new_process, result_of, same_weights
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.metadata import (
    SESSION_START_INFO_TAG,
    parse_session_start_info_plugin_data,
)

from sentilab.runs.folder import RunFolder, new_folder


def test_the_demo_learns_word_order(demo_run, cli):
    result = result_of(demo_run)
    assert result["status"] == "finished"
    assert "synthetic" in result["data"]
    assert result["test_accuracy"] > 0.97
    texts = [
        "The plot was dull, but the cast was great.",
        "The plot was great, but the cast was dull.",
    ]
    answers = cli("predict", "--checkpoint", demo_run, "--json", *texts).json_lines()
    assert [answer["label"] for answer in answers] == ["positive", "negative"]


def test_a_piped_run_has_clean_logs_and_a_command_to_paste(cli):
    outcome = in_new_process("train", *TINY, "hydra.run.dir=my (first) run").ok()
    assert not {"\r", "\x1b"} & set(outcome.out + outcome.err)
    assert "95% interval" in outcome.out
    assert "ETA" in outcome.err
    assert "epoch 2/2" in Path("my (first) run/train.log").read_text()
    assert Path("my (first) run/.hydra/config.yaml").exists()
    pasted = shlex.split(outcome.out.splitlines()[-1].removeprefix("Try it"))
    assert cli(*pasted).ok().out.startswith(("positive", "negative"))


def test_tensorboard_has_curves_and_a_filled_hparams_row(tiny_run):
    events = EventAccumulator(str(tiny_run / "tensorboard")).Reload()
    assert {
        "train/loss",
        "train/accuracy",
        "train/learning_rate",
        "throughput/tokens_per_second",
        "epoch/val_accuracy",
    } <= set(events.Tags()["scalars"])
    [final] = events.Scalars("final/test_accuracy")
    assert final.value == pytest.approx(result_of(tiny_run)["test_accuracy"])
    row = events.PluginTagToContent("hparams")[SESSION_START_INFO_TAG]
    assert parse_session_start_info_plugin_data(row).hparams["model.d_model"].number_value == 16


def test_the_seed_decides_the_weights_and_never_the_rows(cli, tiny_run):
    cli("train", *TINY, "hydra.run.dir=same").ok()
    cli("train", *TINY, "seed=1", "hydra.run.dir=other").ok()
    assert same_weights(tiny_run, "same")
    assert not same_weights(tiny_run, "other")
    assert result_of("other")["fingerprints"] == result_of(tiny_run)["fingerprints"]


@pytest.mark.parametrize(
    "override, phrase",
    [
        ("model.num_heads=7", "does not divide"),
        ("data.train_size=99999", "more rows than"),
        ("data.test_size=99999", "more rows than"),
        ("trainer.epoch=3", "Did you mean trainer.epochs?"),
        ("epochs=3", "Did you mean trainer.epochs?"),
        ("+trainer.speed=3", "speed"),
        ("trainer.lr=fast", "trainer.lr"),
        ("trainer.lr=-1", "out of range"),
        ("trainer.lr=nan", "out of range"),
        ("trainer.batch_size=0", "out of range"),
        ("model.norm=mid", "post, pre"),
        ("recipe=quick", "fast"),
        ("model.kind=forest", "transformer, wide_and_deep"),
        ("task=other", "classification, multilabel"),
        ("seed=1,2", "add -m"),
        ("data.path=missing.csv", "missing.csv does not exist"),
        ("tokenizer.name=/no/such/folder", "neither a hub id"),
        ("reviews.csv", "KEY=VALUE"),
        pytest.param(
            "trainer.device=cuda",
            "no cuda device",
            marks=pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU"),
        ),
    ],
)
def test_impossible_settings_are_refused_before_anything_is_written(cli, override, phrase):
    outcome = cli("train", *TINY, override)
    outcome.refused(phrase)
    assert len(outcome.err.splitlines()) <= 2
    assert not Path("outputs").exists()


def test_a_wrong_imdb_path_never_falls_back(cli, monkeypatch):
    monkeypatch.setenv("IMDB_PATH", ".")
    cli("train", "experiment=sampled").refused("IMDB_PATH=. does not hold IMDB")


def test_a_used_run_folder_is_reported_finished_or_refused_and_stays_unchanged(cli, tiny_run):
    def contents():
        return {path: path.read_bytes() for path in tiny_run.rglob("*") if path.is_file()}

    before = contents()
    assert "already finished" in cli("train", *TINY, f"hydra.run.dir={tiny_run}").ok().err
    cli("train", *TINY, "seed=5", f"hydra.run.dir={tiny_run}").refused("seed is 0, not 5")
    cli("train", f"resume={tiny_run}", "seed=5").refused("keeps its config")
    assert contents() == before


def test_runs_of_the_same_second_get_their_own_folders(monkeypatch):
    monkeypatch.setattr("time.strftime", lambda _: "noon")
    assert len({new_folder("demo") for _ in range(3)}) == 3


@pytest.mark.parametrize("name", ["my data (2)", "a=b, c", "리뷰", "it's ${x}!", "[1] \\${y}"])
def test_paths_need_only_the_shells_quoting(cli, small_imdb, tmp_path, monkeypatch, name):
    monkeypatch.setenv("HOME", str(tmp_path))
    small_imdb.rename(tmp_path / name)
    folder = name.replace("$", "") + " run"
    sizes = "data.train_size=40", "trainer.epochs=0.1"
    cli("train", *TINY, *sizes, f"data.path=~/{name}", f"hydra.run.dir=~/{folder}").ok()
    assert RunFolder(tmp_path / folder).read_result().config.data.path == str(tmp_path / name)


def test_help_is_about_this_product_and_needs_no_torch():
    script = (
        "import sys; sys.modules['torch'] = None; from sentilab.cli.train import main; main(['-h'])"
    )
    assert "experiment=demo" in subprocess.check_output([sys.executable, "-c", script], text=True)


def test_a_run_is_composed_once(cli, monkeypatch):
    calls, compose = [], hydra.compose
    monkeypatch.setattr(hydra, "compose", lambda *a, **k: calls.append(a) or compose(*a, **k))
    notices = cli("train", *TINY, "recipe=nbsvm", "hydra.job.chdir=true").ok().err
    assert len(calls) == 1 and "hydra.job.chdir has no effect" in notices


def test_cfg_prints_the_config(cli):
    assert "d_model: 128" in cli("train", "experiment=full", "--cfg", "job").ok().out


def test_cfg_never_resumes(cli, tiny_run):
    cli("train", f"resume={tiny_run}", "--cfg", "job").refused("result.json")


def test_a_users_configs_are_found_and_never_silently_shadowed(cli):
    Path("mine/experiment").mkdir(parents=True)
    Path("mine/experiment/odd.yaml").write_text("# @package _global_\nseed: 77\n")
    assert "seed: 77" in cli("train", "-cd", "mine", "experiment=odd", "-c", "job").ok().out
    Path("mine/experiment/full.yaml").write_text("")
    cli("train", "-cd", "mine", "experiment=full").refused("would lose", "Rename")


def test_the_sampled_experiment_has_the_tutorials_sizes(cli, real_imdb):
    cli("train", "experiment=sampled", real_imdb, "trainer.epochs=0.02", "hydra.run.dir=run").ok()
    result = result_of("run")
    assert (result["parameters"], result["n_train"], result["n_test"]) == (4_303_618, 2000, 500)
    assert len(result["sentences"]) == 3
