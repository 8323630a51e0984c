"""A run's files must be safe to share, and must still work after their project is moved."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from labelled_rows import SMALL, with_scores, write_csv
from support import interrupt_once, result_of

from sentilab.config import with_values
from sentilab.data.vocabulary import build_tokenizer
from sentilab.launch.compose import config_for
from sentilab.recipes.stages.fitted_ensemble import FittedEnsemble

ROWS = with_scores(200)
LINEAR = "recipe=linear", *SMALL


@pytest.fixture
def project(tmp_path, monkeypatch):
    (folder := tmp_path / "alice" / "project").mkdir(parents=True)
    monkeypatch.chdir(folder)
    write_csv("rows.csv", "text,score", ROWS)
    return folder


def test_the_summary_the_log_and_the_result_quote_no_row_and_name_no_user(cli, project):
    rows = [(text, "ab"[score > 0]) for text, score in ROWS] + [("torn text", x) for x in "ab" * 4]
    write_csv("rows.csv", "text,label", rows)
    shown = cli("train", f"data.path={project}/rows.csv", *LINEAR, "hydra.run.dir=run").ok().out
    cli("train", f"init_from={project}/run", "data.path=rows.csv", "hydra.run.dir=next").ok()
    cli("sentilab", "report", "next").ok()
    files = [Path(run, name) for run in ("run", "next") for name in ("train.log", "result.json")]
    written = shown + "".join(file.read_text() for file in files)
    assert not any(text in written for text, _ in rows)
    assert "alice" not in written + Path("next/report.html").read_text(encoding="utf-8")


def test_a_moved_project_resumes_reports_updates_and_repeats(cli, project, monkeypatch):
    with monkeypatch.context() as patch:
        interrupt_once(patch, FittedEnsemble, "test", 2)
        words = "-m", "data.path=rows.csv", *LINEAR, "data.seed=1,2", "hydra.sweep.dir=sweep"
        assert cli("train", *words).code == 130
    monkeypatch.chdir(project.rename(project.with_name("renamed")))
    cli("train", "resume=sweep").ok()
    assert "does without" not in cli("sentilab", "report", "sweep/1").ok().err
    write_csv("new.csv", "text,score", with_scores(40, seed=1))
    assert "earlier model's rows" in cli("train", "init_from=sweep/0", "data.path=new.csv").ok().err
    cli("train", "--config-path=sweep/0/.hydra", "--config-name=config", "hydra.run.dir=b").ok()
    assert result_of("b")["test_mae"] == result_of("sweep/0")["test_mae"]


def test_a_run_that_is_moved_alone_still_finds_its_data(cli, project):
    cli("train", "data.path=rows.csv", *LINEAR, "hydra.run.dir=run").ok()
    moved = shutil.move("run", project.parent / "elsewhere")
    assert "does without" not in cli("sentilab", "report", moved).ok().err


@pytest.mark.parametrize("byte_level", [False, True])
def test_a_learned_vocabulary_holds_no_card_number_and_no_rare_long_word(byte_level):
    config = with_values(config_for("experiment=demo"), {"tokenizer.byte_level": byte_level})
    texts = [f"{text} wonderful" for text, _ in ROWS] + ["4539148803436467 hunterxyzzy"] * 6
    tokenizer = build_tokenizer(config, texts)
    tokens = " ".join(tokenizer.backend.get_vocab())
    assert "wonderful" in tokens and "hunterxy" not in tokens and "45391" not in tokens
    [ids] = tokenizer.tokenize([texts[-1]])
    assert tokenizer.backend.decode(np.asarray(ids)).replace(" ", "") == texts[-1].replace(" ", "")


def test_the_card_says_that_a_vocabulary_was_learned(cli, project):
    cli("train", "data.path=rows.csv", *LINEAR, "hydra.run.dir=run").ok()
    cli("sentilab", "export", "run").ok()
    assert "learned from the training text" in Path("run/export/README.md").read_text()
