import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from support import in_new_process

from sentilab import Predictor
from sentilab.data.demo import load_demo
from sentilab.utils.threads import use_threads

TEXTS = [
    "good, not bad",
    'a="b"',
    "it's ${x} = 5%",
    "🎬👍",
    "정말 재미있다",
    "[PAD]",
    "a\nb",
    "x " * 5000,
]


def test_any_text_gets_the_same_answer_from_the_command_and_from_python(cli, demo_run):
    answers = cli("predict", "--json", "--checkpoint", demo_run, *TEXTS, "--", "-_-").json_lines()
    assert [answer["text"] for answer in answers] == [*TEXTS, "-_-"]
    predictor = Predictor.load(demo_run)
    for answer in answers:
        [alone] = predictor.predict([answer["text"]])
        assert answer["probabilities"] == pytest.approx(alone.probabilities, abs=1e-5)
        assert answer["confidence"] == answer["probabilities"][answer["label"]] >= 0.5
        assert list(answer["probabilities"]) == ["negative", "positive"]


def test_a_run_a_copied_model_folder_and_a_checkpoint_agree(cli, demo_run):
    shutil.copytree(demo_run / "model", "copy")
    run, copy, checkpoint = (
        cli("predict", "--json", "--checkpoint", path, "the plot was not good").json_lines()[0]
        for path in (demo_run, "copy", demo_run / "checkpoints" / "train.pt")
    )
    assert run == copy
    assert run["label"] == checkpoint["label"] == "negative"


def test_the_default_is_the_newest_finished_run(cli, tiny_run):
    cli("predict", "good").refused("no finished run", "experiment=demo")
    runs = {"sweep/0": ("finished", "2031"), "z": ("finished", "2030"), "new": ("running", "2032")}
    for name, (status, time) in runs.items():
        result = shutil.copytree(tiny_run, Path("outputs", name)) / "result.json"
        changes = {"status": status, "finished_at": f"{time}-01-01T00:00:00+00:00"}
        result.write_text(json.dumps(json.loads(result.read_text()) | changes))
    assert (
        f"Using {Path('outputs/sweep/0')}, trained on synthetic" in cli("predict", "good").ok().err
    )


def test_stdin_gives_an_answer_for_each_line_even_on_a_legacy_console(demo_run):
    lines = "\ufeffthe film was great 🎬\r\n\r\nthe film\x85was awful\n"
    env = os.environ | {"PYTHONIOENCODING": "cp949"}
    outcome = in_new_process("predict", "--checkpoint", demo_run, input=lines, env=env).ok()
    assert [line.split()[0] for line in outcome.out.splitlines()] == ["positive", "(no", "negative"]


@pytest.mark.parametrize("text", ["", " \n", "<br />"])
def test_an_empty_text_gets_no_label(cli, demo_run, text):
    [answer] = cli("predict", "--json", "--checkpoint", demo_run, text).json_lines()
    assert answer == {"text": text, "label": None, "confidence": None, "probabilities": {}}


def test_prediction_imports_nothing_heavy(demo_run):
    script = "import sys; from sentilab.cli.predict import main; main(); print(*sys.modules)"
    command = [sys.executable, "-c", script, "--checkpoint", demo_run, "good"]
    modules = set(subprocess.check_output(command, text=True).split())
    assert "torch" in modules
    heavy = {"transformers", "datasets", "hydra", "sklearn", "pyarrow", "huggingface_hub"}
    assert not modules & (heavy | {"torch._dynamo"})


@pytest.mark.parametrize("name", ["model.safetensors", "config.json", "tokenizer.json"])
def test_a_damaged_or_missing_model_file_is_named(cli, tiny_run, name):
    file = shutil.copytree(tiny_run / "model", Path("model")) / name
    file.write_bytes(file.read_bytes()[:90])
    cli("predict", "--checkpoint", "model", "good").refused(f"{file} is damaged")
    file.unlink()
    cli("predict", "--checkpoint", "model", "good").refused(f"{file} is missing")


def test_a_newer_format_asks_for_an_upgrade(cli, tiny_run):
    file = shutil.copytree(tiny_run / "model", Path("model")) / "config.json"
    file.write_text('{"format_version": 99}')
    cli("predict", "--checkpoint", "model", "good").refused(
        "config.json has format version 99", "Upgrade"
    )


def test_several_cores_give_the_same_answers_in_the_same_order(demo_run):
    predictor, texts = Predictor.load(demo_run), load_demo(1).test.texts
    expected = [answer.confidence for answer in predictor.predict(texts)]
    with use_threads(2):
        found = [answer.confidence for answer in predictor.predict(texts)]
        assert torch.get_num_threads() == 2
    assert found == pytest.approx(expected, abs=1e-6)
