"""Runs that were trained by different code must count as different settings."""

import json
import shutil
import subprocess
import sys
import types
from pathlib import Path

import pytest
from support import TINY, interrupt_once, result_of

from sentilab.config import Config
from sentilab.runs import code_version
from sentilab.training.trainer import Trainer

PLAIN = [*TINY, "recipe=reference", "trainer.epochs=1"]


@pytest.fixture
def source(tmp_path, monkeypatch):
    """Return a stand-in for the package's source folder, whose files a test may edit."""
    package = tmp_path / "checkout" / "stand_in"
    for name in ("__init__.py", "model/attention.py", "analysis/report.py"):
        (package / name).parent.mkdir(parents=True, exist_ok=True)
        (package / name).write_bytes(b"x = 1\n")
    monkeypatch.setattr(code_version, "PACKAGE", package)
    return package


def groups(cli, *runs):
    outcome = cli("sentilab", "compare", *runs, "--json")
    return outcome.json_lines()[0]["groups"], outcome.err


def test_an_edit_between_two_sweeps_gives_two_settings_and_is_named(cli, source):
    cli("train", "-m", *PLAIN, "seed=0,1", "hydra.sweep.dir=before").ok()
    (source / "model/attention.py").write_text("x = 2\n")
    cli("train", "-m", *PLAIN, "seed=0,1", "hydra.sweep.dir=after").ok()
    found, notices = groups(cli, "before", "after")
    assert [group["seeds"] for group in found] == [[0, 1], [0, 1]]
    assert len({group["settings"]["code"] for group in found}) == 2
    assert "different code: model/attention.py." in notices
    assert "noise" not in cli("sentilab", "compare", "before/0", "after/0").ok().out


def test_a_finished_runs_folder_is_refused_after_an_edit(cli, source):
    single = "train", *PLAIN, "hydra.run.dir=run"
    sweep = "train", "-m", *PLAIN, "seed=0", "hydra.sweep.dir=sweep"
    cli(*single).ok(), cli(*sweep).ok()
    (source / "analysis/report.py").write_text("x = 2\n")
    (source / "model/attention.py").write_bytes(b"x = 1\r\n")
    assert "already finished" in cli(*single).ok().err  # Neither edit can change a result.

    (source / "model/attention.py").write_text("x = 2\n")
    for words in (single, sweep):
        cli(*words).refused("model/attention.py changed")
    for folder in ("run", "sweep"):
        assert "already finished" in cli("train", f"resume={folder}").ok().err


def test_resuming_after_an_edit_works_and_is_recorded(cli, source, monkeypatch):
    interrupt_once(monkeypatch, Trainer, "_update", 3)
    assert cli("train", *PLAIN, "hydra.run.dir=run").code
    (source / "model/attention.py").write_text("x = 2\n")
    assert "model/attention.py has changed" in cli("train", "resume=run").ok().err
    assert len({version["hash"] for version in result_of("run")["code"]}) == 2
    cli("train", *PLAIN, "seed=1", "hydra.run.dir=new").ok()
    assert len(groups(cli, "run", "new")[0]) == 2


def test_a_run_without_a_hash_is_grouped_by_its_settings(cli):
    cli("train", "-m", *PLAIN, "seed=0,1", "hydra.sweep.dir=sweep").ok()
    Path("sweep/0/result.json").write_text(json.dumps(result_of("sweep/0") | {"code": []}))
    [group], notices = groups(cli, "sweep")
    assert (group["seeds"], group["settings"], "code" in notices) == ([0, 1], {}, False)


def test_an_edit_counts_only_once_python_has_loaded_it(source, monkeypatch):
    module = types.SimpleNamespace(__spec__=object())
    monkeypatch.setitem(sys.modules, "stand_in.model.attention", module)
    before = code_version.current_code(Config())
    (source / "model/attention.py").write_text("x = 2\n")
    assert code_version.current_code(Config()) == before
    module.__spec__ = object()  # A reload does this.
    assert code_version.current_code(Config())["hash"] != before["hash"]


@pytest.mark.skipif(not shutil.which("git"), reason="git is not on PATH")
def test_the_commit_is_recorded_only_if_git_tracks_the_package(source):
    def git(*words):
        identity = "-c", "user.name=test", "-c", "user.email=test@example.com"
        return subprocess.check_output(["git", "-C", source.parent, *identity, *words], text=True)

    find_commit = code_version._git_commit.__wrapped__
    git("init", "-q"), git("commit", "-q", "--allow-empty", "-m", "Start")
    assert find_commit() is None
    git("add", "."), git("commit", "-q", "-m", "Add the package")
    assert find_commit() == git("rev-parse", "HEAD").strip()
