"""These tests use blocks that a user defines in a file in the working folder."""

import json
import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
from support import TINY, TINY_LM, interrupt_once, result_of, same_weights

import sentilab
from sentilab import Predictor, UserError
from sentilab.training.trainer import Trainer

GUIDE = Path(__file__).parents[2] / "docs" / "lab.md"
BLOCK = """
import torch
open("imported", "w").close()

class Block(torch.nn.Module):
    def __init__(self, config):
        super().__init__()
        self.scale = torch.nn.Parameter(torch.full((1,), config.options.get("start", 0.0)))

    def forward(self, x, mask):
        real = mask[..., None]
        return {}
"""
SUM = "self.scale * (x * real).sum(1)"
OWN = *TINY, "model.pooling=my_blocks.Block"


def write(result):
    Path("my_blocks.py").write_text(BLOCK.format(result))


def as_in_a_new_process():
    sys.modules.pop("my_blocks", None)
    Path("imported").unlink(missing_ok=True)


@pytest.fixture(autouse=True)
def forgetting_the_module():
    yield
    as_in_a_new_process()


def guide(language):
    return re.findall(rf"```{language}[^\n]*\n(.*?)```", GUIDE.read_text(), re.DOTALL)


def write_the_guides_blocks():
    Path("my_blocks.py").write_text("\n".join(guide('python title="my_blocks.py"')))


@pytest.mark.slow
def test_the_guide_runs_as_written(cli):
    write_the_guides_blocks()
    with_own_blocks = [commands for commands in guide("sh") if "my_blocks" in commands]
    pooling, attention = (
        [shlex.split(line) for line in commands.splitlines()] for commands in with_own_blocks[:2]
    )
    cli(*pooling[0], *TINY).ok()
    compared, predicted = (cli(*words).ok().out for words in pooling[1:])
    assert "my_blocks.TopPooling" in compared and "95% interval" in compared
    assert "ending" in predicted

    cli(*attention[0], *TINY).ok()
    cli(*attention[1]).ok()
    assert "Attention maps, by layer" in Path("outputs/cosine/report.html").read_text("utf-8")
    exec(guide("python")[-1], {})


def test_the_maps_of_a_custom_kernel_are_its_own_weights(cli):
    Path("my_blocks.py").write_text(
        "from sentilab.model.attention import MultiHeadAttention\n"
        "class Inward(MultiHeadAttention):\n"
        "    def __init__(self, config):\n"
        "        super().__init__(config)\n"
        "        self.kernel = lambda q, k, v, *rest: 0.5 * v\n"
    )
    words = *TINY, "recipe=transformer", "model.mixer=my_blocks.Inward", "hydra.run.dir=run"
    cli("train", *words).ok()
    found = Predictor.load("run", allow_code=True).attention("A fine film.")
    assert (found.weights[0] == 0.5 * np.eye(len(found.tokens))).all()


def test_a_mixer_without_maps_is_told_how_to_get_them(cli):
    write("x * real")
    words = *TINY, "recipe=transformer", "model.mixer=my_blocks.Block", "hydra.run.dir=run"
    cli("train", *words).ok()
    assert "MultiHeadAttention" in cli("sentilab", "report", "run", "--allow-code").ok().err
    assert "has no attention maps" in Path("run/report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("key", "result", "cause"),
    [
        ("pooling", "x", "returns the shape [3, 11, 16], and must return [B, D]"),
        ("mixer", "x, mask", "returns a tuple"),
        ("pooling", "x.amax(1)", "depends on padding"),
        ("pooling", "(x * real).amax(1)", "depends on padding"),
        ("mixer", "self.scale * x.flip(1)", "depends on padding"),
        ("ffn", "x / mask.sum()", "the other texts in the batch"),
        ("ffn", "x * (real / real)", "NaN"),
        ("ffn", "x.mul_(2)", "in place"),
        ("ffn", "torch.nn.functional.dropout(x)", "another result each time"),
        ("mixer", "x + (x * real).sum(1, keepdim=True)", "looks ahead"),
        ("mixer", "undefined", "NameError"),
        ("mixer", ")", "SyntaxError"),
    ],
)
def test_a_faulty_block_is_named_before_a_run_starts(cli, key, result, cause):
    write(result)
    recipe = ["recipe=gpt"] if cause == "looks ahead" else []
    cli("train", *TINY, *recipe, f"model.{key}=my_blocks.Block").refused("my_blocks.Block", cause)
    assert not Path("outputs").exists()


def test_a_block_name_that_cannot_be_imported_is_refused(cli):
    cli("train", *OWN).refused("no my_blocks.py in the working folder")
    cli("train", *TINY, "model.ffn=json.loads").refused("no class loads")
    assert str(Path.cwd()) not in sys.path


@pytest.mark.slow
def test_loading_imports_nothing_unless_allowed(cli, monkeypatch):
    write(SUM)
    assert "predict --allow-code" in cli("train", *OWN, "hydra.run.dir=run").ok().out
    as_in_a_new_process()
    monkeypatch.setenv("SENTILAB_CACHE", "of another machine")
    commands = [
        *(
            ["predict", "--checkpoint", model, "Fine."]
            for model in ("run", "run/checkpoints/train.pt")
        ),
        *(["sentilab", command, "run"] for command in ("report", "export")),
        ["train", "resume=run"],
        *(["train", *TINY, f"init_from={model}"] for model in ("run", "run/model")),
    ]
    for command in [*commands, ["sentilab", "probe", "run"], ["sentilab", "serve", "run"]]:
        cli(*command).refused("would import 'my_blocks.Block'", "--allow-code")
    with pytest.raises(UserError, match="allow_code=True"):
        Predictor.load("run")
    cli("sentilab", "compare", "run").ok()
    assert not Path("imported").exists()

    for command in commands[:-1]:
        cli(*command, "--allow-code").ok()
    own = Predictor.load("run", allow_code=True).predict("Fine.")[0].confidence
    as_in_a_new_process()
    assert Predictor.load("run/export").predict("Fine.")[0].confidence == pytest.approx(own, 1e-4)
    assert not Path("imported").exists()


def test_a_custom_blocks_run_resumes_and_warns_if_its_source_has_changed(cli, monkeypatch):
    write(SUM)
    cli("train", *OWN, "hydra.run.dir=whole").ok()
    interrupt_once(monkeypatch, Trainer, "_update", 5)
    assert cli("train", *OWN, "hydra.run.dir=cut").code == 130
    predict = "predict", "--checkpoint", "whole", "--allow-code", "Fine."
    assert "has changed" not in cli(*predict).ok().err
    write(f"{SUM}  # edited")
    warning = "source of my_blocks.Block has changed"
    assert warning in cli("train", "resume=cut").ok().err
    assert same_weights("whole", "cut")
    assert warning in cli(*predict).ok().err


def test_options_reach_the_block_and_can_be_swept(cli):
    write(SUM)
    words = "-m", *OWN, "model.options.start=1.0,50.0", "hydra.sweep.dir=sweep"
    assert "start=50.0" in cli("train", *words).ok().out
    model = Predictor.load("sweep/1", allow_code=True).model
    assert model.members["transformer"].pooling.scale.item() == pytest.approx(50, abs=1)
    words = "--allow-code", "init_from=sweep/1", "model.options.start=2.0"
    cli("train", *TINY, *words).refused("needs model.options.start=50.0")


@pytest.mark.slow
def test_an_own_mixer_trains_in_two_processes_and_generates(cli):
    write("self.scale * x.cumsum(1)")
    words = "recipe=gpt", "model.mixer=my_blocks.Block", "trainer.devices=2", "trainer.epochs=0.3"
    cli("train", *TINY_LM, *words, "hydra.run.dir=run").ok()
    assert list(result_of("run")["source_hashes"]) == ["my_blocks.Block"]
    shown = cli("sentilab", "generate", "run", "The", "--allow-code", "--json").ok().out
    assert json.loads(shown)["text"].startswith("The")


@pytest.mark.slow
def test_an_edited_block_is_reloaded_and_one_that_cannot_export_is_reported(cli):
    model = sentilab.TextClassifier(overrides={"model.pooling": "my_blocks.Block"})
    rows = ["good film", "bad film"] * 8, [1, 0] * 8
    write("x.amax(1)")
    with pytest.raises(UserError, match="depends on padding"):
        model.fit(*rows)
    write("torch.stack([row[own].mean(0) for row, own in zip(x, mask)])")
    model.fit(*rows).save("run")
    cli("sentilab", "export", "run", "--allow-code").refused("ONNX cannot express my_blocks.Block")
