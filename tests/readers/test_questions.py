"""An ambiguous file must get a question, and an unambiguous file must be read without loss."""

import json
import signal
from pathlib import Path

import pytest
from labelled_rows import SMALL, read_csv, with_scores, write_csv
from support import in_new_process

from sentilab.cli.console import run_command
from sentilab.data.demo import load_demo
from sentilab.data.splits import load_splits
from sentilab.errors import UserError
from sentilab.launch.compose import config_for
from sentilab.readers.tables.escaping import escape_formula
from sentilab.utils.files import replace_atomically

ROWS = [(text, "-+"[score > 0]) for text, score in with_scores(100)]


def splits_with(*words):
    return load_splits(config_for("data.path=rows.csv", *words).data)


def test_a_second_column_of_text_is_asked_about_but_a_short_title_is_not():
    pairs = zip(ROWS, reversed(ROWS), strict=True)
    write_csv("rows.csv", "text,reply,label", [(a, b, label) for (a, label), (b, _) in pairs])
    with pytest.raises(UserError, match=r"two columns of text[\s\S]*=text\+reply"):
        splits_with()
    assert len(splits_with("data.text_column=text+reply").train.texts[0].split()) == 14
    assert splits_with("data.rules_version=1").train
    write_csv("rows.csv", "title,text,label", [(f"note {n}", *row) for n, row in enumerate(ROWS)])
    assert splits_with().train


def test_a_column_of_splits_is_asked_about_and_then_followed():
    names = ["train"] * 70 + ["Dev"] * 10 + ["test"] * 20
    write_csv("rows.csv", "text,y,part", [(*a, b) for a, b in zip(ROWS, names, strict=True)])
    with pytest.raises(UserError, match=r"data\.split_column=part"):
        splits_with()
    splits = splits_with("data.split_column=part")
    assert splits.train.texts + splits.val.texts + splits.test.texts == [text for text, _ in ROWS]
    assert (len(splits.val), len(splits.test)) == (10, 20)
    assert splits_with("data.split_column=none").test.texts != splits.test.texts
    with pytest.raises(UserError, match="line 2"):
        splits_with("data.split_column=text", "data.text_column=text")


def test_a_surveys_further_header_rows_are_no_classes():
    headers = [("Why?", "How many stars?"), ('{"ImportId":"QID2"}', '{"ImportId":"QID1"}')]
    rows = [(text, 1 + n % 5) for n, (text, _) in enumerate(ROWS)]
    write_csv("rows.csv", "Q2,Q1", headers + rows)
    assert splits_with("data.label_column=Q1").labels == [*"12345"]


def test_a_first_label_of_na_does_not_make_its_row_a_header():
    rows = [("fine", "NA"), *((text, n % 2) for n, (text, _) in enumerate(ROWS))]
    Path("rows.csv").write_text("\n".join(f"{text},{label}" for text, label in rows))
    notes = " ".join(splits_with().notes)
    assert "There is no header" in notes and "line 1." in notes


def test_a_refused_test_file_leaves_the_built_in_labels_alone():
    write_csv("rows.csv", "text,label", ROWS)
    for _ in range(2):
        with pytest.raises(UserError, match="do not match"):
            load_splits(config_for("experiment=demo", "data.test_path=rows.csv").data)
    assert load_demo(0).labels == ["negative", "positive"]


@pytest.mark.parametrize(
    "document",
    [
        {"t-17": {"text": "great"}, "t-42": {"text": "dull"}},
        {"columns": ["text"], "index": ["t-17", "t-42"], "data": [["great"], ["dull"]]},
        {"text": {"t-17": "great", "t-42": "dull"}},
    ],
)
def test_keyed_records_keep_their_ids(cli, tiny_run, document):
    Path("in.json").write_text(json.dumps(document))
    cli("predict", "--checkpoint", tiny_run, "--input=in.json", "--output=out.csv").ok()
    found = [(row["id"], row["text"]) for row in read_csv("out.csv")]
    assert found == [("t-17", "great"), ("t-42", "dull")]


def test_a_lone_carriage_return_on_stdin_ends_no_line(tiny_run):
    lines = "good\nbad\rdull\nfine\r\n"
    outcome = in_new_process("predict", "--checkpoint", tiny_run, "--json", input=lines)
    assert [answer["text"] for answer in outcome.json_lines()] == ["good", "bad\rdull", "fine"]


def test_our_own_output_is_read_back_as_it_was_written(cli):
    write_csv("rows.csv", "text,label", [(f"@shop {text}", label) for text, label in ROWS])
    cli("train", "data.path=rows.csv", "recipe=linear", *SMALL, "hydra.run.dir=run").ok()
    cli("predict", "--checkpoint=run", "--input=rows.csv", "--output=out.csv").ok()
    assert read_csv("out.csv")[0]["text"].startswith("'@")
    assert splits_with("data.path=out.csv").fingerprints() == splits_with().fingerprints()
    assert [*map(escape_formula, ["-5%", "+", "-2+3", "=1"])] == ["-5%", "+", "'-2+3", "'=1"]


def test_a_text_in_single_quotes_keeps_them():
    write_csv("rows.csv", "text,label", [*ROWS, ("'@shop, it's late'", "-")])
    splits = splits_with("data.test_size=0", "data.val_size=0")
    assert splits.train.texts[-1] == "'@shop, it's late'"


def test_a_signal_leaves_no_half_written_file():
    def write_until_stopped():
        with replace_atomically(Path("out.csv")):
            signal.raise_signal(signal.SIGTERM)

    assert run_command(write_until_stopped) == 128 + signal.SIGTERM
    assert not any(Path().iterdir())
