"""These tests run the lessons: the notebook, the Vision Transformer and the word-order exercise."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from published_models import publish
from support import result_of

ROOT = Path(__file__).parents[1]
CELLS = json.loads((ROOT / "examples/tutorial.ipynb").read_text("utf-8"))["cells"]
CODE_CELLS = [cell for cell in CELLS if cell["cell_type"] == "code"]
CORE = {"config", "data", "model", "training", "utils", "errors", "metrics"}


def run_with_the_core_alone(code, **variables):
    """Run code in a new process, check that it imports no extension, and return what it prints."""
    listing = "\nimport sys; print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", code + listing],
        capture_output=True,
        encoding="utf-8",
        env=os.environ | {"MPLBACKEND": "agg", "PYTHONUTF8": "1"} | variables,
    )
    assert done.returncode == 0, done.stderr
    output, _, modules = done.stdout.rstrip().rpartition("\n")
    assert set(re.findall(r"(?<!\S)sentilab\.(\w+)", modules)) <= CORE
    return output


def test_the_notebook_stores_no_output_and_its_links_lead_to_files():
    assert all(cell["outputs"] == [] and cell["execution_count"] is None for cell in CODE_CELLS)
    text = "".join(line for cell in CELLS if cell not in CODE_CELLS for line in cell["source"])
    links = re.findall(r"\]\(([^)#]+)", text)
    assert links and all((ROOT / "examples" / link).exists() for link in links)


@pytest.mark.slow
def test_the_notebook_runs_on_a_few_synthetic_reviews(small_imdb):
    publish(Path("google-bert/bert-base-uncased"))  # This folder is read in place of the hub's.
    # The notebook itself checks that its formulas and its checkpoint give the model's numbers.
    code = "\n".join("".join(cell["source"]) for cell in CODE_CELLS)
    output = run_with_the_core_alone(code, IMDB_PATH=str(small_imdb), TMPDIR=str(Path.cwd()))
    assert "Epoch 2: loss" in output and "Test accuracy: " in output
    assert len(re.findall(r"(?m)^(positive|negative) +\d+%  ", output)) == 4


@pytest.mark.slow
def test_the_vision_transformer_reads_digits():
    code = (ROOT / "examples/vision_transformer.py").read_text("utf-8")
    assert len(code.splitlines()) < 100
    assert float(re.search(r"Test accuracy: ([\d.]+)%", run_with_the_core_alone(code))[1]) >= 95


@pytest.mark.slow
def test_only_the_model_with_a_block_learns_word_order(cli):
    page = (ROOT / "docs/lab.md").read_text("utf-8").partition("## When word order decides")[2]
    exec(re.search(r"(?s)```python\n(.*?)```", page)[1], {})
    command = re.search(r"(?m)^train .*", page)[0].replace(" seed=0,1,2", "")
    cli(*shlex.split(command)).ok()
    without, with_block = (result_of(f"outputs/order/{job}")["test_accuracy"] for job in (0, 1))
    assert without < 0.6 and with_block > 0.95
