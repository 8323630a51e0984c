"""This module decides what a tracker may receive, which is never a text, a label or a path.

A string is sent only if it is known to be harmless, so a new setting is private by default.
"""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sentilab.config import Config
from sentilab.config.keys import settings
from sentilab.config.schema import MODEL_KEYS, OPTIONS
from sentilab.runs.job import Job
from sentilab.runs.result import Result

PRIVATE = "(private)"
# The values of these keys are names from sentilab's registries.
NAMES = {"task", "model.kind", "trainer.metric"}
NAMES |= {key for key, _, rules in settings(Config()) if "choices" in rules}
HUB_ID = re.compile(r"\w[\w.-]*(/[\w.-]+)?")


def public_settings(job: Job) -> dict[str, Any]:
    """Return a job's recipe and config by dotted key, with PRIVATE in place of private values."""
    values = {key: value for key, value, _ in settings(job.config)}
    values |= {f"{OPTIONS}.{name}": value for name, value in values.pop(OPTIONS).items()}
    if job.config.data.path is not None:
        del values["data.source"]
    return job.choices | {_safe_name(key): _public(key, value) for key, value in values.items()}


def public_outcome(result: Result) -> dict[str, Any]:
    """Return the settings that a run worked out, and the hashes of its data and of its code."""
    outcome = {f"resolved.{key}": _public(key, value) for key, value in result.resolved.items()}
    outcome |= {f"fingerprint.{split}": value for split, value in result.fingerprints.items()}
    return outcome | {"device": result.device, "code": result.code_hash}


def final_scores(result: Result) -> dict[str, float]:
    """Return every number of a result, such as `test_accuracy`, `n_train` and `seconds`."""
    figures = {name: value for name, value in result.figures.items() if name != "format_version"}
    for name in ("val_interval", "test_interval"):
        figures |= dict(zip((f"{name}_low", f"{name}_high"), figures[name] or (), strict=False))
    return finite_numbers(figures)


def finite_numbers(values: Mapping[str, Any]) -> dict[str, float]:
    """Return the values that are finite numbers, under names that both trackers accept."""
    numbers = {name: value for name, value in values.items() if hasattr(value, "__float__")}
    return {_safe_name(name): float(x) for name, x in numbers.items() if math.isfinite(x)}


def name_in_group(job: Job) -> str:
    """Return what sets a job apart in its sweep, as in "seed=1", without any private value."""
    values, keys = public_settings(job), re.findall(r"([\w.]+)=", job.name)
    words = [f"{key}={values[key]}" for key in keys if values.get(key, PRIVATE) != PRIVATE]
    return ",".join(filter(None, [job.rung, *words]))


def _public(key: str, value: Any) -> Any:
    """Return a setting's value if it may be sent, and otherwise PRIVATE."""
    if value is None or isinstance(value, int | float) or key in NAMES:
        return value
    if key == "trainer.betas":
        return list(value)
    is_hub_id = key in MODEL_KEYS and HUB_ID.fullmatch(value) and not Path(value).exists()
    return value if is_hub_id else PRIVATE


def _safe_name(name: str) -> str:
    """Return a name without the characters that MLflow refuses, such as & and (."""
    return re.sub(r"[^\w./-]|\.(?=\.)|^[./]|[./]$|(?<=/)[./]", "_", name)[:250]
