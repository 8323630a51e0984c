import csv
import random
import shutil
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from support import result_of

from sentilab.config import DataConfig
from sentilab.data.corpus import Corpus, Rows
from sentilab.data.holdout import folds_of
from sentilab.data.near_duplicates import groups_of, sketches_of
from sentilab.data.splits import make_splits

EDITS = {
    "case": str.upper,
    "spaces": lambda text: text.replace(" ", "  ", 1).replace(" ", "\xa0"),
    "signs": lambda text: f"{text}!!",
    "signature": lambda text: f"{text} -- Sent from my phone",
    "retweet": lambda text: f"RT @user{len(text)}: {text}",
    "accents": lambda text: unicodedata.normalize("NFD", text),
}
QUICK = "recipe=linear", "tokenizer=trained"


def sentences(count, seed=0, words=(6, 40)):
    """Return random sentences from a vocabulary of 2,000 made-up words."""
    rng = random.Random(seed)
    vocabulary = ["".join(rng.choices("abcdéfghiklmnö", k=5)) for _ in range(2000)]
    return [" ".join(rng.choices(vocabulary, k=rng.randint(*words))) for _ in range(count)]


def with_twins(count, seed=0):
    """Return random texts followed by a near-duplicate of each. A pair shares a random label."""
    texts, edits = sentences(count, seed), list(EDITS.values())
    twins = [edits[number % len(edits)](text) for number, text in enumerate(texts)]
    return Rows(texts + twins, np.tile(np.random.default_rng(seed).integers(2, size=count), 2))


def write(name, texts, labels):
    with Path(name).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *zip(texts, labels, strict=True)])


def groups(texts, targets=None):
    return groups_of(sketches_of(texts), targets).tolist()


@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_copy_matches_its_original_and_nothing_else(edit):
    texts = sentences(200)
    found = groups([*texts, *map(EDITS[edit], texts[:100]), "😀", "😡", "?", ""])
    assert found[200:300] == found[:100] and len(set(found)) == 204


@pytest.mark.parametrize("texts", [["काम कम है", "कम काम है", "काम काम है"], ["ไม่ดี", "ไม้ดี", "ไม่ดู"]])
def test_texts_that_differ_in_a_vowel_sign_are_not_duplicates(texts):
    assert len(set(groups(texts))) == 3


@pytest.mark.parametrize(
    "template",
    [
        "Ticket {}",
        "Dear team, my order {} has still not arrived, so please tell me where it is. Thank you.",
        "{} " + sentences(1, words=(60, 60))[0],
    ],
)
def test_texts_from_one_template_are_not_near_duplicates(template):
    texts = [template.format(words) for words in sentences(300, words=(1, 3))]
    assert np.bincount(groups(texts, np.arange(300) % 3)).max() <= 3


@pytest.mark.parametrize("seed", range(5))
def test_near_duplicates_share_a_split_and_a_fold_and_no_row_is_lost(seed):
    rows = with_twins(150, seed)
    pair_of = {text: number % 150 for number, text in enumerate(rows.texts)}
    splits = make_splits(Corpus("a", ["x", "y"], rows, None), DataConfig(seed=seed, val_size=0.2))
    parts = [splits.train, splits.val, splits.test]
    assert sorted(text for part in parts for text in part.texts) == sorted(rows.texts)
    assert min(map(len, parts)) >= 44
    folds = folds_of(splits.train, 4, seed)
    parts[:1] = (splits.train.take(np.flatnonzero(folds == fold)) for fold in range(4))
    assert sum(len({pair_of[text] for text in part.texts}) for part in parts) == 150


def test_duplicates_with_random_labels_give_chance_accuracy_and_confidence(cli):
    rows = with_twins(300)
    write("a.csv", rows.texts, rows.targets)
    cli("train", "data.path=a.csv", *QUICK, "hydra.run.dir=run").ok()
    result = result_of("run")
    assert result["test_accuracy"] < 0.65
    assert result["train_loss"] > 0.6  # This is the linear model's out-of-fold loss.
    cli("train", "data.path=a.csv", *QUICK, "data.group_near_duplicates=false", "hydra.run.dir=off")
    assert result_of("off")["test_accuracy"] > 0.7


def test_a_given_test_file_stays_whole_and_is_also_scored_without_near_duplicates(cli):
    rows, fresh = with_twins(120), sentences(80, seed=1)
    write("a.csv", rows.texts[:120], rows.targets[:120])
    write("test.csv", [*rows.texts[120:180], *fresh], [*rows.targets[:60], *[0, 1] * 40])
    outcome = cli(
        "train", "data.path=a.csv", "data.test_path=test.csv", *QUICK, "hydra.run.dir=run"
    )
    result = result_of("run")
    assert (result["n_test"], result["n_seen_test"]) == (140, 60)
    assert result["unseen_test_accuracy"] < result["test_accuracy"] - 0.1
    assert f"Without them, accuracy is {result['unseen_test_accuracy']:.2%}" in outcome.ok().out

    model = shutil.copytree("run/model", "copy")
    [scores] = cli("sentilab", "evaluate", model, "test.csv", "--json").json_lines()
    assert scores["seen_rows"] == 60
    cli("train", "data.path=test.csv", f"init_from={model}", "hydra.run.dir=child").ok()
    assert result_of("child")["n_test"] > 0 == result_of("child")["n_seen_test"]
