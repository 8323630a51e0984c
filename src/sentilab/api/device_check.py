"""A device tried end to end against the CPU: training, resuming, predicting, and the time."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import torch
from torch import Tensor

from sentilab.api.guest import as_guest
from sentilab.api.runs import Run, train
from sentilab.data.batches import pad
from sentilab.data.demo import load_demo
from sentilab.launch.jobs import run_job
from sentilab.runs.folder import RunFolder
from sentilab.runs.job import Job
from sentilab.runs.loading import load_any
from sentilab.runs.result import Result
from sentilab.training.callbacks import Callback
from sentilab.training.trainer import Trainer

DEMO = ["experiment=demo", "data.train_size=2000"]
RECIPES = {  # with what keeps each short
    "fast": [],
    "reference": ["trainer.epochs=4", "trainer.lr=1e-3", "data.max_length=32"],
    "best": ["steps.pretrain.token_budget=100000"],
    "gpt": ["trainer.epochs=2"],
}
# Devices round differently and draw other dropout masks, so runs agree only roughly.
SCORE_TOLERANCE = 0.1  # of the CPU's accuracy or loss
PROBABILITY_TOLERANCE = 1e-3


@dataclass
class Check:
    recipe: str
    name: str
    passed: bool
    found: str


class _StopHalfway(Callback):
    def on_step_end(self, trainer: Trainer, batch: Any, totals: Tensor) -> None:
        if trainer.name == "train" and trainer.state.global_step > trainer.batches.total // 2:
            raise KeyboardInterrupt


def check_device(device: str, recipes: Sequence[str], processes: int = 1) -> Iterator[Check]:
    """On synthetic reviews, in a folder that is then removed."""
    for recipe in recipes:
        with tempfile.TemporaryDirectory() as folder:
            try:
                yield from _checks(device, recipe, processes, Path(folder))
            except Exception as error:  # whatever an untried device raises is a finding
                yield Check(recipe, "error", False, f"{type(error).__name__}: {error}")


def _checks(device: str, recipe: str, processes: int, folder: Path) -> Iterator[Check]:
    def trained(name: str, *placement: str) -> Run:
        words = *DEMO, f"recipe={recipe}", *RECIPES[recipe], *placement
        return cast(Run, train(*words, output=folder / name, verbose=False))

    on_cpu = trained("cpu", "trainer.device=cpu").result
    on_device = trained("device", f"trainer.device={device}")
    yield _compared(recipe, "train", on_device.result, on_cpu)

    resumed = _stopped_and_resumed(on_device.result, RunFolder(folder / "resumed"))
    expected = _probabilities(on_device.path, "cpu")
    gap = float((_probabilities(resumed.path, "cpu") - expected).abs().max())
    check = _compared(recipe, "resume", resumed.result, on_cpu, timed=False)
    yield replace(check, found=f"{check.found}; within {gap:.1g} of the unbroken run")

    gap = float((_probabilities(on_device.path, device) - expected).abs().max())
    found = f"probabilities within {gap:.1g} of the CPU's"
    yield Check(recipe, "predict", gap <= PROBABILITY_TOLERANCE, found)

    if processes > 1 and recipe != "best":  # which runs in one process
        shared = trained("shared", f"trainer.device={device}", f"trainer.devices={processes}")
        yield _compared(recipe, f"{processes} processes", shared.result, on_cpu)


def _stopped_and_resumed(like: Result, run: RunFolder) -> Run:
    with as_guest(verbose=False), suppress(KeyboardInterrupt):
        run_job(Job.behind(like, run), callbacks=[_StopHalfway()])
    return cast(Run, train(f"resume={run.path}", verbose=False))


def _compared(recipe: str, name: str, tried: Result, cpu: Result, timed: bool = True) -> Check:
    metric = "accuracy" if tried.labels else "loss"
    score, expected = (result.score("test", metric) for result in (tried, cpu))
    found = f"{metric} {score:.3f} (CPU {expected:.3f})"
    if timed:
        found += f" in {tried.seconds:.1f} s (CPU {cpu.seconds:.1f} s)"
    return Check(recipe, name, abs(score - expected) <= SCORE_TOLERANCE * expected, found)


@torch.no_grad()
def _probabilities(run: Path, device: str) -> Tensor:
    spec, model = load_any(run)
    ids, lengths = pad(spec.tokenizer.encode(load_demo(0).train.texts[:64]))
    forward = getattr(model.to(device), "fast_logits", model)  # A language model has only one path.
    return forward(ids.to(device), lengths).cpu().softmax(dim=-1)
