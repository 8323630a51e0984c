import errno
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from support import (
    ALONE,
    TINY,
    command_line,
    interrupt_once,
    position,
    result_of,
    same_weights,
    wait_for,
)

from sentilab.recipes.store import Store
from sentilab.runs.folder import RunFolder
from sentilab.training.scoring import Validation
from sentilab.training.trainer import Trainer

# This run has dropout, accumulation and a schedule, and is long enough to be interrupted.
LONG = [*TINY, "model.dropout=0.1", "model.attention_dropout=0.1", "trainer.epochs=3"]
LONG += ["data.train_size=400", "trainer.batch_size=4", "trainer.accumulation=2"]


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")
@pytest.mark.slow
def test_every_kind_of_stop_resumes_to_the_same_bits(cli):
    often = "trainer.checkpoint_minutes=0.001"
    cli("train", *LONG, often, "hydra.run.dir=unbroken").ok()
    arguments, reached = [*LONG, often, "hydra.run.dir=broken run"], 0
    for stop in (signal.SIGINT, signal.SIGKILL, signal.SIGTERM):
        process = subprocess.Popen(
            command_line("train", *arguments), stderr=subprocess.PIPE, text=True
        )
        wait_for(lambda: position("broken run") > reached, process)  # noqa: B023
        process.send_signal(stop)
        notices = process.communicate()[1]
        reached = position("broken run")
        assert reached < 135
        if stop != signal.SIGKILL:
            assert process.returncode == 128 + stop
            assert result_of("broken run")["status"] == "interrupted"
            assert "Traceback" not in notices
            arguments = shlex.split(notices.splitlines()[-1])[1:]
    assert arguments == ["resume=broken run"]
    cli("train", *arguments).ok()
    assert same_weights("unbroken", "broken run")
    assert result_of("unbroken")["history"] == result_of("broken run")["history"]


def test_a_run_resumes_from_within_each_of_its_stages(cli, small_imdb, monkeypatch):
    settings = [*ALONE, *TINY, f"data.path={small_imdb}", "data.train_size=80"]
    settings += ["steps.pretrain.token_budget=1", "steps.linear_probe=true"]
    cli("train", *settings, "hydra.run.dir=unbroken").ok()

    arguments = [*settings, "hydra.run.dir=broken"]
    stops = [(Trainer, "_update", 3), (Store, "prepare", 1), (Trainer, "_update", 2)]
    stops += [(Validation, "__call__", 3), (Store, "prepare", 2)]
    for stop in stops:
        with monkeypatch.context() as patch:
            interrupt_once(patch, *stop)
            assert cli("train", *arguments).code == 130
        arguments = ["resume=broken"]
    cli("train", *arguments).ok()
    assert same_weights("unbroken", "broken")
    assert list(result_of("broken")["history"]) == ["pretrain", "train"]


def test_resume_needs_no_environment_and_notices_changed_data(cli, small_imdb, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("IMDB_PATH", str(small_imdb))
        interrupt_once(patch, Trainer, "_update", 2)
        cli("train", "tokenizer=trained", "trainer.epochs=1", "hydra.run.dir=run")
    train, test = (next(small_imdb.rglob(f"{split}-*")) for split in ("train", "test"))
    original = train.read_bytes()
    train.write_bytes(test.read_bytes())
    cli("train", "resume=run").refused("data has changed")
    train.write_bytes(original)
    cli("train", "resume=run").ok()


def test_a_non_finite_loss_keeps_the_last_good_checkpoint(cli, monkeypatch):
    update = Trainer._update

    def poisoned(trainer, batch):
        if trainer.state.global_step == 12:
            trainer.model.head.bias.data.fill_(torch.inf)
        return update(trainer, batch)

    monkeypatch.setattr(Trainer, "_update", poisoned)
    cli("train", *TINY, "hydra.run.dir=run").refused("no longer finite", "checkpoint is kept")
    assert (result_of("run")["status"], position("run")) == ("failed", 9)
    [answer] = cli(
        "predict", "--checkpoint", "run/checkpoints/train.pt", "--json", "good"
    ).json_lines()
    assert 0.5 <= answer["confidence"] <= 1


def test_a_full_disk_keeps_the_last_good_checkpoint(cli, tiny_run, monkeypatch):
    def filling(descriptor):
        if Path("run/checkpoints/train.pt").exists():
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", filling)
        cli("train", *TINY, "hydra.run.dir=run").refused("disk is full", "train resume=run")
    assert position("run") == 9
    assert not list(Path("run").rglob("*.partial"))
    cli("train", "resume=run").ok()
    assert same_weights("run", tiny_run)


def test_two_processes_never_share_a_folder(cli, tiny_run):
    with RunFolder(tiny_run).hold_lock():
        cli("train", f"resume={tiny_run}").refused("Another process")
