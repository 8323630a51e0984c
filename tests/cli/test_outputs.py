"""No command may destroy a file, or corrupt the text that it writes or prints."""

import csv
import json
import os
import random
import re
import shlex
import shutil
import stat
import zipfile
from pathlib import Path

import openpyxl
import pytest

from sentilab.cli import train
from sentilab.config import FileOptions
from sentilab.readers.tables.formats import open_table
from sentilab.readers.tables.writers import TableWriter

LABELS = ["\x1b[31mham", "spam\x1b]0;x\x07"]
QUICK = "recipe=nbsvm", "tokenizer=trained"


def write(name, numbers, header="id,flag,title,body,target"):
    """Write a CSV file in which every seventh row has the wrong label."""
    Path(name).parent.mkdir(exist_ok=True)
    with open(name, "w", newline="") as file:
        writer = csv.DictWriter(file, header.split(","), extrasaction="ignore")
        writer.writeheader()
        for n in numbers:
            row = {"id": f"00{n}", "flag": n % 3 % 2, "title": ["lunch", "prize"][n % 2]}
            writer.writerow(row | {"body": f"note {n}", "target": LABELS[(n + (n % 7 == 0)) % 2]})


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    write(folder / "ds/train.csv", range(60))
    write(folder / "ds/test.csv", range(60, 80))
    settings = f"data.path={folder / 'ds'}", "data.text_column=title+body"
    assert train.main([*QUICK, *settings, f"hydra.run.dir={folder / 'run'}"]) == 0
    return folder


@pytest.mark.parametrize(
    "target",
    [
        "{own}/run/result.json",
        "{own}/run/model/config.json",
        "other run/result.json",
        "other run/model/tokenizer.json",
        "new/test.csv",
        "link.csv",
        "hard link.csv",
        "read-only.csv",
    ],
)
def test_no_command_overwrites_its_own_inputs(cli, trained, target):
    write("new/test.csv", range(80, 90))
    write("read-only.csv", range(2))
    Path("read-only.csv").chmod(0o444)
    Path("link.csv").symlink_to("new/test.csv")
    os.link("new/test.csv", "hard link.csv")
    shutil.copytree(trained / "run", "other run")
    target = Path(target.format(own=trained))
    before = target.read_bytes()
    errors = "--errors", target, "--overwrite"
    cli("sentilab", "evaluate", trained / "run", "new", *errors).refused("another file")
    files = "--input", "new/test.csv", "--output", target, "--overwrite"
    cli("predict", "--checkpoint", trained / "run/model", *files).refused("another file")
    assert target.read_bytes() == before


def test_evaluate_and_audit_never_overwrite_a_runs_data(cli, trained):
    test = trained / "ds/test.csv"
    cli("sentilab", "evaluate", trained / "run", "--errors", test, "--overwrite").refused("input")
    cli("sentilab", "audit", trained / "ds", "-o", test, "--overwrite").refused("input")


@pytest.mark.parametrize(
    "command, mine",
    [
        ("predict --checkpoint run --input ds/test.csv --output mine.xlsx", "mine.xlsx"),
        ("sentilab evaluate run --errors mine.csv", "mine.csv"),
        ("sentilab audit ds tokenizer=trained -o mine.csv", "mine.csv"),
        ("sentilab audit ds tokenizer=trained -o new.csv --duplicates mine.csv", "mine.csv"),
        ("sentilab report run -o mine.html", "mine.html"),
        ("sentilab report run -o new.html --plots svg", "new_plots/confusion.svg"),
        ("sentilab report run run", "comparison.html"),
        ("sentilab report .", "report.html"),
    ],
)
def test_a_users_file_is_replaced_only_on_request(cli, trained, command, mine):
    shutil.copytree(trained, ".", dirs_exist_ok=True)
    Path(mine).parent.mkdir(exist_ok=True)
    Path(mine).write_text("mine")
    before = set(Path().rglob("*"))
    (outcome := cli(*command.split())).refused(f"{Path(mine)} exists", "--overwrite")
    assert (outcome.out, Path(mine).read_text(), set(Path().rglob("*"))) == ("", "mine", before)
    cli(*command.split(), "--overwrite").ok()
    assert Path(mine).read_bytes() != b"mine"


def test_a_runs_own_report_is_refreshed_unless_it_links_to_another_file(cli, trained):
    shutil.copytree(trained / "run", "run")
    page, plot = Path("run/report.html"), Path("run/report_plots/confusion.svg")
    plot.parent.mkdir()
    for file in (page, plot):
        file.write_text("old")
    cli("sentilab", "report", "run", "--plots", "svg").ok()
    assert b"old" not in (page.read_bytes(), plot.read_bytes())
    page.symlink_to(page.rename("mine.html").resolve())
    cli("sentilab", "report", "run").refused("--overwrite")


@pytest.mark.skipif(os.name != "posix", reason="permissions are POSIX's")
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_replaced_file_keeps_its_permissions_and_its_links(cli, trained, mode):
    Path("old.csv").write_text("old")
    Path("old.csv").chmod(mode)
    Path("link.csv").symlink_to("old.csv")
    cli("sentilab", "evaluate", trained / "run", "--errors", "link.csv", "--overwrite").ok()
    assert Path("old.csv").read_text().startswith("where,")
    assert stat.S_IMODE(Path("old.csv").stat().st_mode) == mode


def test_an_output_that_cannot_be_written_is_refused_before_the_work(cli, trained):
    Path("file").touch()
    outcome = cli("sentilab", "evaluate", trained / "run", "--errors", "file/e.csv")
    outcome.refused("cannot be written")
    assert outcome.out == ""


def test_an_empty_path_is_not_the_working_folder(cli, trained):
    write("train.csv", range(20))
    cli("sentilab", "inspect", " ").refused("is empty")
    with pytest.raises(SystemExit):
        cli("sentilab", "evaluate", trained / "run", "")


@pytest.mark.parametrize("data", [[], ["ds/test.csv"], ["ds"]])
def test_mistakes_keep_the_other_columns(cli, trained, data):
    cli(
        "sentilab", "evaluate", trained / "run", *(trained / d for d in data), "--errors", "e.jsonl"
    ).ok()
    rows = [json.loads(line) for line in Path("e.jsonl").read_text().splitlines()]
    assert sorted((row["id"], row["text"], row["flag"]) for row in rows) == [
        ("0063", "prize note 63", "0"),
        ("0070", "lunch note 70", "1"),
        ("0077", "prize note 77", "0"),
    ]


def test_a_file_is_scored_by_the_columns_of_training(cli, trained):
    write("new.csv", range(80, 90), "id,flag,title,body")
    cli("predict", "--checkpoint", trained / "run", "--input", "new.csv", "--output", "o.json").ok()
    found = [row["predicted_label"] for row in json.loads(Path("o.json").read_text())]
    assert found == LABELS * 5
    words = "sentilab", "evaluate", trained / "run", "new.csv", "--errors=errors.csv"
    cli(*words).refused("no labels")


@pytest.mark.parametrize("command", [["evaluate", "run"], ["probe", "run", "--cases"]])
@pytest.mark.parametrize("no, yes", [(0, 4), (-2, 2)])
def test_the_suggested_map_flags_cover_every_unknown_label(cli, command, no, yes):
    Path("old.csv").write_text(
        "text,label\n" + "".join(f"lunch {n},ham\nprize {n},spam\n" for n in range(20))
    )
    cli("train", *QUICK, "data.path=old.csv", "hydra.run.dir=run").ok()
    Path("a.csv").write_text(f"text,label\nprize,{yes}\nlunch,{no}\n")
    words = "sentilab", *command, "a.csv"
    (outcome := cli(*words)).refused("--map")
    flags = shlex.split(outcome.err[outcome.err.index("--map") :])
    assert re.search(r"Accuracy +100\.00%|a\.csv +2/2", cli(*words, *flags).ok().out)
    cli(*words, f"--map={yes}=spam").refused(f"{no}")


def test_no_command_prints_an_escape_code(cli, trained):
    run, data = trained / "run", trained / "ds"
    Path("other\x1b[2J.csv").write_text("text,label\ngood,a\nbad,b\n")
    write("\x1b[2J.csv", range(20))
    for outcome in [
        cli("predict", "--checkpoint", run, "lunch", "prize").ok(),
        cli("predict", "--checkpoint", run, "--explain", "lunch").ok(),
        cli("sentilab", "evaluate", run).ok(),
        cli("sentilab", "evaluate", run, "other\x1b[2J.csv"),
        cli("sentilab", "probe", run),
        cli("sentilab", "inspect", data, "tokenizer=trained").ok(),
        cli("train", *QUICK, "data.path=\x1b[2J.csv").ok(),
    ]:
        shown = outcome.out + outcome.err
        assert "\\x1b[" in shown
        assert not {"\x1b", "\x07"} & set(shown)


def cells_in(path):
    return [cells for _, cells in open_table(Path(path), FileOptions()).rows()]


@pytest.mark.parametrize("ending", ["xlsx", "jsonl"])
def test_any_text_survives_writing_and_reading_back(ending):
    rng = random.Random(0)
    pieces = ["_x0041_", "_x005F_", "_", "x", "\ufffe", "\uffff", "\0", "\x1b", "\r", "\n", " "]
    pieces += ["\ud83d", "=1", "#N/A", "<&>", "🎬", "_x0041", "\x85"]
    rows = [["".join(rng.choices(pieces, k=6)) + "z", str(n)] for n in range(300)]
    TableWriter(Path(f"a.{ending}")).write(["text", "id"], rows)
    assert cells_in(f"a.{ending}") == rows


def test_a_workbooks_shared_strings_are_unescaped_once():
    TableWriter(Path("ours.xlsx")).write(["text"], [["X"]])
    with zipfile.ZipFile("ours.xlsx") as ours, zipfile.ZipFile("a.xlsx", "w") as excels:
        parts = {name: ours.read(name).decode() for name in ours.namelist()}
        sheet = "xl/worksheets/sheet1.xml"
        parts[sheet] = parts[sheet].replace('t="inlineStr"><is><t>X</t></is>', 't="s"><v>0</v>')
        space = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
        parts["xl/strings.xml"] = f'<sst xmlns="{space}"><si><t>id_x005F_x0041_z</t></si></sst>'
        kind = "application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"
        part = f'<Override PartName="/xl/strings.xml" ContentType="{kind}"/></Types>'
        parts["[Content_Types].xml"] = parts["[Content_Types].xml"].replace("</Types>", part)
        for name, content in parts.items():
            excels.writestr(name, content)
    assert cells_in("a.xlsx") == [["id_x0041_z"]]


def test_a_number_that_excel_would_round_is_written_as_text():
    TableWriter(Path("a.xlsx")).write([*"abc"], [[1234567890123456789, 10**15 - 1, float("inf")]])
    [_, row] = openpyxl.load_workbook("a.xlsx").active.values
    assert row == ("1234567890123456789", 10**15 - 1, "inf")


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_a_lone_surrogate_is_refused_and_the_suggested_formats_keep_it(cli, tiny_run, ending):
    Path("a.jsonl").write_text('{"text": "good", "by": "x\\ud83d"}\n')
    words = "predict", "--checkpoint", tiny_run, "--input", "a.jsonl", "--output"
    (outcome := cli(*words, f"out.{ending}")).refused("Row 1 holds half of a character")
    for offered in re.search(r"Write (\S+) or (\S+) instead", outcome.err).groups():
        cli(*words, f"out{offered}").ok()
        assert cells_in(f"out{offered}")[0][:2] == ["good", "x\ud83d"]


def test_an_endless_line_on_stdin_is_refused_after_the_lines_before_it(cli, tiny_run, monkeypatch):
    Path("lines").write_text("good\n" + "bad " * 15_000_000)
    with open("lines") as stdin:
        monkeypatch.setattr("sys.stdin", stdin)
        outcome = cli("predict", "--checkpoint", tiny_run)
        assert os.lseek(stdin.fileno(), 0, os.SEEK_CUR) < 2_000_000
    outcome.refused("Line 2 on stdin", "1,000,000 bytes")
    assert outcome.out.endswith("good\n")
