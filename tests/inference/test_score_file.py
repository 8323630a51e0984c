import csv
import json
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sentilab import Predictor
from sentilab.config import FileOptions
from sentilab.inference import score_file
from sentilab.readers.tables.formats import open_table

CONTENT = (
    'id;review;score\n007;the film was great;-1\n\n2;;0\n3;"=1+1 the plot\nwas awful";5\n4;@you;1\n'
)


@pytest.fixture
def score(cli, demo_run):
    Path("in.csv").write_text(CONTENT)

    def run(output, *flags, source="in.csv"):
        return cli(
            "predict", "--checkpoint", demo_run, "--input", source, "--output", output, *flags
        )

    return run


@pytest.mark.parametrize("ending", ["csv", "tsv", "csv.gz", "jsonl", "json", "parquet", "xlsx"])
def test_columns_order_and_blank_rows_are_kept(score, demo_run, monkeypatch, ending):
    monkeypatch.setattr(score_file, "CHUNK_ROWS", 2)
    assert "without a label: 2" in score(f"out.{ending}", "--no-escape").ok().err
    table = open_table(Path(f"out.{ending}"), FileOptions())
    rows = [[cell or "" for cell in cells or [""] * 7] for _, cells in table.rows()]
    assert table.columns[:5] == ["id", "review", "score", "predicted_label", "confidence"]
    assert [row[:4] for row in rows[:4]] == [
        ["007", "the film was great", "-1", "positive"],
        ["", "", "", ""],
        ["2", "", "0", ""],
        ["3", "=1+1 the plot\nwas awful", "5", "negative"],
    ]
    [expected] = Predictor.load(demo_run).predict("@you")
    found = float(rows[4][table.columns.index("probability_positive")])
    assert found == pytest.approx(expected.probabilities["positive"], abs=1e-5)


def test_cells_that_look_like_formulas_are_written_as_text(score):
    assert "as text: 2. --no-escape" in score("out.csv").ok().err
    with open("out.csv", newline="") as file:
        rows = list(csv.reader(file, delimiter=";"))
    assert (rows[1][2], rows[4][1][:5], rows[5][1]) == ("-1", "'=1+1", "'@you")
    score("out.xlsx").ok()
    cell = openpyxl.load_workbook("out.xlsx").active["B5"]
    assert (cell.data_type, cell.value[:4]) == ("s", "=1+1")


def test_types_survive_and_no_column_is_overwritten(score):
    columns = {"n": [1, None], "text": ["great", "awful"], "confidence": [[1], [2, 3]]}
    pq.write_table(pa.table(columns), "in.parquet")
    score("out.parquet", source="in.parquet").ok()
    written = pq.read_table("out.parquet").to_pydict()
    assert {name: written[name] for name in columns} == columns
    assert min(written["confidence_2"]) >= 0.5
    score("out.jsonl", source="in.parquet").ok()
    assert json.loads(Path("out.jsonl").read_text().splitlines()[0])["n"] == 1


def test_the_input_is_never_overwritten(score):
    Path("link.csv").symlink_to("in.csv")
    score("in.csv", "--overwrite").refused("is the input")
    score("link.csv", "--overwrite").refused("is the input")
    assert Path("in.csv").read_text() == CONTENT


def test_a_failure_leaves_the_old_output_and_nothing_else(score, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    Path("out.csv").write_text("old")
    monkeypatch.setattr(Predictor, "predictions", interrupted)
    assert score("out.csv", "--overwrite").code == 130
    assert Path("out.csv").read_text() == "old"
    assert sorted(path.name for path in Path().iterdir()) == ["in.csv", "out.csv"]


def test_refusals_name_flags_and_come_before_any_scoring(score, monkeypatch):
    monkeypatch.setattr(Predictor, "predictions", None)
    Path("old.csv").write_bytes("text\ncafé au lait\n".encode("cp1252"))
    score("out.csv", source="old.csv").refused("--encoding NAME", "cp1252 for Western")
    Path("long.txt").write_text("short\n" + "x" * 40_000)
    score("out.xlsx", source="long.txt").refused("Row 2 does not fit")
    score("out.pdf").refused("must end in")
