"""Timing a command in a process of its own, and remembering what was measured."""

import functools
import hashlib
import inspect
import json
import os
import platform
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.metadata import distributions
from importlib.resources import files
from pathlib import Path
from typing import Any
from unittest import mock

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from sentilab.config import TokenizerConfig
from sentilab.data.vocabulary import load_pretrained
from sentilab.runs.folder import RunFolder
from sentilab.runs.result import Result

Figures = dict[str, Any]
Words = Sequence[str]
# A child's peak memory starts at its parent's, so a small process stands between.
METER = """
import resource, subprocess, sys, time
started = time.perf_counter()
code = subprocess.call(sys.argv[1:])
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(code)
"""
MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024


def digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:12]


def product_version() -> str:
    """Changes with the code, the configs, the libraries and the machine."""
    code = sorted(Path(str(files("sentilab"))).rglob("*.py"))
    configs = sorted(Path(str(files("sentilab.conf"))).rglob("*.yaml"))
    contents = [file.read_bytes() for file in code + configs]
    libraries = sorted(f"{library.name} {library.version}" for library in distributions())
    return digest([contents, libraries, platform.node(), os.cpu_count()])


RESULTS = Path("outputs/published", product_version())


def fingerprint(inputs: Sequence[object]) -> str:
    """Changes with the inputs, and with any file that one names, alone or as KEY=FILE."""
    values = [str(value).split("=", 1)[-1] for value in inputs]
    changed_at = [os.path.getmtime(value) for value in values if os.path.isfile(value)]
    return digest([inputs, changed_at])


def remembered(compute: Callable[..., Figures]) -> Callable[..., Figures]:
    """Measured once for this product, script and arguments, so that a table can be interrupted."""
    script = Path(inspect.getfile(compute)).read_text("utf-8")

    @functools.wraps(compute)
    def recall(*arguments: object) -> Figures:
        file = RESULTS / f"{compute.__name__}-{digest([script, fingerprint(arguments)])}.json"
        if not file.exists():
            RESULTS.mkdir(parents=True, exist_ok=True)
            file.write_text(json.dumps(compute(*arguments)))
        return json.loads(file.read_text())

    return recall


@dataclass
class Measured:
    seconds: float
    gigabytes: float  # peak resident memory
    stdout: str

    @property
    def cost(self) -> Figures:
        return {"seconds": self.seconds, "gigabytes": self.gigabytes}


def command_line(program: str, *arguments: object) -> list[str]:
    """For "python", or one of the commands that are installed beside it."""
    path = sys.executable if program == "python" else Path(sys.executable).with_name(program)
    return [str(word) for word in (path, *arguments)]


def measure(program: str, *arguments: object) -> Measured:
    words = command_line(program, *arguments)
    done = subprocess.run([sys.executable, "-c", METER, *words], stdout=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(f"Failed: {' '.join(words)}")
    stdout, _, figures = done.stdout.rstrip().rpartition("\n")
    seconds, peak = map(float, figures.split())
    return Measured(seconds, peak * MAXRSS_UNIT / 1e9, stdout)


def measure_script(name: str, *arguments: object) -> Figures:
    """The JSON on the last line that one of these scripts prints, with its time and memory."""
    took = measure("python", Path(__file__).with_name(name), *arguments)
    return json.loads(took.stdout.splitlines()[-1]) | took.cost


@dataclass
class Trained:
    """A finished run, with the time and memory of its whole command."""

    path: Path
    seconds: float
    gigabytes: float

    @functools.cached_property
    def result(self) -> Result:
        return RunFolder(self.path).read_finished()

    def setting(self, key: str) -> Any:
        """As it was used, since the data has a say in some."""
        return (self.result.settings | self.result.resolved)[key]

    def logged(self, tag: str) -> list[Any]:
        return EventAccumulator(str(RunFolder(self.path).tensorboard)).Reload().Scalars(tag)

    def throughput(self, unit: str) -> float:
        """`texts` or `tokens` a second in the last training step, without its first interval."""
        rates = [event.value for event in self.logged(f"throughput/{unit}_per_second")]
        return statistics.harmonic_mean(rates[1:] or rates)

    def training_seconds(self) -> float:
        """How long the updates took, without the validation."""
        texts = self.logged("train/loss")[-1].step * self.setting("trainer.batch_size")
        return texts / self.throughput("texts")


def last_wins(words: Words) -> list[str]:
    by_key = {word.partition("=")[0]: word for word in words}
    return list(by_key.values())


def train(name: str, *words: str) -> Trained:
    """The `train` command, once for these words. The name only helps to find its folder."""
    words = last_wins(words)
    folder = RESULTS / f"{name}-{fingerprint(words)}"
    cost = folder / "cost.json"
    if not cost.exists():
        shutil.rmtree(folder, ignore_errors=True)  # a resumed run would seem quicker than it is
        took = measure("train", *words, f"hydra.run.dir={folder}")
        cost.write_text(json.dumps(took.cost))
    return Trained(folder, **json.loads(cost.read_text()))


def train_uncached(name: str, *words: str) -> Trained:
    """As a first run on this data: the pretrained tokenizer is at hand, and nothing else."""
    with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, SENTILAB_CACHE=cache):
        load_pretrained(TokenizerConfig.name)
        return train(f"{name}-uncached", *words)
