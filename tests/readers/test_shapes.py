"""These tests read synthetic rows in the formats of published files and of tools' exports."""

import csv
import gzip
import io
import json
import re
import shlex
import shutil
import zipfile
from contextlib import nullcontext
from pathlib import Path

import datasets
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sentilab.config import DataConfig
from sentilab.errors import UserError
from sentilab.readers.label_forms import detect_label_form
from sentilab.readers.loading import load_corpus, load_text_corpus
from sentilab.utils.needs_setting import NeedsSetting

THINGS = ["kettle", "lamp", "tent", "sofa", "novel", "router", "jacket", "bag"]
OPINIONS = ["The {} broke at once.", "Well, this {} is a joy.", "A {} of no use at all."]
OPINIONS.append("I like the {} very much.")
TEXTS = [opinion.format(thing) for thing in THINGS for opinion in OPINIONS]
NAMES = ["neg", "pos"]
ROWS = [(text, NAMES[n % 2]) for n, text in enumerate(TEXTS)]
TRAIN, TEST = ROWS[:24], ROWS[24:]


def table(header="text,label", row=lambda n, text, label: [text, label], rows=TRAIN, **dialect):
    writer = csv.writer(buffer := io.StringIO(), **dialect)
    writer.writerows(row(n, *pair) for n, pair in enumerate(rows))
    return f"{header}\n" * bool(header) + buffer.getvalue()


def lines(row, rows=TRAIN):
    made = (row(n, *pair) for n, pair in enumerate(rows))
    return "".join(f"{line if isinstance(line, str) else json.dumps(line)}\n" for line in made)


def numbered(rows, header="text,label"):
    return table(header, lambda n, t, c: [t, NAMES.index(c) if c else -1], rows)


def texts_of(label, rows=TRAIN):
    return "".join(f"{text}\n" for text, own in rows if own == label)


def write(files, folder="set"):
    for name, content in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def load(path, **settings):
    return load_corpus(DataConfig(path=str(path), **settings))


def pairs(corpus, split="train"):
    rows = getattr(corpus, split)
    return rows and sorted(zip(rows.texts, (corpus.labels[t] for t in rows.targets), strict=True))


def follow(path):
    """Expect a refusal, and return the corpus that is read with the setting that it suggests."""
    with pytest.raises(UserError) as refusal:
        load(path)
    key, value = re.search(r"data\.(\w+)=('[^']*'|\S+?)\.?(?: |$)", str(refusal.value)).groups()
    return load(path, **{key: value == "true" if key == "header" else shlex.split(value)[0]})


def studio(n, text, label):
    result = [{"value": {"choices": [label]}, "type": "choices"}]
    guess = [{"result": [{"value": {"choices": ["pos"]}}]}]
    annotations = [{"completed_by": by, "result": result} for by in range(1 + n % 2)]
    return {"annotations": annotations, "predictions": guess, "data": {"text": text}, "part": n % 3}


WHEN = "Tue Mar 03 10:{:02}:11 UTC 2020".format
READ = {
    "flag named as text.tsv": table(
        "reviews_seen\tfeedback\tlabel", lambda n, t, c: [t, n % 3 % 2, c], delimiter="\t"
    ),
    "form.csv": table("Timestamp,Happy?,Tell us why.", lambda n, t, c: [WHEN(n), c, t]),
    "form without times.csv": table("Were you happy?,Tell us why.", lambda n, t, c: [c, t]),
    "links.csv": table("review,words,label", lambda n, t, c: [f"reviews/{n}.html", t, c]),
    "pandas split.json": json.dumps({"columns": ["text", "label"], "data": TRAIN}),
    "pandas.csv": table(",0,1", lambda n, t, c: [n, t, c]),
    "late header.csv": table("", rows=[*TRAIN[:3], ("tweet", "polarity"), *TRAIN[3:]]),
    "score.csv": table("text,score,SentimentLabel", lambda n, t, c: [t, n % 5, c]),
    "guessed.csv": table("text,predicted_label,true_label", lambda n, t, c: [t, n % 3, c]),
    "no header.csv": table("", lambda n, t, c: [c, n, WHEN(n), "NO_QUERY", f"user{n}", t]),
    "spare.csv": table("v1,v2,,", lambda n, t, c: [c, t, "ab"[n % 2] * (n % 5 == 0), ""]),
    "one hot.csv": table("id,text,neg,pos", lambda n, t, c: [n, t, 1 - n % 2, n % 2]),
    "r.tsv": table('"text"\t"label"', lambda n, t, c: [n + 1, t, c], delimiter="\t", quoting=1),
    "r.txt": table('"text" "label"', lambda n, t, c: [n + 1, t, c], delimiter=" ", quoting=1),
    "overall.json": lines(lambda n, t, c: {"asin": n % 3, "reviewText": t, "overall": c}),
    "list of one.jsonl": lines(lambda n, t, c: {"text": t, "label": [c], "Comments": []}),
    "cats.jsonl": lines(lambda n, t, c: {"text": t, "cats": {k: float(k == c) for k in NAMES}}),
    "studio.json": json.dumps([studio(n, *row) for n, row in enumerate(TRAIN)]),
    "verdicts.jsonl": lines(
        lambda n, t, c: {"text": t, "label": c, "answer": "accept" if n < 24 else "reject"}, ROWS
    ),
    "fasttext.txt": lines(lambda n, t, c: f"__label__{c} {t}"),
    "fasttext tabs.txt": lines(lambda n, t, c: f"__label__{c}\t{t}"),
    "fasttext last.train": lines(lambda n, t, c: f"{t} __label__{c}"),
    "fasttext.csv": table(row=lambda n, t, c: [t, f"__label__{c}"]),
    "blank end.csv.gz": gzip.compress((table() + ",\n" * 1_000_000).encode()),
}
ASKED = {
    "label first.txt": lines(lambda n, t, c: f"{c} {t}"),
    "at.txt": lines(lambda n, t, c: f"{t}@{c}"),
    "colons.txt": lines(lambda n, t, c: f"{c} :: {t}"),
    "never quoted.csv": "text,label\n" + lines(lambda n, t, c: f"{t},{c}"),
    "typed.csv": "Day, Mood, Words\n" + lines(lambda n, t, c: f'{n} May, {c}, "{t}"'),
    "vague score.csv": table("text,score,mood", lambda n, t, c: [t, n % 5, c]),
    "ids.csv": table("text,product,mood", lambda n, t, c: [t, f"P{n % 4}", c]),
    "one hot and more.csv": table(
        "text,shop,neg,pos", lambda n, t, c: [t, n % 3, 1 - n % 2, n % 2]
    ),
    "one class.csv": table("text,label,mood", lambda n, t, c: [t, "x", c]),
    "long names.csv": table("What our customers wrote.,How it was rated."),
}


@pytest.mark.parametrize("name", READ)
def test_every_supported_file_shape_gives_the_same_rows(name):
    write({name: READ[name]}, ".")
    assert pairs(load(name)) == sorted(TRAIN)


@pytest.mark.parametrize("name", ASKED)
def test_an_ambiguous_file_is_read_with_the_suggested_setting(name):
    write({name: ASKED[name]}, ".")
    assert pairs(follow(name)) == sorted(TRAIN)


def test_accept_and_reject_answers_are_suggested_as_labels_if_the_label_is_constant():
    answers = ["reject", "accept", "ignore"]
    rows = lines(lambda n, t, c: {"text": t, "label": "X", "answer": answers[n % 3]})
    corpus = follow(write({"a.jsonl": rows}) + "/a.jsonl")
    assert (corpus.labels, len(corpus.train)) == (["accept", "reject"], 16)


@pytest.mark.parametrize(
    "content, cause",
    [
        (table() + "\n" * 20_000 + "Late,pos\n", "blank lines in a row"),
        (table("a,text,label", lambda n, t, c: [n, t, c]) + "1,a,b,c\n", "line 26 has 4"),
        (texts_of("pos"), "no likely label column"),
        (lines(lambda n, t, c: f"__label__{c} __label__x {t}"), "line 1 holds a list of labels"),
    ],
    ids=["gap", "wide row", "no labels", "two labels"],
)
def test_no_setting_is_offered_where_none_would_work(content, cause):
    with pytest.raises(UserError, match=cause) as refusal:
        load(write({"a.txt": content}) + "/a.txt")
    assert not isinstance(refusal.value, NeedsSetting)


def test_the_first_rows_of_a_sorted_file_do_not_choose_its_label():
    rows = (f"note {n},{'ab'[n % 2]},{int(n > 1100)}\n" for n in range(1200))
    with pytest.raises(UserError, match="more than one likely label"):
        load(write({"a.csv": "text,shop,mood\n" + "".join(rows)}))


@pytest.mark.parametrize("setting", ["Title+Description", "1+2", "title + description"])
def test_text_columns_are_joined(setting):
    write({"a.csv": table("Title,Description,Class", lambda n, t, c: [f"No. {n}" * (n > 0), t, c])})
    assert load("set", text_column=setting).train.texts[:2] == [TEXTS[0], f"No. 1 {TEXTS[1]}"]


@pytest.mark.parametrize(
    "labels, asked",
    [(["a#b", "a", "b"], True), (["a|b", "b|a"], True), (["x#a", "x#b", "y#a", "n/a"], False)],
)
def test_labels_that_seem_joined_are_asked_about(labels, asked):
    write({"a.csv": table(row=lambda n, t, c: [t, labels[n % len(labels)]])})
    with pytest.raises(UserError, match="label_separator") if asked else nullcontext():
        assert detect_label_form(DataConfig(path="set")) is None


@pytest.mark.parametrize("script, text", [("Korean", "정말 좋아요"), ("Western", "très déçu")])
def test_the_encodings_that_are_offered_work(script, text):
    content = table(rows=[*TRAIN, (text, "pos")]).encode({"K": "cp949", "W": "cp1252"}[script[0]])
    with pytest.raises(UserError) as refusal:
        load(write({"a.csv": content}))
    encoding = re.search(rf"(\w+) for {script}", str(refusal.value))[1]
    assert load("set", encoding=encoding).train.texts[-1] == text


def test_far_cells_of_a_workbook_cost_nothing_if_empty_and_are_named_if_not():
    book = openpyxl.Workbook()
    for number, row in enumerate([("text", "label"), *TRAIN], 1):
        book.active.append(row)
        book.active[f"XFD{number}"].number_format = "0.0"
    book.save("a.xlsx")
    assert pairs(load("a.xlsx")) == sorted(TRAIN)
    book.active["XFD3"] = "x"
    book.save("a.xlsx")
    with pytest.raises(UserError, match="cell XFD3"):
        load("a.xlsx")


def card(text):
    return {"README.md": f"---\n{text}\n---\n# Synthetic\n"}


A, B, T = table(rows=TRAIN[:10]), table(rows=TRAIN[10:]), table(rows=TEST)
FEATURES = (
    "dataset_info:\n  features:\n  - {name: text, dtype: string}\n"
    "  - {name: label, dtype: {class_label: {names: {'0': neg, '1': pos}}}}"
)
WITH_TEST = {
    "split folders": {"train/a.csv": A, "train/more/b.csv": B, "test/a.csv": T},
    "shards": {"train-00000-of-00002.csv": A, "train-00001-of-00002.csv": B, "test.csv": T},
    "letters": {"train_a.csv": A, "train_b.csv": B, "test.csv": T},
    "parts": {"Train_part1.csv": A, "Train_part2.csv": B, "Dev.csv": T},
    "versions": {"train.csv": table(), "train_clean.csv": A, "old/train.csv": B, "test.csv": T},
    "formats": {
        "train.csv": table(),
        "train.jsonl": lines(lambda n, t, c: {"text": t, "label": c}),
        "test.csv": T,
    },
    "renamed label": {"train.csv": table(), "test.csv": table("text,mood", rows=TEST)},
    "parallel": {
        f"{split}_{part}.txt": lines(lambda n, *row, at=at: row[at], rows)
        for split, rows in (("train", TRAIN), ("test", TEST))
        for at, part in enumerate(["text", "labels"])
    },
    "class files": {
        f"{split}/{label}.txt": texts_of(label, rows)
        for split, rows in (("train", TRAIN), ("test", TEST))
        for label in NAMES
    },
    "class folders": {
        f"{split}/{label}/{n}.txt": text
        for split, rows in (("train", TRAIN), ("test", TEST))
        for n, (text, label) in enumerate(rows)
    },
    "parallel folders": {
        f"{split}/{part}": lines(lambda n, *row, at=at: row[at], rows)
        for split, rows in (("train", TRAIN), ("test", TEST))
        for at, part in enumerate(["seq.in", "moods"])
    },
    "split endings": {
        f"a.{split}": lines(lambda n, t, c: f"__label__{c} {t}", rows)
        for split, rows in (("train", TRAIN), ("valid", TEST))
    },
    "data_dir": card("configs:\n- {config_name: x, data_dir: en}")
    | {"en/train.csv": table(), "en/test.csv": T, "fr/train.csv": A},
    "globs": card(
        "configs:\n- config_name: x\n  data_files:\n"
        "  - {split: train, path: ['*.csv', 'd/**/*.csv']}\n  - {split: dev, path: test/*.csv}"
    )
    | {"a.csv": A, "d/b.csv": B, "test/a.csv": T},
    "class names": card(FEATURES)
    | {
        "train.csv": numbered([*TRAIN, ("Unsure.", "")]),
        "test.csv": numbered([("Hm.", ""), *TEST]),
    },
}
FLAGGED = table("id,verified,text,target", lambda n, t, c: [n, n % 3 % 2, t, c])
WITHOUT_TEST = {
    "a flag, but no label": {
        "train.csv": FLAGGED,
        "test.csv": table("id,verified,text", lambda n, t, c: [n, n % 2, t], TEST),
        "sample_submission.csv": "id,target\n1,0\n",
    },
    "empty labels": {
        "train.csv": table(),
        "test.csv": table(row=lambda n, t, c: [t, ""], rows=TEST),
    },
    "withheld": card(FEATURES)
    | {"train.csv": numbered(TRAIN), "test.csv": numbered([(t, "") for t, _ in TEST])},
    "class files": {f"{label}.txt": texts_of(label) for label in NAMES} | {"readme.txt": "Hello"},
    "class endings": {f"polarity.{label}": texts_of(label) for label in NAMES},
    "class tables": {
        f"{c}/a.csv": table("text", lambda n, t, c: [t], TRAIN[i::2]) for i, c in enumerate(NAMES)
    },
    "x and y": {
        "X_train.csv": table(",text", lambda n, t, c: [n, t]),
        "y_train.csv": table(",label", lambda n, t, c: [n, c]),
    },
    "question marks": {"train.csv": table(), "test.tsv": "text\tlabel\nGood.\t?\nBad.\t?\n"},
    "labelled texts": {
        "shop.txt": lines(lambda n, t, c: f"{t}\t{c}", TRAIN[:10]),
        "web.txt": lines(lambda n, t, c: f"{t}\t{c}", TRAIN[10:]),
    },
}


@pytest.mark.parametrize("shape", WITH_TEST)
def test_a_folder_gives_its_splits(shape):
    corpus = load(write(WITH_TEST[shape], "set [1]"))
    assert (pairs(corpus), pairs(corpus, "test")) == (sorted(TRAIN), sorted(TEST))


@pytest.mark.parametrize("shape", WITHOUT_TEST)
def test_a_folder_without_test_labels_gives_no_test_rows(shape):
    corpus = load(write(WITHOUT_TEST[shape]))
    assert (pairs(corpus), corpus.test) == (sorted(TRAIN), None)
    assert ("test.csv has no labels" in " ".join(corpus.notes)) == Path("set/test.csv").exists()


def test_a_test_file_that_was_named_must_have_labels():
    write(WITHOUT_TEST["a flag, but no label"])
    with pytest.raises(UserError, match="lacks the column 'target'"):
        load("set/train.csv", test_path="set/test.csv")


@pytest.mark.parametrize("names", [("train_ar", "train_en"), ("reviews", "reviews_old")])
def test_versions_of_a_split_are_not_joined_unasked(names):
    write({f"{names[0]}.csv": table(), f"{names[1]}.csv": A})
    with pytest.raises(UserError, match="could each be the train split") as refusal:
        load("set")
    assert pairs(load(re.search(r"data\.path=([^,']+)", str(refusal.value))[1])) == sorted(TRAIN)


def test_labels_that_do_not_line_up_with_their_texts_are_refused():
    write(WITH_TEST["parallel"] | {"train_labels.txt": "pos\nneg\n" * 11})
    with pytest.raises(UserError, match=r"24 rows, but .* 22 labels"):
        load("set")


def test_a_language_model_does_not_take_books_for_classes():
    write(WITHOUT_TEST["class files"])
    assert load_text_corpus(DataConfig(path="set")).labels == [""]


def test_a_subset_is_a_config_or_a_subfolder():
    write({"en/train.csv": table(), "fr/train.csv": A})
    assert pairs(load("set", subset="en")) == sorted(TRAIN)
    with pytest.raises(UserError, match="folders: en, fr"):
        load("set", subset="de")
    with pytest.raises(UserError, match="could each be the train split"):
        load("set")
    write(card("configs:\n- {config_name: a, data_dir: en}\n- {config_name: b, data_dir: fr}"))
    assert pairs(follow("set")) == sorted(TRAIN)


@pytest.mark.parametrize(
    "header",
    [
        "configs: 3",
        "configs: [3]",
        "configs:\n- {data_files: train.csv}",
        "configs:\n- {config_name: a, data_files: [{split: train}]}",
        "configs:\n- {config_name: a, data_dir: 3}",
        "configs:\n- {config_name: a, data_files: ../train.csv}",
        "configs:\n- {config_name: a, data_files: absent.csv}",
        "configs:\n- {config_name: a, data_files: 'a**b.csv'}",
        "dataset_info: {features: 3}",
        "a: [",
    ],
)
def test_a_damaged_card_is_named(header):
    with pytest.raises(UserError, match=r"README\.md"):
        load(write(card(header) | {"train.csv": table()}))


def test_what_datasets_saved_is_read_with_its_class_names():
    features = datasets.Features(text=datasets.Value("string"), y=datasets.ClassLabel(names=NAMES))
    train, test = (
        datasets.Dataset.from_list([{"text": t, "y": c} for t, c in rows], features)
        for rows in (TRAIN, TEST)
    )
    train.save_to_disk("one", num_shards=2)
    datasets.DatasetDict(train=train, dev=test).save_to_disk("both")
    assert pairs(load("one")) == pairs(load("both")) == sorted(TRAIN)
    assert pairs(load("both"), "test") == sorted(TEST)


def test_an_archive_is_the_file_or_the_folder_that_it_holds():
    with zipfile.ZipFile("one.zip", "w") as archive:
        archive.writestr("a.csv", table())
        archive.writestr("__MACOSX/._a.csv", "\0")
    assert pairs(load("one.zip")) == sorted(TRAIN)
    for kind in ("zip", "gztar"):
        archive = shutil.make_archive("all", kind, ".", write(WITH_TEST["split folders"]))
        assert pairs(load(archive), "test") == sorted(TEST)
    Path("cut.zip").write_bytes(Path("one.zip").read_bytes()[:-30])
    with pytest.raises(UserError, match="truncated"):
        load("cut.zip")


@pytest.mark.parametrize("change", ["paths", "classes", "card"])
def test_a_data_set_in_imdbs_layout_keeps_its_own_classes(small_imdb, change):
    assert load(small_imdb).name == "IMDB"
    path, labels = small_imdb, ["0", "1"]
    if change == "paths":
        path = small_imdb / "plain_text"
    elif change == "classes":
        rows, labels = pa.table({"text": TEXTS, "label": [0, 1, 2, 3] * 8}), [*"0123"]
        pq.write_table(rows, next(small_imdb.rglob("train-*")))
    else:
        write(card(FEATURES.replace("neg", "ham").replace("pos", "spam")), small_imdb)
        labels = ["ham", "spam"]
    corpus = load(path)
    assert (corpus.labels, len(corpus.test)) == (labels, 40)
