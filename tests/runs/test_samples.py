"""Runs stored by each released format version still open. The samples are never regenerated."""

import json
import shutil
from pathlib import Path

import pytest
import safetensors.torch
import torch
from support import result_of, same_weights, weights_of

from sentilab.data.demo import load_demo
from sentilab.runs.result import FORMAT_VERSION
from sentilab.runs.search_record import SearchRecord

SAMPLES = sorted(path.parent for path in Path(__file__).parents[1].glob("samples/*/*/result.json"))
SAMPLES = [path for path in SAMPLES if "-" not in path.parent.name and "custom" not in path.name]
CHILD = "experiment=demo", "data.train_size=24", "data.test_size=8", "trainer.device=cpu"


def each_sample(holding="result.json"):
    found = [path for path in SAMPLES if (path / holding).exists()]
    return pytest.mark.parametrize("sample", found, ids=lambda p: f"{p.parent.name}-{p.name}")


def test_there_is_a_sample_of_each_kind_of_model():
    assert {path.name for path in SAMPLES} >= {
        *["reference", "best", "nbsvm", "gpt", "mlm", "tuned", "fast", "linear", "update", "gate"],
        *["folds", "pretrained"],
    }


@each_sample("answers.jsonl")
def test_a_stored_classifier_gives_the_answers_that_it_gave(cli, sample):
    expected = [json.loads(line) for line in (sample / "answers.jsonl").read_text().splitlines()]
    found = cli("predict", "--json", "--checkpoint", sample, *(a["text"] for a in expected))
    for then, now in zip(expected, found.json_lines(), strict=True):
        assert now["probabilities"] == pytest.approx(then["probabilities"], abs=1e-5)
    [figures] = cli("sentilab", "evaluate", sample, "--json").json_lines()
    assert figures["accuracy"] == result_of(sample)["test_accuracy"]


@each_sample("generated.json")
def test_a_stored_language_model_writes_what_it_wrote(cli, sample):
    then = json.loads((sample / "generated.json").read_text())
    words = "generate", sample, then["prompt"], "--max-tokens=20", "--json"
    assert cli("sentilab", *words).json_lines() == [then]


@each_sample()
def test_stored_results_and_checkpoints_lead_to_the_same_figures(cli, sample):
    run, stored = shutil.copytree(sample, Path("run")), result_of(sample)
    # As if it had stopped just before saving its model.
    (run / "result.json").write_text(json.dumps(stored | {"status": "interrupted"}))
    shutil.rmtree(run / "model")
    assert "preparing" not in cli("train", f"resume={run}").ok().err
    assert same_weights(run, sample)
    assert result_of(run)["format_version"] == FORMAT_VERSION
    figure = "test_accuracy" if stored["labels"] else "test_loss"
    assert result_of(run)[figure] == pytest.approx(stored[figure], abs=1e-4)


def test_a_stored_sweep_takes_the_jobs_that_it_planned(cli):
    shutil.copytree(Path(__file__).parents[1] / "samples/v4-sweep", "sweep")
    cli("train", "resume=sweep").ok()
    [job] = json.loads(Path("sweep/jobs.json").read_text())["jobs"]
    assert result_of("sweep/0")["config"] == job["config"]
    assert result_of("sweep/0")["n_test"] == 8


def test_a_stored_search_has_its_trials():
    record = SearchRecord.read(Path(__file__).parents[1] / "samples/v4-search/search.json")
    assert (record.best(), record.trials[1].values["steps.linear_cost"]) == (0, 16)


def test_stored_mistakes_and_validation_answers_need_no_data(cli):
    sample = Path(__file__).parents[1] / "samples/v4/folds"
    [scores] = cli("sentilab", "evaluate", sample, "--json", "--target-accuracy=0.01").json_lines()
    assert scores["target"]["validation"]["accuracy"] == result_of(sample)["val_accuracy"]
    assert scores["confused_pairs"][0]["examples"][0] in load_demo(42).test.texts


def test_a_stored_model_knows_its_own_rows_and_its_parents(cli):
    rows = load_demo(42).train
    lines = (f"{text}\t{target}" for text, target in zip(rows.texts, rows.targets, strict=True))
    Path("all.tsv").write_text("\n".join(["text\tlabel", *lines]))
    model = shutil.copytree(Path(__file__).parents[1] / "samples/v4/update/model", "copy")
    [scores] = cli("sentilab", "evaluate", model, "all.tsv", "--json").json_lines()
    assert scores["seen_rows"] == 32


def test_a_run_of_the_first_version_can_be_fine_tuned(cli):
    parent = Path(__file__).parents[1] / "samples/v1/best"
    cli("train", *CHILD, f"init_from={parent}", "trainer.lr=1e-12", "hydra.run.dir=child").ok()
    torch.testing.assert_close(weights_of("child"), weights_of(parent))


@pytest.mark.parametrize("by_repeating", [False, True])
def test_an_interrupted_run_goes_on_as_it_began_though_its_recipe_has_changed(cli, by_repeating):
    """It stopped within pretraining, with a share and a rate that 37664cc did not keep to."""
    run = shutil.copytree(Path(__file__).parents[1] / "samples/v2-interrupted", Path("run"))
    words = [*result_of(run)["overrides"], "hydra.run.dir=run"] if by_repeating else ["resume=run"]
    assert "Resuming pretrain at step 1 of" in cli("train", *words).ok().err
    found, expected = weights_of(run), safetensors.torch.load_file(run / "unbroken.safetensors")
    assert found.keys() == expected.keys()
    for name in filter(lambda name: "qkv.bias" not in name, found):  # whose keys have no gradient
        torch.testing.assert_close(found[name], expected[name], atol=1e-4, rtol=0)
    cli("train", *words, "seed=1").refused()
