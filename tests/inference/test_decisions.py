"""These tests cover --top-k, --min-confidence, --threshold and the search for a confidence."""

import csv
import shutil
import subprocess
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest
from support import answers_of, command_line, result_of

from sentilab import Predictor, UserError
from sentilab.analysis.coverage import threshold_for, validation_answers
from sentilab.runs.folder import RunFolder
from sentilab.runs.row_files import write_answers
from sentilab.tasks.class_measures import coverage_curve, threshold_metrics

TEXTS = ["The acting was wonderful.", "Bus", ""]
SAMPLES = Path(__file__).parents[1] / "samples"


def test_top_k_and_min_confidence_agree_in_the_command_in_a_file_and_in_python(cli, demo_run):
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


def test_a_threshold_can_add_labels_or_drop_them(cli):
    run, text = SAMPLES / "v5/multilabel", "so superb, the handle broke"
    predictor = Predictor.load(run)
    [usual] = predictor.predict(text)
    ranked = sorted(usual.probabilities, key=usual.probabilities.get, reverse=True)
    predictor.task.thresholds = [usual.probabilities[ranked[1]]] * len(ranked)
    assert predictor.predict(text)[0].labels == ranked[:2] != ranked
    for count, label in enumerate(ranked, 1):
        [answer] = predictor.predict(text, top_k=1, threshold=usual.probabilities[label])
        assert answer.labels == ranked[:count]
    assert predictor.predict(text, threshold=1)[0].labels == []
    assert predictor.predict(text, min_confidence=1, threshold=0)[0].labels == []

    words = "predict", "--checkpoint", run, "--threshold=0"
    assert [one["labels"] for one in cli(*words, "--json", text, "").json_lines()] == [ranked, []]
    Path("in.csv").write_text(f'text\n"{text}"\n')
    cli(*words, "--input=in.csv", "--output=out.csv").ok()
    assert "|".join(ranked) in Path("out.csv").read_text()


@pytest.mark.parametrize("run", ["v5/mixed", "v5/regression"])
def test_a_threshold_is_refused_for_one_class_or_a_score(cli, run):
    cli("predict", "--checkpoint", SAMPLES / run, "--threshold=0.3", "Fine.").refused("not apply")


@pytest.mark.parametrize(
    "flag", ["--top-k=0", "--min-confidence=70", "--min-confidence=nan", "--threshold=30"]
)
def test_an_impossible_option_is_refused(cli, flag):
    cli("predict", flag, "Fine.").refused(flag[2:].partition("=")[0], "must be")


def test_a_piped_line_is_answered_before_the_next_one_comes(cli):
    command = command_line("predict", "--checkpoint", SAMPLES / "v2/tuned/export")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as run:
        for sent, text in ((b"\xef\xbb\xbfone\r\ncaf\xc3", "one"), (b"\xa9\n", "café")):
            run.stdin.write(sent)
            assert run.stdout.readline().decode().endswith(f"%  {text}\n")
        assert run.communicate(b"last")[0].endswith(b"%  last\n")


def test_the_threshold_comes_from_validation_rows_alone(cli, demo_run):
    run = shutil.copytree(demo_run, Path("run"))
    held_out = RunFolder(run).read_predictions("val")
    # The predictions date from before the refit.
    assert held_out.are_right().mean() == result_of(run)["val_accuracy"]
    shares, targets = np.repeat([0.55, 0.6, 0.7, 0.9], 30), np.repeat([0, 1, 0, 0], 30)
    planted = answers_of(np.stack([shares, 1 - shares], axis=1) + 1e-6, targets)
    write_answers(run / "val_predictions.npz", planted)
    words = "sentilab", "evaluate", run, "--target-accuracy=0.95"
    [scores] = cli(*words, "--json").json_lines()
    test = RunFolder(run).read_predictions()
    answered = test.probabilities.max(axis=1) >= 0.7
    assert scores["target"]["min_confidence"] == 0.7
    assert scores["target"]["test"]["coverage"] == answered.mean()
    assert scores["target"]["test"]["accuracy"] == test.are_right()[answered].mean()
    assert "--min-confidence 0.7 " in cli(*words).ok().out

    (run / "val_predictions.npz").unlink()  # The final model has trained on the validation rows.
    cli(*words).refused("no answers on validation rows")
    cli(*words, "--target-accuracy=95").refused("0.95")


def test_an_older_run_is_scored_on_its_validation_rows_again():
    run = SAMPLES / "v2/tuned"
    assert validation_answers(run).accuracy() == result_of(run)["val_accuracy"]


def test_unfamiliar_tokens_lower_the_confidence_and_change_no_label(demo_run):
    predictor, texts = Predictor.load(demo_run), [TEXTS[0], "Wonderful 42 % 7 # 东京 @ 9"]
    usual, strange = predictor.predict(texts)
    predictor.model.penalty = None
    plain_usual, plain_strange = predictor.predict(texts)
    assert usual == plain_usual
    assert strange.label == plain_strange.label
    assert strange.confidence < plain_strange.confidence - 0.02


def calibrated_answers(rng, rows):
    probabilities = rng.dirichlet([0.3] * 3, rows).round(3)
    targets = (rng.random((rows, 1)) > probabilities.cumsum(axis=1)[:, :2]).sum(axis=1)
    return answers_of(probabilities, targets)


@pytest.mark.parametrize("goal", [0.8, 0.9])
def test_a_threshold_nearly_always_gives_its_accuracy_on_new_rows(goal):
    rng = np.random.default_rng(0)
    new = calibrated_answers(rng, 50_000)
    points = [
        threshold_metrics(new, threshold_for(goal, calibrated_answers(rng, 1000)))
        for _ in range(40)
    ]
    accuracies = np.array([point["accuracy"] for point in points])
    assert (accuracies >= goal).mean() >= 0.8 and np.median(accuracies) < goal + 0.04
    assert coverage_curve(new)[0]["coverage"] == 1


def test_a_threshold_needs_enough_independent_rows():
    sure = answers_of(np.tile([0.9, 0.1], (200, 1)), np.zeros(200, int))
    assert threshold_for(0.95, sure) == 0
    for few in (sure.take(np.arange(2)), replace(sure, groups=np.arange(200) % 5)):
        with pytest.raises(UserError, match="30 independent rows"):
            threshold_for(0.95, few)
    with pytest.raises(UserError, match="beyond chance"):
        threshold_for(0.99, sure.take(np.arange(40)))
