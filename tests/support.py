"""Helpers that several test modules share."""

import json
import subprocess
import sys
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


def same_weights(one, other):
    a, b = (safetensors.torch.load_file(Path(r, "model/model.safetensors")) for r in (one, other))
    return a.keys() == b.keys() and all(torch.equal(a[name], b[name]) for name in a)
