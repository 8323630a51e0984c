"""Helpers that several test modules share."""

import json
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch

TINY = [
    "experiment=demo",
    "data.train_size=160",
    "data.test_size=40",
    "model.d_model=16",
    "model.d_ff=32",
    "model.num_heads=2",
    "trainer.epochs=2",
    "trainer.device=cpu",
    "trainer.threads=1",
]
TINY_LM = [*TINY, "model.num_layers=2", "data.max_length=24", "tokenizer.vocab_size=400"]

# A Transformer alone, with every step that can teach it.
DISTILLED = [
    "recipe=reference", "trainer=fast", "data.val_size=0.1", "data.unlabeled=true",
    "model.positions=relative", "model.norm=pre", "model.pooling=attention", "model.window=32",
    "model.embedding_std=0.1", "model.ngram_buckets=4194304", "model.dropout=0",
    "model.attention_dropout=0", "trainer.batch_size=16", "trainer.lr=1e-3",
    "trainer.embedding_eps=1e-4", "trainer.adversarial=0", "trainer.label_smoothing=0",
    "trainer.crop=null", "trainer.snippets=0.5", "steps.topics.width=32",
    "steps.word_vectors=true", "steps.polarity=true", "steps.soft_labels=true",
]  # fmt: skip


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    def refused(self, *phrases):
        assert self.code != 0, self.out
        assert "Traceback" not in self.err
        for phrase in phrases:
            assert phrase in self.err, self.err

    def ok(self):
        assert self.code == 0, self.err
        return self

    def json_lines(self):
        return [json.loads(line) for line in self.ok().out.splitlines()]


def command_line(name, *arguments):
    """The installed console script."""
    return [str(Path(sys.executable).with_name(name)), *map(str, arguments)]


def in_new_process(name, *arguments, **options):
    done = subprocess.run(
        command_line(name, *arguments), capture_output=True, encoding="utf-8", **options
    )
    return Outcome(done.returncode, done.stdout, done.stderr)


def result_of(run):
    return json.loads((Path(run) / "result.json").read_text(encoding="utf-8"))


def weights_of(run):
    return safetensors.torch.load_file(Path(run, "model/model.safetensors"))


def interrupt_once(monkeypatch, owner, method, call):
    original, calls = getattr(owner, method), iter(range(1, 10**9))

    def interrupting(*arguments):
        if next(calls) == call:
            signal.raise_signal(signal.SIGINT)
        return original(*arguments)

    monkeypatch.setattr(owner, method, interrupting)


def wait_for(condition, process):
    """The first true value of `condition`, as long as the process lives."""
    while not (value := condition()):
        assert process.poll() is None, process.communicate()
        time.sleep(0.01)
    return value


def position(run):
    """How many updates the run's checkpoint holds."""
    path = Path(run, "checkpoints/train.pt")
    return torch.load(path, weights_only=True)["progress"]["position"] if path.exists() else 0


def same_weights(one, other):
    a, b = weights_of(one), weights_of(other)
    return a.keys() == b.keys() and all(torch.equal(a[name], b[name]) for name in a)
