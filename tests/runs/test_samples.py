"""Runs stored by each released format version still open. The samples are never regenerated."""

import json
import shlex
import shutil
import sys
from pathlib import Path

import pytest
import safetensors.torch
import torch
from support import position, result_of, weights_of

from sentilab.custom.permission import allow_custom_code
from sentilab.data.demo import load_demo
from sentilab.ensemble.ensemble import MEMBERS
from sentilab.launch.compose import config_for
from sentilab.launch.search.record import SearchRecord
from sentilab.runs.folder import RunFolder
from sentilab.runs.loading import load_any_model
from sentilab.runs.migrations import VERSIONS
from sentilab.runs.packed_tensors import unpack_tensors
from sentilab.runs.pseudo_labels import PseudoLabels
from sentilab.tasks import TASKS

ROOT = Path(__file__).parents[1] / "samples"
SAMPLES = sorted(path.parent for path in ROOT.glob("v?/*/result.json"))
CHILD = "experiment=demo", "data.train_size=24", "data.test_size=8", "trainer.device=cpu"
# These samples were trained with settings that have since been removed.
RETIRED = {"v1/best", "v2/mlm", "v3/fast", "v4/folds", "v4/gate", "v4/mixed", "v4/update"}


@pytest.fixture(autouse=True)
def with_the_custom_block(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "v4/custom_block")
    with allow_custom_code(["my_blocks.ScaledSum"]):
        yield
    sys.modules.pop("my_blocks", None)


def each_sample(holding="result.json"):
    found = [path for path in SAMPLES if (path / holding).exists()]
    return pytest.mark.parametrize("sample", found, ids=lambda p: f"{p.parent.name}-{p.name}")


def assert_answers(cli, model, file):
    expected = [json.loads(line) for line in file.read_text().splitlines()]
    found = cli("predict", "--json", "--checkpoint", model, *(a["text"] for a in expected))
    for then, now in zip(expected, found.json_lines(), strict=True):
        for name in then.keys() & {"probabilities", "score", "interval", "labels"}:
            assert now[name] == pytest.approx(then[name], abs=1e-5)


def test_every_member_task_and_design_has_a_sample():
    specs = [load_any_model(sample)[0] for sample in SAMPLES]
    assert {name for spec in specs for name in spec.members} == set(MEMBERS)
    assert {spec.task for spec in specs} == set(TASKS)
    assert {spec.config.mixer for spec in specs} >= {"attention", "hybrid"}
    assert any(spec.config.ffn == "moe" for spec in specs)
    assert any(spec.cascade for spec in specs)


def test_packed_tensors_open_as_they_were():
    stored, n = safetensors.torch.load_file(ROOT / "v5/packed.safetensors"), torch.arange(4096)
    assert all(name.endswith(".packed") for name in stored)
    expected = {"keys": n * n, "narrow": (n % 7 - 3) / 8, "wide": (n - 2000) / 64}
    torch.testing.assert_close(unpack_tensors(stored), expected, atol=0, rtol=0)


def test_stored_pseudo_labels_open():
    stored = PseudoLabels.read(RunFolder(ROOT / "v7"))
    assert stored.soft_targets.shape == (30, 4)
    assert (stored.soft_targets.argmax(axis=1) == stored.targets).all()


def test_there_is_a_sample_of_todays_formats():
    stored = {"result": "result.json", "model": "model/config.json", "export": "export/export.json"}
    for kind, name in stored.items():
        files = (sample / name for sample in SAMPLES if (sample / name).exists())
        assert VERSIONS[kind] in {json.loads(file.read_text())["format_version"] for file in files}


@each_sample("answers.jsonl")
def test_a_stored_classifier_gives_the_answers_that_it_gave(cli, sample):
    assert_answers(cli, sample, sample / "answers.jsonl")
    if sample.parent.name >= "v5" and (sample / "export").exists():
        assert_answers(cli, sample / "export", sample / "answers.jsonl")
    [figures] = cli("sentilab", "evaluate", sample, "--json").json_lines()
    metric = TASKS[result_of(sample).get("task", "classification")].metrics[0]
    assert figures[metric] == pytest.approx(result_of(sample)[f"test_{metric}"], abs=1e-12)


@each_sample()
def test_every_checkpoint_with_weights_loads(sample):
    for step in ("train", "student", "pretrain", "parent"):
        if (file := sample / "checkpoints" / f"{step}.pt").exists():
            assert (
                load_any_model(file)[0].config.d_model
                == result_of(sample)["config"]["model"]["d_model"]
            )


@each_sample("generated.json")
def test_a_stored_language_model_writes_what_it_wrote(cli, sample):
    then = json.loads((sample / "generated.json").read_text())
    words = "generate", sample, then["prompt"], "--max-tokens=20", "--json"
    assert cli("sentilab", *words).json_lines() == [then]


@each_sample()
def test_stored_checkpoints_lead_to_the_same_model_or_to_a_command_that_goes_on(cli, sample):
    run, stored = shutil.copytree(sample, Path("run")), result_of(sample)
    # Make the run look as if it had stopped just before saving its model.
    (run / "result.json").write_text(json.dumps(stored | {"status": "interrupted"}))
    for rows in sample.glob("rows.*"):  # The sample's config names these files without a folder.
        shutil.copy(rows, rows.name)
    shutil.rmtree(run / "model")
    outcome = cli("train", f"resume={run}")
    if f"{sample.parent.name}/{sample.name}" in RETIRED:
        outcome.refused("no longer has", "init_from=run/checkpoints/train.pt")
        cli(*shlex.split(outcome.err.rpartition("weights: ")[2])).ok()
        return
    assert "preparing" not in outcome.ok().err
    rebuilt, expected = (load_any_model(path)[1].state_dict() for path in (run, sample))
    torch.testing.assert_close(rebuilt, expected, atol=0, rtol=0)
    assert result_of(run)["format_version"] == VERSIONS["result"]
    figure = "test_accuracy" if stored["test_accuracy"] is not None else "test_loss"
    assert result_of(run)[figure] == pytest.approx(stored[figure], abs=1e-4)


UNFINISHED = ["v4-interrupted/reference", "v4-interrupted/gate", "v5-interrupted/reference"]


@pytest.mark.parametrize("name", [*UNFINISHED, "v4-interrupted/mixed"])
def test_an_unfinished_runs_checkpoint_answers_as_it_did(cli, name):
    run = ROOT / name
    assert_answers(cli, run / "checkpoints/train.pt", run / "checkpoint_answers.jsonl")


@pytest.mark.parametrize("name", UNFINISHED)
def test_an_unfinished_run_ends_as_it_would_have(cli, name):
    run = shutil.copytree(ROOT / name, Path("run"))
    assert f"Resuming train at step {position(run)} " in cli("train", "resume=run").ok().err
    assert_answers(cli, run, run / "unbroken_answers.jsonl")


@pytest.mark.parametrize(
    "name, setting, step",
    [
        ("v4-interrupted/mixed", "model.subwords=true", "train"),
        ("v2-interrupted", "steps.word_vectors=true", "pretrain"),
    ],
)
def test_an_unfinished_run_whose_recipe_has_changed_goes_on_from_its_weights(
    cli, name, setting, step
):
    run = shutil.copytree(ROOT / name, Path("run"))
    before = (run / "result.json").read_bytes()
    (outcome := cli("train", "resume=run")).refused(setting, "no longer has")
    assert (run / "result.json").read_bytes() == before

    command = shlex.split(outcome.err.rpartition("weights: ")[2])
    cli(*command, "trainer.lr=1e-12", "hydra.run.dir=child").ok()
    parent, child = (
        load_any_model(run / f"checkpoints/{step}.pt")[1].state_dict(),
        weights_of("child"),
    )
    name = "encoder.blocks.0.attention.qkv.weight"
    torch.testing.assert_close(
        child.get(name, child.get(f"members.transformer.{name}")), parent[name]
    )


def test_a_retired_setting_keeps_runs_apart_in_a_comparison(cli):
    old = ROOT / "v4/mixed"
    cli("train", *result_of(old)["overrides"], "hydra.run.dir=new").ok()
    [found] = cli("sentilab", "compare", old, "new", "--json").json_lines()
    assert [group["settings"]["model.subwords"] for group in found["groups"]] == [True, None]


@pytest.mark.parametrize("name", ["v4-sweep", "v5-sweep"])
def test_a_stored_sweep_takes_the_jobs_that_it_planned(cli, name):
    shutil.copytree(ROOT / name, "sweep")
    [job] = json.loads(Path("sweep/jobs.json").read_text())["jobs"]
    cli("train", "resume=sweep").ok()
    assert result_of("sweep/0")["config"]["data"].items() >= job["config"]["data"].items()
    assert result_of("sweep/0")["n_test"] == 8


@pytest.mark.parametrize("name", ["v4-search", "v5-search"])
def test_a_stored_search_has_its_trials(name):
    record = SearchRecord.read(ROOT / name / "search.json")
    assert (record.best_trial(), record.trials[1].values["steps.linear_cost"]) == (0, 16)


def test_stored_mistakes_and_validation_answers_need_no_data(cli):
    sample = ROOT / "v4/folds"
    [scores] = cli("sentilab", "evaluate", sample, "--json").json_lines()
    assert RunFolder(sample).read_predictions("val").accuracy() == result_of(sample)["val_accuracy"]
    assert scores["confused_pairs"][0]["examples"][0] in load_demo(42).test.texts


def test_a_stored_model_knows_its_own_rows_and_its_parents(cli):
    rows = load_demo(42).train
    lines = (f"{text}\t{target}" for text, target in zip(rows.texts, rows.targets, strict=True))
    Path("all.tsv").write_text("\n".join(["text\tlabel", *lines]))
    model = shutil.copytree(ROOT / "v4/update/model", "copy")
    [scores] = cli("sentilab", "evaluate", model, "all.tsv", "--json").json_lines()
    assert scores["seen_rows"] == 32


def test_a_run_of_the_first_version_can_be_fine_tuned(cli):
    parent = ROOT / "v1/best"
    cli("train", *CHILD, f"init_from={parent}", "trainer.lr=1e-12", "hydra.run.dir=child").ok()
    torch.testing.assert_close(weights_of("child"), load_any_model(parent)[1].state_dict())


@pytest.mark.parametrize("name", ["v5/gpt", "v5/mixed", "v5-interrupted/reference"])
def test_a_run_from_before_the_choice_of_kernel_has_the_model_that_its_command_gives_today(name):
    run = RunFolder(ROOT / name)
    stored = run.read_result()
    assert stored.config.model == config_for(*stored.overrides).model
    assert (
        load_any_model(run.checkpoints / "train.pt")[0].config.attention
        == stored.config.model.attention
    )


def test_a_stored_published_encoder_keeps_the_fused_kernel():
    assert load_any_model(ROOT / "v4/pretrained")[0].config.attention == "fused"
