"""What a search may vary. Ranges are written as for Hydra's sweeps."""

from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import reduce
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import IntervalSweep, QuotedString, RangeSweep
from omegaconf import OmegaConf
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from sentilab.config import Config, check, flatten, typed_keys, with_values
from sentilab.config.keys import as_word
from sentilab.errors import UserError
from sentilab.launch.compose import explaining_errors, no_such_setting
from sentilab.launch.overrides import SPACE
from sentilab.launch.settling import with_typed_blocks
from sentilab.launch.starting_point import with_parent
from sentilab.runs.job import Job
from sentilab.tasks import get_task

# Every trial must have the same rows, and figures on the same scale.
OPEN = "model.*", "trainer.*", "steps.*", "tokenizer.*", "data.max_length", "data.truncation"
CLOSED = "trainer.metric", "trainer.device*", "trainer.threads", "trainer.test_every_epoch"
CLOSED_IN_LANGUAGE = "tokenizer.*", "trainer.*masking*"
# The first trial has these from its parent already, or from the user.
SETTLED = "model.pooling", "model.context", "data.max_length", "data.val_size", "task"
FORMS = "interval(0,0.5), tag(log,interval(1e-4,1e-2)), range(1,5) or a,b,c"


def space_of(job: Job, unused: Mapping[str, str]) -> dict[str, str]:
    """The checked space. What the user has set, or the run has no use for, stays as it is."""
    typed, space = typed_keys(job.overrides), {}
    for key, written in dict(_flat(job.search.space)).items():
        asked = SPACE + key in typed
        if written is None or (not asked and (key in typed or key in unused)):
            continue
        if key not in flatten(job.config):
            raise UserError(no_such_setting(key))
        if key in unused:
            raise UserError(f"A search over {key} would repeat one run: {unused[key]}.")
        closed = CLOSED if get_task(job.config.task).labelled else CLOSED + CLOSED_IN_LANGUAGE
        if not _matches(key, OPEN) or _matches(key, closed):
            raise UserError(f"A search cannot vary {key}: its trials would not compare. Sweep it.")
        if isinstance(written, list):
            written = f"choice({','.join(map(as_word, written))})"
        space[key] = str(written)
        for value in _ends(distribution(key, space[key])):
            varied(job.config, {key: value})
    if not space:
        raise UserError(
            "There is nothing left to search. Add a range, as in search.space.trainer.lr=1e-3,1e-2."
        )
    return space


def _flat(space: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in space.items():
        key = f"{prefix}{name}"
        yield from _flat(value, f"{key}.") if isinstance(value, dict) else [(key, value)]


def _matches(key: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(key, pattern) for pattern in patterns)


def distribution(key: str, written: str) -> BaseDistribution:
    with explaining_errors():
        override = OverridesParser.create().parse_override(f"{key}={written}")
    sweep = override.value()
    try:
        if isinstance(sweep, IntervalSweep):
            whole = isinstance(sweep.start, int) and isinstance(sweep.end, int)
            kind: Any = IntDistribution if whole else FloatDistribution
            return kind(sweep.start, sweep.end, log="log" in sweep.tags)
        if isinstance(sweep, RangeSweep) and isinstance(steps := sweep.range(), range):
            return IntDistribution(steps[0], steps[-1], step=steps.step)
        if override.is_choice_sweep():
            values: Any = override.sweep_iterator()
            return CategoricalDistribution(
                [v.text if isinstance(v, QuotedString) else v for v in values]
            )
    except (ValueError, IndexError) as error:
        raise UserError(f"{SPACE}{key}={written} is no range: {error}") from error
    raise UserError(f"{SPACE}{key}={written} is no range. Write it as {FORMS}.")


def _ends(spread: Any) -> Sequence[Any]:
    return (
        spread.choices if isinstance(spread, CategoricalDistribution) else [spread.low, spread.high]
    )


def holds(spread: Any, value: Any) -> bool:
    if isinstance(spread, CategoricalDistribution):
        return value in spread.choices
    in_step = value is not None and not (spread.step and (value - spread.low) % spread.step)
    return in_step and spread.low <= value <= spread.high


def rounded(spread: Any, value: Any) -> Any:
    """To two digits, as a person would type it."""
    if not isinstance(spread, FloatDistribution):
        return value
    return min(max(float(f"{value:.2g}"), spread.low), spread.high)


def varied(config: Config, values: Mapping[str, Any]) -> Config:
    """As if these had been typed as well."""
    with explaining_errors():
        typed = OmegaConf.structured(Config)
        for key, value in values.items():
            OmegaConf.update(typed, key, value)
    converted = {key: reduce(getattr, key.split("."), typed) for key in values}
    changed = with_values(config, converted)
    if set(changed.custom_classes) - set(config.custom_classes):
        raise UserError("A search cannot choose among classes of your own. Sweep them.")
    config = with_typed_blocks(changed, set(converted))
    if config.init_from:
        config = with_parent(config, {*converted, *SETTLED})
    check(config)
    return config
