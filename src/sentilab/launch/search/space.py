"""This module defines the search space: which keys a search may vary, and over which values.

Ranges use the syntax of Hydra's sweeps, such as interval(0,0.5) or range(1,5).
"""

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
from sentilab.config.keys import format_override_value
from sentilab.errors import UserError
from sentilab.launch.compose import LaunchPlan, explain_errors, unknown_setting_message
from sentilab.launch.finalise import with_typed_blocks
from sentilab.launch.parent.choice import with_parent
from sentilab.launch.request import RANGE_PREFIX
from sentilab.tasks import get_task

# A search may vary only keys that leave every trial with the same rows and comparable metrics.
SEARCHABLE = "model.*", "trainer.*", "steps.*", "tokenizer.*", "data.max_length", "data.truncation"
FIXED = "trainer.metric", "trainer.device*", "trainer.threads", "trainer.test_every_epoch"
FIXED_IN_LANGUAGE = "tokenizer.*", "trainer.*masking*"
# Trial 0 already has these from its parent or the user, so later trials treat them as typed.
KEPT_FROM_FIRST_TRIAL = "model.pooling", "model.context", "data.max_length", "data.val_size", "task"
RANGE_EXAMPLES = "interval(0,0.5), tag(log,interval(1e-4,1e-2)), range(1,5) or a,b,c"


def build_search_space(planned: LaunchPlan, unused: Mapping[str, str]) -> dict[str, str]:
    """Check the plan's search space, and return the range of each key as text.

    `unused` maps each key that has no effect on this run to the reason. A default range is dropped
    if its key is unused, or if the user has typed a value for that key.
    """
    [job] = planned.jobs
    typed, space = typed_keys(job.overrides), {}
    for key, written in dict(_flat_items(planned.search.space)).items():
        asked = RANGE_PREFIX + key in typed
        if written is None or (not asked and (key in typed or key in unused)):
            continue
        if key not in flatten(job.config):
            raise UserError(unknown_setting_message(key))
        if key in unused:
            raise UserError(f"A search over {key} would repeat one run: {unused[key]}.")
        fixed = FIXED if get_task(job.config.task).has_labels else FIXED + FIXED_IN_LANGUAGE
        if not _matches(key, SEARCHABLE) or _matches(key, fixed):
            raise UserError(
                f"A search cannot vary {key}: its trials would not compare. Use a sweep instead."
            )
        if isinstance(written, list):
            written = f"choice({','.join(map(format_override_value, written))})"
        space[key] = str(written)
        for value in _extreme_values(distribution(key, space[key])):
            with_trial_values(job.config, {key: value})
    if not space:
        raise UserError(
            "There is nothing left to search. Add a range, as in search.space.trainer.lr=1e-3,1e-2."
        )
    return space


def _flat_items(space: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each dotted key of a nested mapping with its value."""
    for name, value in space.items():
        key = f"{prefix}{name}"
        yield from _flat_items(value, f"{key}.") if isinstance(value, dict) else [(key, value)]


def _matches(key: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(key, pattern) for pattern in patterns)


def distribution(key: str, written: str) -> BaseDistribution:
    """Parse a key's range, written in Hydra's sweep syntax, into an Optuna distribution."""
    with explain_errors():
        override = OverridesParser.create().parse_override(f"{key}={written}")
    sweep = override.value()
    try:
        if isinstance(sweep, IntervalSweep):
            is_integer = isinstance(sweep.start, int) and isinstance(sweep.end, int)
            kind: Any = IntDistribution if is_integer else FloatDistribution
            return kind(sweep.start, sweep.end, log="log" in sweep.tags)
        if isinstance(sweep, RangeSweep) and isinstance(steps := sweep.range(), range):
            return IntDistribution(steps[0], steps[-1], step=steps.step)
        if override.is_choice_sweep():
            values: Any = override.sweep_iterator()
            return CategoricalDistribution(
                [v.text if isinstance(v, QuotedString) else v for v in values]
            )
    except (ValueError, IndexError) as error:
        raise UserError(f"{RANGE_PREFIX}{key}={written} is no range: {error}") from error
    raise UserError(f"{RANGE_PREFIX}{key}={written} is no range. Write it as {RANGE_EXAMPLES}.")


def _extreme_values(domain: Any) -> Sequence[Any]:
    """Return all choices of a categorical distribution, or the two bounds of a numeric one."""
    return (
        domain.choices if isinstance(domain, CategoricalDistribution) else [domain.low, domain.high]
    )


def is_in_range(domain: Any, value: Any) -> bool:
    """Return whether the Optuna distribution can produce this value."""
    if isinstance(domain, CategoricalDistribution):
        return value in domain.choices
    in_step = value is not None and not (domain.step and (value - domain.low) % domain.step)
    return in_step and domain.low <= value <= domain.high


def round_value(domain: Any, value: Any) -> Any:
    """Round a float to two significant digits, within its bounds. Other values are unchanged."""
    if not isinstance(domain, FloatDistribution):
        return value
    return min(max(float(f"{value:.2g}"), domain.low), domain.high)


def with_trial_values(config: Config, values: Mapping[str, Any]) -> Config:
    """Return the checked config with a trial's values, applied as if the user had typed them."""
    with explain_errors():
        typed = OmegaConf.structured(Config)
        for key, value in values.items():
            OmegaConf.update(typed, key, value)
    converted = {key: reduce(getattr, key.split("."), typed) for key in values}
    changed = with_values(config, converted)
    if set(changed.custom_classes) - set(config.custom_classes):
        raise UserError("A search cannot choose among classes of your own. Use a sweep instead.")
    config = with_typed_blocks(changed, set(converted))
    config = with_parent(config, {*converted, *KEPT_FROM_FIRST_TRIAL})
    check(config)
    return config
