"""Every module, name, member and parameter of each release. The lists are never regenerated."""

import inspect
import json
from importlib import import_module
from pathlib import Path
from typing import Protocol

import pytest

RELEASED = [
    pytest.param(module, names, id=f"{file.stem}-{module}")
    for file in sorted(Path(__file__).parent.glob("*.json"))
    for module, names in json.loads(file.read_text()).items()
]


def assert_takes(function, parameters, method=False):
    """In their old order and under their old names, with a default for any that is new."""
    renamed = getattr(function, "old_keywords", {})
    signature = inspect.signature(function)
    own = ["self"] * (method and not inspect.ismethod(function))
    by_name = {renamed.get(name, name): name for name in parameters}
    if not any(p.kind is p.VAR_POSITIONAL for p in signature.parameters.values()):
        assert signature.bind(*own, *parameters) == signature.bind(*own, **by_name), function


@pytest.mark.parametrize("module, names", RELEASED)
def test_a_released_module_offers_all_that_it_did(module, names):
    found = import_module(module)
    for name, shape in names.items():
        offered = getattr(found, name)
        if isinstance(shape, list):
            assert_takes(offered, shape)
        for member, parameters in shape.items() if isinstance(shape, dict) else ():
            if parameters is not None:
                assert_takes(getattr(offered, member), parameters, method=True)
            elif not hasattr(offered, member) and Protocol not in offered.__bases__:
                assert any(member in inspect.get_annotations(c) for c in offered.__mro__), member


def test_old_paths_work_in_every_form_of_import():
    scope = {}
    exec("from sentilab import distributed; from sentilab.data.tokens import *", scope)
    assert scope["distributed"].size() == 1
    assert scope["TextEncoder"] is scope["TextTokenizer"]
    with pytest.raises(ImportError):
        exec("from sentilab.distributed import never_there")
