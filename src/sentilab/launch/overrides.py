"""This module quotes the overrides that a user types, so that Hydra's grammar accepts them."""

import os
import re
from pathlib import Path

from hydra.core.override_parser.types import Quote, QuotedString

from sentilab.config.schema import DATA_KEYS, LIST_KEYS, OPTIONS, VERBATIM_KEYS
from sentilab.errors import UserError
from sentilab.launch.request import GROUPS, RANGE_PREFIX

FOLDER_KEYS = {"hydra.run.dir", "hydra.sweep.dir"}
LOGGER_TEXT_KEYS = {"logger.project", "logger.name", "logger.database", "logger.entity"}


def is_logger_override(word: str) -> bool:
    """Return whether an override chooses the logger, or sets one of its keys."""
    return re.match(r"[+~]*logger([.=]|$)", word) is not None


def literal(text: str, interpolate: bool = False) -> str:
    """Return the text quoted as a Hydra value that means exactly that text.

    If `interpolate` is true, any ${...} in the text is still expanded.
    """
    text = text if interpolate else escape_interpolation(text)
    return QuotedString(text, Quote.single).with_quotes()


def escape_interpolation(text: str) -> str:
    """Escape each ${ in the text, so that OmegaConf does not look up what follows it."""
    return re.sub(r"(\\*)\$\{", lambda match: match[1] * 2 + r"\${", text)


def quote_override(override: str, sweeping: bool) -> str:
    """Return the override with paths and free text quoted, so a user need only quote for the shell.

    If `sweeping` is true, commas separate a sweep's values. Otherwise, commas between existing data
    files make a list.
    """
    key, equals, value = override.partition("=")
    if not equals and not key.startswith("~"):
        raise UserError(f"{override!r} is not a setting. Write KEY=VALUE, or see `train --help`.")
    name = key.lstrip("+")
    if name in GROUPS:  # Each group has a default already, so +experiment=NAME would be refused.
        return f"{name}={value}"
    quoted_already = len(value) > 1 and value[0] in "'\"" and value[-1] == value[0]
    # Quoting keeps Hydra from reading a range as a sweep.
    if name.startswith(RANGE_PREFIX):
        return f"++{name}={value if quoted_already or value == 'null' else literal(value)}"
    if name.startswith(f"{OPTIONS}."):
        return f"++{name}={value}"
    if name in LOGGER_TEXT_KEYS and value != "null" and not quoted_already:
        return f"{key}={literal(value)}"
    if name not in VERBATIM_KEYS | FOLDER_KEYS or value == "null" or quoted_already:
        return override
    if name in FOLDER_KEYS:  # Hydra's folder keys often contain ${now:...}.
        return f"{key}={literal(str(Path(value).expanduser()), interpolate=True)}"
    if not value.strip(",") or _exists(value):
        return f"{key}={literal(value)}"
    if name in LIST_KEYS and re.fullmatch(r"\[[^]]*\](,\[[^]]*\])*", value):
        return f"{key}={','.join(_as_list(part) for part in value[1:-1].split('],['))}"
    if sweeping:
        return f"{key}={','.join(map(literal, value.split(',')))}"
    is_list = name in DATA_KEYS and all(map(_exists, value.split(",")))
    return f"{key}={_as_list(value) if is_list else literal(value)}"


def _exists(name: str) -> bool:
    """Return whether a file exists. Unlike Path.exists, this accepts a name that is too long."""
    return os.path.exists(os.path.expanduser(name))


def _as_list(names: str) -> str:
    """Return comma-separated names as a Hydra list of quoted strings."""
    bare = (name.strip().strip("'\"") for name in names.split(","))
    return f"[{','.join(literal(name) for name in bare if name)}]"
