"""This module times commands in new processes, and caches the measurements on disk."""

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
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import distributions
from importlib.resources import files
from pathlib import Path
from typing import Any
from unittest import mock

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from sentilab.config import TokenizerConfig
from sentilab.data.tokenizer_files import load_pretrained
from sentilab.runs.folder import RunFolder
from sentilab.runs.result import Result

Measurements = dict[str, Any]
Words = Sequence[str]  # These are words of a command line, such as overrides or names.
# A child's peak memory starts at its parent's, so this small program starts the command.
METER = """
import resource, subprocess, sys, time
started = time.perf_counter()
code = subprocess.call(sys.argv[1:])
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(code)
"""
MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024


def digest(value: object) -> str:
    """Return a short hash of a value's repr."""
    return hashlib.sha256(repr(value).encode()).hexdigest()[:12]


def product_version() -> str:
    """Return a hash of sentilab's code and configs, the installed libraries and the machine."""
    code = sorted(Path(str(files("sentilab"))).rglob("*.py"))
    configs = sorted(Path(str(files("sentilab.conf"))).rglob("*.yaml"))
    contents = [file.read_bytes() for file in code + configs]
    libraries = sorted(f"{library.name} {library.version}" for library in distributions())
    return digest([contents, libraries, platform.node(), os.cpu_count()])


RESULTS = Path("outputs/published", product_version())


def fingerprint(inputs: Sequence[object]) -> str:
    """Return a hash of the inputs and of the modification times of the files that they name.

    An input can name a file alone or as KEY=FILE.
    """
    values = [str(value).split("=", 1)[-1] for value in inputs]
    changed_at = [os.path.getmtime(value) for value in values if os.path.isfile(value)]
    return digest([inputs, changed_at])


def cache_on_disk(compute: Callable[..., Measurements]) -> Callable[..., Measurements]:
    """Decorate a function so that its result is cached on disk and survives an interruption.

    The result is computed again if the product, the function's script or its arguments change.
    """
    script = Path(inspect.getfile(compute)).read_text("utf-8")

    @functools.wraps(compute)
    def recall(*arguments: object) -> Measurements:
        file = RESULTS / f"{compute.__name__}-{digest([script, fingerprint(arguments)])}.json"
        if not file.exists():
            RESULTS.mkdir(parents=True, exist_ok=True)
            file.write_text(json.dumps(compute(*arguments)))
        return json.loads(file.read_text())

    return recall


@dataclass
class CommandResult:
    """A CommandResult holds a finished command's time, memory and output."""

    seconds: float
    gigabytes: float  # This is the peak resident memory.
    stdout: str

    @property
    def cost(self) -> Measurements:
        """Return the time and the memory as a dictionary."""
        return {"seconds": self.seconds, "gigabytes": self.gigabytes}


def command_line(program: str, *arguments: object) -> list[str]:
    """Return the argv for "python", or for a command that is installed beside this Python."""
    path = sys.executable if program == "python" else Path(sys.executable).with_name(program)
    return [str(word) for word in (path, *arguments)]


def measure(program: str, *arguments: object) -> CommandResult:
    """Run a command, and return its time, peak memory and output. Exit if it fails."""
    words = command_line(program, *arguments)
    done = subprocess.run([sys.executable, "-c", METER, *words], stdout=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(f"Failed: {' '.join(words)}")
    stdout, _, measured = done.stdout.rstrip().rpartition("\n")
    seconds, peak = map(float, measured.split())
    return CommandResult(seconds, peak * MAXRSS_UNIT / 1e9, stdout)


def measure_script(name: str, *arguments: object) -> Measurements:
    """Run a script in this folder, and return its last line of JSON, with its time and memory."""
    finished = measure("python", Path(__file__).with_name(name), *arguments)
    return json.loads(finished.stdout.splitlines()[-1]) | finished.cost


@dataclass
class TimedRun:
    """A TimedRun is a finished run, with the time and memory of its whole command."""

    path: Path
    seconds: float
    gigabytes: float

    @functools.cached_property
    def result(self) -> Result:
        return RunFolder(self.path).read_finished()

    def setting(self, key: str) -> Any:
        """Return the value that the run used for a key, which may have depended on the data."""
        return (self.result.settings | self.result.resolved)[key]

    def logged_scalars(self, tag: str) -> list[Any]:
        """Return the scalar events that the run logged to TensorBoard under a tag."""
        return EventAccumulator(str(RunFolder(self.path).tensorboard)).Reload().Scalars(tag)

    def throughput(self, unit: str) -> float:
        """Return the `texts` or `tokens` a second of the last stage, after its first interval."""
        rates = [event.value for event in self.logged_scalars(f"throughput/{unit}_per_second")]
        return statistics.harmonic_mean(rates[1:] or rates)

    def training_seconds(self) -> float:
        """Return how long the optimiser steps finished, without the validation."""
        texts = self.logged_scalars("train/loss")[-1].step * self.setting("trainer.batch_size")
        return texts / self.throughput("texts")


def last_overrides(words: Words) -> list[str]:
    """Return the overrides with only the last value of each key."""
    by_key = {word.partition("=")[0]: word for word in words}
    return list(by_key.values())


def train(name: str, *words: str) -> TimedRun:
    """Run `train` with these overrides, unless that run is cached. `name` labels its folder."""
    words = last_overrides(words)
    folder = RESULTS / f"{name}-{fingerprint(words)}"
    cost = folder / "cost.json"
    if not cost.exists():
        shutil.rmtree(folder, ignore_errors=True)  # A resumed run would seem quicker than it is.
        finished = measure("train", *words, f"hydra.run.dir={folder}")
        cost.write_text(json.dumps(finished.cost))
    return TimedRun(folder, **json.loads(cost.read_text()))


@contextmanager
def empty_cache() -> Iterator[None]:
    """Give the commands in the block a new cache, which holds only the pretrained tokenizer."""
    with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, SENTILAB_CACHE=cache):
        load_pretrained(TokenizerConfig.name)
        yield


def train_uncached(name: str, *words: str) -> TimedRun:
    """Run `train` like a first run on this data, with only the pretrained tokenizer cached."""
    with empty_cache():
        return train(f"{name}-uncached", *words)
