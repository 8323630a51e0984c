import csv
import random
from pathlib import Path

import pytest

TOPICS = {"fruit": "apple pear plum fig", "tool": "saw drill file nail", "pet": "cat dog fish bird"}
FLIPPED = {5: "pet", 40: "tool", 77: "pet"}
AUDIT = "sentilab", "audit", "data.csv", "tokenizer=trained"


@pytest.fixture(autouse=True)
def data(in_empty_folder):
    """Write synthetic rows with flipped labels and repeated texts to data.csv.

    A two-line text and a blank row make the row numbers differ from the line numbers.
    """
    rng, rows = random.Random(0), [["id", "text", "label"]]
    for number in range(1, 121):
        label = list(TOPICS)[(number + 1) % 3]
        words = [*rng.choices(TOPICS[label].split(), k=3), *(f"{rng.random():.6f}" for _ in "ab")]
        rows.append([f"=id{number}", " ".join(words), FLIPPED.get(number, label)])
    rows[2][1] = rows[2][1].replace(" ", "\n", 1)
    rows[3] = []
    rows[101][1], rows[112][1] = rows[100][1], rows[109][1].upper() + "s!"
    with open("data.csv", "w", newline="") as file:
        csv.writer(file).writerows(rows)
    return rows


def read(name):
    with open(name, newline="") as file:
        return list(csv.DictReader(file))


def test_audit_finds_flipped_labels_and_repeats_and_leaves_the_data_unchanged(cli, data):
    before = Path("data.csv").read_bytes()
    [found] = cli(*AUDIT, "--output", "out.csv", "--duplicates", "twins.csv", "--json").json_lines()
    suspects = read("out.csv")
    assert {int(row["row"]) for row in suspects[:4]} == {*FLIPPED, 101}
    for row in suspects[:4]:
        own = data[int(row["row"])]
        assert [row["id"], row["text"], row["label"]] == [f"'{own[0]}", *own[1:]]
        assert row["text"].split()[0] in TOPICS[row["suggested"]]
    assert (found["with_different_labels"], found["near_duplicates"]) == (
        [[100, 101]],
        [[109, 112]],
    )
    assert [(row["row"], row["group"]) for row in read("twins.csv")] == [
        *[("100", "1"), ("101", "1"), ("109", "2"), ("112", "2")]
    ]
    assert Path("data.csv").read_bytes() == before


def test_audit_counts_the_test_rows_that_are_also_training_rows(cli, data):
    rows = [f"{data[10][1]},pet", f"{data[11][1]} !!,pet", "something else,tool"]
    Path("test.csv").write_text("\n".join(["text,label", *rows]))
    shown = cli(*AUDIT, "data.test_path=test.csv", "data.folds=2").ok().out
    assert "of 3 rows, 1 copy a training text, and 1 nearly do" in shown
    for output in ("data.csv", "test.csv"):
        cli(*AUDIT, "data.test_path=test.csv", "--output", output).refused("is the input")
