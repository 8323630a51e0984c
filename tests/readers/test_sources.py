from pathlib import Path

import datasets
import pytest

from sentilab.config import DataConfig
from sentilab.data.splits import make_splits
from sentilab.errors import UserError
from sentilab.readers.loading import load_corpus


def write(name, labels, prefix="review"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    rows = (f'{prefix} number {n},"{label}"\n' for n, label in enumerate(labels))
    Path(name).write_text("text,label\n" + "".join(rows))
    return name


@pytest.mark.parametrize(
    "written, labels, targets",
    [
        (["1", "1.0", "0.0", "0", "+1"], ["0", "1"], [1, 1, 0, 0, 1]),
        (["pos", " Pos", "POS ", "neg", "Neg"], ["neg", "pos"], [1, 1, 1, 0, 0]),
        (["-1", "+1", "-1", "1"], ["-1", "1"], [0, 1, 0, 1]),
        (["10", "2", "007", "7"] * 2, ["2", "007", "7", "10"], [3, 0, 1, 2] * 2),
    ],
)
def test_spellings_of_a_label_are_one_class(written, labels, targets):
    corpus = load_corpus(DataConfig(path=write("a.csv", written)))
    assert (corpus.labels, corpus.train.targets.tolist()) == (labels, targets)


@pytest.mark.parametrize(
    "labels, reason",
    [
        (["a"] * 9, "only one class"),
        (range(9), "9 different labels in 9 rows"),
        ([*range(1001)] * 3, "limit is 1,000 classes"),
        ([-1] * 9, "unlabeled"),
    ],
)
def test_labels_that_cannot_train_are_refused(labels, reason):
    with pytest.raises(UserError, match=reason):
        load_corpus(DataConfig(path=write("a.csv", labels)))


def test_a_likely_typo_in_a_label_is_pointed_out(cli):
    file = write("a.csv", ["pos", "neg"] * 5 + ["pos."])
    for command in (["sentilab", "inspect", file], ["train", f"data.path={file}", "recipe=nbsvm"]):
        assert "perhaps mistyped: 'pos.'." in cli(*command, "tokenizer=trained").ok().out


def test_shared_texts_and_unseen_labels_are_reported():
    config = DataConfig(path=write("a.csv", "bc" * 10), test_path=write("b.csv", "abc"))
    splits = make_splits(load_corpus(config), config)
    assert (splits.labels, splits.unseen_labels) == (["b", "c"], ["a"])
    assert (splits.test.targets.tolist(), splits.shared_texts) == ([2, 0, 1], 3)
    assert "'a' is never seen in training" in " ".join(splits.notes)


def test_a_test_split_of_minus_ones_is_unlabeled_text():
    write("set/train.csv", "ab" * 10)
    write("set/test.csv", [-1] * 5, "hidden")
    corpus = load_corpus(DataConfig(path="set"))
    assert (corpus.test, len(corpus.unlabeled), corpus.labels) == (None, 5, ["a", "b"])


def test_an_unlabeled_file_needs_no_label_column():
    Path("more.txt").write_text("One, and another\nTwo\n")
    path = write("a.csv", "ab" * 5)
    config = DataConfig(path=path, text_column="text", unlabeled_path="more.txt", unlabeled=True)
    assert load_corpus(config).unlabeled == ["One, and another", "Two"]


def test_a_folder_has_a_subfolder_for_each_class():
    files = {
        "bug/1.txt": "It\r\ncrashes",
        "bug/2.txt": "Hangs",
        "bug/3.txt": " ",
        "bug/.DS_Store": "x",
    }
    files |= {"wish/1.txt": "Dark mode", "wish/2.txt": "Undo", "unsup/1.txt": "Hello"}
    for name, text in files.items():
        Path("tickets", name).parent.mkdir(parents=True, exist_ok=True)
        Path("tickets", name).write_bytes(text.encode())
    corpus = load_corpus(DataConfig(path="tickets"))
    assert (corpus.labels, corpus.unlabeled) == (["bug", "wish"], ["Hello"])
    assert corpus.train.texts == ["It\ncrashes", "Hangs", "Dark mode", "Undo"]
    assert "file 3.txt" in " ".join(corpus.notes)


def test_parquet_class_numbers_get_their_stored_names():
    rows = datasets.Dataset.from_dict({"text": list("wxyz"), "label": [1, 0, 1, 0]})
    rows.cast_column("label", datasets.ClassLabel(names=["sad", "glad"])).to_parquet("a.parquet")
    corpus = load_corpus(DataConfig(path="a.parquet"))
    assert [corpus.labels[target] for target in corpus.train.targets] == ["glad", "sad"] * 2
