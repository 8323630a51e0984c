"""Verdicts and intervals must rest on unseen rows, and count each group of rows once."""

from dataclasses import replace

import numpy as np
import pytest
from labelled_rows import SMALL, with_scores, write_csv
from support import answers_of, result_of

from sentilab import Predictor
from sentilab.analysis.verdicts import difference, mcnemar
from sentilab.data.splits import load_splits
from sentilab.launch.compose import config_for

LINEAR = "data.path=rows.csv", "recipe=linear", *SMALL


def random_texts(rng, count, length=8):
    return [" ".join(f"w{n}" for n in rng.integers(300, size=length)) for _ in range(count)]


def grouped_answers(rng, groups=25, size=12):
    """Simulate answers with a true accuracy of 66%, where a group is nearly all right or wrong."""
    chances = rng.choice([0.9, 0.1], groups, p=[0.7, 0.3]).repeat(size)
    hits = (rng.random(groups * size) < chances).astype(int)
    answers = answers_of(np.eye(2)[hits], np.ones(len(hits), int))
    return replace(answers, groups=np.arange(groups).repeat(size))


def test_an_interval_over_groups_holds_the_true_accuracy():
    rng = np.random.default_rng(0)
    low, high = np.array([grouped_answers(rng).accuracy_interval() for _ in range(300)]).T
    assert 0.92 < ((low < 0.66) & (high > 0.66)).mean() < 0.995


def test_equal_models_seldom_get_a_verdict_on_grouped_rows():
    rng, verdicts, p_values = np.random.default_rng(0), [], []
    for _ in range(200):
        pair = grouped_answers(rng), grouped_answers(rng)
        scores = ({"rows": one.row_scores("accuracy")[None]} for one in pair)
        found = difference(["a", "b"], *scores, "accuracy", groups={"rows": pair[0].groups})
        verdicts.append(found.verdict != "tie")
        p_values.append(mcnemar(["a", "b"], *pair).p_value)
    assert np.mean(verdicts) < 0.08 and np.mean(np.array(p_values) < 0.05) < 0.08


@pytest.mark.parametrize("variants", [3, 4, 6])
def test_near_duplicates_in_small_classes_stay_in_one_split(variants):
    texts = random_texts(np.random.default_rng(0), 90, 12)
    endings = ["", " thanks", " please", " regards", " bye", " cheers"][:variants]
    rows = [(text + end, f"c{n % 30}") for n, text in enumerate(texts) for end in endings]
    splits = load_splits(config_for(f"data.path={write_csv('a.csv', 'text,label', rows)}").data)
    train, test = ({text[:40] for text in part.texts} for part in (splits.train, splits.test))
    assert len(splits.test) >= len(rows) / 6 and train.isdisjoint(test)


def test_a_verdict_ignores_rows_that_both_models_trained_on(cli):
    rng = np.random.default_rng(0)
    write_csv("rows.csv", "text,score", [(a, b + rng.normal(0, 1.5)) for a, b in with_scores(500)])
    for cost in (0.1, 30):
        cli("train", *LINEAR, f"steps.linear_cost={cost}", f"hydra.run.dir={cost}").ok()
    [found] = cli("sentilab", "compare", 0.1, 30, "--data=rows.csv", "--json").json_lines()
    assert found["rows"] <= 100 and found["verdict"] != "better"
    assert found["fixed"] < found["broken"] and found["broken"] > found["rows"] / 4


def test_a_threshold_is_not_chosen_on_training_rows(cli):
    rng = np.random.default_rng(0)
    write_csv(
        "rows.csv", "text,label", [(a, rng.choice(["x", "y"])) for a in random_texts(rng, 400)]
    )
    shown = cli("train", *LINEAR, "hydra.run.dir=run").ok().out
    cli("sentilab", "evaluate", "run", "rows.csv", "--target-accuracy=0.9").refused("No threshold")
    assert "not clearly better" in shown.partition("Test accuracy")[0]
    assert result_of("run")["constant_score"] == max(result_of("run")["test_class_sizes"]) / 80


def test_a_mistyped_class_gets_no_extra_weight(cli):
    texts = random_texts(np.random.default_rng(0), 402)
    labels = ["refund", "broken"] * 200 + ["call back"] * 2
    write_csv(
        "rows.csv", "text,label", [(f"{b} {a}", b) for a, b in zip(texts, labels, strict=True)]
    )
    assert "not clearly better" not in cli("train", *LINEAR, "hydra.run.dir=run").ok().out
    assert max(result_of("run")["decision"]["decision_weights"], default=1) < 2
    assert Predictor.load("run").predict("I want a refund")[0].label == "refund"


def test_neither_new_groups_nor_repeated_texts_are_drift(cli):
    rng = np.random.default_rng(0)

    def products(first, count):
        for product in range(first, first + count):
            for text in random_texts(rng, 10, 4):
                yield f"{text} p{product}a p{product}b", "ab"[product % 2], product

    write_csv("rows.csv", "text,label,product", products(100, 150))
    cli("train", *LINEAR, "data.group_column=product", "hydra.run.dir=run").ok()
    rows = [(text, product) for text, _, product in products(500, 40)]
    write_csv("new.csv", "text,product", rows)
    write_csv("repeats.csv", "text", [[text] for text, _ in rows[::10]] * 20)
    write_csv("other.csv", "text,product", [(f"quiz {n} on zebras", n) for n in range(700, 800)])
    for file, drifted in (("new.csv", False), ("repeats.csv", False), ("other.csv", True)):
        assert (
            cli("sentilab", "evaluate", "run", file, "--json").json_lines()[0]["drifted"] == drifted
        )
