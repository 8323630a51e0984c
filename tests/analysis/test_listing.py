import json
import shutil
from dataclasses import replace
from pathlib import Path

from support import result_of

from sentilab.runs.result import Result

SAMPLES = Path(__file__).parents[1] / "samples"


def copy_result(run, folder, **changes):
    replace(Result.read(run / "result.json"), **changes).write(Path(folder, "result.json"))


def listed(cli, *words):
    return json.loads(cli("sentilab", "runs", "--json", *words).ok().out)


def test_runs_are_listed_newest_first_with_their_scores(cli, tiny_run):
    copy_result(tiny_run, "outputs/a", finished_at="2021-01-01T00:00:00+00:00")
    copy_result(
        tiny_run, "outputs/b/0", finished_at="2022-01-01T00:00:00+00:00", test_accuracy=None
    )
    copy_result(tiny_run, "outputs/c", finished_at=None, status="interrupted", data="\x1b[2J")
    Path("outputs/result.json").write_text("[]")
    result = result_of(tiny_run)
    assert [(run["path"], run["status"], run["split"], run["score"]) for run in listed(cli)] == [
        ("outputs/c", "interrupted", None, None),
        ("outputs/b/0", "finished", "val", result["val_accuracy"]),
        ("outputs/a", "finished", "test", result["test_accuracy"]),
    ]
    outcome = cli("sentilab", "runs").ok()
    assert "Passing over" in outcome.err and "\x1b" not in outcome.out
    last = outcome.out.splitlines()[-1]
    assert f"{result['test_accuracy']:.2%} test accuracy" in last and "model.d_model=16" in last
    assert f"{result['constant_score']:.2%}" in last


def test_a_search_shows_its_trials_until_it_has_a_winner(cli, tiny_run):
    copy_result(tiny_run, "outputs/search/trials/0")
    Path("outputs/search/search.json").touch()
    assert [run["path"] for run in listed(cli)] == ["outputs/search/trials/0"]
    shutil.copytree("outputs/search/trials/0", "outputs/search/winner")
    assert [run["path"] for run in listed(cli)] == ["outputs/search/winner"]
    assert len(listed(cli, "outputs/search")) == 2


def test_runs_of_every_task_and_release_are_listed(cli):
    runs = [run for run in listed(cli, SAMPLES) if run["status"] == "finished"]
    assert {run["metric"] for run in runs} == {"accuracy", "micro_f1", "mae", "loss"}
    assert all(run["score"] is not None for run in runs)
    cli("sentilab", "runs", SAMPLES).ok()


def test_no_runs_is_no_error_but_a_wrong_folder_is(cli):
    assert listed(cli) == [] and "no runs" in cli("sentilab", "runs").ok().err
    cli("sentilab", "runs", "missing").refused("missing is not a folder")
