"""These tests check which run a command chooses, and when a sweep has a winner."""

import json
import shutil
from pathlib import Path

import pytest
from support import TINY, result_of

PLAIN = [*TINY, "recipe=transformer", "data.train_size=600"]
RATES = "trainer.lr=1e-2,1e-9", "trainer.embedding_lr=null", "hydra.sweep.dir=outputs/sweep"


def predicted(cli, *words):
    outcome = cli("predict", "--json", "The plot was great.", *words)
    return outcome.json_lines(), outcome.err


def set_status(run, status):
    Path(run, "result.json").write_text(json.dumps(result_of(run) | {"status": status}))


def test_predict_takes_the_winner_of_the_newest_sweep(cli):
    cli("train", "-m", *PLAIN, *RATES).ok()
    assert (
        result_of("outputs/sweep/0")["val_accuracy"] > result_of("outputs/sweep/1")["val_accuracy"]
    )
    answers, notices = predicted(cli)
    assert answers == predicted(cli, "--checkpoint", "outputs/sweep/0")[0]
    assert "outputs/sweep/0, the winner" in notices

    set_status("outputs/sweep/0", "failed")
    for words in ([], ["--checkpoint", "outputs/sweep"]):
        assert "no winner yet" in (notices := predicted(cli, *words)[1])
        assert "Using outputs/sweep/1" in notices


@pytest.mark.parametrize(
    "words, reason",
    [
        ("data.val_size=0", "Add data.val_size=0.1"),
        ("data.val_size=2", "needs 30 validation rows"),
        ("data.train_size=300,600 trainer.lr=1e-2", "different validation rows"),
    ],
)
def test_an_unranked_sweep_says_so_at_its_start_and_has_no_winner(cli, words, reason):
    notices = cli("train", "-m", *PLAIN, *RATES, *words.split()).ok().err
    assert notices.index(reason) < notices.index("Run folder")
    cli("predict", "--checkpoint", "outputs/sweep", "Fine.").refused("no winner", reason)
    assert "no winner, so its last run, outputs/sweep/1," in predicted(cli)[1]
    [compared] = cli("sentilab", "compare", "outputs/sweep", "--rank", "--json").json_lines()
    assert not compared["ranked"]


def test_runs_of_different_training_sizes_are_ranked_on_a_shared_validation_file(cli):
    rows = (
        f"it was {('bad', 'good')[n % 2]} {n},{('negative', 'positive')[n % 2]}\n"
        for n in range(30)
    )
    Path("val.csv").write_text("text,label\n" + "".join(rows))
    sizes = "data.train_size=20,200", "data.val_path=val.csv", "hydra.sweep.dir=sweep"
    assert "Not ranked" not in cli("train", "-m", *TINY[:1], "recipe=nbsvm", *sizes).ok().err
    assert "the winner" in predicted(cli, "--checkpoint", "sweep")[1]


def test_a_search_refuses_too_few_validation_rows(cli):
    cli("train", *PLAIN, "data.val_size=2", "search.trials=3").refused("30 validation rows")


@pytest.mark.parametrize("status, phrase", [("failed", "has failed"), ("running", "still running")])
def test_predict_mentions_a_newer_run_that_has_no_model(cli, status, phrase):
    cli("train", *TINY, "hydra.run.dir=outputs/old").ok()
    set_status(shutil.copytree("outputs/old", "outputs/new"), status)
    assert "A newer run, outputs/new, " in (notices := predicted(cli)[1]) and phrase in notices
    cli("train", *TINY, "hydra.run.dir=outputs/newest").ok()
    assert "newer" not in predicted(cli)[1]


def test_the_checkpoint_may_be_written_as_an_override(cli, tiny_run):
    expected, _ = predicted(cli, "--checkpoint", tiny_run)
    assert predicted(cli, f"checkpoint={tiny_run}")[0] == expected
    _, as_text = predicted(cli, f"checkpoint={tiny_run}", "--", "checkpoint=x")[0]
    assert as_text["text"] == "checkpoint=x"
