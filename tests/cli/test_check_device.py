import logging

import torch

from sentilab.api import device_check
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


def test_auto_leaves_mps_alone_and_says_how_to_opt_in(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(logging.getLogger("sentilab"), "propagate", True)
    with caplog.at_level(logging.INFO, "sentilab"):
        assert [choose_device(name).type for name in ("auto", "mps")] == ["cpu", "mps"]
    assert "trainer.device=mps" in caplog.text
