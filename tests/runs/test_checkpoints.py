"""These tests predict with checkpoints, and train finished runs further."""

import shlex
import shutil
from pathlib import Path

import pytest
from support import TINY, result_of, same_weights

PLAIN = [*TINY, "recipe=reference"]
TEXTS = "The plot was not good.", "Wonderful!"


def answers(cli, path):
    outcome = cli("predict", "--json", "--checkpoint", path, *TEXTS)
    return outcome.json_lines(), "uncalibrated" in outcome.err


def contents(folder):
    return {file: file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}


@pytest.mark.parametrize(
    "words",
    [
        "recipe=transformer",
        "recipe=fast",
        "model.gate=true",
        "recipe=reference data.folds=2",
        "recipe=transformer data.path=scores.csv task=regression",
    ],
)
def test_the_last_checkpoint_answers_as_its_run_and_an_earlier_one_warns(cli, words):
    rows = (f"note {n} is {'very ' * (n % 5)}good,{n % 5 * 10}\n" for n in range(250))
    Path("scores.csv").write_text("text,label\n" + "".join(rows))
    cli("train", *TINY, *words.split(), "trainer.keep_epochs=true", "hydra.run.dir=run").ok()
    expected, _ = answers(cli, "run")
    for name in ("train.pt", "epoch-02.pt"):
        assert answers(cli, shutil.copy(f"run/checkpoints/{name}", "copy.pt")) == (expected, False)
    earlier, warned = answers(cli, "run/checkpoints/epoch-01.pt")
    assert warned and earlier != expected


def test_each_epochs_file_has_that_epochs_weights(cli):
    cli("train", *PLAIN, "trainer.epochs=3", "trainer.keep_epochs=true", "hydra.run.dir=run").ok()
    cli("train", *PLAIN, "hydra.run.dir=two").ok()
    assert answers(cli, "run/checkpoints/epoch-02.pt")[0] == answers(cli, "two")[0]
    assert [file.name for file in Path("two/checkpoints").iterdir()] == ["train.pt"]


def test_with_the_best_epoch_kept_its_file_is_the_one_that_answers_as_the_run(cli, monkeypatch):
    scores = ({"val_accuracy": score, "val_loss": 1} for score in (0.9, 0.6))
    monkeypatch.setattr("sentilab.training.scoring.Validation.__call__", lambda *_: next(scores))
    monkeypatch.setattr("sentilab.recipes.stages.validation_curve.FEW_EPOCHS", 0)
    best = "data.val_size=20", "trainer.keep=best", "trainer.keep_epochs=true"
    cli("train", *PLAIN, *best, "hydra.run.dir=run").ok()
    for name in ("epoch-01.pt", "train.pt"):
        assert answers(cli, f"run/checkpoints/{name}") == answers(cli, "run")
    assert answers(cli, "run/checkpoints/epoch-02.pt")[1]


@pytest.mark.parametrize("words", ["", "data.val_size=30 trainer.keep=best", "data.folds=2"])
def test_a_finished_run_trains_further_as_a_new_run(cli, words):
    settings = *PLAIN, "trainer.lr=3e-3", *words.split()
    cli("train", *settings, "hydra.run.dir=short").ok()
    before = contents("short")
    assert "at step" in cli("train", "resume=short", "trainer.epochs=4").ok().err
    assert contents("short") == before

    [longer] = Path("outputs").iterdir()
    cli("train", *settings, "trainer.epochs=4", "hydra.run.dir=whole").ok()
    assert same_weights(longer, "whole")
    for name in ("config", "history", "val_loss", "test_loss"):
        assert result_of(longer)[name] == result_of("whole")[name]
    assert answers(cli, longer / "checkpoints/train.pt") == answers(cli, "whole")


@pytest.mark.parametrize("words", ["recipe=transformer", "recipe=reference trainer.epochs=1.5"])
def test_a_run_that_cannot_simply_go_on_gets_a_command_that_works(cli, words):
    cli("train", *TINY, *words.split(), "hydra.run.dir=run").ok()
    (outcome := cli("train", "resume=run", "trainer.epochs=3")).refused("init_from=run")
    assert not Path("outputs").exists()
    cli(*shlex.split(outcome.err.rpartition("weights: ")[2])).ok()


def test_training_further_needs_more_epochs_and_a_free_folder(cli):
    cli("train", *PLAIN, "hydra.run.dir=run").ok()
    cli("train", "resume=run", "trainer.epochs=2").refused("above that")
    cli("train", "resume=run", "trainer.epochs=many").refused("not a number")
    cli("train", "resume=run", "trainer.epochs=3", "hydra.run.dir=run").refused("in the way")
    cli("train", "resume=run", "trainer.epochs=3", "hydra.run.dir=longer").ok()
    assert len(result_of("longer")["history"]["train"]) == 3
