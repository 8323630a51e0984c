"""This module checks a device against the CPU, by training, resuming and predicting on both."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import torch
from torch import Tensor

from sentilab.api.guest import preserve_host_state
from sentilab.api.runs import Run, train
from sentilab.data.batches import pad
from sentilab.data.demo import load_demo
from sentilab.launch.jobs import run_job
from sentilab.runs.folder import RunFolder
from sentilab.runs.job import Job
from sentilab.runs.loading import load_any_model
from sentilab.runs.result import Result
from sentilab.training.callbacks import Callback
from sentilab.training.trainer import Trainer

DEMO = ["experiment=demo", "data.train_size=2000"]
# Each recipe has overrides that keep its run short.
RECIPES = {
    "fast": [],
    "reference": ["trainer.epochs=4", "trainer.lr=1e-3", "data.max_length=32"],
    "best": ["steps.pretrain.token_budget=100000"],
    "gpt": ["trainer.epochs=2"],
}
# Devices round differently and draw other dropout masks, so runs agree only roughly.
SCORE_TOLERANCE = 0.1  # This is a share of the CPU's accuracy or loss.
PROBABILITY_TOLERANCE = 1e-3


@dataclass
class Check:
    """A Check is the outcome of one comparison between the device and the CPU."""

    recipe: str
    name: str
    passed: bool
    found: str  # This describes what was measured, or the error that occurred.


class _StopHalfway(Callback):
    """This callback interrupts training halfway through, as Ctrl+C would."""

    def on_step_end(self, trainer: Trainer, batch: Any, totals: Tensor) -> None:
        if trainer.name == "train" and trainer.state.global_step > trainer.batches.total // 2:
            raise KeyboardInterrupt


def check_device(device: str, recipes: Sequence[str], processes: int = 1) -> Iterator[Check]:
    """Yield the checks of each recipe on this device.

    The recipes train on synthetic reviews, in a temporary folder. If `processes` is above 1,
    data-parallel training is checked too.
    """
    for recipe in recipes:
        with tempfile.TemporaryDirectory() as folder:
            try:
                yield from _checks(device, recipe, processes, Path(folder))
            # An untested device may raise anything, and each error is a failed check.
            except Exception as error:
                yield Check(recipe, "error", False, f"{type(error).__name__}: {error}")


def _checks(device: str, recipe: str, processes: int, folder: Path) -> Iterator[Check]:
    """Yield the checks of one recipe, whose runs are written under `folder`."""

    def train_demo(name: str, *placement: str) -> Run:
        words = *DEMO, f"recipe={recipe}", *RECIPES[recipe], *placement
        return cast(Run, train(*words, output=folder / name, verbose=False))

    on_cpu = train_demo("cpu", "trainer.device=cpu").result
    on_device = train_demo("device", f"trainer.device={device}")
    yield _compare_with_cpu(recipe, "train", on_device.result, on_cpu)

    resumed = _stop_and_resume(on_device.result, RunFolder(folder / "resumed"))
    expected = _probabilities(on_device.path, "cpu")
    gap = float((_probabilities(resumed.path, "cpu") - expected).abs().max())
    check = _compare_with_cpu(recipe, "resume", resumed.result, on_cpu, timed=False)
    yield replace(check, found=f"{check.found}; within {gap:.1g} of the unbroken run")

    gap = float((_probabilities(on_device.path, device) - expected).abs().max())
    found = f"probabilities within {gap:.1g} of the CPU's"
    yield Check(recipe, "predict", gap <= PROBABILITY_TOLERANCE, found)

    if processes > 1 and recipe != "best":  # The best recipe always runs in one process.
        shared = train_demo("shared", f"trainer.device={device}", f"trainer.devices={processes}")
        yield _compare_with_cpu(recipe, f"{processes} processes", shared.result, on_cpu)


def _stop_and_resume(like: Result, run: RunFolder) -> Run:
    """Repeat the run that gave the result `like`, interrupt it halfway, and resume it."""
    with preserve_host_state(verbose=False), suppress(KeyboardInterrupt):
        run_job(Job.from_result(like, run), callbacks=[_StopHalfway()])
    return cast(Run, train(f"resume={run.path}", verbose=False))


def _compare_with_cpu(
    recipe: str, name: str, tried: Result, cpu: Result, timed: bool = True
) -> Check:
    """Check that the run `tried` has nearly the same test score as the run on the CPU.

    The score is the accuracy, or the loss for a model without labels.
    """
    metric = "accuracy" if tried.labels else "loss"
    score, expected = (result.score("test", metric) for result in (tried, cpu))
    found = f"{metric} {score:.3f} (CPU {expected:.3f})"
    if timed:
        found += f" in {tried.seconds:.1f} s (CPU {cpu.seconds:.1f} s)"
    return Check(recipe, name, abs(score - expected) <= SCORE_TOLERANCE * expected, found)


@torch.no_grad()
def _probabilities(run: Path, device: str) -> Tensor:
    """Return the probabilities that a run's model gives 64 demo texts on this device."""
    spec, model = load_any_model(run)
    ids, lengths = pad(spec.tokenizer.encode(load_demo(0).train.texts[:64]))
    # A language model has no `fast_logits`, so it is called directly.
    forward = getattr(model.to(device), "fast_logits", model)
    return forward(ids.to(device), lengths).cpu().softmax(dim=-1)
