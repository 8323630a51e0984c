"""What the scripts share: timing a command in its own process, and printing a table. POSIX only."""

import inspect
import json
import os
import platform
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
from sentilab.data.corpus import digest
from sentilab.data.vocabulary import load_pretrained


def product_version() -> str:
    """Changes with the code, the configs, the libraries and the kind of machine."""
    sources = [
        (files(package), pattern)
        for package, pattern in (("sentilab", "*.py"), ("sentilab.conf", "*.yaml"))
    ]
    texts = [
        f.read_text("utf-8") for root, kind in sources for f in sorted(Path(str(root)).rglob(kind))
    ]
    libraries = sorted(f"{library.name} {library.version}" for library in distributions())
    return digest([*texts, *libraries, platform.node(), str(os.cpu_count())])[:12]


RESULTS = Path("outputs/published", product_version())
Figures = dict[str, Any]
# A child's peak memory starts at its parent's, so a small process stands between.
METER = """
import resource, subprocess, sys, time
started = time.perf_counter()
code = subprocess.call(sys.argv[1:])
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(code)
"""


@dataclass
class Measured:
    seconds: float
    gigabytes: float  # peak resident memory
    stdout: str


def installed(command: str) -> str:
    return str(Path(sys.executable).with_name(command))


def measure(*command: object) -> Measured:
    words = [str(word) for word in command]
    done = subprocess.run([sys.executable, "-c", METER, *words], stdout=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(f"Failed: {' '.join(words)}")
    stdout, _, figures = done.stdout.rstrip().rpartition("\n")
    seconds, peak = map(float, figures.split())
    return Measured(seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e9, stdout)


def remembered(name: str, compute: Callable[[], Figures], *inputs: object) -> Figures:
    """Measured once for this product, script and inputs, so that an interrupted script goes on."""
    script = Path(inspect.getfile(compute)).read_text("utf-8")
    file = RESULTS / f"{name}-{digest([script, *map(repr, inputs)])[:12]}.json"
    if not file.exists():
        RESULTS.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(compute()))
    return json.loads(file.read_text())


def stamp(path: Path) -> list[tuple[str, float]]:
    """As an input to `remembered`: it changes when the file, or one in the folder, does."""
    return [(str(f.resolve()), f.stat().st_mtime) for f in sorted(path.rglob("*")) or [path]]


def train(name: str, *overrides: str, inputs: object = None) -> Figures:
    """The run's result.json, with the time and memory of the whole command."""

    def run() -> Figures:
        folder = RESULTS / name
        if folder.exists():
            sys.exit(f"{folder} was cut short, or has other settings. Delete it.")
        took = measure(installed("train"), *overrides, f"hydra.run.dir={folder}")
        result = json.loads((folder / "result.json").read_text())
        return result | {"seconds": took.seconds, "gigabytes": took.gigabytes}

    return remembered(name, run, overrides, inputs)


def uncached(name: str, *overrides: str, inputs: object = None) -> Figures:
    """As a first run on this data: the pretrained tokenizer is at hand, and nothing else."""
    with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, SENTILAB_CACHE=cache):
        load_pretrained(TokenizerConfig.name)
        return train(name, *overrides, inputs=inputs)


def throughput(run: Path, unit: str) -> float:
    """`texts` or `tokens` a second in a run's last training step, without its first interval."""
    events = EventAccumulator(str(run / "tensorboard")).Reload()
    rates = [event.value for event in events.Scalars(f"throughput/{unit}_per_second")]
    return statistics.harmonic_mean(rates[1:])


def training_seconds(run: Path) -> float:
    """How long a run's updates took, without its validation."""
    events = EventAccumulator(str(run / "tensorboard")).Reload()
    rows = json.loads((run / "result.json").read_text())["config"]["trainer"]["batch_size"]
    return events.Scalars("train/loss")[-1].step * rows / throughput(run, "texts")


def duration(seconds: float) -> str:
    if seconds < 180:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(str, row))} |")
    print()


def plot(panels: dict[str, dict[str, tuple[float, float]]], path: Path) -> None:
    """Each model's accuracy against its time, as a share of T, so that machines compare."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5.4 * len(panels), 3.8), layout="constrained")
    for place, (title, points) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(1, len(panels), place)
        for name, (share, accuracy) in points.items():
            point, ours = (share, 100 * accuracy), "`" in name or name == "Default"
            axes.plot(*point, "o", color="C0" if ours else "C7")
            axes.annotate(name.replace("`", ""), point, (6, -3), textcoords="offset points", size=9)
        axes.set(title=title, xscale="log", xlabel="Time / T", ylabel="Test accuracy, %")
        axes.margins(x=0.3, y=0.12)
        axes.grid(alpha=0.3)
    figure.savefig(path, dpi=110)
