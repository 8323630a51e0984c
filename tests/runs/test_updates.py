"""An update is tested fairly, and is no worse than its parent, however few its rows are."""

from pathlib import Path

import numpy as np
import pytest
from labelled_rows import (
    COMPLAINTS,
    SMALL,
    with_scores,
    with_several_labels,
    write_csv,
    write_lists,
)
from support import result_of

from sentilab import Predictor
from sentilab.runs.folder import RunFolder
from sentilab.runs.lineage import splits_of

PARENT = "data.path=old.csv", "recipe=linear", *SMALL, "hydra.run.dir=old"
UPDATE = "init_from=old", "data.path=new.csv", "hydra.run.dir=new"


def tickets(count, seed, names=tuple(COMPLAINTS)):
    rows = with_several_labels(4 * count, seed, names)
    return [(text, labels[0]) for text, labels in rows if len(labels) == 1][:count]


def measured(cli, run, file):
    return cli("sentilab", "evaluate", run, file, "--json").json_lines()[0]


@pytest.mark.parametrize("recipe", [["recipe=linear"], ["recipe=fast"]])
def test_an_update_on_few_scores_keeps_the_parents_calibration_and_interval(cli, recipe):
    for seed, (name, count) in enumerate({"old": 600, "new": 40, "check": 500}.items()):
        write_csv(f"{name}.csv", "text,score", with_scores(count, seed))
    cli("train", *PARENT, *recipe).ok()
    assert "Parent" in cli("train", *UPDATE).ok().out
    before, after = (measured(cli, run, "check.csv") for run in ("old", "new"))
    assert after["mae"] < 1.1 * before["mae"] and after["coverage"] > before["coverage"] - 0.05
    assert result_of("new")["decision"]["radius"] == result_of("old")["decision"]["radius"]
    assert result_of("new")["parent_test_mae"] < 1


def test_many_new_rows_are_calibrated_anew(cli):
    write_csv("old.csv", "text,score", with_scores(60))
    write_csv("new.csv", "text,score", with_scores(400, seed=1))
    cli("train", *PARENT).ok()
    cli("train", *UPDATE).ok()
    assert result_of("new")["decision"]["radius"] < result_of("old")["decision"]["radius"]


def test_a_new_label_does_not_count_as_absent_in_the_earlier_rows(cli):
    old = [(text, sorted({*labels} - {"support"})) for text, labels in with_several_labels(600)]
    cli("train", *PARENT, f"data.path={write_lists('old.jsonl', old)}").ok()
    cli("train", *UPDATE, f"data.path={write_lists('new.jsonl', with_several_labels(150, 1))}").ok()
    figures = measured(cli, "new", write_lists("check.jsonl", with_several_labels(300, 2)))
    assert min(one["f1"] for one in figures["classes"].values()) > 0.97
    assert result_of("new")["parent_test_micro_f1"] < result_of("new")["test_micro_f1"]


def test_a_file_may_hold_just_one_new_class(cli):
    write_csv("old.csv", "text,label", tickets(200, 0, ("price", "delivery", "quality")))
    write_csv("new.csv", "text,label", [row for row in tickets(160, 1) if row[1] == "support"])
    cli("train", *PARENT).ok()
    cli("train", *UPDATE).ok()
    answers = Predictor.load("new").predict(["the agent was rude", "far too expensive"])
    assert [answer.label for answer in answers] == ["support", "price"]
    cli("train", *UPDATE[:2], "init_rows=false").refused("only one class", "other classes")


@pytest.mark.parametrize("rules", [1, 2])
def test_an_update_splits_by_its_parents_groups_and_tests_on_none_that_it_learned(cli, rules):
    rng, customer_of = np.random.default_rng(0), {}
    for name in ("old", "new"):
        customers = rng.integers(40, size=300)
        rows = [(f"w{c}a w{c}b x{rng.integers(10**6)}", "ab"[c % 2], f"c{c}") for c in customers]
        write_csv(f"{name}.csv", "text,label,customer", rows)
        customer_of |= {text: customer for text, _, customer in rows}
    cli("train", *PARENT, "data.group_column=customer", f"data.rules_version={rules}").ok()
    cli("train", *UPDATE).ok()
    old, new = (
        splits_of(run.read_result(), run) for run in map(RunFolder, map(Path, ("old", "new")))
    )
    learned = {customer_of[text] for text in old.train.texts + old.val.texts + new.train.texts}
    assert new.test and learned.isdisjoint(map(customer_of.get, new.test.texts))

    write_csv("new.csv", "text,label", [row[:2] for row in rows])
    cli("train", *UPDATE[:2]).refused("no column 'customer'", "null")
    cli("train", *UPDATE[:2], "data.group_column=null").ok()
