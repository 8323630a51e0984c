"""These tests check that the benchmarks, which are too slow to run here, still fit the product."""

import csv
import importlib
import os
import runpy
import shutil
import subprocess
import sys
from importlib import resources
from pathlib import Path
from urllib.request import urlopen

import pandas as pd
import pytest

from sentilab.launch.compose import config_for

SCRIPTS = Path(__file__).parents[2] / "scripts" / "benchmarks"


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(SCRIPTS)
    return importlib.import_module


def test_every_table_is_listed_and_has_its_own_help(script):
    bench = script("bench")
    parser = bench.build_parser()
    for table in bench.TABLES:
        assert table in parser.format_help()
        with pytest.raises(SystemExit, match="0"):
            parser.parse_args([table, "--help"])


def test_every_variant_names_settings_that_exist(script):
    ablations = script("ablations")
    variants = [*ablations.SUITE_VARIANTS.values(), *ablations.IMDB_VARIANTS.values()]
    variants += [[*ablations.ALONE.split(), word] for word in ablations.DESIGNS.values()]
    for words in variants:
        config_for(*words)


def test_synthetic_rows_join_halves_of_texts_with_the_same_first_label(script):
    commands = script("commands")
    Path("train.csv").write_text("id,text,labels\n1,a b,x|y\n2,c d,x\n3,e f,y|x\n")
    rows = commands.synthetic_rows(commands.read_source(Path()), 100, seed=0)
    assert len(rows) == 100
    assert set(rows) == {("a b", "x"), ("a d", "x"), ("c b", "x"), ("c d", "x"), ("e f", "y")}


@pytest.mark.parametrize(
    ("task", "labels"), [("multilabel", ["a|b", "b|c"]), ("regression", [1, 5])]
)
def test_the_peer_of_each_task_learns_an_easy_set(script, task, labels):
    texts = ["dull slow", "fine quick"]
    for split in ("train", "test"):
        pd.DataFrame({"text": texts * 100, "label": labels * 100}).to_csv(
            f"{split}.csv.gz", index=False
        )
    for scores in script("other_tasks").tfidf(Path(), task)["metrics"].values():
        assert scores["test_micro_f1" if task == "multilabel" else "test_spearman"] > 0.99


@pytest.mark.slow
def test_the_bare_server_starts(script):
    deployment = script("deployment")
    with deployment.run_server("python", "-c", deployment.BARE_SERVER) as address:
        assert urlopen(address, b"", timeout=60).read() == b"{}"


def test_a_measurement_is_cached_only_for_the_same_product_and_inputs(monkeypatch):
    for package in ("sentilab", "sentilab.conf"):
        shutil.copytree(str(resources.files(package)), package, ignore=lambda *_: ["__pycache__"])
    monkeypatch.setattr(resources, "files", Path)
    fresh = iter(range(9))

    def compute(*_):
        return next(fresh)

    def figure(*inputs):
        return runpy.run_path(str(SCRIPTS / "measuring.py"))["cache_on_disk"](compute)(*inputs)

    Path("rows.csv").touch()
    assert [figure(), figure(), figure("data.path=rows.csv")] == [0, 0, 1]
    os.utime("rows.csv", (0, 0))
    assert figure("data.path=rows.csv") == 2
    for expected, file in enumerate(["sentilab/metrics.py", "sentilab.conf/model/fast.yaml"], 3):
        Path(file).write_text("# changed")
        assert figure() == expected


@pytest.mark.slow
def test_a_table_is_made_from_a_folder_of_sets():
    subjects = {"pets": ["cat", "dog"], "weather": ["rain", "snow"]}
    for name, labels in subjects.items():
        Path(name).mkdir()
        for split, numbers in (("train", range(40)), ("test", range(40, 50))):
            rows = [(f"the {label} of day {day}", label) for day in numbers for label in labels]
            with Path(name, f"{split}.csv").open("w", newline="") as file:
                csv.writer(file).writerows([("text", "label"), *rows])
    arguments = (
        "rejection . --source pets --sets weather --overrides recipe=linear tokenizer=trained"
    )
    command = [sys.executable, SCRIPTS / "bench.py", *arguments.split()]
    table = subprocess.check_output(command, text=True)
    assert "| Its own test rows | 100.0% |" in table
    assert "| weather |" in table
