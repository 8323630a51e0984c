"""Settings that could never run must be refused before a folder is made."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from support import TINY, classifier, result_of

from sentilab import TextClassifier, UserError
from sentilab.config import Config, ModelConfig, TrainerConfig, check, with_values
from sentilab.config.keys import settings
from sentilab.launch.memory import BLOCK_OVERHEAD, training_bytes
from sentilab.readers import records
from sentilab.utils import memory


@pytest.mark.parametrize(
    "words, phrase",
    [
        ("model.d_model=1000000", "Lower some of model.d_model=1000000"),
        ("model.num_layers=100000000", "GB of memory"),
        ("model.d_ff=100000000000", "GB of memory"),
        ("model.ngram_buckets=9 model.ngram_width=100000000000", "GB of memory"),
        ("recipe=gpt model.d_model=1000000", "GB of memory"),
        ("-m model.d_model=16,1000000", "GB of memory"),
        ("trainer.batch_size=99999999999999999999", "out of range"),
        ("-m seed=range(0,100000)", "at most 1,000 jobs"),
        ("-m seed=range(0,99999999999999999999)", "at most 1,000 jobs"),
        ("-m seed=range(0,40) data.seed=range(0,40)", "at most 1,000 jobs"),
        ("-m seed=range(5,0)", "lists no values"),
        ("-m trainer.lr=interval(0,1)", "lists no values"),
    ],
)
def test_oversized_settings_are_refused_before_a_folder_is_made(cli, words, phrase):
    cli("train", *TINY, *words.split()).refused(phrase)
    assert not Path("outputs").exists()


def test_the_estimator_refuses_a_model_too_large_for_memory():
    overrides = {"model.d_model": 10**6, "tokenizer": "trained"}
    with pytest.raises(UserError, match="GB of memory"):
        TextClassifier(overrides=overrides).fit(list("abcd"), [0, 1, 0, 1])


def test_a_setting_that_would_overflow_is_refused():
    for key in (key for key, _, rules in settings(Config()) if "range" in rules):
        for huge in (10**20, 1e39):
            with pytest.raises(UserError, match=f"{key}=.* out of range"):
                check(with_values(Config(), {key: huge}))


@pytest.mark.parametrize("seed", range(8))
def test_the_memory_estimate_is_a_close_lower_bound_for_a_step(seed):
    rng = np.random.default_rng(seed)
    model = ModelConfig(
        d_model=int(rng.choice([16, 128])),
        num_heads=4,
        num_layers=int(rng.integers(1, 4)),
        ffn=str(rng.choice(["relu", "gelu", "swiglu"])),
        window=int(rng.choice([0, 16])),
    )
    model = replace(model, attention_dropout=0, dropout=0) if seed % 2 else model
    texts, length, kept = int(rng.choice([2, 32])), 64, {}

    def keep(tensor):
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
        return tensor

    built = classifier(model, 500, length, 2)
    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        built(torch.randint(500, (texts, length)), torch.full([texts], length))
    held = sum(storage.nbytes() for storage in kept.values()) + 4 * sum(
        weight.nbytes for weight in built.parameters()
    )
    config = Config(model=model, trainer=TrainerConfig(batch_size=texts, precision="fp32"))
    estimate = training_bytes(config, 500, texts, length) - BLOCK_OVERHEAD * model.num_layers
    assert held / 4 < estimate < held


def test_too_many_rows_are_refused_with_a_number_that_fits(cli, monkeypatch):
    monkeypatch.setattr("sentilab.launch.memory.memory_held", lambda: 10**9)
    monkeypatch.setattr("sentilab.launch.memory.memory_limit", lambda: 10**9 + 10**6)
    words = "train", "experiment=demo", "recipe=linear", "hydra.run.dir=run"
    (outcome := cli(*words)).refused("GB of memory", "This would fit: data.train_size=")
    assert not Path("run").exists()
    cli(*words, *outcome.err.rpartition("fit: ")[2].split()).ok()
    assert result_of("run")["n_train"] > 50


def test_a_containers_memory_limit_is_respected(monkeypatch):
    monkeypatch.setattr(memory, "CONTAINER_LIMIT", Path("memory.max"))
    of_the_machine = memory.memory_limit()
    for written, limit in (("max\n", of_the_machine), ("1000\n", 1000)):
        Path("memory.max").write_text(written)
        assert memory.memory_limit() == limit


def test_a_file_too_large_to_hold_is_refused_while_it_is_read(cli, monkeypatch):
    monkeypatch.setattr(records, "ROWS_PER_MEMORY_CHECK", 10)
    monkeypatch.setattr(records, "memory_limit", lambda: 1000)
    Path("rows.csv").write_text("text,label\n" + "a fine film,good\na dull film,bad\n" * 20)
    cli("train", "data.path=rows.csv").refused("too large", "first 10 rows")
