"""A model knows which rows it has seen. The labels are noise, so only a leak scores well."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import interrupt_once, result_of

from sentilab import Predictor, TextClassifier
from sentilab.config import DataConfig
from sentilab.data.corpus import Corpus, Rows
from sentilab.data.seen import NOTHING_SEEN, Role
from sentilab.data.splits import make_splits
from sentilab.export.model_card import model_card
from sentilab.recipes.stages.fitted_ensemble import FittedEnsemble
from sentilab.runs.folder import RunFolder
from sentilab.runs.lineage import splits_of

LINEAR = "recipe=linear", "tokenizer=trained"
SAMPLES = Path(__file__).parents[1] / "samples"


def row(number):
    rng = np.random.default_rng(number)
    return " ".join(f"w{word}" for word in rng.integers(3000, size=8)), "ab"[rng.integers(2)]


def write(name, numbers):
    Path(name).write_text("\n".join(["text,label", *(",".join(row(n)) for n in numbers)]))
    return name


def rows_of(name):
    run = RunFolder(Path(name))
    splits = splits_of(run.read_result(), run)
    return (set(rows.texts) for rows in (splits.train, splits.val, splits.test))


@pytest.fixture
def parent(cli):
    cli("train", *LINEAR, f"data.path={write('old.csv', range(300))}", "hydra.run.dir=old").ok()
    return "old"


def test_appended_rows_are_learned_and_no_learned_row_is_held_out(cli, parent):
    train, val, test = rows_of(parent)
    write("old.csv", range(400))
    cli("train", "init_from=old", "data.path=old.csv", "hydra.run.dir=child").ok()
    shutil.rmtree(parent), shutil.rmtree("child/checkpoints")
    own_train, own_val, own_test = rows_of("child")
    assert train | val <= own_train and test <= own_test
    assert (len(own_test), len(own_val)) == (80, 32)
    result = result_of("child")
    assert result["test_accuracy"] < 0.65
    assert (result["n_seen_test"], result["warnings"]) == (0, [])
    cli("sentilab", "evaluate", "child", "--errors", "mistakes.csv").ok()


def test_a_grandparents_rows_count_as_seen_through_a_copied_model(cli, parent):
    train, val, _ = rows_of(parent)
    other = write("other.csv", range(1000, 1100))
    cli("train", "init_from=old", f"data.path={other}", "hydra.run.dir=child").ok()
    shutil.move("child/model", "copy"), shutil.rmtree(parent), shutil.rmtree("child")
    cli("train", "init_from=copy", "data.path=old.csv", "data.seed=1", "hydra.run.dir=last").ok()
    assert train | val <= next(rows_of("last"))
    assert "There are 0 validation rows in place of" in result_of("last")["warnings"][0]


def test_a_language_models_rows_count_as_seen_however_it_split_them(cli):
    own = f"data.path={write('own.csv', range(200))}", "trainer.epochs=1", "model.d_model=16"
    cli("train", *own, "recipe=mlm", "model.num_heads=2", "hydra.run.dir=mlm").ok()
    cli("train", *own, "init_from=mlm", "data.seed=1", "hydra.run.dir=child").ok()
    assert list(rows_of("child")) == list(rows_of("mlm"))


def test_a_test_file_with_seen_rows_stays_whole_and_every_score_carries_a_warning(cli, parent):
    train, _, _ = rows_of(parent)
    learned = [n for n in range(300) if row(n)[0] in train][:30]
    write("test.csv", [*learned, *range(2000, 2020)]), write("new.csv", range(1000, 1060))
    words = "init_from=old", "data.path=new.csv", "data.test_path=test.csv", "hydra.run.dir=child"
    summary = cli("train", *words).ok().out
    result, fresh = result_of("child"), write("fresh.csv", range(2000, 2020))
    [honest] = cli("sentilab", "evaluate", "child", fresh, "--json").json_lines()
    assert (result["n_test"], result["n_seen_test"]) == (50, 30)
    assert result["test_accuracy"] > result["unseen_test_accuracy"] == honest["accuracy"]
    [warning] = result["warnings"]
    assert "30 of these 50 test texts" in warning
    cli("sentilab", "report", "child").ok()
    for shown in (
        summary,
        cli("sentilab", "compare", "old", "child").ok().err,
        cli("sentilab", "evaluate", "child").ok().err,
        Path("child/report.html").read_text(),
        model_card(RunFolder(Path("child")).read_result(), Predictor.load("child")),
    ):
        assert warning in shown
    cli("train", *words, "init_weights=false", "hydra.run.dir=blank").ok()
    assert result_of("blank")["n_seen_test"] == 0


def test_a_card_has_the_warnings_but_quotes_no_training_text(cli):
    with Path(write("torn.csv", range(40))).open("a") as file:
        file.write("\nmy secret,a\nmy secret,b")
    words = *LINEAR, "data.path=torn.csv", "data.test_size=0", "hydra.run.dir=run"
    assert "line 42, line 43" in cli("train", *words).ok().err
    card = model_card(RunFolder(Path("run")).read_result(), Predictor.load("run"))
    assert "different labels" in card and "my secret" not in card


def test_evaluate_counts_the_seen_rows_and_scores_the_others(cli, parent):
    def evaluated(model):
        outcome = cli("sentilab", "evaluate", model, "old.csv", "--json")
        [scores] = outcome.json_lines()
        return scores["seen_rows"], scores["unseen_accuracy"], outcome.err

    expected = 240, result_of(parent)["test_accuracy"]
    assert evaluated(parent)[:2] == expected
    assert "240 of these 300 rows" in evaluated(parent)[2]
    Path("old/model/seen_texts.npz").unlink()  # Older releases did not write this file.
    assert evaluated(parent)[:2] == expected
    seen, _, notices = evaluated(shutil.copytree("old/model", "copy"))
    assert seen is None and "cannot be recognised" in notices


def test_an_estimator_keeps_its_parents_rows_out_of_validation(cli, parent):
    texts, labels = zip(*map(row, range(400)), strict=True)
    model = TextClassifier("linear", overrides={"init_from": parent}).fit(texts, labels)
    assert model.result_.val_accuracy < 0.7 and model.result_.warnings == []
    [scores] = cli("sentilab", "evaluate", model.save("saved"), "old.csv", "--json").json_lines()
    assert scores["seen_rows"] == 300


def test_a_child_of_an_older_release_goes_on_with_its_splits_and_is_warned(cli):
    run = shutil.copytree(SAMPLES / "v2/tuned", Path("run"))
    assert "may flatter" in cli("sentilab", "compare", run).ok().err
    stored = result_of(run)
    stored["config"]["init_from"] = str(SAMPLES / "v2/mlm")
    (run / "result.json").write_text(json.dumps(stored | {"status": "interrupted"}))
    cli("train", "resume=run").ok()
    assert result_of(run)["fingerprints"] == stored["fingerprints"]


@pytest.mark.parametrize("finished", [True, False])
def test_changed_data_is_named_and_changes_nothing(cli, monkeypatch, finished):
    words = *LINEAR, f"data.path={write('own.csv', range(60))}", "hydra.run.dir=run"
    with monkeypatch.context() as patch:
        interrupt_once(patch, FittedEnsemble, "test", 0 if finished else 1)
        cli("train", *words)
    before = result_of("run")
    write("own.csv", range(1, 61))
    outcome = cli("train", *words)
    outcome.refused("data has changed", "another folder")
    assert not outcome.out and result_of("run") == before
    cli("train", "resume=run").refused("data has changed")
    write("own.csv", range(60))
    cli("train", *words).ok()


@pytest.mark.parametrize("seed", range(30))
def test_splits_lose_no_row_and_never_test_on_a_parents_training_or_validation_rows(seed):
    rng = np.random.default_rng(seed)
    # Some of these texts are repeated.
    texts = [f"text {n}" for n in rng.integers(300, size=rng.integers(30, 300))]
    rows = Rows(texts, rng.integers(3, size=len(texts)))
    inherited, highest = NOTHING_SEEN, dict.fromkeys(texts, Role.NEW)
    for role in rng.permutation([Role.TESTED, Role.VALIDATED, Role.TRAINED]):
        met = [text for text in texts if rng.random() < seed / 60]
        inherited = inherited.with_rows(Rows.without_labels(met), role)
        highest |= {text: max(highest[text], role) for text in met}
    corpus = Corpus("synthetic", list("abc"), rows, None)
    splits = make_splits(corpus, DataConfig(seed=seed, val_size=0.1), inherited=inherited)
    assert sorted(splits.train.texts + splits.val.texts + splits.test.texts) == sorted(texts)
    assert all(highest[text] <= Role.TESTED for text in splits.test.texts)
    assert all(highest[text] <= Role.VALIDATED for text in splits.val.texts)
    assert splits.test and not splits.shared_texts
