import logging

import pytest
import torch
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


@pytest.fixture
def gpu(monkeypatch):
    """Fake a GPU, and yield a list. Its operations raise the list's first error, or use the CPU."""
    faults, ones = [], torch.ones

    def on_gpu(*sizes, device=None, **options):
        if device == "cuda" and faults:
            raise faults[0]
        return ones(*sizes, device="cpu" if device == "cuda" else device, **options)

    monkeypatch.setattr(torch, "ones", on_gpu)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    devices._cuda_fault.cache_clear()
    yield faults
    devices._cuda_fault.cache_clear()


def test_device_auto_chooses_a_working_gpu(gpu):
    assert choose_device("auto").type == "cuda"


def test_a_gpu_that_pytorch_cannot_run_on_is_passed_over_or_refused(cli, gpu):
    gpu.append(RuntimeError("CUDA error: no kernel image is available\nCompile with more flags."))
    words = "train", *TINY, "recipe=linear"
    outcome = cli(*words, "trainer.device=auto", "hydra.run.dir=run").ok()
    assert outcome.err.count("cannot run on this GPU (CUDA error: no kernel image") == 1
    assert result_of("run")["device"] == "cpu"
    cli(*words, "trainer.device=cuda").refused("no kernel image", "trainer.device=auto or cpu")
