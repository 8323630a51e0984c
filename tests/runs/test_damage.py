"""Damage is noticed, and the remedy that is offered works."""

import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import TINY, interrupt_once, result_of, same_weights

from sentilab import Predictor, TextClassifier, UserError
from sentilab.training.trainer import Trainer


@pytest.fixture
def run(tiny_run):
    return shutil.copytree(tiny_run, Path("run"))


def zero_the_middle(path):
    content = bytearray(Path(path).read_bytes())
    start, end = len(content) * 2 // 5, len(content) * 3 // 5
    Path(path).write_bytes(content[:start] + bytes(end - start) + content[end:])


def follow(cli, outcome):
    """Run the command that an error message suggests at its end."""
    return cli(*shlex.split(outcome.err.rpartition(": ")[2])).ok()


@pytest.mark.parametrize("name", ["model.safetensors", "tokenizer.json", "seen_texts.npz"])
def test_any_changed_bit_of_a_model_is_noticed(run, name):
    file, rng = run / "model" / name, np.random.default_rng(0)
    intact = file.read_bytes()
    for place in rng.integers(len(intact), size=10):
        file.write_bytes(intact[:place] + bytes([intact[place] ^ 1]) + intact[place + 1 :])
        with pytest.raises(UserError, match=f"{name} is damaged"):
            Predictor.load(run)


@pytest.mark.parametrize(
    "harm, phrase",
    [
        (lambda: zero_the_middle("run/model/model.safetensors"), "checksum does not match"),
        (lambda: shutil.rmtree("run/model"), "rebuild it from the run's checkpoints"),
        (lambda: [shutil.rmtree(f"run/{n}") for n in ("model", "checkpoints")], "gone too"),
    ],
)
def test_a_lost_model_is_rebuilt_to_the_same_bits(cli, run, tiny_run, harm, phrase):
    harm()
    outcome = cli("predict", "--checkpoint", run, "good")
    outcome.refused(phrase)
    assert ("preparing" in follow(cli, outcome).err) == (phrase == "gone too")
    assert same_weights(run, tiny_run)
    for key in ("status", "finished_at", "test_accuracy"):
        assert result_of(run)[key] == result_of(tiny_run)[key]


def test_damaged_test_predictions_are_rebuilt(cli, run):
    expected = cli("sentilab", "evaluate", run).ok().out
    zero_the_middle(run / "test_predictions.npz")
    follow(cli, cli("sentilab", "evaluate", run))
    assert cli("sentilab", "evaluate", run).ok().out == expected


def test_without_its_data_a_run_says_what_is_lost_and_keeps_its_result(cli):
    rows = [(f"{word} {n}", word) for n in range(20) for word in ("good", "bad")]
    Path("own.csv").write_text("\n".join(["text,label", *map(",".join, rows)]))
    cli("train", "recipe=linear", "tokenizer=trained", "data.path=own.csv", "hydra.run.dir=run")
    before = result_of("run")
    Path("own.csv").unlink()
    assert "Cannot tell whether the data" in cli("train", "resume=run").ok().err
    shutil.rmtree("run/model")
    cli("train", "resume=run").refused("cannot be rebuilt", "own.csv")
    assert result_of("run") == before

    model = TextClassifier("linear", overrides={"tokenizer": "trained"})
    shutil.rmtree(model.fit(*zip(*rows, strict=True)).save("saved") / "model")
    cli("predict", "--checkpoint", "saved", "good").refused("Fit and save it again")
    assert Predictor.load(model.save("saved")).predict("good")[0].label == "good"


@pytest.mark.parametrize("step", ["linear", "train"])
def test_a_damaged_checkpoint_is_set_aside_and_its_stage_is_trained_again(
    cli, tiny_run, monkeypatch, step
):
    with monkeypatch.context() as patch:
        interrupt_once(patch, Trainer, "_update", 12)
        cli("train", *TINY, "hydra.run.dir=run")
    zero_the_middle(file := f"run/checkpoints/{step}.pt")
    outcome = cli("predict", "--checkpoint", file, "good")
    outcome.refused(f"{file} is damaged")
    assert f"{step}.pt.damaged" in follow(cli, outcome).err
    assert same_weights("run", tiny_run) and Path(f"{file}.damaged").exists()


def test_a_model_still_loads_when_its_runs_result_is_damaged(cli, run):
    zero_the_middle(run / "result.json")
    cli("train", "resume=run").refused("figures are lost", str(run / "model"))
    cli("predict", "--checkpoint", run, "good").ok()


def test_a_loaded_model_does_not_depend_on_its_file(run):
    predictor = Predictor.load(run)
    before, file = predictor.predict("not good"), run / "model/model.safetensors"
    with file.open("r+b") as opened:
        opened.write(bytes(file.stat().st_size))
    assert predictor.predict("not good") == before


@pytest.mark.parametrize(
    "key, value",
    [
        *[("temperature", value) for value in (0, -1, float("nan"), float("inf"), "1", None)],
        *[("labels", value) for value in (["a", "a"], ["a"], list("abc"), [0, 1], "ab")],
        *[("text.max_length", value) for value in (-5, 10**9, 64.5)],
        ("text.truncation", "middle"),
        ("text.keep_padding", "no"),
        ("model.num_heads", 3),
        ("model.num_layers", 10**8),
        ("model.d_model", 10**6),
        ("model.window", 7),
        ("model.norm", "mid"),
    ],
)
def test_a_config_that_training_could_not_have_made_is_refused(cli, tiny_run, key, value):
    file = shutil.copytree(tiny_run / "model", Path("copy")) / "config.json"
    stored = json.loads(file.read_text())
    section, _, name = key.rpartition(".")
    (stored[section] if section else stored)[name] = value
    file.write_text(json.dumps(stored))
    cli("predict", "--checkpoint", "copy", "good").refused("config.json is damaged")


def test_labels_may_be_renamed_by_hand(run):
    file = run / "model/config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"labels": ["no", "yes"]}))
    assert Predictor.load(run).labels == ["no", "yes"]


def test_an_unusable_or_damaged_cache_costs_only_time(cli, tiny_run, monkeypatch):
    Path("file").touch()  # Not even root can make a folder inside a file.
    for number, cache in enumerate(["file/cache", "cache", "cache"]):
        monkeypatch.setenv("SENTILAB_CACHE", cache)
        for file in filter(Path.is_file, Path("cache").rglob("*")):
            zero_the_middle(file)
        cli("train", *TINY, f"hydra.run.dir={number}").ok()
        assert same_weights(str(number), tiny_run)
