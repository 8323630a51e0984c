import math
from pathlib import Path

import numpy as np
import pytest
import torch
from support import TINY_LM, interrupt_once, result_of, same_weights, weights_of

from sentilab.config import Config, TrainerConfig, from_dict
from sentilab.data.batches import Batch, pad
from sentilab.data.splits import load_splits
from sentilab.recipes.stages.budget import apply_budget
from sentilab.runs.checkpoints import load_checkpoint_model
from sentilab.runs.saved_model import load_model
from sentilab.tasks.language import Bigram
from sentilab.tasks.token_targets import IGNORE_INDEX, MaskedTokens
from sentilab.training.trainer import Trainer

LEARNING = ["data.train_size=3000", "model.d_model=32", "trainer.batch_size=16", "trainer.lr=1e-2"]


def test_a_causal_model_beats_the_bigram_model(cli):
    outcome = cli("train", *TINY_LM, "recipe=gpt", *LEARNING, "hydra.run.dir=run").ok()
    result = result_of("run")
    assert (result["task"], result["labels"], result["test_accuracy"]) == ("causal_lm", [], None)
    assert 2 < result["test_perplexity"] < 0.95 * result["bigram_perplexity"]
    assert f"Perplexity     {result['test_perplexity']:.1f}" in outcome.out


def test_a_masked_model_learns_from_context(cli):
    cli("train", *TINY_LM, "recipe=mlm", *LEARNING, "hydra.run.dir=run").ok()
    spec, _ = load_model(Path("run/model"))
    texts = load_splits(from_dict(Config, result_of("run")["config"]).data).test.texts
    _, counts = np.unique(
        np.concatenate([row[1:-1] for row in spec.tokenizer.encode(texts)]), return_counts=True
    )
    without_context = -(counts * np.log(counts / counts.sum())).sum() / counts.sum()
    assert 0.5 < result_of("run")["test_loss"] < without_context - 0.5


def test_the_reported_loss_is_that_of_the_saved_model_on_every_test_token(cli):
    cli("train", *TINY_LM, "recipe=gpt", "data.max_length=6", "hydra.run.dir=run").ok()
    spec, model = load_model(Path("run/model"))
    result, losses = result_of("run"), []
    texts = load_splits(from_dict(Config, result["config"]).data).test.texts
    for ids in spec.tokenizer.tokenize(texts):
        for at in range(1, len(ids)):
            context = pad([ids[(at - 1) // 5 * 5 : at]])
            losses.append(-model(*context)[0, -1].log_softmax(0)[ids[at]].item())
    assert result["test_loss"] == pytest.approx(np.mean(losses), abs=1e-4)
    assert result["test_perplexity"] == pytest.approx(math.exp(result["test_loss"]))


def test_the_bigram_model_gets_only_the_tokens_that_training_reached(cli, monkeypatch):
    update, lengths = Trainer._update, []

    def counting(trainer, batch):
        lengths.extend(batch.lengths.tolist())
        return update(trainer, batch)

    monkeypatch.setattr(Trainer, "_update", counting)
    short = "trainer.epochs=null", "trainer.token_budget=3000", "hydra.run.dir=run"
    outcome = cli("train", *TINY_LM, "recipe=gpt", *short).ok()
    assert len(lengths) < 60
    assert result_of("run")["n_tokens"] == sum(lengths)
    assert "A bigram model does as well" in outcome.err


@pytest.mark.parametrize("seed", range(5))
def test_the_bigram_model_is_a_distribution_after_every_token(seed):
    rng = np.random.default_rng(seed)
    bigram = Bigram([rng.integers(8, size=rng.integers(2, 30)) for _ in range(5)], vocab_size=12)
    table = bigram.probabilities([np.array(pair) for pair in np.ndindex(12, 12)]).reshape(12, 12)
    assert table.min() > 0
    assert table.sum(axis=1) == pytest.approx(1)


def test_the_bigram_model_learns_what_follows_what():
    cycle = [np.arange(300) % 5]
    assert Bigram(cycle, vocab_size=12).loss(cycle) < 0.01


def test_a_masked_model_is_asked_only_for_tokens_that_it_cannot_see(mlm_run):
    tokenizer = load_model(mlm_run / "model")[0].tokenizer
    rows = tokenizer.encode(["The plot was dull, but the acting was great.", "Not good."] * 5)
    objective = MaskedTokens(tokenizer, rows, 0.3)
    batch = Batch(*pad(rows), torch.zeros(len(rows)))
    shown = objective.add_targets(batch)
    asked = shown.targets != IGNORE_INDEX
    assert asked.sum() == objective.count(batch) == round(0.3 * sum(len(r) - 2 for r in rows))
    assert torch.equal(shown.ids == tokenizer.mask_id, asked)
    assert torch.equal(torch.where(asked, shown.targets, shown.ids), batch.ids)


@pytest.mark.parametrize("stored", ["model", "checkpoints/train.pt"])
def test_the_tied_weights_stay_one_tensor(gpt_run, stored):
    spec, model = (load_model if stored == "model" else load_checkpoint_model)(gpt_run / stored)
    shape = (spec.tokenizer.vocab_size, spec.config.d_model)
    assert [tensor.shape for tensor in weights_of(gpt_run).values()].count(shape) == 1
    ids, lengths = torch.tensor([[2, 7]]), torch.tensor([2])
    assert model(ids, lengths)[..., 9].all()
    model.encoder.embedding.tokens.weight.data[9] = 0
    assert not model(ids, lengths)[..., 9].any()


@pytest.mark.parametrize("recipe", ["gpt", "mlm"])
def test_an_interrupted_language_model_resumes_to_the_same_bits(cli, request, monkeypatch, recipe):
    unbroken = request.getfixturevalue(f"{recipe}_run")
    with monkeypatch.context() as patch:
        interrupt_once(patch, Trainer, "_update", 5)
        assert cli("train", *TINY_LM, f"recipe={recipe}", "hydra.run.dir=run").code == 130
    assert "Resuming train at step 5" in cli("train", "resume=run").ok().err
    assert same_weights("run", unbroken)
    assert result_of("run")["test_loss"] == result_of(unbroken)["test_loss"]


def test_accumulation_gives_every_token_the_same_weight(cli):
    settings = *TINY_LM, "recipe=gpt", "trainer.precision=fp32"
    cli("train", *settings, "hydra.run.dir=whole").ok()
    cli("train", *settings, "trainer.batch_size=1", "trainer.accumulation=8", "hydra.run.dir=parts")
    for figure in ("train_loss", "test_loss"):
        assert result_of("parts")[figure] == pytest.approx(result_of("whole")[figure], abs=1e-4)


@pytest.mark.parametrize(
    "setting", ["model.causal=false", "model.positions=relative", "data.truncation=ends"]
)
def test_options_that_would_show_the_future_are_refused(cli, setting):
    cli("train", *TINY_LM, "recipe=gpt", setting).refused(setting, "future")
    assert not Path("outputs").exists()


@pytest.mark.parametrize("setting", ["steps.refit", "trainer.class_weights", "model.causal"])
def test_options_that_mean_nothing_to_a_masked_model_are_refused(cli, setting):
    cli("train", *TINY_LM, "recipe=mlm", "model.positions=rotary", f"{setting}=true").refused(
        setting
    )


def test_a_tokenizer_without_markers_gets_some(cli, gpt_run):
    tokenizer = load_model(gpt_run / "model")[0].tokenizer.backend
    tokenizer.post_processor = None
    tokenizer.save("bare.json")
    cli("train", *TINY_LM, "recipe=gpt", "tokenizer.name=bare.json", "hydra.run.dir=run").ok()
    assert same_weights("run", gpt_run)


def test_commands_for_classifiers_say_what_a_language_model_is_for(cli, gpt_run, mlm_run):
    cli("predict", "--checkpoint", gpt_run, "good").refused("causal", "sentilab generate")
    for command in ("evaluate", "probe", "export"):
        cli("sentilab", command, mlm_run).refused("masked language model", "train init_from=")


def test_a_sweep_ranks_language_models_by_validation_loss(cli, mlm_run):
    sweep = "recipe=gpt", "trainer.lr=1e-6,1e-2", "hydra.sweep.dir=sweep"
    lines = cli("train", "-m", *TINY_LM, *sweep).ok().out.splitlines()
    first = next(line for line in lines if line.startswith("1 "))
    assert first.split()[:5] == [
        "1",
        "0.01",
        "1",
        "loss",
        f"{result_of('sweep/1')['val_loss']:.3f}",
    ]
    assert "cannot be ranked" in cli("sentilab", "compare", "--rank", "sweep", mlm_run).ok().err
    for folder, heading in (("sweep", "Test loss by setting"), ("sweep/1", "Samples")):
        cli("sentilab", "report", folder).ok()
        assert heading in Path(folder, "report.html").read_text(encoding="utf-8")


def test_weight_decay_follows_the_data_unless_it_is_set():
    def decay(rows, **settings):
        config = TrainerConfig(**{"lr": 0.01, "batch_size": 1, "weight_decay": None} | settings)
        return apply_budget(config, [np.arange(9)] * rows, labelled=False).weight_decay

    assert [decay(rows) for rows in (2, 100, 10_000)] == [5, 1, 0.1]
    assert decay(100, weight_decay=0.02) == 0.02


@pytest.mark.gpu
@pytest.mark.parametrize("device, count", [("cuda", 1), ("cuda", 2), ("mps", 1)])
def test_accelerators_learn_and_write_as_the_cpu_does(cli, device, count):
    if not getattr(torch, device).is_available() or getattr(torch, device).device_count() < count:
        pytest.skip(f"there are not {count} {device} devices")
    placed = f"trainer.device={device}", f"trainer.devices={count}", "hydra.run.dir=run"
    cli("train", *TINY_LM, "recipe=gpt", *LEARNING, *placed).ok()
    assert result_of("run")["test_perplexity"] < result_of("run")["bigram_perplexity"]
    greedy = "generate", "run", "The", "--temperature=0", "--max-tokens=4"
    assert cli("sentilab", *greedy, "--device", device).ok().out == cli("sentilab", *greedy).out


@pytest.mark.parametrize("rows, length", [(16, 52), (16, 33), (3, 700), (1, 12)])
def test_the_share_of_hidden_tokens_holds_for_any_batch(mlm_run, rows, length):
    tokenizer, tokens = load_model(mlm_run / "model")[0].tokenizer, [np.full(length, 9)] * rows
    ids, _, _ = MaskedTokens(tokenizer, tokens, 0.15).hide(Batch(*pad(tokens), torch.zeros(rows)))
    assert (ids == tokenizer.mask_id).sum() == round(0.15 * rows * (length - 2))
