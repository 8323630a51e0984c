"""submitit's local executor stands in for SLURM."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import TINY, command_line, position, result_of, same_weights, wait_for

from sentilab.launch.compose import plan

pytest.importorskip("submitit", reason="needs the slurm extra")


@pytest.mark.skipif(sys.platform != "linux", reason="finds the job in /proc")
@pytest.mark.slow
def test_a_preempted_job_is_queued_again_and_resumes(cli):
    long = *TINY, "trainer.epochs=15"
    command = command_line("train", *long, "cluster=local", "hydra.sweep.dir=sweep")
    sweep = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    wait_for(lambda: position("sweep/0"), sweep)
    [controller] = (folder.name for folder in Path("sweep/.submitit").glob("[0-9]*"))
    job = int(Path(f"/proc/{controller}/task/{controller}/children").read_text())
    for sent_by_slurm in (signal.SIGTERM, signal.SIGUSR2):
        os.kill(job, sent_by_slurm)
    cli("train", *long, "hydra.run.dir=unbroken").ok()
    leaderboard, notices = sweep.communicate(timeout=200)
    assert sweep.returncode == 0, notices
    assert "Validation" in leaderboard
    log = Path("sweep/0/train.log").read_text()
    assert log.index("Interrupted.") < log.index("Resuming train at step")
    assert result_of("sweep/0")["status"] == "finished"
    assert same_weights("sweep/0", "unbroken")


SPY = """
import os, pathlib, torch

class Spy(torch.optim.SGD):
    def step(self):
        if "SUBMITIT_EXECUTOR" in os.environ:
            pathlib.Path("seen").write_text(os.environ.get("CUDA_VISIBLE_DEVICES", "all"))
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "visible, words, expected",
    [(None, [], "all"), ("3,1", ["hydra.launcher.gpus_per_node=1"], "3")],
)
def test_a_local_job_sees_the_gpus_that_train_sees(cli, monkeypatch, visible, words, expected):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    Path("gpu_spy.py").write_text(SPY)
    spied = "recipe=reference", "trainer.optimizer=gpu_spy.Spy", "--allow-code"
    cli("train", *TINY, *spied, "cluster=local", *words).ok()
    assert Path("seen").read_text() == expected


def fake_slurm(monkeypatch, sbatch):
    Path("bin").mkdir()
    for name in ("srun", "sbatch"):
        Path("bin", name).write_text(f"#!/bin/sh\n{sbatch}\n")
        Path("bin", name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path('bin').absolute()}{os.pathsep}{os.environ['PATH']}")


def test_the_slurm_config_becomes_a_job_array_on_a_machine_without_a_gpu(cli, monkeypatch):
    fake_slurm(monkeypatch, 'cp "$1" submitted.sh; echo "invalid partition" >&2; exit 1')
    gpu = "trainer.device=cuda", "hydra.launcher.gpus_per_node=1", "hydra.launcher.partition=big"
    outcome = cli("train", *TINY, "cluster=slurm", "seed=0,1,2", *gpu)
    outcome.refused("cluster refused", "invalid partition")
    script = Path("submitted.sh").read_text()
    for option in ("array=0-2", "partition=big", "gpus-per-node=1", "signal=USR2@120", "time=240"):
        assert f"#SBATCH --{option}" in script


def test_without_slurm_nothing_is_started(cli, monkeypatch):
    monkeypatch.setenv("PATH", "")
    cli("train", *TINY, "cluster=slurm").refused("no srun", "cluster=local")
    assert not Path("outputs").exists()


def test_a_cluster_can_be_combined_with_a_preset_sweep():
    assert len(plan(["sweep=learning_rate", "cluster=slurm"]).jobs) == 6
