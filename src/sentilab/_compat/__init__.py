"""Released names that have moved or gone. No other code imports them, or knows of this package.

`aliases` is the table. The import hook below serves it: it stands in for a module that is gone,
and adds the old names to one that is still there, once that has been imported.
"""

import sys
from collections.abc import Callable, Sequence
from functools import reduce, wraps
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from operator import attrgetter
from types import ModuleType
from typing import Any

from sentilab._compat.aliases import ADAPTED, KEYWORDS, MEMBERS, MODULES, NAMES

PREFIX = "sentilab."


def install() -> None:
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, _: Any = None) -> ModuleSpec | None:
        short = name.removeprefix(PREFIX)
        tables = (MODULES, NAMES, MEMBERS, KEYWORDS, ADAPTED)
        if short == name or not any(short in table for table in tables):
            return None
        spec = None if short in MODULES else PathFinder.find_spec(name, path)
        if spec is None:
            return ModuleSpec(name, _StandInLoader())  # type: ignore[arg-type]
        spec.loader = _RestoringLoader(name, str(spec.origin))
        return spec


class _StandInLoader:
    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        short = module.__name__.removeprefix(PREFIX)
        if short in MODULES:  # the very same module, so that a mock set on it reaches its code
            module = sys.modules[PREFIX + short] = _find(MODULES[short])
        _offer(module, NAMES.get(short, {}))


class _RestoringLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _restore(module)


def _find(address: str) -> Any:
    """`module` or `module:name`, within sentilab."""
    module, _, name = address.partition(":")
    return (
        attrgetter(name)(import_module(PREFIX + module)) if name else import_module(PREFIX + module)
    )


def _restore(module: ModuleType) -> None:
    short = module.__name__.removeprefix(PREFIX)
    _offer(module, NAMES.get(short, {}))
    for path, keywords in KEYWORDS.get(short, {}).items():
        *owners, name = path.split(".")
        owner = reduce(getattr, owners, module)
        function = vars(owner)[name]
        if isinstance(function, classmethod):
            setattr(owner, name, classmethod(_renaming(function.__func__, keywords)))
        else:
            setattr(owner, name, _renaming(function, keywords))
    for name, members in MEMBERS.get(short, {}).items():
        for old, new in members.items():
            setattr(getattr(module, name), old, _Member(new))
    if short in ADAPTED:
        _find(ADAPTED[short])(module)


def _offer(module: ModuleType, names: dict[str, str]) -> None:
    def old_name(name: str) -> Any:
        if name in names:
            return _find(names[name])
        if name == "__all__":
            return [*names, *(own for own in vars(module) if own[0] != "_")]
        raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

    if names:
        vars(module)["__getattr__"] = old_name


def _renaming(function: Callable[..., Any], keywords: dict[str, str]) -> Callable[..., Any]:
    @wraps(function)
    def renaming(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **{keywords.get(key, key): value for key, value in kwargs.items()})

    renaming.old_keywords = keywords  # type: ignore[attr-defined]
    return renaming


class _Member:
    """An attribute or a method under its old name."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, instance: Any, owner: type) -> Any:
        if instance is None:
            return getattr(owner, self.name, self)
        return getattr(instance, self.name)

    def __set__(self, instance: Any, value: Any) -> None:
        setattr(instance, self.name, value)
