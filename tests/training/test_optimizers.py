"""These tests cover Muon, a user's optimiser, and the limits on training."""

import shutil
import sys
from pathlib import Path

import pytest
import torch
from support import TINY, classifier, interrupt_once, position, result_of, same_weights
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.backend.event_processing.plugin_event_accumulator import (
    EventAccumulator as ServersAccumulator,
)

from sentilab.config import ModelConfig, TrainerConfig
from sentilab.training.callbacks import Checkpointing
from sentilab.training.optimizers import Optimizers
from sentilab.training.trainer import Trainer

PLAIN = [*TINY, "recipe=reference"]
SIGN = """
import torch

class Sign(torch.optim.Optimizer):
    def __init__(self, groups, lr):
        super().__init__(groups, {"lr": lr})

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for weight in group["params"]:
                weight -= group["lr"] * weight.grad.sign()
"""


@pytest.fixture
def own_optimizer():
    Path("my_optimizers.py").write_text(SIGN)
    yield "trainer.optimizer=my_optimizers.Sign"
    sys.modules.pop("my_optimizers", None)


def test_muon_takes_the_blocks_matrices_and_adamw_the_rest():
    model = classifier(ModelConfig(d_model=8, num_layers=1), 9, 9, 2)
    adam, muon = Optimizers(model, TrainerConfig(optimizer="muon", betas=[0.8, 0.9])).parts
    names = {weight: name for name, weight in model.named_parameters()}
    found = [names[weight].split(".")[-2] for weight in muon.param_groups[0]["params"]]
    assert (type(muon), found) == (torch.optim.Muon, ["qkv", "output", "up", "down"])
    assert sum(len(group["params"]) for group in adam.param_groups) == len(names) - 4
    assert (type(adam), adam.defaults["betas"]) == (torch.optim.AdamW, (0.8, 0.9))


@pytest.mark.parametrize("name", ["muon", "torch.optim.RMSprop"])
def test_another_optimizer_learns_and_resumes_to_the_same_bits(cli, monkeypatch, name):
    words = *PLAIN, f"trainer.optimizer={name}", "trainer.lr=3e-3"
    assert "no effect" not in cli("train", *words, "hydra.run.dir=whole").ok().err
    first, last = result_of("whole")["history"]["train"]
    assert last["train_loss"] < first["train_loss"]
    interrupt_once(monkeypatch, Trainer, "_update", 7)
    assert cli("train", *words, "hydra.run.dir=cut").code
    cli("train", "resume=cut").ok()
    assert same_weights("whole", "cut")


def test_a_users_optimizer_is_code_when_resuming_and_not_when_predicting(
    cli, monkeypatch, own_optimizer
):
    interrupt_once(monkeypatch, Trainer, "_update", 3)
    assert cli("train", *PLAIN, own_optimizer, "hydra.run.dir=run").code
    monkeypatch.setenv("SENTILAB_CACHE", "another machine")
    cli("train", "resume=run").refused("my_optimizers.Sign", "--allow-code")
    cli("train", "resume=run", "--allow-code").ok()
    assert "my_optimizers.Sign" in result_of("run")["code"][0]["files"]
    Path("my_optimizers.py").unlink()
    cli("predict", "--checkpoint", "run", "Fine.").ok()


@pytest.mark.parametrize(
    "words, phrase",
    [
        ("trainer.optimizer=lion", "adam, adamw, muon"),
        ("trainer.optimizer=torch.nn.Linear", "torch.optim.Optimizer"),
        ("trainer.optimizer=torch.optim.SGD trainer.betas=[0.9,0.9]", "betas"),
        ("trainer.optimizer=torch.optim.LBFGS", "fails with"),
        ("trainer.betas=[0.9]", "two numbers"),
        ("trainer.betas=[0.9,1]", "below 1"),
        ("-m trainer.optimizer=adam,adamw", "would repeat one run"),
    ],
)
def test_an_optimizer_that_cannot_work_is_refused_before_a_folder_is_made(cli, words, phrase):
    cli("train", *PLAIN, *words.split()).refused(phrase)
    assert not Path("outputs").exists()


def test_max_steps_ends_training_and_its_schedule(cli):
    words = *PLAIN, "trainer.schedule=linear"
    cli("train", *words, "trainer.max_steps=15", "hydra.run.dir=steps").ok()
    cli("train", *words, "trainer.epochs=1.5", "hydra.run.dir=epochs").ok()
    assert position("steps") == 15 and same_weights("steps", "epochs")
    assert "raise trainer.epochs" in cli("train", *words, "trainer.max_steps=99").ok().err


def test_tensorboard_gets_the_gradient_norm_before_clipping_and_the_speed(cli):
    one_step = "trainer.max_steps=1", "hydra.run.dir=free"
    cli("train", *PLAIN, *one_step).ok()
    cli("train", *PLAIN, one_step[0], "trainer.clip_norm=1e-3", "hydra.run.dir=clipped").ok()
    [adam] = torch.load("free/checkpoints/train.pt", weights_only=True)["optimizers"]
    momentum = torch.cat([state["exp_avg"].flatten() for state in adam["state"].values()])
    for run in ("free", "clipped"):
        events = EventAccumulator(f"{run}/tensorboard").Reload()
        [norm] = events.Scalars("train/gradient_norm")
        assert norm.value == pytest.approx(10 * momentum.norm().item(), rel=1e-3)
        assert events.Scalars("throughput/tokens_per_second")[0].value > 0


def test_a_resumed_curve_never_doubles_back(cli, monkeypatch):
    """Imitate a killed run, which has logged points beyond its last checkpoint."""
    with monkeypatch.context() as patch:
        save = Checkpointing.save
        patch.setattr(Checkpointing, "save", lambda *a: position("run") or save(*a))
        interrupt_once(patch, Trainer, "_update", 16)
        assert cli("train", *PLAIN, "trainer.log_every=1", "hydra.run.dir=run").code
    for number, file in enumerate(Path("run/tensorboard").iterdir()):
        # With this name, the file is read first.
        shutil.move(file, file.with_name(f"events.out.tfevents.0.{number}"))
    cli("train", "resume=run").ok()
    points = ServersAccumulator("run/tensorboard").Reload().Tensors("train/loss")
    assert [point.step for point in points] == list(range(1, 21))
