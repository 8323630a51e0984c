"""These tests train in two CPU processes that communicate over loopback."""

import os
import re
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from support import (
    TINY,
    TINY_LM,
    command_line,
    in_new_process,
    position,
    result_of,
    same_weights,
    wait_for,
    weights_of,
)

from sentilab.launch import workers
from sentilab.parallel import collectives
from sentilab.training.trainer import Trainer

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals and loopback names")

# 145 training rows leave a last batch of one, so that the second process goes without.
EXACT = ["trainer.precision=fp32", "data.train_size=165", "data.val_size=20", "data.test_size=501"]
RANDOM_CHANGES = ["trainer.token_masking=0.1", "trainer.batch_size=8", "trainer.accumulation=2"]
EXACT += ["model.ffn=gelu"]  # At ReLU's kink, a rounding error can switch a unit on.
NO_DROPOUT = ["model.pooling_dropout=0"]
TWO = "trainer.devices=2"


def assert_alike(one, other):
    a, b = weights_of(one), weights_of(other)
    # The bias of the keys has no true gradient, so Adam turns its rounding errors into steps.
    names = [name for name in a if not name.endswith("qkv.bias")]
    torch.testing.assert_close([a[n] for n in names], [b[n] for n in names], atol=1e-4, rtol=0)
    for figure in ("train_loss", "val_loss", "test_loss", "val_accuracy", "test_accuracy"):
        assert result_of(one)[figure] == pytest.approx(result_of(other)[figure], abs=1e-5)


def worker_of(run):
    return int(re.findall(r"has the pid (\d+)", Path(run, "train.log").read_text())[-1])


def test_two_processes_match_one_and_score_each_test_row_once(cli):
    lines = (
        f"{'word ' * (n % 3 * 50)}{n} {word}\t{word}"  # Some texts are long enough for snippets.
        for n, word in enumerate(["good", "bad"] * 333)
    )
    Path("own.tsv").write_text("\n".join(["text\tlabel", *lines]))
    settings = (
        *TINY,
        *EXACT,
        *RANDOM_CHANGES,
        *NO_DROPOUT,
        "trainer.snippets=0.5",
        "data.path=own.tsv",
    )
    cli("train", *settings, "hydra.run.dir=one").ok()
    outcome = cli("train", *settings, TWO).ok()
    [two] = Path("outputs").iterdir()
    assert_alike("one", two)
    assert outcome.out.count("Test accuracy") == 1
    assert (result_of(two)["processes"], result_of(two)["n_test"]) == (2, 501)
    alone, shared = (np.load(Path(run, "test_predictions.npz")) for run in ("one", two))
    assert shared["probabilities"].shape == (501, 2)
    np.testing.assert_allclose(shared["probabilities"], alone["probabilities"], atol=1e-4)
    events = [len(list(Path(run).rglob("events.out.*"))) for run in ("one", two)]
    assert events[0] == events[1]


@pytest.mark.slow
def test_a_masked_model_in_two_processes_matches_one_and_both_leave_together(cli, monkeypatch):
    destroy = torch.distributed.destroy_process_group

    def as_with_nccl():  # With NCCL, this call returns only once the other process has made it too.
        assert psutil.Process(worker_of("two")).wait(timeout=100) == 0
        destroy()

    monkeypatch.setattr(torch.distributed, "destroy_process_group", as_with_nccl)
    settings = *TINY_LM, *EXACT, "recipe=mlm"
    cli("train", *settings, "hydra.run.dir=one").ok()
    cli("train", *settings, TWO, "hydra.run.dir=two").ok()
    assert_alike("one", "two")


@pytest.mark.slow
def test_two_torchruns_share_one_run_as_on_two_machines(cli):
    settings = *TINY_LM, *EXACT, "recipe=gpt"
    with socket.create_server(("127.0.0.1", 0)) as free:
        meeting = "--master-addr=127.0.0.1", f"--master-port={free.getsockname()[1]}"
    loopback = os.environ | {"GLOO_SOCKET_IFNAME": socket.if_nameindex()[0][1]}
    machines = []
    for rank in range(2):
        Path(f"machine{rank}").mkdir()
        launcher = command_line("torchrun", "--nnodes=2", f"--node-rank={rank}", *meeting)
        command = [*launcher, "--no-python", *command_line("train", *settings)]
        machines.append(subprocess.Popen(command, cwd=f"machine{rank}", env=loopback))
    cli("train", *settings, "hydra.run.dir=one").ok()
    assert [machine.wait(timeout=200) for machine in machines] == [0, 0]
    [run] = Path("machine0/outputs").iterdir()
    assert not any(Path("machine1").iterdir())
    assert result_of(run)["processes"] == 2
    assert_alike("one", run)


@pytest.mark.slow
def test_a_dead_worker_is_an_error_and_the_run_resumes_to_the_same_bits(cli, monkeypatch):
    settings = *TINY, "model.dropout=0.1", TWO
    cli("train", *settings, "hydra.run.dir=unbroken").ok()
    update = Trainer._update

    def killing(trainer, *arguments):
        if trainer.state.global_step == 12:
            os.kill(worker_of("broken"), signal.SIGKILL)
        return update(trainer, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "_update", killing)
        outcome = cli("train", *settings, "hydra.run.dir=broken")
    outcome.refused("has died", "Process 1 got signal 9", "train resume=broken")
    assert (result_of("broken")["status"], position("broken")) == ("failed", 12)
    cli("train", "resume=broken").ok()
    assert same_weights("broken", "unbroken")


@pytest.mark.slow
def test_a_dead_worker_does_not_hang_nccl_or_spoil_the_checkpoint(cli, monkeypatch):
    aborted, update = threading.Event(), Trainer._update

    def as_with_nccl(trainer, *arguments):
        totals = update(trainer, *arguments)
        if trainer.state.global_step == 12:  # Only an abort ends the wait, and it leaves rubbish.
            os.kill(worker_of("run"), signal.SIGKILL)
            assert aborted.wait(timeout=100)
            next(trainer.model.parameters()).data.fill_(7)
        return totals

    monkeypatch.setattr(workers, "_uses_nccl", lambda config: True)
    monkeypatch.setattr(collectives, "abort", aborted.set)
    monkeypatch.setattr(Trainer, "_update", as_with_nccl)
    outcome = cli("train", *TINY, "recipe=reference", TWO, "hydra.run.dir=run")
    outcome.refused("has died", "Process 1 got signal 9", "train resume=run")
    assert position("run") == 10  # This is the end of the first epoch.
    assert not collectives.cut_short.is_set()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="other systems let two servers share a port")
def test_a_busy_port_is_named():
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = str(busy.getsockname()[1])
        meeting = {"RANK": "0", "WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
        outcome = in_new_process("train", *TINY, env=os.environ | meeting, timeout=100)
    outcome.refused(f"Port {port} is in use", "MASTER_PORT")


@pytest.mark.slow
def test_ctrl_c_stops_every_process_and_one_alone_can_go_on(cli):
    long = "trainer.epochs=12", "hydra.run.dir=run"
    command = command_line("train", *TINY, TWO, *long)
    leader = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True)
    wait_for(lambda: position("run"), leader)
    for process in (worker_of("run"), leader.pid):
        os.kill(process, signal.SIGINT)
    assert "Traceback" not in leader.communicate()[1]
    assert (leader.returncode, result_of("run")["status"]) == (130, "interrupted")
    with pytest.raises(ProcessLookupError):
        os.kill(worker_of("run"), 0)
    cli("train", "resume=run", "trainer.devices=1").ok()
    assert result_of("run")["processes"] == 1


def test_a_worker_that_cannot_start_is_an_error(cli, monkeypatch):
    monkeypatch.setenv("PYTHONHASHSEED", "no number")
    cli("train", *TINY, TWO).refused("could not start")


def test_each_process_draws_its_own_dropout(monkeypatch):
    monkeypatch.setattr(collectives, "world_size", lambda: 2)
    draws = set()
    for rank in (0, 1, 1):
        monkeypatch.setattr(collectives, "rank", lambda rank=rank: rank)
        torch.manual_seed(0)
        collectives.seed_by_rank()
        draws.add(torch.rand(()).item())
    assert len(draws) == 2


@pytest.mark.parametrize(
    "settings, named",
    [
        (["recipe=nbsvm", TWO], "recipe=nbsvm"),
        (["recipe=best", TWO], "recipe=best"),
        (["trainer.batch_size=1", TWO], "trainer.batch_size=1"),
        (["trainer.batch_size=1024", "trainer.devices=1024"], "this machine has"),
    ],
)
def test_settings_that_cannot_run_in_several_processes_are_refused_at_the_start(
    cli, settings, named
):
    cli("train", *TINY, *settings).refused(named)
    assert not Path("outputs").exists()


LEAVING = """
import pathlib, weakref, torch
from sentilab.launch.workers import process_group
with process_group(0, 1, pathlib.Path.cwd()):
    group = weakref.ref(torch.distributed.group.WORLD)
    torch.optim.AdamW([torch.nn.Parameter(torch.ones(1))]).step()
print(group())
"""


@pytest.mark.slow
def test_the_process_group_is_freed_before_python_exits(tmp_path):
    """Guard against the group's threads, which can abort a finished worker at exit."""
    command = sys.executable, "-c", LEAVING
    assert subprocess.check_output(command, cwd=tmp_path, text=True).strip() == "None"
