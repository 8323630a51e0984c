"""These tests run `train` on users' own files."""

import re
import shlex
from pathlib import Path

import pytest
from labelled_rows import write_csv
from support import result_of

from sentilab.config import DataConfig
from sentilab.data.splits import load_splits
from sentilab.readers import records

QUICK = "recipe=nbsvm", "tokenizer=trained", "hydra.run.dir=run"


def write(name, rows, labels=("ham", "spam")):
    Path(name).parent.mkdir(exist_ok=True)
    lines = (f"{label} note {n},{label}" for n in rows for label in labels)
    Path(name).write_text("\n".join(["text,label", *lines]), encoding="utf-8")


def counts():
    return [result_of("run")[f"n_{split}"] for split in ("train", "val", "test")]


@pytest.mark.parametrize(
    "size, expected", [(0.2, [72, 8, 20]), (0, [90, 10, 0]), (10, [81, 9, 10])]
)
def test_the_test_size_is_a_share_a_count_or_nothing(cli, size, expected):
    write("a.csv", range(50))
    outcome = cli("train", "data.path=a.csv", f"data.test_size={size}", *QUICK).ok()
    assert counts() == expected
    assert (
        ("Test accuracy" in outcome.out) == bool(size) == Path("run/test_predictions.npz").exists()
    )


@pytest.mark.parametrize(
    "paths",
    [
        "[d/a 1.csv,d/b.csv]",
        "['d/a 1.csv', 'd/b.csv', d/b.csv]",
        "d/a 1.csv,d/b.csv",
        "d/*.csv",
        "**/*.csv",
    ],
)
def test_several_files_train_together_and_a_glob_passes_over_the_test_file(cli, paths):
    write("d/a 1.csv", range(10))
    write("d/b.csv", range(10, 30), ["SPAM", "eggs"])
    write("d/test.csv", range(30, 35))
    cli("train", f"data.path={paths}", "data.test_path=d/test.csv", *QUICK).ok()
    assert counts() == [54, 6, 10]
    assert (result_of("run")["data"], len(result_of("run")["labels"])) == ("a 1.csv and 1 more", 3)
    cli("sentilab", "evaluate", "run", "--errors", "d/b.csv").refused("is the input")
    cli("sentilab", "compare", "run").ok()


@pytest.mark.parametrize(
    "paths, phrase",
    [
        ("*.tsv", "matches no file"),
        ("", "is empty"),
        ("[]", "is empty"),
        ("[a.csv,b.csv]", "b.csv does not exist"),
    ],
)
def test_paths_that_name_nothing_are_refused(cli, paths, phrase):
    write("a.csv", range(10))
    cli("train", f"data.path={paths}", *QUICK).refused(phrase)


def test_a_validation_file_takes_the_place_of_held_out_rows(cli):
    write("a.csv", range(20))
    write("val.csv", range(19, 24), ["HAM", "spam", "eggs"])
    outcome = cli(
        "train", "data.path=a.csv", "data.val_path=val.csv", "data.test_size=0", *QUICK
    ).ok()
    assert counts() == [40, 10, 0]
    assert result_of("run")["val_accuracy"] == 1
    assert "Left out 5 validation rows whose label training never sees: 'eggs'" in outcome.err
    assert "training and the validation rows: 1." in outcome.err
    write("other.csv", range(5), ["x", "y"])
    cli("train", "data.path=a.csv", "data.val_path=other.csv").refused("not the training labels")


def test_data_problems_that_limit_accuracy_are_counted_before_training(cli):
    rows = [f"note {n},ham" for n in range(40)] + [f"note {n},spam" for n in range(3)]
    Path("a.csv").write_text(
        "\n".join(["text,label", *rows, *(f"{'a ' * n},ham" for n in (14, 15, 30))])
    )
    notices = (
        cli("train", "data.path=a.csv", "data.test_size=0", "data.max_length=16", *QUICK).ok().err
    )
    found = re.findall("warning: (.*)", notices.partition("preparing")[0])
    expected = ["1. They are 'spam' (3)", "labels: 3.", "2 of 46"]
    assert all(phrase in warning for phrase, warning in zip(expected, found, strict=True))
    write("clean.csv", range(20))
    assert "warning" not in cli("train", "data.path=clean.csv", *QUICK[:2]).ok().err


@pytest.mark.parametrize(
    "labels, word, films",
    [
        (["negative", "positive"], "", True),
        (["0", "1"], "", False),
        (["neg", "pos"], "영화", False),
        (["a", "b"], "-", False),
    ],
)
def test_film_review_examples_and_probes_appear_only_for_english_sentiment_data(
    cli, labels, word, films
):
    lines = (f"{word}it's note {n} of {label},{label}" for n in range(20) for label in labels)
    Path("a.csv").write_text("\n".join(["text,label", *lines]), encoding="utf-8")
    pasted = shlex.split(cli("train", "data.path=a.csv", *QUICK).ok().out.rpartition("Try it")[2])
    assert ("The plot" in pasted[-1], pasted[-1] == "Your text") == (films, not films)
    cli(*pasted).ok()
    cli("sentilab", "report", "run").ok()
    assert ("Probes" in Path("run/report.html").read_text(encoding="utf-8")) == films


def test_train_parses_a_file_once(cli, monkeypatch):
    write_csv("rows.csv", "text,label", [(f"word{n} of{n % 2}", n % 2) for n in range(40)])
    opened, open_table = [], records.open_table
    monkeypatch.setattr(records, "open_table", lambda *a: opened.append(a) or open_table(*a))
    cli("train", "data.path=rows.csv", "recipe=nbsvm", "tokenizer=trained").ok()
    assert len(opened) == 1


def test_a_folder_that_is_merely_named_imdb_is_sampled_by_class():
    Path("IMDB").mkdir()
    rows = [(f"word{n} and{n * 7}", "rare" if n % 4 == 0 else "common") for n in range(200)]
    write_csv("IMDB/train.csv", "text,label", rows)
    for seed in range(5):
        splits = load_splits(DataConfig(path="IMDB", train_size=40, test_size=0, seed=seed))
        assert sorted(splits.train.label_counts(2)) == [10, 30]
        assert not splits.example_texts
