"""These tests use experts, state-space layers and the encoder-decoder through the commands."""

import re
from pathlib import Path

import pytest
import torch
from support import TINY, TINY_LM, interrupt_once, result_of, same_weights, weights_of
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from sentilab import Predictor, Sampling, TextGenerator
from sentilab.training.trainer import Trainer

BOTH = "model.ffn=moe", "model.experts=4", "model.mixer=hybrid"


def expert_use(run):
    """Return the logged use of each expert, as a tensor of shape [layers, experts, points]."""
    board = EventAccumulator(str(Path(run, "tensorboard"))).Reload()
    tags = [[f"experts/layer_{layer}/{expert}" for expert in range(4)] for layer in (1, 2)]
    return torch.tensor([[[p.value for p in board.Scalars(tag)] for tag in own] for own in tags])


@pytest.mark.slow
def test_experts_and_state_space_resume_report_and_export(cli, monkeypatch):
    cli("train", *TINY, *BOTH, "hydra.run.dir=whole").ok()
    assert (expert_use("whole").sum(dim=1) - 1).abs().max() < 1e-5
    interrupt_once(monkeypatch, Trainer, "_update", 5)
    assert cli("train", *TINY, *BOTH, "hydra.run.dir=cut").code == 130
    cli("train", "resume=cut").ok()
    assert same_weights("whole", "cut")

    cli("sentilab", "report", "whole", "--output", "page.html", "--plots", "svg").ok()
    maps = Path("page_plots/attention.svg").read_text(encoding="utf-8")
    assert "Layer 2, head 1" in maps and "Layer 1, head 1" not in maps
    cli("sentilab", "export", "whole", "--output", "out").ok()
    texts = ["Fine.", "The plot was dull, but the acting was wonderful. " * 30]
    ours, theirs = (
        [p.confidence for p in Predictor.load(m).predict(texts)] for m in ("whole", "out")
    )
    assert ours == pytest.approx(theirs, abs=1e-4)


def test_the_balancing_loss_evens_out_the_experts(cli):
    words = *TINY, *BOTH, "recipe=finetune", "trainer.lr=0.02", "trainer.log_every=5"
    for weight in (0, 1):
        own = f"trainer.load_balancing={weight}", f"hydra.run.dir={weight}"
        cli("train", *words, "model.experts_per_token=1", "trainer.epochs=4", *own).ok()
    free, balanced = (expert_use(run).mean(dim=2).std(dim=1).mean() for run in "01")
    assert balanced < free / 2


@pytest.mark.slow
def test_two_processes_balance_the_experts_as_one_does(cli):
    words = *TINY_LM, *BOTH, "recipe=denoise", "trainer.load_balancing=1", "trainer.epochs=0.2"
    for count in (1, 2):
        own = f"trainer.devices={count}", f"hydra.run.dir={count}", "trainer.precision=fp32"
        cli("train", *words, *own).ok()
    name = "encoder.blocks.0.feed_forward.router.weight"
    torch.testing.assert_close(weights_of("1")[name], weights_of("2")[name], atol=1e-4, rtol=0)


def test_impossible_settings_for_experts_mixers_and_denoising_are_refused(cli):
    cli("train", *TINY, *BOTH, "model.experts_per_token=5").refused("above model.experts=4")
    cli("train", *TINY, *BOTH, "model.num_layers=1").refused("model.num_layers=2")
    cli("train", *TINY, "model.mixer=mamba").refused("attention, ssm, hybrid, or a class of yours")
    cli("train", *TINY_LM, "recipe=denoise", "model.causal=true").refused("reads both ways")


def test_a_denoising_model_fills_blanks_and_starts_a_classifier(cli):
    words = *TINY_LM, "recipe=denoise", "trainer.batch_size=16", "hydra.run.dir=t5"
    assert "sentilab generate t5" in cli("train", *words).ok().out
    losses = [epoch["val_loss"] for epoch in result_of("t5")["history"]["train"]]
    assert losses[1] < losses[0]
    filled = cli("sentilab", "generate", "t5", "The ___ was SO ___. snake_case").ok().out
    assert (
        re.fullmatch(r"The .*was SO .*\. snake_case\n", filled, re.DOTALL) and "___" not in filled
    )
    writer, short = TextGenerator.load("t5"), Sampling(max_tokens=2)
    many = writer.generate("It was ___ and " * 40, short)
    assert many.count("It was") >= 40 and "___" not in many and "extra_id" not in many
    cli("sentilab", "generate", "t5", "No blank.").refused("Mark one")
    cli("sentilab", "export", "t5").refused("holds an encoder-decoder", "init_from=t5")
    cli("sentilab", "report", "t5").ok()

    frozen = "trainer.frozen=0.5", "hydra.run.dir=child"
    cli("train", *TINY[:3], "trainer.epochs=1", "init_from=t5", *frozen).ok()
    parent, child = weights_of("t5"), weights_of("child")
    assert torch.equal(*(w["encoder.blocks.0.attention.qkv.weight"] for w in (parent, child)))
    assert not any(name.startswith("decoder") for name in child)
    assert result_of("child")["config"]["data"]["max_length"] == 1024
