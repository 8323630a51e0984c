import subprocess
import sys
from pathlib import Path

import pytest
from support import TINY, interrupt_once, same_weights

import sentilab
from sentilab.training.trainer import Trainer


def test_train_matches_the_command_and_can_be_called_repeatedly(tiny_run, capfd):
    first = sentilab.train(*TINY, output="my (1), run")
    assert "epoch 2/2" in capfd.readouterr().err
    second = sentilab.train(*TINY, verbose=False)
    assert capfd.readouterr() == ("", "")
    assert (first.path, second.path.parent) == (Path.cwd() / "my (1), run", Path.cwd() / "outputs")
    assert same_weights(first.path, tiny_run) and same_weights(second.path, tiny_run)
    assert "epoch 2/2" in (second.path / "train.log").read_text()
    assert f"{first.result.test_accuracy:.2%}" in repr(first)
    assert first.predictor().predict("good")[0].label in ("negative", "positive")
    assert sentilab.train(*TINY, output=first.path) == first


@pytest.mark.parametrize(
    "setting, phrase", [("trainer.epoch=1", "Did you mean"), ("trainer.lr=1e30", "finite")]
)
def test_train_raises_an_exception_where_the_command_exits(setting, phrase):
    with pytest.raises(sentilab.UserError, match=phrase):
        sentilab.train(*TINY, setting)


def test_an_interrupted_run_resumes(tiny_run, monkeypatch):
    interrupt_once(monkeypatch, Trainer, "_update", 3)
    with pytest.raises(KeyboardInterrupt):
        sentilab.train(*TINY, output="run")
    assert same_weights(sentilab.train("resume=run").path, tiny_run)


def test_train_returns_the_runs_of_a_sweep():
    sweep = sentilab.train("-m", *TINY, "data.val_size=30", "seed=1,2", output="sweep")
    assert [run.result.config.seed for run in sweep.runs] == [1, 2]
    assert repr(sweep).startswith("Rank")


def test_an_edited_file_is_read_again():
    def rows(count):
        lines = (f"{word} {n},{word}" for n in range(count) for word in ("yes", "no"))
        Path("a.csv").write_text("\n".join(["text,label", *lines]))
        result = sentilab.train("data.path=a.csv", "recipe=nbsvm", "tokenizer=trained").result
        return result.n_train + result.n_val + result.n_test

    assert [rows(20), rows(30)] == [40, 60]


def test_progress_bars_appear_in_a_notebook_but_not_in_a_pipe(capfd, monkeypatch):
    sentilab.train(*TINY)
    assert "\r" not in capfd.readouterr().err
    monkeypatch.setitem(sys.modules, "ipykernel", sys)
    sentilab.train(*TINY)
    assert "\rtrain:" in capfd.readouterr().err


@pytest.mark.slow
def test_the_example_goes_from_a_dataframe_to_an_explanation():
    example = Path(__file__).parents[2] / "examples" / "from_a_dataframe.py"
    accuracy, matrix, why = subprocess.check_output([sys.executable, example], text=True).split(
        "\n\n"
    )
    assert float(accuracy.split()[1].rstrip("%")) > 95
    assert sum(int(word) for word in matrix.split() if word.isdigit()) == 1250
    assert why.startswith("positive") and "wonderful" in why
