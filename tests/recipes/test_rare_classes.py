import random
from pathlib import Path

import numpy as np
import pytest
from support import result_of

from sentilab import Predictor, TextClassifier
from sentilab.tasks.imbalance import choose_strength

QUICK = "tokenizer=trained", "trainer.device=cpu"


def rows(common, rare, seed=0):
    """Return synthetic rows of a common class and a rare class, which has more "sign" words."""
    rng = random.Random(seed)

    def text(rate):
        kinds = ("sign" if rng.random() < rate else "word" for _ in range(12))
        return " ".join(f"{kind}{rng.randrange(8 if kind == 'sign' else 200)}" for kind in kinds)

    return [(text(0.05), "common") for _ in range(common)], [
        (text(0.2), "rare") for _ in range(rare)
    ]


def write(name, *sizes, seed=0):
    lines = (",".join(row) for of_class in rows(*sizes, seed=seed) for row in of_class)
    Path(name).write_text("\n".join(["text,label", *lines]))


def train(cli, name, *words):
    return cli("train", "data.path=a.csv", *QUICK, *words, f"hydra.run.dir={name}").ok()


@pytest.mark.parametrize("words", [["recipe=linear"], ["recipe=nbsvm", "data.folds=3"]])
def test_a_rare_class_is_predicted_without_changing_the_probabilities(cli, words):
    write("a.csv", 1500, 75)
    write("test.csv", 200, 200, seed=1)
    words = *words, "data.test_path=test.csv"
    shown = train(cli, "run", *words).out
    train(cli, "plain", *words, "steps.logit_adjustment=0")
    assert result_of("run")["test_macro_f1"] > result_of("plain")["test_macro_f1"] + 0.05
    assert result_of("run")["test_loss"] == pytest.approx(result_of("plain")["test_loss"], rel=0.1)
    assert shown.index("Test macro-F1") < shown.index("Test accuracy") < shown.index("Decision")

    [scores] = cli("sentilab", "evaluate", "run/model", "test.csv", "--json").json_lines()
    assert scores["macro_f1"] == pytest.approx(result_of("run")["test_macro_f1"])
    answers = Predictor.load("run").predict([text for text, _ in rows(0, 100, seed=2)[1]])
    assert any(answer.label == "rare" and answer.confidence < 0.5 for answer in answers)


def test_the_export_and_the_estimator_decide_as_the_run_does(cli):
    pytest.importorskip("onnxruntime", reason="needs the onnx extra")
    common, rare = rows(1000, 50)
    model = TextClassifier("linear", overrides={"tokenizer": "trained"})
    model.fit(*zip(*common, *rare, strict=True))
    texts = [text for text, _ in rows(0, 100, seed=2)[1]]
    labels = model.predict(texts).tolist()
    assert labels != model.classes_[model.predict_proba(texts).argmax(axis=1)].tolist()
    cli("sentilab", "export", model.save("run")).ok()
    assert [answer.label for answer in Predictor.load("run/export").predict(texts)] == labels


@pytest.mark.parametrize("sizes", [[500, 500], [700, 300]])
def test_classes_of_about_one_size_keep_the_plain_rule(sizes):
    targets = np.repeat([0, 1], sizes)
    always_the_first = np.where(targets[:, None], [0.6, 0.4], [0.9, 0.1])
    assert choose_strength(always_the_first, targets, np.array(sizes)) == 0
    assert choose_strength(always_the_first, targets, np.array([900, 100])) > 0


def test_a_rule_that_gains_nothing_is_not_taken():
    targets = np.repeat([0, 1], [950, 50])
    assert choose_strength(np.eye(2)[targets] * 0.998 + 0.001, targets, np.array([950, 50])) == 0


def test_a_mild_rule_that_finds_the_rare_class_is_not_pushed_further():
    targets = np.repeat([0, 1], [950, 50])
    probabilities = np.where(targets[:, None], [0.55, 0.45], [0.999, 0.001])
    # 0.45 x 19^strength passes 0.55 at a strength of 0.07.
    assert choose_strength(probabilities, targets, np.array([950, 50])) == 0.1


def test_a_class_of_two_rows_is_tested_and_named_if_it_is_never_predicted(cli):
    write("a.csv", 100, 2)
    shown = train(cli, "run", "recipe=linear").out
    assert result_of("run")["test_class_sizes"] == [19, 1]
    assert "never predicted on the test rows: 'rare'" in shown and "1.000" not in shown


def test_a_metric_that_leaves_a_class_out_says_so(cli):
    write("a.csv", 100, 1)
    shown = train(cli, "run", "recipe=linear").out
    assert "only 1 of the 2 classes" in shown and "without a test row: 'rare'" in shown
