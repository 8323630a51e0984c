"""A user's block gets every setting that the built-in one does, or the user is told."""

import sys
from pathlib import Path

import pytest
import torch
from support import TINY, classifier

from sentilab.config import ModelConfig
from sentilab.runs.migrations import migrate

BLOCKS = """
from torch import nn
from sentilab.model import MultiHeadAttention

class Same(MultiHeadAttention):
    pass

class WithoutDepth(MultiHeadAttention):
    def __init__(self, config):
        super().__init__(config)

class Mean(MultiHeadAttention):
    def __init__(self, config):
        super().__init__(config)
        self.scale = config.options.get("scale", 1)

    def forward(self, x, mask):
        mean = (x * mask[..., None]).sum(1, keepdim=True) / mask.sum(1)[:, None, None]
        return self.output(self.scale * mean).expand_as(x)
"""
WORDS = [*TINY, "recipe=transformer", "trainer.epochs=0.1", "model.positions=rotary"]


@pytest.fixture(autouse=True)
def with_blocks():
    Path("mixers.py").write_text(BLOCKS)
    yield
    sys.modules.pop("mixers", None)


def logits(**settings):
    torch.manual_seed(0)
    model = classifier(ModelConfig(d_model=16, num_heads=2, **settings), 50, 40, 3).eval()
    return model.fast_logits(torch.randint(50, (2, 40)), torch.tensor([40, 9]))


@pytest.mark.parametrize("name", ["Same", "WithoutDepth"])
@pytest.mark.parametrize("settings", [{"window": 4}, {"reach": 2}])
def test_a_subclass_of_the_built_in_attention_is_told_its_depth(name, settings):
    torch.testing.assert_close(logits(mixer=f"mixers.{name}", **settings), logits(**settings))


def test_a_stored_subclass_stays_unaware_of_its_depth():
    model = {"mixer": "mixers.Same", "num_layers": 2, "window": 4}
    stored = {"format_version": 5, "model": model, "text": {"max_length": 40}}
    migrated = migrate("model", stored, Path())["model"]
    assert migrated["depth_aware"] is False
    assert not torch.allclose(logits(**migrated), logits(window=4), atol=1e-4)


@pytest.mark.parametrize(
    "word, reason",
    [
        ("model.window=4,8", "mixers.Mean ignores it"),
        ("model.rotary_base=10,1000", "mixers.Mean ignores it"),
        ("model.options.scael=1,2", "none of your blocks reads it"),
    ],
)
def test_an_ignored_setting_is_named_and_a_sweep_over_it_is_refused(cli, word, reason):
    words = *WORDS, "model.mixer=mixers.Mean"
    cli("train", "-m", *words, word).refused("would repeat one run", reason)
    notices = cli("train", *words, word.partition(",")[0]).ok().err
    assert f"{word.partition('=')[0]} has no effect on this run: {reason}" in notices


@pytest.mark.parametrize(
    "words", ["Same model.window=4,8 model.rotary_base=10", "Mean model.options.scale=1,2"]
)
def test_a_setting_that_the_block_obeys_can_be_swept(cli, words):
    notices = cli("train", "-m", *WORDS, *f"model.mixer=mixers.{words}".split()).ok().err
    assert f"{words.split()[1].partition('=')[0]} has no effect" not in notices
    assert "rotary_base has no effect" not in notices
