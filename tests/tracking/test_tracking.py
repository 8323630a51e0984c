"""These tests use real MLflow on a SQLite file, and real W&B in its offline mode."""

import json
import os
import shutil
import socket
import sqlite3
import struct
import subprocess
import time
from contextlib import closing, suppress
from pathlib import Path
from queue import SimpleQueue
from threading import Event

import pandas as pd
import psutil
import pytest
from support import TINY, command_line, interrupt_once, position, result_of, same_weights, wait_for

from sentilab.config import Config, flatten, with_values
from sentilab.config.schema import VERBATIM_KEYS
from sentilab.data.demo import load_demo
from sentilab.launch.compose import plan
from sentilab.runs.job import Job
from sentilab.tracking import connection, contents, sender
from sentilab.training.trainer import Trainer

LINEAR = "experiment=demo", "recipe=nbsvm", "data.train_size=300", "data.test_size=40"
PATIENT = "logger.timeout=300"  # A busy machine must not fail a test.
MLFLOW, WANDB = ("logger=mlflow", PATIENT), ("logger=wandb", "logger.offline=true", PATIENT)


@pytest.fixture(autouse=True)
def silent_server(monkeypatch, tmp_path):
    """Yield the address of a loopback port that never answers, and point W&B at nothing else."""
    for name in [name for name in os.environ if name.startswith(("MLFLOW_", "WANDB_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(connection, "_timed_out_at", {})
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}"
        for name in ("BASE_URL", "X_STATS_COREWEAVE_METADATA_BASE_URL"):
            monkeypatch.setenv(f"WANDB_{name}", address)
        for name in ("CONFIG", "CACHE", "DATA"):
            monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path / "wandb_home"))
        monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
        yield address


def mlflow_entries(database="mlflow.db"):
    """Return each live run in MLflow's file by name. A curve is a list of (step, value)."""
    entries = {}
    with closing(sqlite3.connect(database)) as db:
        runs = "select run_uuid, name, status from runs where lifecycle_stage = 'active'"
        for id_, name, status in db.execute(runs).fetchall():
            assert name not in entries
            entries[name] = entry = {"id": id_, "status": status, "curves": {}}
            for table in ("params", "tags"):
                query = f"select key, value from {table} where run_uuid = ?"
                entry[table] = dict(db.execute(query, [id_]))
            query = "select key, step, value from metrics where run_uuid = ? order by step"
            for key, step, value in db.execute(query, [id_]):
                entry["curves"].setdefault(key, []).append((step, value))
    return entries


def wandb_entries():
    """Return what each offline file holds, oldest first. Such a file is a log in LevelDB's form."""
    from wandb.proto.wandb_internal_pb2 import Record

    def values(items):
        return {item.key or item.nested_key[0]: json.loads(item.value_json) for item in items}

    entries = []
    for file in sorted(Path("wandb").glob("offline-*/*.wandb"), key=os.path.getmtime):
        content, at, part, records = file.read_bytes(), 7, b"", []
        while (at := at + (-at % 32768 if -at % 32768 < 7 else 0)) < len(content):
            size, kind = struct.unpack_from("<HB", content, at + 4)
            part, at = part + content[at + 7 : at + 7 + size], at + 7 + size
            if kind in (1, 4):  # These chunks end a record.
                records, part = [*records, Record.FromString(part)], b""
        run = next(record.run for record in records if record.HasField("run"))
        summary = values(item for record in records for item in record.summary.update)
        history = [values(record.history.item) for record in records if record.history.item]
        entries.append({"run": run, "summary": summary, "history": history, "all": str(records)})
    return entries


def epoch_losses(run):
    return [(epoch["position"], epoch["val_loss"]) for epoch in result_of(run)["history"]["train"]]


@pytest.mark.parametrize(
    "words, phrase",
    [
        (["logger=comet"], "mlflow, none, wandb"),
        (["logger.project=a"], "needs logger=mlflow or logger=wandb"),
        (["logger=mlflow", "logger.offline=true"], "needs logger=wandb"),
        (["logger=mlflow", "logger.projet=a"], "Did you mean logger.project?"),
        (["logger=mlflow", "logger.database=http://127.0.0.1:1"], "MLFLOW_TRACKING_URI"),
        (["logger=wandb", "logger.project=a/b"], "cannot have"),
        (["-m", "logger=mlflow,wandb"], "one logger"),
    ],
)
def test_a_wrong_logger_is_refused_before_a_folder_is_made(cli, words, phrase):
    cli("train", *LINEAR, *words).refused(phrase)
    assert not list(Path().iterdir())


def test_a_missing_library_is_named(cli, monkeypatch):
    monkeypatch.setattr("sentilab.utils.extras.find_spec", lambda _: None)
    cli("train", *LINEAR, "logger=wandb").refused('pip install ".[wandb]"')


def test_the_logger_is_no_part_of_a_job():
    planned = plan([*LINEAR, "logger=mlflow", "logger.name=a, ${b} (c)"])
    assert planned.jobs == plan(LINEAR).jobs
    assert planned.logger.name == "a, ${b} (c)"


def test_no_setting_that_a_user_words_is_sent():
    secrets = dict.fromkeys([*VERBATIM_KEYS, "data.subset"], "/secret/a.csv")
    config = with_values(Config(), secrets | {"model.options": {"rank": 4, "file": "secret"}})
    job = Job(config, name="data.path=secret.csv,seed=0")
    sent = contents.public_settings(job)
    assert "secret" not in str(sent) and sent["model.options.rank"] == 4
    assert contents.name_in_group(job) == "seed=0"
    assert contents.public_settings(Job(Config())).items() >= {
        (key, value) for key, value in flatten(Config()).items() if key != "model.options"
    }


def test_the_sender_delivers_what_an_outage_held_back(monkeypatch):
    inbox, has_ended, replies, delivered = SimpleQueue(), Event(), [], []

    class Flaky:
        place = ""

        def add_points(self, points):
            if not has_ended.is_set():
                inbox.put({"kind": "point", "step": 2})
                inbox.put({"kind": "end", "status": "finished", "settings": {}, "scores": {}})
                has_ended.set()
                raise OSError("http://me:password@127.0.0.1 is down")
            delivered.extend(point["step"] for point in points)

        def end(self, status, *_):
            delivered.append(status)

    monkeypatch.setattr(sender, "open_entry", lambda _: Flaky())
    inbox.put({"kind": "open"})
    inbox.put({"kind": "point", "step": 1})
    sender.deliver(inbox, has_ended, lambda *reply: replies.append(reply))
    assert delivered == [1, 2, "finished"]
    assert replies[1:] == [("problem", "http://127.0.0.1 is down"), ("done",)]


def test_a_damaged_record_costs_no_run(cli, tiny_run):
    (shutil.copytree(tiny_run, Path("run")) / "tracking.json").write_text("{")
    assert "tracking.json is damaged" in cli("train", "resume=run").ok().err


@pytest.mark.slow
def test_mlflow_follows_a_run_through_a_kill_and_an_interrupt(cli, monkeypatch):
    words = *TINY, "trainer.epochs=30", "trainer.log_every=3"
    cli("train", *words, "hydra.run.dir=plain").ok()
    tracked = *words, *MLFLOW, "logger.name=mine", "hydra.run.dir=run"
    with monkeypatch.context() as patch:
        interrupt_once(patch, Trainer, "_update", 12)
        assert cli("train", *tracked).code == 130
    assert mlflow_entries()["mine"]["tags"]["sentilab.status"] == "interrupted"

    with subprocess.Popen(command_line("train", "resume=run"), stderr=subprocess.DEVNULL) as train:
        wait_for(lambda: position("run") > 20, train)
        [sending] = psutil.Process(train.pid).children()
        train.kill()
    with suppress(psutil.NoSuchProcess):
        while sending.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.1)
    assert mlflow_entries()["mine"]["tags"]["sentilab.status"] == "killed"

    Path("elsewhere").mkdir()
    with monkeypatch.context() as patch:
        patch.chdir("elsewhere")
        cli("train", "resume=../run", "trainer.device=auto").ok()
    [entry], result = mlflow_entries().values(), result_of("run")
    assert entry["status"] == "FINISHED" and not list(Path("elsewhere").iterdir())
    assert (entry["params"]["trainer.device"], entry["tags"]["trainer.device"]) == ("cpu", "auto")
    assert entry["curves"]["epoch/val_loss"] == epoch_losses("run")
    assert entry["curves"]["test_accuracy"] == [(0, result["test_accuracy"])]
    steps = [step for step, _ in entry["curves"]["train/loss"]]
    assert len(steps) == len(set(steps)) > 30
    assert same_weights("run", "plain") and result.keys() == result_of("plain").keys()
    assert "logger" not in Path("run/result.json").read_text()


@pytest.mark.slow
def test_parallel_jobs_share_one_parent_in_a_new_database(cli):
    words = "-m", *LINEAR, "hydra/launcher=joblib", "hydra.launcher.n_jobs=2", "hydra.run.dir=s"
    cli("train", *words, "seed=0,1", "data.folds=2", *MLFLOW, "logger.name=seeds").ok()
    entries = mlflow_entries()
    parent = entries.pop("seeds")
    assert entries.keys() == {"seed=0", "seed=1"}
    assert {entry["tags"]["mlflow.parentRunId"] for entry in entries.values()} == {parent["id"]}
    folds = [(n, fold["val_loss"]) for n, fold in enumerate(result_of("s/1")["folds"], 1)]
    assert entries["seed=1"]["curves"]["fold/val_loss"] == folds
    assert "MLflow" not in cli("train", "resume=s").ok().err  # Nothing is left to send.


@pytest.mark.slow
def test_a_search_has_an_entry_for_each_trial_and_for_its_winner(cli, monkeypatch):
    from sentilab.launch.search.trials import PrunedTrial, Pruning

    def prune_the_second(self, _):
        if self.trial.values:
            raise PrunedTrial

    monkeypatch.setattr(Pruning, "_report_and_prune", prune_the_second)
    cli("train", *TINY, "data.val_size=32", "search.trials=2", *WANDB, "hydra.run.dir=s").ok()
    entries = wandb_entries()
    assert [(one["run"].display_name, one["summary"]["status"]) for one in entries] == [
        ("trial 0", "finished"),
        ("trial 1", "pruned"),
        ("winner (trial 0)", "finished"),
    ]
    assert len({one["run"].run_id for one in entries}) == 3
    assert [group[-7:] for group in {one["run"].run_group for one in entries}] == ["_search"]
    assert ["test_accuracy" in one["summary"] for one in entries] == [False, False, True]
    curve = [(row["step"], row["epoch/val_loss"]) for row in entries[2]["history"]]
    assert curve == epoch_losses("s/winner")


@pytest.mark.slow
def test_wandb_gets_one_entry_from_two_processes_that_resume(cli, monkeypatch):
    with monkeypatch.context() as patch:
        interrupt_once(patch, Trainer, "_update", 12)
        assert cli("train", *TINY, *WANDB, "hydra.run.dir=run").code == 130
    cli("train", "resume=run", "trainer.devices=2").ok()
    first, second = wandb_entries()
    assert first["run"].run_id == second["run"].run_id
    assert (first["summary"]["status"], second["summary"]["status"]) == ("interrupted", "finished")
    rows = [row for row in first["history"] + second["history"] if "epoch/val_loss" in row]
    assert [(row["step"], row["epoch/val_loss"]) for row in rows] == epoch_losses("run")


@pytest.mark.slow
@pytest.mark.parametrize("task", ["classification", "multilabel", "regression"])
def test_nothing_of_the_users_reaches_a_tracker(cli, task):
    rows = load_demo(3).train.take(list(range(30)))
    labels = {
        "classification": [f"secret{target}" for target in rows.targets],
        "multilabel": [
            f"secret{target}|secret{2 + n % 2}" for n, target in enumerate(rows.targets)
        ],
        "regression": [n / 7 for n in range(30)],
    }[task]
    texts = [f"secret {text}" for text in rows.texts]
    pd.DataFrame({"secret_text": texts, "secret_label": labels}).to_csv("secret.csv", index=False)
    columns = "data.text_column=secret_text", "data.label_column=secret_label"
    words = "data.path=secret.csv", *columns, f"task={task}", "recipe=linear", "tokenizer=trained"
    cli("train", *words, *WANDB, "hydra.run.dir=secret_run").ok()
    [entry] = wandb_entries()
    assert entry["summary"]["n_train"] == result_of("secret_run")["n_train"]
    assert not [file for file in Path("wandb").glob("offline-*/files/**/*") if file.is_file()]
    sent = entry["all"]
    if task == "classification":
        cli("train", "resume=secret_run", *MLFLOW).ok()
        sent += str(mlflow_entries())
    for private in ("secret", Path.cwd().name, "site-packages", f'"{socket.gethostname()}"'):
        assert private not in sent


@pytest.mark.slow
def test_a_run_that_missed_its_tracker_is_sent_later(cli, monkeypatch, tiny_run):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # It does not listen, so connections are refused.
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{closed.getsockname()[1]}")
        outcome = cli("train", *TINY, *MLFLOW, "hydra.run.dir=run").ok()
    assert "refused" in outcome.err and "To send it: train resume=run" in outcome.err
    assert same_weights("run", tiny_run)
    assert result_of("run")["warnings"] == result_of(tiny_run)["warnings"]

    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    assert "set MLFLOW_TRACKING_URI" in cli("train", "resume=run").ok().err
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///back.db")
    cli("train", "resume=run").ok()
    [entry] = mlflow_entries("back.db").values()
    assert entry["curves"]["epoch/val_loss"] == epoch_losses("run")


@pytest.mark.slow
@pytest.mark.parametrize("tracker", ["mlflow", "wandb"])
def test_a_sweep_waits_once_for_a_server_that_hangs(cli, monkeypatch, silent_server, tracker):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", silent_server)
    monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
    words = "-m", *LINEAR, "seed=0,1", f"logger={tracker}", "logger.timeout=5"
    outcome = cli("train", *words).ok()
    assert outcome.err.count("within logger.timeout=5 s") == outcome.err.count("did not wait") == 1
