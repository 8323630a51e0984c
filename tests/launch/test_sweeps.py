import json
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from support import (
    TINY,
    command_line,
    in_new_process,
    interrupt_once,
    position,
    result_of,
    same_weights,
    wait_for,
)

from sentilab.launch.compose import plan
from sentilab.recipes.stages.fitted_ensemble import FittedEnsemble
from sentilab.tasks.classification import Classification
from sentilab.training.trainer import Trainer


def leaderboard(outcome):
    return outcome.out.rpartition("\n\n")[2].splitlines()


def test_each_job_gets_a_folder_and_the_best_on_validation_leads(cli):
    sizes = "data.train_size=1500", "data.val_size=200", "recipe=transformer"
    outcome = cli("train", *TINY, "seed=1,2", "-m", "trainer.lr=1e-6,1e-2", *sizes).ok()
    [sweep] = Path("outputs").iterdir()
    results = [result_of(sweep / str(job)) for job in range(4)]
    settings = [(r["config"]["seed"], r["config"]["trainer"]["lr"]) for r in results]
    assert sorted(settings) == [(1, 1e-6), (1, 1e-2), (2, 1e-6), (2, 1e-2)]
    assert len({file.parent for file in sweep.rglob("events.out.*")}) == 4
    means = {
        lr: sum(r["val_accuracy"] for r in results if r["config"]["trainer"]["lr"] == lr) / 2
        for lr in (1e-6, 1e-2)
    }
    assert means[1e-2] > means[1e-6]
    header, first, _, choice, *_ = leaderboard(outcome)
    assert choice.startswith("The validation rows")
    assert header.split()[:3] == ["Rank", "trainer.lr", "Seeds"]
    assert first.split()[:4] == ["1", "0.01", "2", f"{means[1e-2]:.2%}"]


def test_without_validation_rows_nothing_is_ranked(cli):
    lines = leaderboard(cli("train", "-m", *TINY, "recipe=nbsvm", "data.val_size=0,20").ok())
    assert "Rank" not in lines[0]
    assert "data.val_size=0.1" in lines[-1]


@pytest.mark.parametrize("axis", ["model.num_heads=2,3", "data.train_size=100,99999"])
def test_every_job_is_checked_before_the_first_starts(cli, axis):
    cli("train", "-m", *TINY, axis).refused(axis.partition("=")[0])
    assert not Path("outputs").exists()


def test_a_failing_job_is_reported_at_once_and_the_rest_go_on(cli):
    outcome = cli("train", "-m", *TINY, "trainer.lr=1e30,1e-3", "hydra.sweep.dir=sweep")
    outcome.refused("These jobs failed")
    assert outcome.err.index("no longer finite") < outcome.err.index(str(Path("sweep/1")))
    assert "no longer finite" in Path("sweep/0/train.log").read_text()
    assert [result_of(f"sweep/{job}")["status"] for job in (0, 1)] == ["failed", "finished"]


@pytest.mark.parametrize("by_resume", [False, True])
def test_an_interrupted_sweep_goes_on_in_its_folder(cli, tiny_run, monkeypatch, by_resume):
    command = ["-m", *TINY, "seed=1,0,2", "hydra.sweep.dir=my sweep"]
    update = Trainer._update

    def interrupting(trainer, *arguments):
        if (trainer.seed, trainer.state.global_step) == (0, 4):
            signal.raise_signal(signal.SIGINT)
        return update(trainer, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "_update", interrupting)
        cli("train", *command).refused("train resume='my sweep'")
    first = result_of("my sweep/0")
    outcome = cli("train", *(["resume=my sweep"] if by_resume else command)).ok()
    assert "Resuming train at step 5" in outcome.err
    assert result_of("my sweep/0") == first
    assert same_weights("my sweep/1", tiny_run)
    assert result_of("my sweep/2")["status"] == "finished"


QUICK = "-m", "experiment=demo", "recipe=nbsvm", "data.test_size=40", "hydra.sweep.dir=sweep"


def test_a_sweep_takes_more_seeds_and_values_and_forgets_no_job(cli, monkeypatch):
    with monkeypatch.context() as patch:
        interrupt_once(patch, FittedEnsemble, "test", 2)
        assert cli("train", *QUICK, "data.train_size=40,60", "seed=0").code == 130
    first = result_of("sweep/0")
    cli("train", *QUICK, "data.train_size=80,40", "seed=1,0").refused(
        "stopped", str(Path("sweep/1"))
    )
    rows = [line for line in leaderboard(cli("train", "resume=sweep").ok()) if line[0].isdigit()]
    assert sorted(line.split()[:2] for line in rows) == [["40", "2"], ["60", "1"], ["80", "2"]]
    assert result_of("sweep/0") == first
    for job in range(5):
        words = Path(f"sweep/{job}/.hydra/overrides.yaml").read_text()
        assert f"train_size={result_of(f'sweep/{job}')['config']['data']['train_size']}" in words
    cli("train", *QUICK, "data.train_size=40", "trainer.lr=0.5").refused("would repeat one run")


def test_a_warning_comes_from_the_first_job_that_has_it_and_under_the_leaderboard(cli):
    outcome = cli("train", *QUICK, "data.train_size=80", "seed=0,1,2", "trainer.lr=0.5").ok()
    warning = "trainer.lr has no effect"
    assert outcome.err.count(warning) == outcome.out.count(warning) == 1
    assert warning in "".join(leaderboard(outcome))
    assert warning in Path("sweep/2/train.log").read_text()
    assert "±" not in outcome.out and "data.seed=1,2,3" in outcome.out


@pytest.mark.parametrize("metric", Classification.metrics)
def test_a_sweeps_folder_resolves_to_its_winner_by_the_ranking_metric(cli, metric):
    sizes = "data.train_size=60", "data.val_size=30", "data.max_length=40,41,42"
    cli("train", *QUICK, *sizes, f"trainer.metric={metric}").ok()
    for job, best in enumerate(Classification.metrics):
        scores = {"val_accuracy": 0.5, "val_macro_f1": 0.5, "val_loss": 0.5}
        scores[f"val_{best}"] = 0.1 if best == "loss" else 0.9
        Path(f"sweep/{job}/result.json").write_text(json.dumps(result_of(f"sweep/{job}") | scores))
    winner = str(Path("sweep", str(Classification.metrics.index(metric))))
    [ranks] = cli("sentilab", "compare", "sweep", "--rank", "--json").json_lines()
    assert ranks["groups"][0]["runs"] == [winner]
    for command in (("predict", "--json", "good", "--checkpoint"), ("sentilab", "evaluate")):
        of_sweep = cli(*command, "sweep").ok()
        assert f"Using {winner}," in of_sweep.err and of_sweep.out == cli(*command, winner).out


@pytest.mark.slow
def test_parallel_jobs_share_the_cores_and_match_serial_ones(cli, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS")
    unpinned = [word for word in TINY if "threads" not in word]
    parallel = "hydra/launcher=joblib", "hydra.sweep.dir=parallel"
    outcome = in_new_process("train", "-m", *unpinned, "seed=0,1", "model.experts=4", *parallel)
    assert outcome.ok().err.count("model.experts has no effect") == 1
    assert result_of("parallel/0")["threads"] == 1  # By default, there is a job for each core.
    cli("train", "-m", *TINY, "seed=0,1", "hydra.sweep.dir=serial").ok()
    assert all(same_weights(f"parallel/{job}", f"serial/{job}") for job in (0, 1))


@pytest.mark.parametrize(
    "preset, jobs", [("data_scale", 18), ("architecture", 24), ("learning_rate", 6)]
)
def test_presets_make_valid_and_different_jobs(preset, jobs):
    planned = plan([f"sweep={preset}"]).jobs
    assert len({repr(job.config) for job in planned}) == jobs


def test_a_preset_needs_no_flag_and_yields_to_the_command_line(cli):
    axes = "data.train_size=50,60", "seed=3", "data.seed=1", "recipe=nbsvm"
    cli("train", "sweep=data_scale", "experiment=demo", *axes, "hydra.sweep.dir=sweep").ok()
    results = [result_of(run.parent) for run in sorted(Path("sweep").glob("*/result.json"))]
    assert [(r["n_train"] + r["n_val"], r["config"]["seed"]) for r in results] == [(50, 3), (60, 3)]


@pytest.mark.slow
def test_data_scale_takes_shares_of_any_file_and_draws_other_rows_for_each_seed(cli):
    rows = [f"word{n % 3} number {n},class{n % 3}" for n in range(250)]
    Path("rows.csv").write_text("\n".join(["text,label", *rows]))
    words = "data.path=rows.csv", "recipe=nbsvm", "tokenizer=trained", "hydra.sweep.dir=sweep"
    cli("train", "sweep=data_scale", *words).ok()
    results = [result_of(f"sweep/{job}") for job in range(18)]
    assert [r["n_train"] + r["n_val"] for r in results[::3]] == [12, 12, 20, 40, 100, 200]
    assert len({r["fingerprints"]["train"] for r in results[9:12]}) == 3


def test_a_users_own_config_can_ask_for_a_sweep(cli):
    Path("mine/experiment").mkdir(parents=True)
    Path("mine/experiment/twice.yaml").write_text(
        "# @package _global_\ndefaults: [demo]\n"
        "hydra: {mode: MULTIRUN, sweeper: {params: {seed: '1,2'}}}"
    )
    own = "--config-dir=mine", "experiment=twice", "recipe=nbsvm", "hydra.sweep.dir=sweep"
    cli("train", *own, *TINY[1:]).ok()
    assert [result_of(f"sweep/{job}")["config"]["seed"] for job in (0, 1)] == [1, 2]


def test_the_config_of_a_sweep_is_that_of_its_first_job(cli):
    assert "seed: 5\n" in cli("train", "sweep=learning_rate", "seed=5,6", "--cfg", "job").ok().out


def test_a_sweep_without_its_job_list_resumes_when_its_command_is_repeated(cli):
    cli("train", *QUICK, "data.train_size=40,60").ok()
    Path("sweep/jobs.json").unlink()
    cli("train", "resume=sweep").refused("repeat the sweep's command")
    assert cli("train", *QUICK, "data.train_size=40,60").ok().err.count("already finished") == 2


def test_a_sweep_resumes_from_any_folder(cli, monkeypatch):
    Path("own.csv").write_text(
        "text,label\n" + "".join(f"w{n % 2} {n},{n % 2}\n" for n in range(40))
    )
    words = "-m", "seed=0,1,2", "recipe=nbsvm", "tokenizer=trained", "data.path=own.csv"
    for call, arguments in enumerate([(*words, "hydra.sweep.dir=sweep"), ["resume=../sweep"]], 1):
        with monkeypatch.context() as patch:
            interrupt_once(patch, FittedEnsemble, "test", call)
            assert cli("train", *arguments).code == 130
        if call == 1:
            Path("elsewhere").mkdir()
            monkeypatch.chdir("elsewhere")
    cli("train", "resume=../sweep", "trainer.device=cpu").ok()
    assert [result_of(f"../sweep/{job}")["status"] for job in range(3)] == ["finished"] * 3


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")
@pytest.mark.slow
def test_parallel_jobs_save_and_end_when_their_sweep_is_killed():
    endless = "-m", "seed=0,1,2", "trainer.epochs=100000", "hydra.sweep.dir=sweep"
    parallel = "hydra/launcher=joblib", "hydra.launcher.n_jobs=2"
    sweep = psutil.Popen(command_line("train", *TINY, *endless, *parallel), stderr=subprocess.PIPE)
    wait_for(lambda: position("sweep/0") and position("sweep/1"), sweep)
    children = sweep.children()
    try:
        sweep.kill()
        # This waits until every process that shares the sweep's stderr has ended.
        sweep.communicate(timeout=100)
    except subprocess.TimeoutExpired:
        for child in children:
            child.kill()
        raise
    assert not Path("sweep/2/result.json").exists()
    assert {result_of(f"sweep/{job}")["status"] for job in (0, 1)} == {"interrupted"}


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")
def test_a_closed_terminal_stops_a_sweep_as_ctrl_c_does(cli, monkeypatch):
    if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        pytest.skip("under nohup, it rightly goes on")
    monkeypatch.setattr(FittedEnsemble, "test", lambda *_: signal.raise_signal(signal.SIGHUP))
    outcome = cli("train", "-m", *TINY, "recipe=nbsvm", "seed=0,1", "hydra.sweep.dir=sweep")
    assert (outcome.code, result_of("sweep/0")["status"]) == (129, "interrupted")
