"""These tests cover multi-label classification."""

import json
import shlex
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from labelled_rows import COMPLAINTS, SMALL, read_csv, with_several_labels, write_csv, write_lists
from sklearn.metrics import f1_score
from sklearn.model_selection import cross_val_score
from support import result_of

from sentilab import Predictor, TextClassifier
from sentilab.data.splits import load_splits
from sentilab.launch.compose import config_for
from sentilab.metrics import sigmoid
from sentilab.tasks import get_task
from sentilab.tasks.thresholds import fit_platt, fit_thresholds

ROWS = with_several_labels(120)
NAMES = sorted(COMPLAINTS)


def rows_in(*words):
    config = config_for(*words, "data.test_size=0", "data.val_size=0")
    splits = load_splits(config.data)
    assert config.task == "multilabel"
    names = np.array(splits.labels)
    return [
        (text, sorted(names[row]))
        for text, row in zip(splits.train.texts, splits.train.targets, strict=True)
    ]


def as_choices(spelled):
    """Return the rows as Label Studio exports them, where a single choice is a plain string."""
    return [(a, b[0] if len(b) == 1 else spelled({"choices": b})) for a, b in ROWS]


def as_repeated_columns():
    rows = [[text, *labels, "", ""][:3] for text, labels in ROWS]
    return write_csv("rows.csv", "Summary,Labels,Labels", rows)


def as_fasttext(between=" "):
    marks = (between.join(f"__label__{name}" for name in labels) for _, labels in ROWS)
    lines = (f"{mark} {text}".strip() for mark, (text, _) in zip(marks, ROWS, strict=True))
    Path("rows.txt").write_text("\n".join(sorted(lines, key=lambda line: line[0] != "_")))
    return "rows.txt"


def as_numbered_parquet():
    feature = {"_type": "Sequence", "feature": {"_type": "ClassLabel", "names": NAMES}}
    about = {"huggingface": json.dumps({"info": {"features": {"labels": feature}}})}
    numbers = [[NAMES.index(name) for name in labels] for _, labels in ROWS]
    table = pa.table({"text": [text for text, _ in ROWS], "labels": numbers}, metadata=about)
    pq.write_table(table, "rows.parquet")
    return "rows.parquet"


def as_flags():
    rows = [[n, text, *(int(x in labels) for x in NAMES)] for n, (text, labels) in enumerate(ROWS)]
    return write_csv("rows.csv", f"ID,Tweet,{','.join(NAMES)}", rows)


def as_tags():
    pd.DataFrame(ROWS, columns=["body", "tags"]).assign(shop="a").to_json("rows.json")
    return "rows.json"


SHAPES = {
    "lists": lambda: write_lists("rows.jsonl", ROWS),
    "pandas": lambda: write_csv("rows.csv", "text,labels", ROWS),
    "tuples": lambda: write_csv("rows.csv", "text,labels", [(a, tuple(b)) for a, b in ROWS]),
    "label_studio": lambda: write_lists("rows.jsonl", as_choices(lambda cell: cell)),
    "label_studio_csv": lambda: write_csv("rows.csv", "text,topic", as_choices(json.dumps)),
    "repeated_columns": as_repeated_columns,
    "fasttext_commas": lambda: as_fasttext(", "),
    "tags": as_tags,
    "flags": as_flags,
    "fasttext": as_fasttext,
    "parquet": as_numbered_parquet,
}


@pytest.mark.parametrize("shape", SHAPES)
def test_an_unambiguous_file_gives_every_row_its_labels_even_none(shape):
    assert sorted(rows_in(f"data.path={SHAPES[shape]()}")) == sorted(ROWS)


@pytest.mark.parametrize("separator", ["#", ",", "; ", " ", "_", " and ", "::"])
@pytest.mark.parametrize("typed", [[], ["task=multilabel"]])
def test_joined_names_are_refused_with_the_override_that_reads_them(cli, separator, typed):
    write_csv("rows.csv", "text,label", [(text, separator.join(labels)) for text, labels in ROWS])
    (outcome := cli("train", "data.path=rows.csv", *typed)).refused("several labels")
    assert not Path("outputs").exists()
    override = shlex.split(outcome.err.rpartition("Set ")[2])[0]
    assert rows_in("data.path=rows.csv", override) == ROWS


def test_joined_numbers_raise_a_question_and_joined_names_can_stay_single_classes(cli):
    rows = [(text, ",".join(str(NAMES.index(x)) for x in labels)) for text, labels in ROWS]
    write_csv("rows.csv", "text,label", rows)
    cli("sentilab", "inspect", "rows.csv").refused("data.label_separator")
    [found] = cli("sentilab", "inspect", "rows.csv", "--label-separator=,", "--json").json_lines()
    assert found["classes"] == Counter(str(NAMES.index(x)) for _, labels in ROWS for x in labels)
    assert len(load_splits(config_for("data.path=rows.csv", "task=classification").data).labels) > 4


def test_names_with_a_slash_or_a_space_are_classes():
    names = ["sci/tech", "world news", "world", "very good", "good"]
    write_csv("rows.csv", "text,label", [(text, names[n % 5]) for n, (text, _) in enumerate(ROWS)])
    assert config_for("data.path=rows.csv").task == "classification"


def test_a_null_is_unlabeled_and_a_list_of_flags_is_read_by_position(cli):
    write_lists("rows.jsonl", [*ROWS, ("nobody has read this one", None)])
    assert rows_in("data.path=rows.jsonl") == ROWS
    write_lists("rows.jsonl", [(text, [int(x in labels) for x in NAMES]) for text, labels in ROWS])
    by_position = [(text, [str(NAMES.index(name)) for name in labels]) for text, labels in ROWS]
    assert rows_in("data.path=rows.jsonl") == by_position
    votes = [(text, [n % 2, n % 2, int(n % 4 == 1)]) for n, (text, _) in enumerate(ROWS)]
    cli("train", f"data.path={write_lists('votes.jsonl', votes)}").refused("flags or votes")


def test_f1_matches_scikit_learn_and_row_scores_give_its_standard_error():
    rng = np.random.default_rng(0)
    probabilities = rng.beta(0.3, 1, (400, 6))
    answers = get_task("multilabel").answers(probabilities, rng.random((400, 6)) < probabilities)
    for average in ("micro", "macro"):
        by_row = answers.row_scores(f"{average}_f1")
        assert by_row.mean() == pytest.approx(
            f1_score(answers.targets, answers.predicted, average=average)
        )
        again = [answers.take(rng.integers(400, size=400)).scores("x") for _ in range(300)]
        spread = np.std([scores[f"x_{average}_f1"] for scores in again])
        assert by_row.std() / 20 == pytest.approx(spread, rel=0.2)


def test_calibration_is_recovered_and_a_rare_label_keeps_near_the_common_threshold():
    rng = np.random.default_rng(0)
    logits = rng.normal([0, -2, -9], [3, 1, 1], (4000, 3))
    targets = rng.random(logits.shape) < sigmoid(2 * logits + [1, -1, 0])
    slope, offsets = fit_platt(logits, targets)
    assert [slope, *offsets[:2]] == pytest.approx([2, 1, -1], abs=0.3)
    probabilities = sigmoid(slope * logits + offsets)
    # Every threshold gives the same result on these two rows.
    probabilities[:2, 2], targets[:2, 2] = 0.99, True
    easy, hard, rare = fit_thresholds(probabilities, targets)
    assert hard < 0.3 < 0.4 < easy < 0.6
    # The threshold stays near the common one, and not in the middle of its plateau.
    assert rare < 0.35


def test_two_labels_are_not_each_others_opposite_in_a_run_or_its_export(cli):
    write_lists("rows.jsonl", with_several_labels(200, names=("price", "quality")))
    cli("train", "data.path=rows.jsonl", "recipe=linear", *SMALL, "hydra.run.dir=run").ok()
    cli("sentilab", "export", "run").ok()
    for model in ("run", "run/export"):
        texts = ["so the handle broke and it costs too much", "well so today"]
        both, neither = Predictor.load(model).predict(texts)
        assert (sorted(both.labels), neither.labels) == (["price", "quality"], [])


def test_an_update_keeps_the_task_and_the_labels_and_gains_one(cli):
    write_lists("old.jsonl", with_several_labels(200, names=NAMES[1:]))
    write_lists("new.jsonl", [row for row in with_several_labels(300, 1) if len(row[1]) == 1])
    cli("train", "data.path=old.jsonl", "recipe=linear", *SMALL, "hydra.run.dir=old").ok()
    cli("train", "data.path=new.jsonl", "init_from=old", "hydra.run.dir=new").ok()
    assert result_of("new")["labels"] == [*NAMES[1:], NAMES[0]]
    [answer] = Predictor.load("new").predict("the parcel came late and the agent was rude")
    assert sorted(answer.labels) == ["delivery", "support"]


def test_a_test_label_that_training_never_saw_counts_as_missed(cli):
    write_lists("train.jsonl", with_several_labels(200, names=NAMES[1:]))
    write_lists("test.jsonl", with_several_labels(80, 1))
    words = "data.path=train.jsonl", "data.test_path=test.jsonl", "recipe=linear"
    cli("train", *words, *SMALL, "hydra.run.dir=run").ok()
    for data in ([], ["test.jsonl"]):
        [found] = cli("sentilab", "evaluate", "run", *data, "--json").json_lines()
        assert found["classes"]["delivery"]["recall"] == 0
        assert found["macro_f1"] == pytest.approx(result_of("run")["test_macro_f1"])
    assert 0.6 < found["macro_f1"] <= 0.75


def test_the_estimator_takes_and_gives_a_matrix():
    texts = [text for text, _ in ROWS]
    flags = pd.DataFrame([[int(x in labels) for x in [*NAMES, "never"]] for _, labels in ROWS])
    model = TextClassifier("linear", overrides={"tokenizer": "trained"}).fit(texts, flags)
    assert model.predict(texts).shape == model.predict_proba(texts).shape == flags.shape
    assert model.score(texts, flags) > 0.9
    for wrong in ([labels for _, labels in ROWS], 2 * flags):
        with pytest.raises(ValueError, match="matrix"):
            model.fit(texts, wrong)


def test_columns_of_yes_and_no_are_not_taken_for_the_names_of_labels(cli):
    rows = [[text, *("yes" if x in labels else "no" for x in NAMES[:2])] for text, labels in ROWS]
    write_csv("rows.csv", "text,tag1,tag2", rows)
    cli("train", "data.path=rows.csv", "data.label_column=tag1+tag2").refused("0 or 1")


def test_shares_of_votes_are_cut_at_one_half(cli):
    rows = [[text, *(0.667 if x in labels else 0.333 for x in NAMES)] for text, labels in ROWS]
    write_csv("rows.csv", f"text,{','.join(NAMES)}", rows)
    cli("train", "data.path=rows.csv").refused(setting := f"data.label_column={'+'.join(NAMES)}")
    assert rows_in("data.path=rows.csv", setting) == ROWS


def test_rows_that_nobody_has_filled_in_are_skipped_but_those_without_a_label_are_not():
    words, joined = ("data.path=rows.csv", "task=multilabel"), [(a, "|".join(b)) for a, b in ROWS]
    done = [*joined, ("the handle broke", "quality")]
    for mark, rest in (("", done), ("?", joined)):
        write_csv("rows.csv", "text,label", rest + [(f"to do {n}", mark) for n in range(40)])
        assert rows_in(*words)[: len(ROWS)] == ROWS and len(rows_in(*words)) == len(rest)
    write_csv("rows.csv", "text,label", sorted(joined, key=lambda row: row[1] or "~"))
    assert sorted(rows_in(*words)) == sorted(ROWS)  # A spreadsheet sorts blank cells last.

    flags = [[text, *(int(x in labels) for x in NAMES)] for text, labels in ROWS]
    write_csv("rows.csv", f"text,{','.join(NAMES)}", [["to do", "", "", "", ""], *flags])
    assert rows_in("data.path=rows.csv") == ROWS


def test_a_file_to_label_comes_back_with_its_texts_and_without_its_unfinished_rows(cli):
    words = f"data.path={write_lists('rows.jsonl', ROWS)}", "recipe=linear", *SMALL
    cli("train", *words, "hydra.run.dir=run").ok()
    truth = {f"@shop {text}": labels for text, labels in with_several_labels(60, seed=1)}
    write_csv("pool.csv", "text", [[text] for text in truth])
    cli("sentilab", "evaluate", "run", "pool.csv", "--to-label=todo.csv", "--rows=40").ok()
    rows = [[*row.values()] for row in read_csv("todo.csv")]
    for row in rows[::2]:
        row[1] = "|".join(truth[row[0].removeprefix("'")])
    write_csv("todo.csv", "text,label", rows)
    found = rows_in("data.path=todo.csv", "init_from=run")
    assert len(found) == 20 and all(truth[text] == labels for text, labels in found)


def test_two_labels_can_be_scored_by_roc_auc():
    texts = [text for text, _ in ROWS]
    flags = np.array([[name in labels for name in NAMES[:2]] for _, labels in ROWS], dtype=int)
    model = TextClassifier("linear", overrides={"tokenizer": "trained"})
    assert cross_val_score(model, texts, flags, cv=2, scoring="roc_auc").min() > 0.95


def test_numbered_labels_keep_their_rows_without_a_label():
    rows = [(text, [str(NAMES.index(name)) for name in labels[:1]]) for text, labels in ROWS]
    assert rows_in(f"data.path={write_lists('rows.jsonl', rows)}", "task=multilabel") == rows
