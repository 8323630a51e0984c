"""Runs stored by each released format version still open. The samples are never regenerated."""

import json
import shutil
from pathlib import Path

import pytest

SAMPLES = sorted(path.parent for path in Path(__file__).parents[1].glob("samples/*/*/result.json"))


@pytest.fixture(params=SAMPLES, ids=lambda path: f"{path.parent.name}-{path.name}")
def sample(request):
    return shutil.copytree(request.param, Path("run"))


def test_there_is_a_sample_of_each_kind_of_model():
    assert {path.name for path in SAMPLES} >= {"reference", "best", "nbsvm"}


def test_a_stored_model_gives_the_answers_that_it_gave(cli, sample):
    expected = [json.loads(line) for line in (sample / "answers.jsonl").read_text().splitlines()]
    found = cli("predict", "--json", "--checkpoint", sample, *(a["text"] for a in expected))
    for then, now in zip(expected, found.json_lines(), strict=True):
        assert now["probabilities"] == pytest.approx(then["probabilities"], abs=1e-5)


def test_stored_results_and_checkpoints_lead_to_the_same_figures(cli, sample):
    stored = json.loads((sample / "result.json").read_text())
    [figures] = cli("sentilab", "evaluate", sample, "--json").json_lines()
    assert figures["accuracy"] == stored["test_accuracy"]

    # As if it had stopped just before saving its model.
    (sample / "result.json").write_text(json.dumps(stored | {"status": "interrupted"}))
    weights = (sample / "model" / "model.safetensors").read_bytes()
    shutil.rmtree(sample / "model")
    assert "preparing" not in cli("train", f"resume={sample}").ok().err
    assert (sample / "model" / "model.safetensors").read_bytes() == weights
