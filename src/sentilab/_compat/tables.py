"""Methods that the classes of data/tables had."""

from pathlib import Path
from types import ModuleType
from typing import Any


def writer_refuses_inputs(module: ModuleType) -> None:
    def refuse_to_replace(self: Any, *inputs: str | Path | None) -> None:
        from sentilab.runs.outputs import check_output

        check_output(self.path, [name for name in inputs if name])

    module.TableWriter.refuse_to_replace = refuse_to_replace


def columns_choose_one(module: ModuleType) -> None:
    module.Columns.text = lambda self, given: self.texts(given)[0]
    module.Columns.label = lambda self, given, text: self.labels(given, [text])[0]
