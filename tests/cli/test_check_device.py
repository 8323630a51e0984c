import logging
from unittest import mock

import pytest
import torch
from simulated_gpu import simulated_gpu
from support import TINY, result_of

from sentilab.api import device_check
from sentilab.utils import devices
from sentilab.utils.devices import choose_device


def test_the_cpu_passes_and_resumes_to_the_same_bits(cli, monkeypatch):
    monkeypatch.setitem(device_check.RECIPES, "fast", ["trainer.epochs=1", "data.train_size=200"])
    outcome = cli("sentilab", "check-device", "cpu", "--recipe", "fast").ok()
    assert [line.split()[:3] for line in outcome.out.splitlines()[1:-1]] == [
        ["ok", "fast", name] for name in ("train", "resume", "predict")
    ]
    assert "within 0 of the unbroken run" in outcome.out


def test_a_failure_is_reported_and_the_next_recipe_is_tried(cli, monkeypatch):
    monkeypatch.setattr(device_check, "DEMO", ["experiment=demo", "model.num_heads=7"])
    outcome = cli("sentilab", "check-device", "cpu")
    assert outcome.code == 1
    assert outcome.out.count("FAILED") == len(device_check.RECIPES)


def test_device_auto_skips_mps_and_says_how_to_opt_in(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(logging.getLogger("sentilab"), "propagate", True)
    with caplog.at_level(logging.INFO, "sentilab"):
        assert [choose_device(name).type for name in ("auto", "mps")] == ["cpu", "mps"]
    assert "trainer.device=mps" in caplog.text


def test_device_auto_chooses_a_working_gpu():
    with simulated_gpu("cuda"):
        assert choose_device("auto").type == "cuda"


@pytest.mark.slow
def test_a_simulated_gpu_passes(cli, monkeypatch):
    monkeypatch.setitem(device_check.RECIPES, "fast", ["trainer.epochs=1", "data.train_size=200"])
    with simulated_gpu("cuda"):
        outcome = cli("sentilab", "check-device", "--recipe", "fast")
    assert outcome.out.startswith("cuda (simulated)")
    assert outcome.out.endswith("All checks passed.\n"), outcome.out


def test_a_gpu_that_pytorch_cannot_run_on_is_passed_over_or_refused(cli):
    error = RuntimeError("CUDA error: no kernel image is available\nCompile with more flags.")
    words = "train", *TINY, "recipe=linear"
    with simulated_gpu("cuda") as gpu, mock.patch.object(gpu, "mark", side_effect=error):
        outcome = cli(*words, "trainer.device=auto", "hydra.run.dir=run").ok()
        cli(*words, "trainer.device=cuda").refused("no kernel image", "trainer.device=auto or cpu")
    assert outcome.err.count("cannot run on this GPU (CUDA error: no kernel image") == 1
    assert result_of("run")["device"] == "cpu"


@pytest.mark.parametrize("driver", ["nvidia-smi.exe", None])
def test_a_pytorch_without_cuda_is_named_only_beside_an_nvidia_driver(cli, monkeypatch, driver):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: False)
    monkeypatch.setattr(devices.shutil, "which", {"nvidia-smi": driver}.get)
    monkeypatch.setattr(devices, "_log_once", logged := mock.Mock())
    assert choose_device("auto").type == "cpu"
    refusal = cli("sentilab", "check-device", "cuda")
    refusal.refused("no cuda device")
    for message in (str(logged.mock_calls), refusal.err):
        assert ("built without CUDA" in message) == bool(driver)
