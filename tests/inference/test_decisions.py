"""--top-k, --min-confidence, and finding a threshold."""

import csv
import shutil
import subprocess
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
from support import answers_of, command_line, result_of

from sentilab import Predictor, UserError
from sentilab.analysis.coverage import threshold_for
from sentilab.runs.folder import RunFolder
from sentilab.runs.row_files import write_answers
from sentilab.tasks.class_measures import at_threshold, coverage_curve

TEXTS = ["The acting was wonderful.", "Bus", ""]
SAMPLES = Path(__file__).parents[1] / "samples"


def test_the_options_do_the_same_in_the_command_in_a_file_and_in_python(cli, demo_run):
    predictor = Predictor.load(demo_run)
    sure, unsure, _ = predictor.predict(TEXTS)
    threshold = (sure.confidence + unsure.confidence) / 2
    answers = predictor.predict(TEXTS, top_k=1, min_confidence=threshold)
    assert [answer.label for answer in answers] == ["positive", None, None]
    assert answers[1].probabilities == {unsure.label: unsure.confidence}

    words = "predict", "--checkpoint", demo_run, "--top-k", 1, "--min-confidence", threshold
    assert cli(*words, "--json", *TEXTS).json_lines() == [*map(asdict, answers)]
    assert cli(*words, "--explain", "Bus").ok().out.startswith("(unsure)")
    Path("in.csv").write_text("\n".join(["text", *TEXTS[:2]]))
    assert "below the confidence" in cli(*words, "--input=in.csv", "--output=out.csv").ok().err
    rows = list(csv.DictReader(Path("out.csv").read_text().splitlines()))
    assert [*rows[0]][1:] == ["predicted_label", "confidence", "top_1_label", "top_1_probability"]
    assert [row["predicted_label"] for row in rows] == ["positive", ""]
    assert rows[1]["top_1_label"] == unsure.label

    line = cli("predict", "--checkpoint", demo_run, "--top-k=9", TEXTS[0]).ok().out
    assert f"[negative {1 - sure.confidence:.2%}]" in line


@pytest.mark.parametrize("flag", ["--top-k=0", "--min-confidence=70", "--min-confidence=nan"])
def test_an_impossible_option_is_refused(cli, flag):
    cli("predict", flag, "Fine.").refused(flag[2:].partition("=")[0], "must be")


def test_a_piped_line_is_answered_before_the_next_one_comes(cli):
    command = command_line("predict", "--checkpoint", SAMPLES / "v2/tuned/export")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as run:
        for sent, text in ((b"\xef\xbb\xbfone\r\ncaf\xc3", "one"), (b"\xa9\n", "café")):
            run.stdin.write(sent)
            assert run.stdout.readline().decode().endswith(f"%  {text}\n")
        assert run.communicate(b"last")[0].endswith(b"%  last\n")


@pytest.mark.parametrize("seed", range(20))
def test_a_threshold_gives_its_accuracy_and_no_lower_one_answers_more(seed):
    rng = np.random.default_rng(seed)
    probabilities = rng.dirichlet([0.4] * 3, 60).round(2 + seed % 2)  # with ties
    targets = np.array([rng.choice(3, p=row / row.sum()) for row in probabilities])
    goal, steps = rng.uniform(0.6, 1), np.floor(probabilities.max(axis=1) * 10_000) / 10_000
    answers = answers_of(probabilities, targets)
    points = [at_threshold(answers, step) for step in steps]
    most = max((point["rows"] for point in points if point["accuracy"] >= goal), default=None)
    if most is None:
        with pytest.raises(UserError, match="No threshold"):
            threshold_for(goal, answers)
    else:
        threshold = threshold_for(goal, answers)
        assert at_threshold(answers, threshold)["rows"] == most
    assert coverage_curve(answers)[0]["coverage"] == 1


def test_the_threshold_comes_from_validation_rows_alone(cli, demo_run):
    run = shutil.copytree(demo_run, Path("run"))
    held_out = RunFolder(run).read_predictions("val")
    assert held_out.are_right().mean() == result_of(run)["val_accuracy"]  # from before the refit
    shares = np.array([0.55, 0.6, 0.7, 0.9])
    planted = answers_of(np.stack([shares, 1 - shares], axis=1) + 1e-6, np.array([0, 1, 0, 0]))
    write_answers(run / "val_predictions.npz", planted)
    words = "sentilab", "evaluate", run, "--target-accuracy=0.95"
    [scores] = cli(*words, "--json").json_lines()
    test = RunFolder(run).read_predictions()
    answered = test.probabilities.max(axis=1) >= 0.7
    assert scores["target"]["min_confidence"] == 0.7
    assert scores["target"]["test"]["coverage"] == answered.mean()
    assert scores["target"]["test"]["accuracy"] == test.are_right()[answered].mean()
    assert "--min-confidence 0.7 " in cli(*words).ok().out

    (run / "val_predictions.npz").unlink()  # and the final model has trained on those rows
    cli(*words).refused("no answers on validation rows")
    cli(*words, "--target-accuracy=95").refused("0.95")


def test_an_older_run_is_scored_on_its_validation_rows_again(cli):
    run = SAMPLES / "v2/tuned"
    [scores] = cli("sentilab", "evaluate", run, "--target-accuracy=0.01", "--json").json_lines()
    assert scores["target"]["validation"]["accuracy"] == result_of(run)["val_accuracy"]


def test_unfamiliar_tokens_lower_the_confidence_and_change_no_label(demo_run):
    predictor, texts = Predictor.load(demo_run), [TEXTS[0], "Wonderful 42 % 7 # 东京 @ 9"]
    usual, strange = predictor.predict(texts)
    predictor.model.penalty = None
    plain_usual, plain_strange = predictor.predict(texts)
    assert usual == plain_usual
    assert strange.label == plain_strange.label
    assert strange.confidence < plain_strange.confidence - 0.02
