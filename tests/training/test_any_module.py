"""These tests use the Trainer without the rest of sentilab."""

import re
import shutil
from pathlib import Path

import pytest
import torch
from support import interrupt_once
from torch import nn
from torch.utils.data import DataLoader

from sentilab import UserError
from sentilab.config import TrainerConfig
from sentilab.training.callbacks import Checkpointing
from sentilab.training.trainer import Trainer


def regression(callbacks=(), **settings):
    torch.manual_seed(0)
    rows = [{"x": x, "y": x.sum()} for x in torch.randn(50, 3)]
    model = nn.Sequential(nn.Linear(3, 8), nn.Dropout(settings.pop("dropout", 0)), nn.Linear(8, 1))

    def squared_error(model, batch, device):
        return nn.functional.mse_loss(model(batch["x"])[:, 0], batch["y"])

    trainer = Trainer(
        TrainerConfig(epochs=2.5, lr=0.01, device="cpu", **settings), callbacks=callbacks
    )
    history = trainer.fit(model, squared_error, DataLoader(rows, batch_size=12, shuffle=True))
    return model.state_dict(), history


def test_the_example_in_the_docs_learns():
    page = (Path(__file__).parents[2] / "docs" / "python.md").read_text(encoding="utf-8")
    [example] = (
        code for code in re.findall(r"(?s)```python\n(.*?)```", page) if "Trainer(" in code
    )
    exec(example, scope := {})
    assert len(example.splitlines()) <= 20
    assert scope["history"][-1]["train_loss"] < 0.1 * scope["history"][0]["train_loss"]


@pytest.mark.parametrize("stop", [3, 5, 7])
def test_a_plain_data_loader_resumes_to_the_same_bits(monkeypatch, stop):
    interrupt_once(monkeypatch, Trainer, "_update", stop)
    with pytest.raises(KeyboardInterrupt):
        regression([Checkpointing("last.pt")], dropout=0.2)
    resumed, unbroken = (regression(c, dropout=0.2) for c in ([Checkpointing("last.pt")], []))
    torch.testing.assert_close(resumed, unbroken, atol=0, rtol=0)
    assert [list(epoch) for epoch in resumed[1]] == [["epoch", "position", "train_loss"]] * 3
    assert resumed[1][-1]["position"] == 13


def test_accumulation_splits_any_batch():
    torch.testing.assert_close(regression(accumulation=5), regression())


def test_a_checkpoint_of_an_earlier_release_resumes():
    stored = shutil.copy(Path(__file__).parents[1] / "samples/v5/trainer_alone.pt", "last.pt")
    state = torch.load(stored, weights_only=True)
    state["progress"]["history"][0]["train_loss"] = -1.0  # Starting afresh would lose this mark.
    torch.save(state, stored)
    weights, history = regression([Checkpointing(stored)], dropout=0.2)
    torch.testing.assert_close(weights, regression(dropout=0.2)[0])
    assert history[0]["train_loss"] == -1


def test_a_damaged_or_newer_checkpoint_is_refused():
    torch.save({"format_version": 99}, "newer.pt")
    Path("damaged.pt").write_bytes(Path("newer.pt").read_bytes()[:-9])
    for name, cause in (("newer.pt", "Upgrade sentilab"), ("damaged.pt", "is damaged")):
        with pytest.raises(UserError, match=cause):
            regression([Checkpointing(name)])
