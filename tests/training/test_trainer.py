import numpy as np
import pytest
import torch
from simulated_gpu import forbid_waiting_in_steps
from support import TINY, result_of, same_weights, weights_of
from torch.utils.data import DataLoader

from sentilab.config import Config, TokenizerConfig, TrainerConfig
from sentilab.data.batches import Batch, ShuffledBatchSampler, TextDataset, collate, pad
from sentilab.data.tokens import Examples
from sentilab.data.vocabulary import build_tokenizer
from sentilab.recipes.stages.supervised import add_random_crops
from sentilab.training.optimizers import RowAdagrad, schedule_factor
from sentilab.training.scoring import Validation
from sentilab.training.state import Epochs

PLAIN = [*TINY, "recipe=reference", "model.dropout=0", "model.attention_dropout=0"]


@pytest.mark.parametrize("embedding_lr", ["null", 0.01])
def test_accumulation_equals_a_larger_batch(cli, embedding_lr):
    settings = *PLAIN, f"trainer.embedding_lr={embedding_lr}"
    cli("train", *settings, "trainer.batch_size=48", "hydra.run.dir=whole").ok()
    parts = "trainer.batch_size=12", "trainer.accumulation=4", "hydra.run.dir=parts"
    cli("train", *settings, *parts).ok()
    for name in ("head.weight", "encoder.embedding.tokens.weight"):
        torch.testing.assert_close(
            weights_of("whole")[name], weights_of("parts")[name], atol=1e-6, rtol=0
        )


def test_scoring_the_test_rows_each_epoch_does_not_change_training(cli):
    for shown in (True, False):
        cli(
            "train",
            *TINY,
            "recipe=reference",
            f"trainer.test_every_epoch={shown}",
            f"hydra.run.dir={shown}",
        ).ok()
        assert ("test_accuracy" in result_of(str(shown))["history"]["train"][0]) == shown
    assert same_weights("True", "False")


def test_early_stopping_keeps_the_best_epoch_on_validation(cli, monkeypatch):
    cli("train", *PLAIN, "data.val_size=20", "hydra.run.dir=two").ok()
    scores = iter([0.6, 0.8, 0.7, 0.75, 0.99])
    monkeypatch.setattr(
        Validation, "__call__", lambda *_: {"val_accuracy": next(scores), "val_loss": 1}
    )
    patient = "trainer.epochs=9", "trainer.patience=2", "trainer.keep=best"
    cli("train", *PLAIN, "data.val_size=20", *patient, "hydra.run.dir=early").ok()
    assert len(result_of("early")["history"]["train"]) == 4
    assert same_weights("two", "early")


def test_clipping_bounds_the_gradient_that_adam_sees(cli):
    cli("train", *PLAIN, "trainer.epochs=0.1", "trainer.clip_norm=0.001", "hydra.run.dir=run").ok()
    [adam] = torch.load("run/checkpoints/train.pt", weights_only=True)["optimizers"]
    momentum = torch.cat([state["exp_avg"].flatten() for state in adam["state"].values()])
    assert momentum.norm() == pytest.approx(0.1 * 0.001, rel=1e-3)


@pytest.mark.parametrize(
    "schedule, expected",
    [
        ("constant", [0.5, 1, 1, 1]),
        ("linear", [0.5, 1, 0.75, 0.5]),
        ("cosine", [0.5, 1, 0.854, 0.5]),
    ],
)
def test_each_schedule_gives_the_expected_learning_rate_factors(schedule, expected):
    config = TrainerConfig(schedule=schedule, warmup=0.2)
    assert [schedule_factor(config, at, 10) for at in (0, 2, 4, 6)] == pytest.approx(
        expected, abs=1e-3
    )


def test_row_adagrad_is_adagrad_on_the_rows_in_use():
    ours, stock = (
        torch.nn.Embedding.from_pretrained(torch.ones(5, 1), False, sparse=s) for s in (True, False)
    )
    row_adagrad = RowAdagrad([ours.weight], 0.1, 1e-4)
    adagrad = torch.optim.Adagrad([stock.weight], 0.1, eps=1e-4)
    for rows in ([0, 3], [3, 1], [3]):
        for table in (ours, stock):
            table.zero_grad()
            table(torch.tensor(rows)).square().sum().backward()
        row_adagrad.step({ours.weight: [torch.tensor(rows), ours.weight.grad._values()]})
        adagrad.step()
    torch.testing.assert_close(ours.weight, stock.weight)
    assert ours.weight[[2, 4]].tolist() == [[1], [1]]


@pytest.mark.parametrize("seed", range(10))
def test_each_epoch_has_every_row_once_from_any_starting_point(seed):
    rows, size, start = np.random.default_rng(seed).integers([20, 1, 0], [90, 19, 4]).tolist()
    dataset = TextDataset(Examples([np.ones(1)] * rows, np.arange(rows)))
    sampler = ShuffledBatchSampler(rows, size, seed)
    batches = Epochs(DataLoader(dataset, batch_sampler=sampler, collate_fn=collate), 2, seed)
    everything = [batch.targets.tolist() for batch in batches]
    order = [row for batch in everything for row in batch]
    assert sorted(order[:rows]) == sorted(order[rows:]) == list(range(rows))
    assert order[:rows] != order[rows:]
    batches.start = start
    assert [batch.targets.tolist() for batch in batches] == everything[start:]


def test_random_crops_are_marked_excerpts_with_their_texts_target():
    tokenizer = build_tokenizer(Config(tokenizer=TokenizerConfig("trained")), ["a"])
    rows = [
        np.array([2, *range(first, first + size), 3])
        for first, size in ((100, 200), (50, 9), (500, 120))
    ]
    torch.manual_seed(0)
    batch = add_random_crops(Batch(*pad(rows), torch.tensor([0, 1, 2])), 4, tokenizer)
    assert len(batch.ids) == 3 + 8
    for ids, length, target in zip(
        batch.ids[3:], batch.lengths[3:], batch.targets[3:], strict=True
    ):
        opening, *words, closing = ids[:length].tolist()
        assert (opening, closing) == (2, 3)
        assert words == list(range(words[0], words[-1] + 1))
        assert set(words) < set(rows[target].tolist())


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["cuda", "mps"])
@pytest.mark.parametrize("recipe", ["reference", "fast", "best"])
def test_accelerators_train_a_model_that_the_cpu_can_use(cli, monkeypatch, device, recipe):
    if not getattr(torch, device).is_available():
        pytest.skip(f"there is no {device} device")
    if device == "cuda":
        forbid_waiting_in_steps(monkeypatch)
    settings = (
        f"recipe={recipe}",
        f"trainer.device={device}",
        "trainer.lr=1e-3",
        "hydra.run.dir=run",
    )
    cli("train", "experiment=demo", *settings).ok()
    assert result_of("run")["test_accuracy"] > 0.8
    on_cpu, on_device = (
        cli("predict", "--json", "--checkpoint", "run", "--device", name, "not good").json_lines()[
            0
        ]
        for name in ("cpu", device)
    )
    assert on_cpu["probabilities"] == pytest.approx(on_device["probabilities"], abs=1e-3)
