import os
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from sentilab import TextClassifier, UserError

TEXTS = [f"the {word} thing number {n}" for n in range(20) for word in ("red", "green", "blue")]
TARGETS = np.arange(60) % 3
OFFLINE = {"tokenizer": "trained", "trainer.device": "cpu"}


def quick(**overrides):
    return TextClassifier("nbsvm", overrides=OFFLINE | overrides)


@pytest.mark.parametrize(
    "labels",
    [
        [[10, 9, -1][t] for t in TARGETS],
        np.array(["b", "B", "1.0"])[TARGETS],
        pd.Series(TARGETS == 1, index=range(100, 40, -1)),
        pd.Series(np.array(["z", "y", "x"])[TARGETS], dtype="category"),
        pd.Series(TARGETS, dtype="Int64"),
        TARGETS.astype(np.uint8),
    ],
)
def test_labels_come_back_as_they_were_given(labels):
    model = quick().fit(pd.Series(TEXTS, index=range(100, 40, -1)), labels)
    found = model.predict(np.array(TEXTS))
    assert found.tolist() == list(labels)
    assert found.dtype == np.asarray(labels).dtype
    assert (model.classes_[model.predict_proba(TEXTS).argmax(axis=1)] == found).all()
    assert model.predict([""])[0] in model.classes_
    assert model.predict([]).shape == (0,)


def test_the_estimator_works_with_scikit_learns_tools():
    pipeline = make_pipeline(FunctionTransformer(lambda frame: frame[["text"]]), quick())
    assert cross_val_score(pipeline, pd.DataFrame({"text": TEXTS}), TARGETS, cv=2).min() == 1
    grid = {"overrides": [OFFLINE | {"data.max_length": 4, "data.truncation": "ends"}, OFFLINE]}
    search = GridSearchCV(quick(), grid, cv=2, scoring="neg_log_loss").fit(TEXTS, TARGETS)
    assert search.best_params_ == {"overrides": OFFLINE}
    with pytest.raises(NotFittedError):
        clone(search.best_estimator_).predict(TEXTS)


def test_the_estimator_writes_no_files_until_saved_and_the_commands_open_them(cli, monkeypatch):
    monkeypatch.setenv("SENTILAB_CACHE", "cache")
    monkeypatch.setattr("tempfile.tempdir", os.getcwd())
    model = TextClassifier(overrides=OFFLINE).fit(TEXTS, TARGETS, unlabeled=["a red one"])
    # PyTorch itself creates the torchinductor folder.
    assert [name for name in os.listdir() if "torchinductor" not in name] == []
    result = model.result_
    assert (result.n_train + result.n_val, result.n_test, result.n_unlabeled) == (60, 0, 1)
    expected = model.predict_proba(TEXTS[:1])[0]
    assert (pickle.loads(pickle.dumps(model)).predict_proba(TEXTS[:1]) == expected).all()

    for _ in range(2):
        model.save("saved")
    [answer] = cli("predict", "--checkpoint", "saved", "--json", TEXTS[0]).json_lines()
    assert answer["probabilities"] == pytest.approx(dict(zip("012", expected, strict=True)))
    pd.DataFrame({"text": TEXTS, "label": TARGETS}).to_csv("a.csv", index=False)
    [found] = cli("sentilab", "evaluate", "saved", "a.csv", "--json").json_lines()
    assert found["accuracy"] == model.score(TEXTS, TARGETS)
    cli("sentilab", "evaluate", "saved").refused("no test rows")
    for command in ("report", "compare"):
        cli("sentilab", command, "saved").ok()
    assert "no test rows" in Path("saved/report.html").read_text(encoding="utf-8")
    with pytest.raises(UserError, match="in use"):
        model.save(".")


@pytest.mark.parametrize(
    "model, texts, labels, phrase",
    [
        (quick(), "one text", [0], "list of texts"),
        (quick(), [*TEXTS[1:], None], TARGETS, "Text 60"),
        (quick(), TEXTS, TARGETS[1:], "59 labels"),
        (quick(), TEXTS, [np.nan, *TARGETS[1:]], "Label 1 is missing"),
        (quick(), TEXTS, ["0", *TARGETS[1:]], "Some labels are strings"),
        (quick(), TEXTS, [1] * 60, "not 1"),
        (quick(**{"data.path": "a.csv"}), TEXTS, TARGETS, "data.path"),
        (TextClassifier("gpt"), TEXTS, TARGETS, "language model"),
    ],
)
def test_bad_input_is_refused_with_its_cause(model, texts, labels, phrase):
    with pytest.raises((ValueError, TypeError, UserError), match=phrase):
        model.fit(texts, labels)


@pytest.mark.parametrize("recipe", ["nbsvm", "linear", "finetune"])
def test_a_heavy_row_outweighs_two_that_contradict_it(recipe):
    texts, labels = ["red thing", "blue thing"] * 39, [0, 1, 1, 0, 1, 0] * 13
    overrides = OFFLINE | {"data.val_size": 0, "steps.calibration_rows": 0}
    for weights, expected in (([9, 9, 1, 1, 1, 1], [0, 1]), ([1] * 6, [1, 0])):
        model = TextClassifier(recipe, overrides=overrides)
        model.fit(texts, labels, sample_weight=weights * 13)
        assert model.predict(texts[:2]).tolist() == expected


def test_a_row_without_weight_is_left_out():
    weighted = quick().fit([*TEXTS, "odd"], [*TARGETS, 7], sample_weight=[*[0.1] * 60, 0])
    expected = quick().fit(TEXTS, TARGETS).predict_proba(TEXTS)
    np.testing.assert_allclose(weighted.predict_proba(TEXTS), expected, atol=1e-5)


@pytest.mark.parametrize(
    "texts, labels, weights, cause",
    [
        (pd.Series(["a", "b", np.nan]), [0, 1, 0], None, "Text 3 is missing"),
        (["a", "b", "c"], [1.0, 0.25, 0.5], None, "continuous, as in 0.25"),
        (["a", "b", "c"], [0, 1, 0], [1, -1, 1], "sample_weight"),
        (["a", "b", "c"], [0, 1, 0], [1, 1], "sample_weight"),
    ],
)
def test_rows_that_cannot_train_are_refused_by_their_cause(texts, labels, weights, cause):
    with pytest.raises(ValueError, match=cause):
        quick().fit(texts, labels, sample_weight=weights)


def test_an_update_keeps_its_parents_classes():
    parent = TextClassifier("linear", overrides=OFFLINE).fit(TEXTS, TARGETS).save("parent")
    texts = [f"a {word} thing, no. {n}" for n in range(10) for word in ("red", "pink")]
    model = TextClassifier("linear", overrides={"init_from": parent}).fit(texts, [0, 3] * 10)
    assert model.classes_.tolist() == [0, 1, 2, 3]
    assert model.predict(["the blue thing", "a pink thing"]).tolist() == [2, 3]
