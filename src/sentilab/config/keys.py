"""A config by its dotted keys, as a user types them."""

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
    """Rebuild nested dataclasses. A key that `values` lacks keeps its default."""
    types = {item.name: item.type for item in fields(schema)}  # type: ignore[arg-type]
    built = dict(values)
    for key, value in values.items():
        section = types.get(key)
        if isinstance(section, type) and is_dataclass(section):
            built[key] = from_dict(section, value)
    return schema(**built)


def with_values(config: Config, values: Mapping[str, Any]) -> Config:
    """A copy, changed by {"model.d_model": 64, ...}."""
    config = copy.deepcopy(config)
    for key, value in values.items():
        *sections, name = key.split(".")
        setattr(reduce(getattr, sections, config), name, value)
    return config


def settings(
    config: Any, prefix: str = "", needs: str = ""
) -> Iterator[tuple[str, Any, Mapping[str, Any]]]:
    """Each key, its value, and the rules on it. A key also needs what its section does."""
    for item in fields(config):
        key, value = prefix + item.name, getattr(config, item.name)
        rules = {**item.metadata, "needs": item.metadata.get("needs") or needs}
        if is_dataclass(value):
            yield from settings(value, f"{key}.", rules["needs"])
        else:
            yield key, value, rules


def flatten(config: Any) -> dict[str, Any]:
    """{"model.d_model": 128, ...}"""
    return {key: _hashable(value) for key, value, _ in settings(config)}


def value_of(config: Config, key: str) -> Any:
    """Return the value of a dotted key, which may be one of `model.options`."""
    if key.startswith(f"{OPTIONS}."):
        return config.model.options.get(key.removeprefix(f"{OPTIONS}."))
    return flatten(config)[key]


def _hashable(value: Any) -> Any:
    if isinstance(value, dict):
        return " ".join(f"{key}={value[key]!r}" for key in sorted(value, key=str)) or None
    return tuple(value) if isinstance(value, list) else value


def keys_like(*patterns: str) -> set[str]:
    """Those that match any of these, as in "model.pooling*"."""
    keys = flatten(Config())
    return {key for key in keys for pattern in patterns if fnmatchcase(key, pattern)}


def typed_keys(overrides: Iterable[str]) -> set[str]:
    keys = {word.lstrip("+").partition("=")[0] for word in overrides}
    return keys | {OPTIONS for key in keys if key.startswith(f"{OPTIONS}.")}


def as_word(value: Any) -> str:
    """As it is typed."""
    return value if isinstance(value, str) else json.dumps(value)


def unmet_needs(config: Config) -> dict[str, str]:
    """The keys that have no effect, given the others, each with the condition that fails."""
    values, unmet = flatten(config), {}

    def holds(comparison: str, for_key: str) -> bool:
        key, sign, word = re.split("(!=|=|<)", comparison)
        expected = word if isinstance(values[key], str) else json.loads(word)
        return key == for_key or COMPARISONS[sign](values[key], expected)

    for key, _, rules in settings(config):
        for condition in filter(None, rules["needs"].split(" and ")):
            if not any(holds(comparison, key) for comparison in condition.split(" or ")):
                unmet[key] = condition
    return unmet
