"""This module reads and changes a config by its dotted keys, such as `model.d_model`."""

import copy
import json
import operator
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from fnmatch import fnmatchcase
from functools import reduce
from typing import Any, TypeVar

from sentilab.config.schema import OPTIONS, Config

T = TypeVar("T")
COMPARISONS = {"=": operator.eq, "!=": operator.ne, "<": operator.lt}


def from_dict(schema: type[T], values: Mapping[str, Any]) -> T:
    """Build the dataclass `schema` from nested dictionaries. A missing key keeps its default."""
    types = {item.name: item.type for item in fields(schema)}  # type: ignore[arg-type]
    built = dict(values)
    for key, value in values.items():
        section = types.get(key)
        if isinstance(section, type) and is_dataclass(section):
            built[key] = from_dict(section, value)
    return schema(**built)


def with_values(config: Config, values: Mapping[str, Any]) -> Config:
    """Return a copy of the config with new values, given as in {"model.d_model": 64}."""
    config = copy.deepcopy(config)
    for key, value in values.items():
        *sections, name = key.split(".")
        setattr(reduce(getattr, sections, config), name, value)
    return config


def settings(
    config: Any, prefix: str = "", needs: str = ""
) -> Iterator[tuple[str, Any, Mapping[str, Any]]]:
    """Yield the dotted key, the value and the schema's rules for every setting of a config.

    A setting without a `needs` condition inherits that of its section. The recursion passes the
    section's key and condition down as `prefix` and `needs`.
    """
    for item in fields(config):
        key, value = prefix + item.name, getattr(config, item.name)
        rules = {**item.metadata, "needs": item.metadata.get("needs") or needs}
        if is_dataclass(value):
            yield from settings(value, f"{key}.", rules["needs"])
        else:
            yield key, value, rules


def flatten(config: Any) -> dict[str, Any]:
    """Return all settings in one dictionary, as in {"model.d_model": 128, ...}.

    Lists become tuples and dictionaries become strings, so that every value is hashable.
    """
    return {key: _make_hashable(value) for key, value, _ in settings(config)}


def value_of(config: Config, key: str) -> Any:
    """Return the value of a dotted key, which may be one of `model.options`."""
    if key.startswith(f"{OPTIONS}."):
        return config.model.options.get(key.removeprefix(f"{OPTIONS}."))
    return flatten(config)[key]


def _make_hashable(value: Any) -> Any:
    """Return a dictionary as a string, a list as a tuple, and any other value unchanged."""
    if isinstance(value, dict):
        return " ".join(f"{key}={value[key]!r}" for key in sorted(value, key=str)) or None
    return tuple(value) if isinstance(value, list) else value


def keys_like(*patterns: str) -> set[str]:
    """Return the config keys that match any of the glob patterns, such as "model.pooling*"."""
    keys = flatten(Config())
    return {key for key in keys for pattern in patterns if fnmatchcase(key, pattern)}


def typed_keys(overrides: Iterable[str]) -> set[str]:
    """Return the keys that a user's overrides set: "+trainer.lr=0.1" gives "trainer.lr".

    An override of any `model.options.NAME` also counts as an override of `model.options`.
    """
    keys = {word.lstrip("+").partition("=")[0] for word in overrides}
    return keys | {OPTIONS for key in keys if key.startswith(f"{OPTIONS}.")}


def format_override_value(value: Any) -> str:
    """Return a value as a user would type it in an override: None becomes "null"."""
    return value if isinstance(value, str) else json.dumps(value)


def unmet_needs(config: Config) -> dict[str, str]:
    """Return each key that has no effect in this config, with the condition that it fails."""
    values, unmet = flatten(config), {}

    def holds(comparison: str, for_key: str) -> bool:
        """Return whether a comparison such as "model.ffn=moe" is true of the config.

        `for_key` is the setting whose condition is being checked. A comparison of that setting
        itself always counts as true.
        """
        key, sign, word = re.split("(!=|=|<)", comparison)
        expected = word if isinstance(values[key], str) else json.loads(word)
        return key == for_key or COMPARISONS[sign](values[key], expected)

    for key, _, rules in settings(config):
        for condition in filter(None, rules["needs"].split(" and ")):
            if not any(holds(comparison, key) for comparison in condition.split(" or ")):
                unmet[key] = condition
    return unmet
