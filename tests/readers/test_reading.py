"""A file is read right, or refused with the reason."""

import csv
import gzip
import io
import json
import os
import random
from collections import Counter
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sentilab.config import DataConfig, FileOptions
from sentilab.errors import UserError
from sentilab.readers.loading import load_corpus
from sentilab.readers.records import read_file

ROWS = [
    ("Loved it, truly; a gem", "pos"),
    ('He said "no" and left', "neg"),
    ("Two lines\nin one review", "pos"),
    ("Next\x85line stays inside", "neg"),
    ("# not a comment", "pos"),
    ("'Tis a pity", "neg"),
    ("NA", "NA"),
    ("null", "EU"),
    ("None", "None"),
    ("007", "007"),
    ("TRUE", "TRUE"),
    ("Café à la crème", "pos"),
    ("A back\\slash | and a bar", "neg"),
    *((f"Filler review number {n}", ["pos", "neg"][n % 2]) for n in range(8)),
]
RECORDS = [{"text": text, "label": label} for text, label in ROWS]


def delimited(rows=ROWS, header=("text", "label"), **dialect):
    buffer = io.StringIO()
    writer = csv.writer(buffer, **{"lineterminator": "\n"} | dialect)
    writer.writerows([header, *rows] if header else rows)
    return buffer.getvalue()


def read(content, name="reviews.csv", labelled=True, **options):
    path = Path(name)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_file(path, FileOptions(**options), labelled)


def pairs(records):
    return list(zip(records.texts, records.labels, strict=True))


def workbook(*sheets):
    book = openpyxl.Workbook(write_only=True)
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def parquet():
    pq.write_table(pa.Table.from_pylist(RECORDS), buffer := io.BytesIO())
    return buffer.getvalue()


SAME_ROWS = {
    "clean.csv": delimited(),
    "rev[1].csv": delimited(),
    "semicolons.csv": delimited(delimiter=";"),
    "pipes.txt": delimited(delimiter="|"),
    "tabs.tsv": delimited(delimiter="\t"),
    "tabs.csv": delimited(delimiter="\t"),
    "all quoted.csv": delimited(quoting=csv.QUOTE_ALL),
    "backslashes.csv": delimited(quoting=csv.QUOTE_ALL, doublequote=False, escapechar="\\"),
    "single.csv": delimited(quotechar="'", quoting=csv.QUOTE_ALL),
    "single, no header.txt": delimited(header=None, delimiter="|", quotechar="'", quoting=1),
    "single with spaces.txt": delimited(delimiter=" ", quotechar="'", quoting=csv.QUOTE_ALL),
    "single and backslashes.tsv": delimited(
        delimiter="\t", quotechar="'", quoting=csv.QUOTE_ALL, doublequote=False, escapechar="\\"
    ),
    "bom.csv": delimited().encode("utf-8-sig"),
    "crlf.csv": delimited().replace("\n", "\r\n"),
    "utf16.txt": delimited(delimiter="\t").replace("\n", "\r\n").encode("utf-16"),
    "title.csv": "Customer reviews\n\n" + delimited(),
    "padded title.csv": "Customer reviews,\n,\n" + delimited(),
    "title with commas.csv": "Reviews, March\nExported Monday, 3 May, by Sales\n" + delimited(),
    "sep line.csv": "sep=;\n" + delimited(delimiter=";"),
    "empty rows.csv": "\n" + delimited().replace("NA,NA\n", "\n,\nNA,NA\n") + "\n\n",
    "header case.csv": delimited(header=(" TEXT ", "Label ")),
    "foreign header.csv": delimited(header=("Meinung", "Urteil")),
    "quoted foreign header.csv": delimited(header=("Meinung", "Urteil"), quoting=csv.QUOTE_ALL),
    "no header.csv": delimited(header=None),
    "no last newline.csv": delimited().rstrip(),
    "joined.csv": delimited(ROWS[:5]) + delimited(ROWS[5:]),
    "index.csv": delimited([(i, b, a) for i, (a, b) in enumerate(ROWS)], ("", "mood", "words")),
    "typed.csv": "text, label\n"
    + "".join('"{}", {}\n'.format(a.replace('"', '""'), b) for a, b in ROWS),
    "zipped.CSV.gz": gzip.compress(delimited().encode()),
    "lines.jsonl": "\n".join(json.dumps(r, ensure_ascii=False) for r in RECORDS) + "\n\n",
    "lines.json": "\n".join(map(json.dumps, RECORDS)),
    "list.json": json.dumps(RECORDS, indent=1).encode("utf-8-sig"),
    "nested.json": json.dumps({"version": 1, "data": RECORDS}),
    "pandas.json": json.dumps({k: dict(enumerate(r[k] for r in RECORDS)) for k in RECORDS[0]}),
    "table.parquet": parquet(),
    "book.xlsx": workbook([("text", "label"), *ROWS]),
    "titled.xlsx": workbook([], [("Reviews",), (), ("Text", "Label"), *ROWS[:3], (), *ROWS[3:]]),
}


@pytest.mark.parametrize("name", SAME_ROWS)
def test_every_way_of_saving_gives_the_same_rows(name):
    Path("rev1.csv").write_text("text,label\nwhat a glob would find,pos\n")
    assert pairs(read(SAME_ROWS[name], name)) == ROWS


@pytest.mark.parametrize("seed", range(60))
def test_every_csv_dialect_is_read_back_unchanged(seed):
    rng = random.Random(seed)
    pieces = ["word", "other", " ", " ", ",", ", ", ";", "\t", "|", '"', "'", "\n", "\\", "#", "é"]
    texts = ("".join(rng.choices(pieces, k=rng.randint(0, 12))) for _ in range(rng.randint(3, 30)))
    rows = [(f"a{text}z", rng.choice("01")) for text in texts]
    dialect = {"delimiter": rng.choice(",;\t|"), "quoting": rng.choice([0, 1])}
    assert pairs(read(delimited(rows, **dialect))) == rows


WITH_APOSTROPHES = ["It's good; truly", "'Tis dull, sadly", "A joy", "Not the dogs'", 'A "gem"']
SPOKEN = [(text, ["pos", "neg"][n % 2]) for n, text in enumerate(WITH_APOSTROPHES * 3)]


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("apostrophe", ["''", "\\'", "'"])
@pytest.mark.parametrize("header", [[], ["label", "text"], ["'label'", "'text'"]])
def test_single_quoted_texts_lose_only_their_enclosing_quotes(separator, apostrophe, header):
    rows = [[label, "'{}'".format(text.replace("'", apostrophe))] for text, label in SPOKEN]
    content = "".join(f"{separator.join(row)}\r\n" for row in [header, *rows])
    assert pairs(read(content)) == SPOKEN


@pytest.mark.parametrize("separator", ",;\t")
def test_a_file_may_single_quote_only_the_cells_that_need_it(separator):
    rows = [*SPOKEN, *ROWS[-8:] * 3]
    assert pairs(read(delimited(rows, delimiter=separator, quotechar="'"))) == rows


@pytest.mark.parametrize(
    "texts",
    [
        ["'Tis a pity", "Dull", "Not the dogs'", "Fine"],
        ["'Great film'", "Dull", "Good", "Fine"],
        ["'Great'", "'Dull' is the word", "'Good' or 'bad'", "It's fine"],
        ["'Great'", "'Dull'", "'Good, I think'", "'Fine'"],
    ],
)
def test_apostrophes_are_not_taken_for_quotes(texts):
    rows = list(zip(texts, "1010", strict=True))
    assert pairs(read(delimited(rows))) == rows


def test_ambiguous_single_quotes_are_refused_with_a_setting_that_works():
    rows = [*ROWS[-8:] * 130, ("Late, and quoted", "pos")]
    with pytest.raises(UserError, match=r"(?s)line 1042 .*data\.quoting=single"):
        read(delimited(rows, quotechar="'"))
    assert pairs(read(delimited(rows, quotechar="'"), quoting="single")) == rows


def labelled_with(labels):
    return [(f"Review number {n}", label) for n, label in enumerate(labels * 4)]


@pytest.mark.parametrize("marker", ["NA", "<NA>", "NaN", "nan", "NULL", "\\N", "#N/A"])
@pytest.mark.parametrize("classes", [["good", "bad"], ["0", "1.0"], ["TRUE", "FALSE"]])
def test_a_missing_label_is_no_class(marker, classes):
    rows = labelled_with([*classes, marker])
    records = read(delimited(rows))
    assert pairs(records) == [row for row in rows if row[1] != marker]
    assert f"4 rows with {marker} in place of a label" in records.notes[1]
    assert "lines 4, 7, 10, 13." in records.notes[1]


@pytest.mark.parametrize(
    "name, labels",
    [
        ("a.csv", ["EU", "NA", "APAC"]),
        ("a.csv", ["Europe", "NA"]),
        ("a.csv", ["Mild", "Severe", "None", "N/A"]),
        ("a.jsonl", ["born in", "works at", "NA"]),
    ],
)
def test_a_class_that_looks_like_a_missing_label_stays_with_a_warning(name, labels):
    rows = labelled_with(labels)
    as_json = "\n".join(json.dumps({"text": text, "label": label}) for text, label in rows)
    assert pairs(read(delimited(rows) if name == "a.csv" else as_json, name)) == rows
    [caution, *_] = load_corpus(DataConfig(path=name)).cautions
    assert "is taken for a class. If it marks rows without one, leave it empty" in caution


def test_a_test_file_has_the_classes_and_the_missing_labels_of_the_training_file():
    Path("train.csv").write_text(delimited(labelled_with(["EU", "NA", "rest", "none of them"])))
    Path("test.csv").write_text(delimited(labelled_with(["NA", "rest", "none of them", "NULL"])))
    corpus = load_corpus(DataConfig(path="train.csv", test_path="test.csv"))
    assert {corpus.labels[t] for t in corpus.test.targets} == {"NA", "rest", "none of them"}


@pytest.mark.parametrize("encoding, text", [("cp1252", "Très déçu"), ("cp949", "정말 재미있다")])
def test_a_legacy_encoding_is_asked_for_and_then_works(encoding, text):
    content = f"text,label\nfine,1\n{text},0\n".encode(encoding)
    with pytest.raises(UserError, match=r"(?s)line 3 .*data\.encoding="):
        read(content)
    assert read(content, encoding=encoding).texts == ["fine", text]


def test_rows_without_text_or_label_are_counted_and_numbered():
    records = read("text,label\ngood,1\n,0\nbad,\n  ,1\n\npoor,0\n")
    assert pairs(records) == [("good", "1"), ("poor", "0")]
    notes = " ".join(records.notes)
    assert "2 rows with no text: lines 3, 5." in notes
    assert "1 row with no label: line 4." in notes


def test_stray_quotes_in_unquoted_tabs_are_text():
    rows = [('" An opening quote', "1"), ('A "fine" film', "1"), ("Dull", "0"), ('Odd"ly', "0")]
    assert pairs(read("".join(f"{a}\t{b}\n" for a, b in rows), "raw.txt")) == rows


@pytest.mark.parametrize("name", ["sentences.txt", "sentences.csv"])
@pytest.mark.parametrize("header", ["", "text\n"])
@pytest.mark.parametrize(
    "lines",
    [
        ["Good, but long", "Bad, and dull", "Fine, I suppose"],
        ["It cost 1,000 dollars", "Well, well, well", '"Wow" is the word', "'Tis so; truly", "ok"],
        ["Review, it was not.", "Superb"],
        ["Just one, short line"],
    ],
)
def test_a_column_of_sentences_is_not_split(name, header, lines):
    assert read(header + "\n".join(lines), name, labelled=False).texts == lines


@pytest.mark.parametrize("first", [("comment", "1"), ("A long one here", "review")])
def test_a_first_row_that_holds_a_column_name_is_still_data(first):
    rows = [first, ("Some more words", "0"), ("Yet other words", first[1]), ("The last", "0")]
    assert pairs(read(delimited(rows, header=None))) == rows


AMBIGUOUS_QUOTES = 'text\tlabel\n"Opens here\t1\nmiddle\t0\ncloses here"\t1\nlast\t0\n'
REFUSALS = [
    ("long row.csv", "text,label\ngood,1\nbad, really,0\nfine,1\n", "line 3 has 3 comma"),
    ("short row.csv", "text,label\ngood,1\nbad,0\nfine", "line 4 has 1 comma"),
    ("no header.csv", "good one,1\nbad, really,0\nfine one,1\nso so,0\n", "line 2 has 3 comma"),
    ("cut.csv", 'label,text\n1,good\n0,"it was cut', "line 3 opens a quote that never closes"),
    ("cut single.csv", "1;'good'\n0;'bad'\n" * 4 + "1;'it was", "line 9 opens a quote"),
    ("stray.csv", "text,label\n'Tis so,1\nbad, really,0\nthe dogs',1\nno,0\nyes,1\n", "last-comma"),
    ("only NA.csv", "text,label\ngood,NA\nbad,NA\n", "has no labels"),
    ("cut.tsv", 'label\ttext\n1\t"good"\n0\t"it was\ncut', "line 3 opens a quote"),
    ("quotes.tsv", AMBIGUOUS_QUOTES, "line 2 .*data.quoting="),
    ("column.csv", '"Opens here\nmiddle\ncloses here"\nlast\n', "line 1 .*data.quoting="),
    ("both.csv", "a,x;1\nb,x;0\nc,x;1\nd,x;0\n", "data.separator="),
    (
        "header.csv",
        "so good,happy\nso bad,sad\ntoo bad,sad\nno good,sad\n",
        "line 1 .*data.header=",
    ),
    (
        "texts.csv",
        "q,a,label\nis it good,yes it is,1\nis it bad,no not so,0\n",
        "'q', 'a'.*data.text_column=q",
    ),
    ("labels.csv", "text,label,class\ngood,1,a\nbad,0,b\n", "data.label_column="),
    ("one column.txt", "good film\nbad film\n", "no likely label column"),
    ("empty.csv", "", "is empty"),
    ("blank.csv", "\n\n", "is empty"),
    ("only header.csv", "text,label\n", "no rows"),
    ("binary.csv", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not utf-8 text"),
    ("cut.csv.gz", SAME_ROWS["zipped.CSV.gz"][:-20], "truncated"),
    ("cut.parquet", SAME_ROWS["table.parquet"][:-20], "truncated"),
    ("cut.xlsx", SAME_ROWS["book.xlsx"][:-200], "truncated"),
    ("cut.json", json.dumps(RECORDS)[:-20], "truncated"),
    ("cut.jsonl", '{"text": "a", "label": 1}\n{"text": "b', "line 2 is not whole JSON"),
    ("list.jsonl", '{"text": "a", "label": [1, 2]}', "line 1 holds a list"),
    ("sheets.xlsx", workbook(ROWS, ROWS), "data.sheet="),
    ("huge.csv", f"text,label\n{'é' * 500_001},1\n", "line 2 .*limit is 1,000,000"),
    ("huger.csv", f"text,label\na,0\n{'x' * 3_000_000},1\n", "line 3 .*limit of 1,000,000"),
]


@pytest.mark.parametrize("name, content, reason", REFUSALS, ids=[case[0] for case in REFUSALS])
def test_a_refusal_names_the_file_and_the_cause(name, content, reason):
    with pytest.raises(UserError, match=f"(?s){name}.*{reason}"):
        read(content, name)


@pytest.mark.parametrize("quoting, rows", [("none", 4), ("double", 2)])
def test_the_named_key_settles_an_ambiguous_file(quoting, rows):
    assert len(read(AMBIGUOUS_QUOTES, "quotes.tsv", quoting=quoting).texts) == rows


def test_columns_can_be_given_by_name_or_number():
    records = read(
        "q,a,Verdict\nis it,it is,1\nis not,no,0\n", text_column="2", label_column="verdict"
    )
    assert pairs(records) == [("it is", "1"), ("no", "0")]


@pytest.mark.parametrize(
    "name, counts",
    [
        ("IMDB Dataset.csv", {"negative": 115, "positive": 85}),
        ("labeledTrainData.tsv", {"0": 109, "1": 91}),
        ("imdb_labelled.txt", {"0": 500, "1": 500}),
        ("ratings_test.txt", {"0": 94, "1": 106}),
    ],
)
def test_published_files_are_read_with_their_known_label_counts(name, counts):
    path = Path(os.environ.get("SENTILAB_REAL_FILES", "absent"), name)
    if not path.exists():
        pytest.skip("SENTILAB_REAL_FILES does not point to a folder with this file")
    records = read_file(path, FileOptions())
    assert Counter(records.labels) == counts
    assert ("3 rows with no text" in " ".join(records.notes)) == (name == "ratings_test.txt")
    if name == "labeledTrainData.tsv":
        assert records.texts[1].startswith('"')
        assert not any('\\"' in text for text in records.texts)
