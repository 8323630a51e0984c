"""This module holds the helpers that several test modules share."""

import html
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
import safetensors.torch
import torch

from sentilab.model.heads import SequenceClassifier, TransformerLM
from sentilab.model.layouts import Padded, padding_mask
from sentilab.model.transformer import Transformer
from sentilab.runs.packed_tensors import unpack_tensors
from sentilab.tasks import get_task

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

# These overrides train a Transformer alone, with the parts that the default model lacks.
ALONE = ["recipe=finetune", "model.window=32", "model.ngram_buckets=4194304"]


def classifier(config, vocab_size, max_length, classes):
    return SequenceClassifier(Transformer(config, vocab_size, max_length), classes)


def language_model(config, vocab_size, max_length):
    return TransformerLM(Transformer(config, vocab_size, max_length))


def padded(ids, lengths):
    return Padded(padding_mask(ids, lengths))


def answers_of(probabilities, targets):
    return get_task("classification").answers(probabilities, targets)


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
    """Return the argv that runs an installed console script."""
    return [str(Path(sys.executable).with_name(name)), *map(str, arguments)]


def in_new_process(name, *arguments, **options):
    done = subprocess.run(
        command_line(name, *arguments), capture_output=True, encoding="utf-8", **options
    )
    return Outcome(done.returncode, done.stdout, done.stderr)


def result_of(run):
    return json.loads((Path(run) / "result.json").read_text(encoding="utf-8"))


def weights_of(run):
    return unpack_tensors(safetensors.torch.load_file(Path(run, "model/model.safetensors")))


def interrupt_once(monkeypatch, owner, method, call):
    original, calls = getattr(owner, method), iter(range(1, 10**9))

    def interrupting(*arguments):
        if next(calls) == call:
            signal.raise_signal(signal.SIGINT)
        return original(*arguments)

    monkeypatch.setattr(owner, method, interrupting)


def wait_for(condition, process):
    """Return the first true value of `condition()`, and fail if the process ends before that."""
    while not (value := condition()):
        assert process.poll() is None, process.communicate()
        time.sleep(0.01)
    return value


def position(run):
    """Return the number of optimiser steps in the run's checkpoint, or 0 if there is none."""
    path = Path(run, "checkpoints/train.pt")
    return torch.load(path, weights_only=True)["progress"]["position"] if path.exists() else 0


def same_weights(one, other):
    a, b = weights_of(one), weights_of(other)
    return a.keys() == b.keys() and all(torch.equal(a[name], b[name]) for name in a)


# This page frames a report at a laptop's and a phone's width, and prints what the browser sees.
HARNESS = """<body><iframe width=1280 height=800></iframe><iframe width=375 height=800></iframe>
<script>
const seen = [];
for (const frame of document.querySelectorAll("iframe")) {
  frame.onload = () => {
    const page = frame.contentDocument, root = page.documentElement;
    seen.push({
      overflow: root.scrollWidth - root.clientWidth,
      hidden_tables: [...page.querySelectorAll(":not(details) > .scrolls:has(table)")].filter(
        box => box.scrollWidth > box.clientWidth).length,
      images: page.images.length,
      broken: [...page.images].filter(image => !image.naturalWidth).length,
      scripts: page.scripts.length,
      text: page.body.innerText,
    });
    if (seen.length == 2) document.body.textContent = JSON.stringify(seen);
  };
  frame.src = "%s";
}
</script>"""


def in_browser(page):
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if browser is None:
        pytest.skip("Chromium is not on PATH")
    Path("harness.html").write_text(HARNESS % page)
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync allow-file-access-from-files dump-dom"
    if hasattr(os, "geteuid") and os.geteuid() == 0:  # Chromium's sandbox refuses to run as root.
        flags += " no-sandbox"
    command = [browser, *(f"--{flag}" for flag in flags.split()), "--user-data-dir=profile"]
    address = Path("harness.html").resolve().as_uri()
    dom = subprocess.run([*command, address], capture_output=True, timeout=120).stdout.decode()
    views = json.loads(html.unescape(re.search(r"(?s)<body>(.*)</body>", dom)[1]))
    for view in views:
        assert (view["overflow"], view["broken"], view["scripts"]) == (0, 0, 0)
    return views[0] | {"hidden_tables": sum(view["hidden_tables"] for view in views)}
